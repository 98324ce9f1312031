//! Discrete Fourier transforms along one axis.

use super::view::linear_jvp;
use super::*;
use crate::base::{Array, DType, Output, Result, TensorType, ensure, shape};
use crate::hlo;
use crate::kernels::fourier;

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(crate) enum Direction {
    Forward,
    /// Divided by the length.
    Inverse,
    /// Forward, giving the entries up to the middle one.
    FromReal,
    /// The inverse of `FromReal`, giving so many real numbers.
    ToReal(usize),
}
use Direction::{Forward, FromReal, Inverse, ToReal};

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(crate) struct Fourier {
    pub direction: Direction,
    pub axis: usize,
}

impl Fourier {
    fn towards<'e>(self, direction: Direction, x: Val<'e>) -> Val<'e> {
        x.apply(&Self { direction, ..self }, &[])
    }

    /// For each entry of half the `spectrum` of `len` real numbers, whether it stands for its mirror image too.
    fn is_mirrored(self, spectrum: Val, len: usize) -> Val {
        let bin = Val::iota(spectrum.to, DType::I64, &spectrum.shape(), self.axis);
        bin.gt(0.0) & bin.lt(len.div_ceil(2) as f64)
    }

    /// The conjugate of half a spectrum, with the mirrored entries and the others scaled by these `factors`.
    fn weighed(self, spectrum: Val, len: usize, factors: [f64; 2]) -> Val {
        let like = Val::filled(spectrum.to, factors[0], &spectrum.ty().with_dtype(spectrum.dtype().real()));
        spectrum.conj().scaled(self.is_mirrored(spectrum, len).select(like, factors[1]))
    }

    fn on_rows(self, x: &Array, out: &mut Output) {
        match self.direction {
            _ if x.len() == 0 => {}
            Forward | Inverse => fourier::of_complex(x, self.direction == Inverse, out),
            FromReal => fourier::of_real(x, out),
            ToReal(_) => fourier::to_real(x, out),
        }
    }
}

impl Primitive for Fourier {
    fn name(&self) -> &'static str {
        match self.direction {
            Forward => "fft",
            Inverse => "ifft",
            FromReal => "rfft",
            ToReal(_) => "irfft",
        }
    }

    fn structure(&self) -> Structure<'_> {
        Structure::Library
    }

    fn infer(&self, args: &[&TensorType]) -> Result<Types> {
        let x = args[0];
        let len = x.shape.get(self.axis).copied().unwrap_or(0);
        let (is_taken, dtype, result_len) = match self.direction {
            Forward | Inverse => (x.dtype.is_complex(), x.dtype, len),
            FromReal => (matches!(x.dtype, DType::F32 | DType::F64), x.dtype.complex(), len / 2 + 1),
            ToReal(count) => (x.dtype.is_complex() && count > 0 && count / 2 + 1 == len, x.dtype.real(), count),
        };
        ensure!(is_taken && len > 0, "{}: cannot transform axis {} of {x}", self.name(), self.axis);
        Ok(one(TensorType::new(dtype, &shape::resized(&x.shape, self.axis, result_len))))
    }

    fn follow_axis(&self, _: &[&TensorType], _: usize, axis: usize) -> Option<usize> {
        (axis != self.axis).then_some(axis)
    }

    fn eval(&self, args: &[&Array], out: &mut Results) -> Result<()> {
        let rank = args[0].rank();
        if self.axis == rank - 1 {
            return out.write(|out| self.on_rows(args[0], out));
        }
        let order = shape::moving(rank, self.axis, rank - 1);
        let mut rows = Output::new(out.ty().dtype, &shape::pick(&out.ty().shape, &order))?;
        self.on_rows(&args[0].permute(&order), &mut rows);
        out.view(rows.finish().permute(&shape::invert(&order)))
    }

    fn lower<'e>(&self, to: &'e Lowering, args: &[Val<'e>], types: &[TensorType]) -> Vals<'e> {
        let mut x = args[0];
        let last = x.rank() - 1;
        if x.ty().len() == 0 {
            return one(Val::filled(to, 0.0, &types[0]));
        }
        let mut len = x.shape()[self.axis];
        if let ToReal(count) = self.direction {
            len = count;
            // Backends differ on what they do with the imaginary parts that must be zero.
            x = x.real().with_imag(self.is_mirrored(x, len).select(x.imag(), 0.0));
        }
        let kind = self.name().to_uppercase();
        let attributes = format!("fft_type = #stablehlo<fft_type {kind}>, fft_length = {}", hlo::integers(&[len]));
        let rows = types[0].with_shape(&shape::pick(&types[0].shape, &shape::moving(x.rank(), self.axis, last)));
        one(to.op("stablehlo.fft", &[x.move_axis(self.axis, last)], &attributes, &[rows])[0].move_axis(last, self.axis))
    }

    fn jvp<'e>(&self, args: &[Val<'e>], _: &[Val<'e>], tangents: &[Option<Val<'e>>]) -> Tangents<'e> {
        linear_jvp(self, args, tangents)
    }

    fn transpose<'e>(&self, args: &[Linear<'e>], cotangent: Val<'e>) -> Tangents<'e> {
        one(match self.direction {
            // Their matrices are symmetric.
            Forward | Inverse => cotangent.apply(self, &[]),
            FromReal => {
                let len = args[0].ty().shape[self.axis];
                self.towards(ToReal(len), self.weighed(cotangent, len, [len as f64 / 2.0, len as f64]))
            }
            ToReal(len) => self.weighed(self.towards(FromReal, cotangent), len, [2.0 / len as f64, 1.0 / len as f64]),
        })
    }

    fn batch<'e>(&self, args: &Lanes<'_, 'e>) -> Vals<'e> {
        args.apply(&Self { axis: self.axis + 1, ..*self })
    }
}
