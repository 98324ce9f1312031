//! Ops that rearrange or repeat elements. All but `Reverse` are free on the host.

use super::*;
use crate::base::{Array, Dims, Result, TensorType, ensure, shape};
use crate::{hlo, kernels};

/// Axes as they are numbered once a batch axis comes first.
pub(super) fn after_batch(axes: &[usize]) -> Dims {
    axes.iter().map(|axis| axis + 1).collect()
}

pub(super) fn prepend(first: usize, rest: &[usize]) -> Dims {
    shape::join(&[&[first], rest])
}

/// The tangent of an op that is linear in its first operand and has no tangent in the others.
pub(super) fn linear_jvp<'e>(op: &dyn Primitive, args: &[Val<'e>], tangents: &[Option<Val<'e>>]) -> Tangents<'e> {
    one(tangents[0].map(|t| t.apply(op, &args[1..])))
}

/// Repeats to `shape`. The operand's axis `k`, of the same size or 1, becomes axis `axes[k]`.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Broadcast {
    pub shape: Dims,
    pub axes: Dims,
}

impl Primitive for Broadcast {
    fn name(&self) -> &'static str {
        "broadcast"
    }

    fn structure(&self) -> Structure<'_> {
        Structure::View(View::Repeated(&self.axes))
    }

    fn infer(&self, args: &[&TensorType]) -> Result<Types> {
        let (x, Self { shape, axes }) = (args[0], self);
        let fits = |(&size, &axis): (&usize, &usize)| shape.get(axis).is_some_and(|&to| size == to || size == 1);
        ensure!(
            axes.len() == x.rank() && axes.is_sorted_by(|a, b| a < b) && x.shape.iter().zip(axes).all(fits),
            "broadcast: cannot make {x} the axes {axes:?} of {shape:?}"
        );
        let ty = x.with_shape(shape);
        ty.check_limits("broadcast")?;
        Ok(one(ty))
    }

    fn follow_axis(&self, _: &[&TensorType], _: usize, axis: usize) -> Option<usize> {
        Some(self.axes[axis])
    }

    fn eval(&self, args: &[&Array], out: &mut Results) -> Result<()> {
        out.view(args[0].broadcast(&self.shape, &self.axes))
    }

    fn lower<'e>(&self, to: &'e Lowering, args: &[Val<'e>], types: &[TensorType]) -> Vals<'e> {
        to.op(
            "stablehlo.broadcast_in_dim",
            args,
            &format!("broadcast_dimensions = {}", hlo::integers(&self.axes)),
            types,
        )
    }

    fn jvp<'e>(&self, args: &[Val<'e>], _: &[Val<'e>], tangents: &[Option<Val<'e>>]) -> Tangents<'e> {
        linear_jvp(self, args, tangents)
    }

    fn transpose<'e>(&self, args: &[Linear<'e>], cotangent: Val<'e>) -> Tangents<'e> {
        let from = args[0].ty().shape;
        let kept: Dims = self.axes.iter().zip(&from).filter(|&(_, &size)| size != 1).map(|(&axis, _)| axis).collect();
        let repeated: Dims =
            shape::others(self.shape.len(), &kept).into_iter().filter(|&axis| self.shape[axis] != 1).collect();
        one(cotangent.sum(&repeated).reshape(&from))
    }

    fn batch<'e>(&self, args: &Lanes<'_, 'e>) -> Vals<'e> {
        one(args.get(0).broadcast(&prepend(args.size, &self.shape), &prepend(0, &after_batch(&self.axes))))
    }
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Reshape(pub Dims);

impl Primitive for Reshape {
    fn name(&self) -> &'static str {
        "reshape"
    }

    fn structure(&self) -> Structure<'_> {
        Structure::View(View::Reshaped)
    }

    fn infer(&self, args: &[&TensorType]) -> Result<Types> {
        let (x, ty) = (args[0], args[0].with_shape(&self.0));
        ty.check_limits("reshape")?;
        ensure!(x.len() == ty.len(), "reshape: {x} has {} elements, but {:?} has {}", x.len(), self.0, ty.len());
        Ok(one(ty))
    }

    fn follow_axis(&self, args: &[&TensorType], _: usize, axis: usize) -> Option<usize> {
        let before = |shape: &[usize], axis: usize| shape[..axis].iter().product::<usize>();
        (0..self.0.len()).rfind(|&to| before(&self.0, to) == before(&args[0].shape, axis))
    }

    fn eval(&self, args: &[&Array], out: &mut Results) -> Result<()> {
        match args[0].reshape(&self.0) {
            Some(view) => out.view(view),
            None => out.write(|out| kernels::copy(args[0], out)),
        }
    }

    fn lower<'e>(&self, to: &'e Lowering, args: &[Val<'e>], types: &[TensorType]) -> Vals<'e> {
        to.op("stablehlo.reshape", args, "", types)
    }

    fn jvp<'e>(&self, args: &[Val<'e>], _: &[Val<'e>], tangents: &[Option<Val<'e>>]) -> Tangents<'e> {
        linear_jvp(self, args, tangents)
    }

    fn transpose<'e>(&self, args: &[Linear<'e>], cotangent: Val<'e>) -> Tangents<'e> {
        one(cotangent.reshape(&args[0].ty().shape))
    }

    fn batch<'e>(&self, args: &Lanes<'_, 'e>) -> Vals<'e> {
        one(args.get(0).reshape(&prepend(args.size, &self.0)))
    }
}

/// Axis `k` of the result is this axis of the operand.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Transpose(pub Dims);

impl Primitive for Transpose {
    fn name(&self) -> &'static str {
        "transpose"
    }

    fn structure(&self) -> Structure<'_> {
        Structure::View(View::Permuted(&self.0))
    }

    fn infer(&self, args: &[&TensorType]) -> Result<Types> {
        let (x, order) = (args[0], &self.0);
        ensure!(
            order.len() == x.rank() && shape::are_distinct_axes(x.rank(), order),
            "transpose: {order:?} does not name each axis of {x} once"
        );
        Ok(one(x.with_shape(&shape::pick(&x.shape, order))))
    }

    fn follow_axis(&self, _: &[&TensorType], _: usize, axis: usize) -> Option<usize> {
        self.0.iter().position(|&from| from == axis)
    }

    fn eval(&self, args: &[&Array], out: &mut Results) -> Result<()> {
        out.view(args[0].permute(&self.0))
    }

    fn lower<'e>(&self, to: &'e Lowering, args: &[Val<'e>], types: &[TensorType]) -> Vals<'e> {
        to.op("stablehlo.transpose", args, &format!("permutation = {}", hlo::integers(&self.0)), types)
    }

    fn jvp<'e>(&self, args: &[Val<'e>], _: &[Val<'e>], tangents: &[Option<Val<'e>>]) -> Tangents<'e> {
        linear_jvp(self, args, tangents)
    }

    fn transpose<'e>(&self, _: &[Linear<'e>], cotangent: Val<'e>) -> Tangents<'e> {
        one(cotangent.transpose(&shape::invert(&self.0)))
    }

    fn batch<'e>(&self, args: &Lanes<'_, 'e>) -> Vals<'e> {
        one(args.get(0).transpose(&prepend(0, &after_batch(&self.0))))
    }
}

/// On each axis, every `step`th entry from `start` up to `limit`.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Slice {
    pub starts: Dims,
    pub limits: Dims,
    pub steps: Dims,
}

impl Primitive for Slice {
    fn name(&self) -> &'static str {
        "slice"
    }

    fn structure(&self) -> Structure<'_> {
        Structure::View(View::Stepped { starts: &self.starts, steps: &self.steps })
    }

    fn infer(&self, args: &[&TensorType]) -> Result<Types> {
        let (x, Self { starts, limits, steps }) = (args[0], self);
        let in_range = |axis: usize| starts[axis] <= limits[axis] && limits[axis] <= x.shape[axis] && steps[axis] > 0;
        ensure!(
            [starts, limits, steps].iter().all(|list| list.len() == x.rank()) && (0..x.rank()).all(in_range),
            "slice: cannot take {starts:?} to {limits:?} in steps of {steps:?} from {x}"
        );
        Ok(one(x.with_shape(
            &(0..x.rank()).map(|axis| (limits[axis] - starts[axis]).div_ceil(steps[axis])).collect::<Dims>(),
        )))
    }

    fn eval(&self, args: &[&Array], out: &mut Results) -> Result<()> {
        out.view(args[0].stepped(&self.starts, &self.steps, &out.ty().shape))
    }

    fn lower<'e>(&self, to: &'e Lowering, args: &[Val<'e>], types: &[TensorType]) -> Vals<'e> {
        let [starts, limits, steps] = [&self.starts, &self.limits, &self.short_steps()].map(|list| hlo::integers(list));
        to.op(
            "stablehlo.slice",
            args,
            &format!("start_indices = {starts}, limit_indices = {limits}, strides = {steps}"),
            types,
        )
    }

    fn jvp<'e>(&self, args: &[Val<'e>], _: &[Val<'e>], tangents: &[Option<Val<'e>>]) -> Tangents<'e> {
        linear_jvp(self, args, tangents)
    }

    fn transpose<'e>(&self, args: &[Linear<'e>], cotangent: Val<'e>) -> Tangents<'e> {
        let (whole, part) = (args[0].ty(), cotangent.shape());
        let interior: Dims = self.short_steps().iter().map(|step| step - 1).collect();
        let after = |axis: usize| whole.shape[axis] - self.starts[axis] - Pad::spread(part[axis], interior[axis]);
        let pad = Pad { low: self.starts.clone(), high: (0..whole.rank()).map(after).collect(), interior };
        one(cotangent.apply(&pad, &[Val::filled(cotangent.to, 0.0, &whole.with_shape(&[]))]))
    }

    fn batch<'e>(&self, args: &Lanes<'_, 'e>) -> Vals<'e> {
        let (starts, limits) = (prepend(0, &self.starts), prepend(args.size, &self.limits));
        args.apply(&Self { starts, limits, steps: prepend(1, &self.steps) })
    }
}

impl Slice {
    /// The axis and range, if this takes one run of one axis from a tensor of `shape`.
    pub fn run(&self, shape: &[usize]) -> Option<(usize, std::ops::Range<usize>)> {
        let mut cut = (0..shape.len()).filter(|&axis| self.limits[axis] - self.starts[axis] != shape[axis]);
        let axis = cut.next().filter(|_| cut.next().is_none() && self.steps.iter().all(|&step| step == 1))?;
        Some((axis, self.starts[axis]..self.limits[axis])).filter(|(_, range)| !range.is_empty())
    }

    /// The steps, cut to the length of their ranges, since they can be large enough to overflow.
    fn short_steps(&self) -> Dims {
        (0..self.steps.len()).map(|axis| self.steps[axis].min(self.limits[axis] - self.starts[axis]).max(1)).collect()
    }
}

/// Flips these axes.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Reverse(pub Dims);

impl Primitive for Reverse {
    fn name(&self) -> &'static str {
        "reverse"
    }

    fn structure(&self) -> Structure<'_> {
        Structure::Reversed(&self.0)
    }

    fn infer(&self, args: &[&TensorType]) -> Result<Types> {
        let x = args[0];
        ensure!(shape::are_distinct_axes(x.rank(), &self.0), "reverse: {:?} are not distinct axes of {x}", self.0);
        Ok(one(x.clone()))
    }

    fn eval(&self, args: &[&Array], out: &mut Results) -> Result<()> {
        out.write(|out| kernels::reverse(args[0], &self.0, out))
    }

    fn lower<'e>(&self, to: &'e Lowering, args: &[Val<'e>], types: &[TensorType]) -> Vals<'e> {
        to.op("stablehlo.reverse", args, &format!("dimensions = {}", hlo::integers(&self.0)), types)
    }

    fn jvp<'e>(&self, args: &[Val<'e>], _: &[Val<'e>], tangents: &[Option<Val<'e>>]) -> Tangents<'e> {
        linear_jvp(self, args, tangents)
    }

    fn transpose<'e>(&self, _: &[Linear<'e>], cotangent: Val<'e>) -> Tangents<'e> {
        one(cotangent.apply(self, &[]))
    }

    fn batch<'e>(&self, args: &Lanes<'_, 'e>) -> Vals<'e> {
        args.apply(&Self(after_batch(&self.0)))
    }
}
