//! Channels-last pooling. Max pooling also yields the tap that each window chose, which makes its derivative a plain
//! read of those taps, and spares XLA a `select_and_scatter`.

use smallvec::smallvec;

use super::sliding::with_spatial;
use super::taps::{Tap, zero};
use super::view::{linear_jvp, prepend};
use super::*;
use crate::base::{Array, DType, Result, TensorType, misuse, shape};
use crate::kernels;

/// The greatest value in each window, and as `i32` the first tap that has it. Padding is the least value.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct MaxPool(pub Sliding);

impl MaxPool {
    fn by_taps<'e>(&self, x: Val<'e>, looping: Option<&'e Lowering>) -> Vals<'e> {
        let shape = with_spatial(&x.shape(), &self.0.output);
        let lowest = Val::scalar(x.to, x.dtype().lowest(), x.dtype());
        let padded = self.0.pad(x, lowest);
        let start = [lowest.broadcast(&shape, &[]), Val::filled(x.to, 0.0, &TensorType::new(DType::I32, &shape))];
        self.0.for_each_tap(looping, &start, |tap, state| {
            let (value, best, chosen) = (self.0.read(padded, tap), state[0], state[1]);
            smallvec![best.max(value), (best.ge(value) | best.ne(best)).select(chosen, tap.like(chosen))]
        })
    }
}

impl Primitive for MaxPool {
    fn name(&self) -> &'static str {
        "max_pool"
    }

    fn structure(&self) -> Structure<'_> {
        Structure::Sliding(self.0.taps())
    }

    fn infer(&self, args: &[&TensorType]) -> Result<Types> {
        complex::expect_ordered(self.name(), args[0])?;
        self.0.check_limits(self.name(), args[0])?;
        let ty = args[0].with_shape(&with_spatial(&args[0].shape, &self.0.output));
        Ok(smallvec![ty.clone(), ty.with_dtype(DType::I32)])
    }

    fn eval(&self, args: &[&Array], out: &mut Results) -> Result<()> {
        out.write_several(|[out, chosen]| kernels::max_pool(args[0], &self.0.window, out, chosen))
    }

    fn lower<'e>(&self, to: &'e Lowering, args: &[Val<'e>], _: &[TensorType]) -> Vals<'e> {
        self.by_taps(args[0], Some(to))
    }

    fn decompose<'e>(&self, args: &[Val<'e>]) -> Option<Vals<'e>> {
        Some(self.by_taps(args[0], None))
    }

    fn jvp<'e>(&self, _: &[Val<'e>], results: &[Val<'e>], tangents: &[Option<Val<'e>>]) -> Tangents<'e> {
        one(tangents[0].map(|t| t.apply(&SumPool { sliding: self.0.clone(), transposed: false }, &results[1..])))
    }

    fn batch<'e>(&self, args: &Lanes<'_, 'e>) -> Vals<'e> {
        as_more_images(self, args)
    }
}

/// The sum of each window or, given `MaxPool`'s choices as a second operand, the chosen tap. Padding is 0. Transposed,
/// it adds each value to those taps of its window.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct SumPool {
    pub sliding: Sliding,
    pub transposed: bool,
}

impl SumPool {
    fn by_taps<'e>(&self, args: &[Val<'e>], looping: Option<&'e Lowering>) -> Val<'e> {
        let (x, chosen, sliding) = (args[0].convert(args[0].dtype().widened()), args.get(1).copied(), &self.sliding);
        let if_chosen =
            |tap: Tap<'e>, value| chosen.map_or(value, |chosen| chosen.eq(tap.like(chosen)).select(value, 0.0));
        let total = |sizes: &[usize], term: &dyn Fn(Tap<'e>) -> Val<'e>| {
            let zeros = zero(x).broadcast(&with_spatial(&x.shape(), sizes), &[]);
            sliding.for_each_tap(looping, &[zeros], |tap, sum| one(sum[0] + term(tap)))[0]
        };
        let sums = if !self.transposed {
            let padded = sliding.pad(x, zero(x));
            total(&sliding.output, &|tap| if_chosen(tap, sliding.read(padded, tap)))
        } else if sliding.is_tiling() {
            sliding.unpad(sliding.tile(x, chosen).reshape(&with_spatial(&x.shape(), &sliding.extent())))
        } else {
            sliding.unpad(total(&sliding.extent(), &|tap| sliding.write(if_chosen(tap, x), tap)))
        };
        sums.convert(args[0].dtype())
    }
}

impl Primitive for SumPool {
    fn name(&self) -> &'static str {
        if self.transposed { "sum_pool_transpose" } else { "sum_pool" }
    }

    fn structure(&self) -> Structure<'_> {
        if self.transposed && !self.sliding.is_tiling() {
            Structure::Library
        } else {
            Structure::Sliding(self.sliding.taps())
        }
    }

    fn infer(&self, args: &[&TensorType]) -> Result<Types> {
        let (x, Sliding { input, output, .. }) = (args[0], &self.sliding);
        if !x.dtype.is_float() {
            return Err(misuse!("sum_pool: cannot take {x}").help("convert it to a float type with `cast`"));
        }
        self.sliding.check_limits(self.name(), x)?;
        Ok(one(x.with_shape(&with_spatial(&x.shape, if self.transposed { input } else { output }))))
    }

    fn eval(&self, args: &[&Array], out: &mut Results) -> Result<()> {
        let kernel = if self.transposed { kernels::window_scatter } else { kernels::window_gather };
        out.write(|out| kernel(args[0], args.get(1).copied(), &self.sliding.window, out))
    }

    fn lower<'e>(&self, to: &'e Lowering, args: &[Val<'e>], _: &[TensorType]) -> Vals<'e> {
        one(self.by_taps(args, Some(to)))
    }

    fn decompose<'e>(&self, args: &[Val<'e>]) -> Option<Vals<'e>> {
        Some(one(self.by_taps(args, None)))
    }

    fn jvp<'e>(&self, args: &[Val<'e>], _: &[Val<'e>], tangents: &[Option<Val<'e>>]) -> Tangents<'e> {
        linear_jvp(self, args, tangents)
    }

    fn transpose<'e>(&self, args: &[Linear<'e>], cotangent: Val<'e>) -> Tangents<'e> {
        let opposite = Self { transposed: !self.transposed, ..self.clone() };
        one(cotangent.apply(&opposite, args.get(1).map(Linear::known).as_slice()))
    }

    fn batch<'e>(&self, args: &Lanes<'_, 'e>) -> Vals<'e> {
        as_more_images(self, args)
    }
}

/// The batching rule that merges the batch axis with the images' own.
fn as_more_images<'e>(op: &dyn Primitive, args: &Lanes<'_, 'e>) -> Vals<'e> {
    let all = args.all();
    let images = all[0].shape()[1];
    let merged: Vals = all.iter().map(|x| x.reshape(&prepend(args.size * images, &x.shape()[2..]))).collect();
    let split = |y: Val<'e>| y.reshape(&shape::join(&[&[args.size, images], &y.shape()[1..]]));
    all[0].emit(op, &merged).into_iter().map(split).collect()
}
