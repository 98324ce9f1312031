//! Reading and writing a run of one axis from a start that a tensor gives. A negative start counts from the end, and
//! then the run is moved to fit.

use smallvec::smallvec;

use super::gather::{position, positions, runs};
use super::view::linear_jvp;
use super::*;
use crate::base::{Array, DType, Result, Scalar, TensorType, ensure, shape};
use crate::{hlo, kernels};

fn check(name: &str, x: &TensorType, start: &TensorType, axis: usize, len: usize) -> Result<()> {
    ensure!(axis < x.rank(), "{name}: {x} has no axis {axis}");
    ensure!(start.rank() == 0 && start.dtype.is_integer(), "{name}: the start is {start}, but must be one integer");
    ensure!(len <= x.shape[axis], "{name}: axis {axis} of {x} is shorter than {len}");
    Ok(())
}

/// A start for every axis, as StableHLO takes them.
fn starts<'e>(x: Val<'e>, start: Val<'e>, axis: usize, len: usize) -> Vals<'e> {
    let (shape, zero) = (x.shape(), start.convert(DType::I64).full(0.0));
    let start = positions(start, zero.full(shape[axis] as f64), zero.full((shape[axis] - len) as f64));
    (0..shape.len()).map(|other| if other == axis { start } else { zero }).collect()
}

/// Operands: the tensor and the start.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct DynamicSlice {
    pub axis: usize,
    pub len: usize,
}

impl DynamicSlice {
    /// Its result from a known `start`.
    pub fn as_slice<'e>(&self, x: Val<'e>, start: Scalar) -> Val<'e> {
        let size = x.shape()[self.axis];
        x.narrow(self.axis, position(start, size, size - self.len), self.len)
    }
}

impl Primitive for DynamicSlice {
    fn name(&self) -> &'static str {
        "dynamic_slice"
    }

    fn structure(&self) -> Structure<'_> {
        Structure::Window(self.axis)
    }

    fn infer(&self, args: &[&TensorType]) -> Result<Types> {
        check(self.name(), args[0], args[1], self.axis, self.len)?;
        Ok(one(args[0].with_shape(&shape::resized(&args[0].shape, self.axis, self.len))))
    }

    fn eval(&self, args: &[&Array], out: &mut Results) -> Result<()> {
        let size = args[0].shape()[self.axis];
        out.view(args[0].narrow(self.axis, position(args[1].get(0), size, size - self.len), self.len))
    }

    fn lower<'e>(&self, to: &'e Lowering, args: &[Val<'e>], types: &[TensorType]) -> Vals<'e> {
        let operands = [&args[..1], &starts(args[0], args[1], self.axis, self.len)].concat();
        to.op("stablehlo.dynamic_slice", &operands, &format!("slice_sizes = {}", hlo::integers(&types[0].shape)), types)
    }

    fn jvp<'e>(&self, args: &[Val<'e>], _: &[Val<'e>], tangents: &[Option<Val<'e>>]) -> Tangents<'e> {
        linear_jvp(self, args, tangents)
    }

    fn transpose<'e>(&self, args: &[Linear<'e>], cotangent: Val<'e>) -> Tangents<'e> {
        let zeros = Val::filled(cotangent.to, 0.0, &args[0].ty());
        one(zeros.apply(&UpdateSlice { axis: self.axis }, &[cotangent, args[1].known()]))
    }

    fn batch<'e>(&self, args: &Lanes<'_, 'e>) -> Vals<'e> {
        let (x, axis, batch) = (args.values[0], self.axis + 1, usize::from(args.batched[0]));
        if !args.batched[1] {
            return x.emit(&Self { axis, len: self.len }, args.values);
        }
        let indices = runs(args.values[1], x.shape()[self.axis + batch], self.len);
        one(x.move_axis(self.axis + batch, batch).apply(&Gather { batch }, &[indices]).move_axis(1, axis))
    }
}

/// Operands: the tensor, what to write into it, and the start.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct UpdateSlice {
    pub axis: usize,
}

impl UpdateSlice {
    /// Its result from a known `start`, as a join of the update and what lies around it.
    pub fn as_join<'e>(&self, x: Val<'e>, update: Val<'e>, start: Scalar) -> Val<'e> {
        let (axis, size, len) = (self.axis, x.shape()[self.axis], update.shape()[self.axis]);
        let start = position(start, size, size - len);
        let parts = [x.narrow(axis, 0, start), update, x.narrow(axis, start + len, size - start - len)];
        Val::concat(&Vals::from_iter(parts.into_iter().filter(|part| part.shape()[axis] > 0)), axis)
    }
}

impl Primitive for UpdateSlice {
    fn name(&self) -> &'static str {
        "dynamic_update_slice"
    }

    fn structure(&self) -> Structure<'_> {
        Structure::Update
    }

    fn infer(&self, args: &[&TensorType]) -> Result<Types> {
        let (x, update, axis, name) = (args[0], args[1], self.axis, self.name());
        let len = update.shape.get(axis).copied().unwrap_or(0);
        check(name, x, args[2], axis, len)?;
        ensure!(
            update.matches(&x.with_shape(&shape::resized(&x.shape, axis, len))),
            "{name}: cannot write {update} into {x}: they may differ only in the size of axis {axis}"
        );
        Ok(one(x.clone()))
    }

    fn eval(&self, args: &[&Array], out: &mut Results) -> Result<()> {
        let size = args[0].shape()[self.axis];
        let start = position(args[2].get(0), size, size - args[1].shape()[self.axis]);
        out.write(|out| kernels::update_slice(args[0], args[1], self.axis, start, out))
    }

    fn lower<'e>(&self, to: &'e Lowering, args: &[Val<'e>], types: &[TensorType]) -> Vals<'e> {
        let operands = [&args[..2], &starts(args[0], args[2], self.axis, args[1].shape()[self.axis])].concat();
        to.op("stablehlo.dynamic_update_slice", &operands, "", types)
    }

    fn jvp<'e>(&self, args: &[Val<'e>], _: &[Val<'e>], tangents: &[Option<Val<'e>>]) -> Tangents<'e> {
        one(args[0].or_zeros(tangents[0]).apply(self, &[args[1].or_zeros(tangents[1]), args[2]]))
    }

    fn transpose<'e>(&self, args: &[Linear<'e>], cotangent: Val<'e>) -> Tangents<'e> {
        let (update, start) = (args[1].ty(), args[2].known());
        let rest = || cotangent.apply(self, &[Val::filled(cotangent.to, 0.0, &update), start]);
        let written = || cotangent.apply(&DynamicSlice { axis: self.axis, len: update.shape[self.axis] }, &[start]);
        smallvec![args[0].wants(rest), args[1].wants(written)]
    }

    fn batch<'e>(&self, args: &Lanes<'_, 'e>) -> Vals<'e> {
        let (x, update, axis) = (args.get(0), args.get(1), self.axis + 1);
        if !args.batched[2] {
            return one(x.apply(&Self { axis }, &[update, args.values[2]]));
        }
        let indices = runs(args.values[2], x.shape()[axis], update.shape()[axis]);
        let write = Scatter { batch: 1, combine: None };
        one(x.move_axis(axis, 1).apply(&write, &[indices, update.move_axis(axis, 1)]).move_axis(1, axis))
    }
}
