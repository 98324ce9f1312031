//! Sums, products and extremes over axes.

use super::on_host::eval_on_parts;
use super::unary::jvp_in_f32;
use super::view::{after_batch, linear_jvp};
use super::*;
use crate::base::{Array, DType, Dims, Result, TensorType, ensure, misuse, shape};
use crate::hlo;
use crate::kernels::{self, Reduction};

/// The op that combines two elements.
pub(super) fn combining(kind: Reduction) -> Binary {
    match kind {
        Reduction::Sum => Binary::Add,
        Reduction::Prod => Binary::Mul,
        Reduction::Max => Binary::Max,
        Reduction::Min => Binary::Min,
    }
}

/// The scalar that changes nothing when combined.
pub(super) fn neutral(to: &dyn Emit, kind: Reduction, dtype: DType) -> Val<'_> {
    Val::scalar(to, kind.identity(dtype), dtype)
}

pub(super) fn check_dtype(name: &str, kind: Reduction, x: &TensorType) -> Result<()> {
    if x.dtype == DType::Bool && matches!(kind, Reduction::Sum | Reduction::Prod) {
        return Err(misuse!("{name}: cannot do arithmetic on {x}").help("convert it with `cast`"));
    }
    if matches!(kind, Reduction::Max | Reduction::Min) { complex::expect_ordered(name, x) } else { Ok(()) }
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Reduce {
    pub kind: Reduction,
    pub axes: Dims,
}

impl Reduce {
    /// For each element, the product of the others that it is reduced with. Dividing would fail at zeros.
    fn product_of_others<'e>(&self, x: Val<'e>) -> Val<'e> {
        let shape = x.shape();
        let kept = shape::others(x.rank(), &self.axes);
        let order = shape::join(&[&kept, &self.axes]);
        let len = shape::pick(&shape, &self.axes).iter().product();
        let rows = x.transpose(&order).reshape(&[shape::pick(&shape, &kept).iter().product(), len]);
        let side = |reverse| {
            let running = Cumulative { kind: Reduction::Prod, axis: 1, reverse };
            running.shift(rows.apply(&running, &[]), 1, neutral(x.to, Reduction::Prod, x.dtype()))
        };
        (side(false) * side(true)).reshape(&shape::pick(&shape, &order)).transpose(&shape::invert(&order))
    }
}

impl Primitive for Reduce {
    fn name(&self) -> &'static str {
        match self.kind {
            Reduction::Sum => "sum",
            Reduction::Prod => "prod",
            Reduction::Max => "max",
            Reduction::Min => "min",
        }
    }

    fn structure(&self) -> Structure<'_> {
        Structure::Fold(self.kind, &self.axes)
    }

    fn infer(&self, args: &[&TensorType]) -> Result<Types> {
        let x = args[0];
        let name = self.name();
        ensure!(shape::are_distinct_axes(x.rank(), &self.axes), "{name}: {:?} are not distinct axes of {x}", self.axes);
        check_dtype(name, self.kind, x)?;
        Ok(one(x.with_shape(&shape::pick(&x.shape, &shape::others(x.rank(), &self.axes)))))
    }

    fn follow_axis(&self, args: &[&TensorType], _: usize, axis: usize) -> Option<usize> {
        shape::others(args[0].rank(), &self.axes).iter().position(|&kept| kept == axis)
    }

    fn eval(&self, args: &[&Array], out: &mut Results) -> Result<()> {
        if args[0].dtype().is_complex() {
            return eval_on_parts(self, args, out);
        }
        out.write(|out| kernels::reduce(self.kind, args[0], &self.axes, out))
    }

    fn lower<'e>(&self, to: &'e Lowering, args: &[Val<'e>], types: &[TensorType]) -> Vals<'e> {
        let x = args[0];
        let dtype = types[0].dtype;
        if dtype.is_half() {
            return one(x.convert(DType::F32).apply(self, &[]).convert(dtype));
        }
        let operands = [x, neutral(to, self.kind, dtype)];
        let axes = format!("dimensions = {}", hlo::integers(&self.axes));
        let combine = to.combiner(dtype, |a, b| a.binary(combining(self.kind), b));
        to.op_with_regions("stablehlo.reduce", &operands, &axes, &[combine], types)
    }

    /// Of a narrow dtype, by a fold of 32 bits. Integers wrap to the same result.
    fn decompose<'e>(&self, args: &[Val<'e>]) -> Option<Vals<'e>> {
        let dtype = args[0].dtype();
        let wide = if dtype.is_float() { DType::F32 } else { DType::I32 };
        let is_narrow = dtype.size() < 4 && args[0].ty().len() > 0;
        is_narrow.then(|| one(args[0].convert(wide).apply(self, &[]).convert(dtype)))
    }

    fn jvp<'e>(&self, args: &[Val<'e>], results: &[Val<'e>], tangents: &[Option<Val<'e>>]) -> Tangents<'e> {
        let x = args[0];
        let axes = &self.axes;
        let weights = match self.kind {
            _ if x.ty().len() == 0 => return Tangents::new(),
            Reduction::Sum => return linear_jvp(self, args, tangents),
            _ if x.dtype().is_half() => return jvp_in_f32(self, args, tangents),
            Reduction::Prod => self.product_of_others(x),
            Reduction::Max | Reduction::Min => {
                let chosen = x.eq(results[0].unreduce(&x.shape(), axes)).convert(x.dtype());
                chosen / chosen.sum(axes).unreduce(&x.shape(), axes)
            }
        };
        one(tangents[0].map(|t| (t * weights).sum(axes)))
    }

    fn transpose<'e>(&self, args: &[Linear<'e>], cotangent: Val<'e>) -> Tangents<'e> {
        one(cotangent.unreduce(&args[0].ty().shape, &self.axes))
    }

    fn batch<'e>(&self, args: &Lanes<'_, 'e>) -> Vals<'e> {
        args.apply(&Self { kind: self.kind, axes: after_batch(&self.axes) })
    }
}
