//! Between complex numbers and their parts.
//!
//! A cotangent `c` stands for the linear function `t -> Re(c t)`, as in JAX. So an op that is complex-linear has the same
//! rules as its real twin, with no conjugates, and only these two have a sign.

use smallvec::smallvec;

use super::view::linear_jvp;
use super::*;
use crate::base::{Array, DType, Result, TensorType, ensure, misuse};
use crate::kernels;

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(crate) enum Part {
    Real,
    Imaginary,
}

impl Part {
    pub fn of(self, x: &Array) -> Array {
        kernels::mapped(x, x.dtype().real(), kernels::complex::part(x.dtype(), self == Self::Imaginary))
    }
}

impl Primitive for Part {
    fn name(&self) -> &'static str {
        match self {
            Self::Real => "real",
            Self::Imaginary => "imag",
        }
    }

    fn structure(&self) -> Structure<'_> {
        Structure::Library
    }

    fn infer(&self, args: &[&TensorType]) -> Result<Types> {
        ensure!(args[0].dtype.is_complex(), "{}: {} is not complex", self.name(), args[0]);
        Ok(one(args[0].with_dtype(args[0].dtype.real())))
    }

    fn eval(&self, args: &[&Array], out: &mut Results) -> Result<()> {
        if !args[0].is_contiguous() {
            return out.view(self.of(args[0]));
        }
        out.write(|out| kernels::map(kernels::complex::part(args[0].dtype(), *self == Self::Imaginary), args, out))
    }

    fn lower<'e>(&self, to: &'e Lowering, args: &[Val<'e>], types: &[TensorType]) -> Vals<'e> {
        to.op(&format!("stablehlo.{}", self.name()), args, "", types)
    }

    fn jvp<'e>(&self, args: &[Val<'e>], _: &[Val<'e>], tangents: &[Option<Val<'e>>]) -> Tangents<'e> {
        linear_jvp(self, args, tangents)
    }

    fn transpose<'e>(&self, _: &[Linear<'e>], cotangent: Val<'e>) -> Tangents<'e> {
        let zeros = cotangent.full(0.0);
        one(if *self == Self::Real { cotangent.with_imag(zeros) } else { zeros.with_imag(-cotangent) })
    }

    fn batch<'e>(&self, args: &Lanes<'_, 'e>) -> Vals<'e> {
        args.apply(self)
    }
}

/// From the real parts and the imaginary ones.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Complex;

impl Primitive for Complex {
    fn name(&self) -> &'static str {
        "complex"
    }

    fn structure(&self) -> Structure<'_> {
        Structure::Library
    }

    fn infer(&self, args: &[&TensorType]) -> Result<Types> {
        let [real, imag] = [args[0], args[1]];
        ensure!(
            real.matches(imag) && matches!(real.dtype, DType::F32 | DType::F64),
            "complex: needs two tensors of one shape, both f32 or both f64, not {real} and {imag}"
        );
        Ok(one(real.with_dtype(real.dtype.complex())))
    }

    fn eval(&self, args: &[&Array], out: &mut Results) -> Result<()> {
        out.write(|out| kernels::map(kernels::complex::joined(out.dtype()), args, out))
    }

    fn lower<'e>(&self, to: &'e Lowering, args: &[Val<'e>], types: &[TensorType]) -> Vals<'e> {
        to.op("stablehlo.complex", args, "", types)
    }

    fn jvp<'e>(&self, args: &[Val<'e>], _: &[Val<'e>], tangents: &[Option<Val<'e>>]) -> Tangents<'e> {
        one(args[0].or_zeros(tangents[0]).with_imag(args[1].or_zeros(tangents[1])))
    }

    fn transpose<'e>(&self, args: &[Linear<'e>], cotangent: Val<'e>) -> Tangents<'e> {
        smallvec![args[0].wants(|| cotangent.real()), args[1].wants(|| -cotangent.imag())]
    }

    fn batch<'e>(&self, args: &Lanes<'_, 'e>) -> Vals<'e> {
        args.apply(self)
    }
}

/// For the shape rule of an op that needs an order.
pub(super) fn expect_ordered(name: &str, x: &TensorType) -> Result<()> {
    if x.dtype.is_complex() {
        return Err(misuse!("{name}: the numbers of {x} have no order").help("take `abs` or `real` first"));
    }
    Ok(())
}

impl Val<'_> {
    /// A real value is its own.
    pub fn real(self) -> Self {
        if self.dtype().is_complex() { self.apply(&Part::Real, &[]) } else { self }
    }

    pub fn imag(self) -> Self {
        self.apply(&Part::Imaginary, &[])
    }

    pub fn with_imag(self, imag: Self) -> Self {
        self.apply(&Complex, &[imag])
    }

    /// A real value is its own.
    pub fn conj(self) -> Self {
        if self.dtype().is_complex() { self.real().with_imag(-self.imag()) } else { self }
    }

    /// The conjugate transpose of the last two axes.
    pub fn adjoint(self) -> Self {
        self.conj().matrix_transpose()
    }

    /// The product with real `factors` of the same shape.
    pub fn scaled(self, factors: Self) -> Self {
        if self.dtype().is_complex() {
            (self.real() * factors).with_imag(self.imag() * factors)
        } else {
            self * factors
        }
    }
}
