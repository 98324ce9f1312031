//! Positions of extremes, and sorted order.

use smallvec::smallvec;

use super::*;
use crate::base::{Array, DType, Result, TensorType, ensure, shape};
use crate::kernels::{self, Reduction};

/// The first position along `axis` of the greatest or least element, or of a NaN.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct ArgReduce {
    pub kind: Reduction,
    pub axis: usize,
}

impl Primitive for ArgReduce {
    fn name(&self) -> &'static str {
        if self.kind == Reduction::Min { "argmin" } else { "argmax" }
    }

    fn class(&self) -> Class {
        Class::Opaque
    }

    fn infer(&self, args: &[&TensorType]) -> Result<Types> {
        let (x, axis, name) = (args[0], self.axis, self.name());
        ensure!(matches!(self.kind, Reduction::Max | Reduction::Min), "arg_reduce: {:?} has no position", self.kind);
        ensure!(axis < x.rank(), "{name}: {x} has no axis {axis}");
        ensure!(x.shape[axis] > 0, "{name}: axis {axis} of {x} is empty");
        Ok(one(TensorType::new(DType::I64, &shape::pick(&x.shape, &shape::others(x.rank(), &[axis])))))
    }

    fn follow_axis(&self, _: &[&TensorType], _: usize, axis: usize) -> Option<usize> {
        (axis != self.axis).then(|| axis - usize::from(axis > self.axis))
    }

    fn eval(&self, args: &[&Array], out: &mut Results) -> Result<()> {
        out.write(|out| kernels::arg_reduce(self.kind, args[0], self.axis, out))
    }

    fn lower<'e>(&self, to: &'e Lowering, args: &[Val<'e>], _: &[TensorType]) -> Vals<'e> {
        let (x, shape, axes) = (args[0], args[0].shape(), [self.axis]);
        let chosen = x.eq(x.reduce(self.kind, &axes).unreduce(&shape, &axes)) | x.ne(x);
        let positions = Val::iota(to, DType::I64, &shape, self.axis);
        one(chosen.select(positions, (shape[self.axis] - 1) as f64).reduce(Reduction::Min, &axes))
    }

    fn jvp<'e>(&self, _: &[Val<'e>], _: &[Val<'e>], _: &[Option<Val<'e>>]) -> Tangents<'e> {
        Tangents::new()
    }

    fn batch<'e>(&self, args: &Lanes<'_, 'e>) -> Vals<'e> {
        args.apply(&Self { axis: self.axis + 1, ..*self })
    }
}

/// The first `count` positions of a stable sort along the last axis, in which NaN is greatest.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct ArgSort {
    pub descending: bool,
    pub count: usize,
}

impl Primitive for ArgSort {
    fn name(&self) -> &'static str {
        "argsort"
    }

    fn class(&self) -> Class {
        Class::Opaque
    }

    fn infer(&self, args: &[&TensorType]) -> Result<Types> {
        let (x, count) = (args[0], self.count);
        ensure!(x.shape.last().is_some_and(|&len| count <= len), "argsort: {x} has no last axis of {count} or more");
        Ok(one(TensorType::new(DType::I64, &shape::resized(&x.shape, x.rank() - 1, count))))
    }

    fn eval(&self, args: &[&Array], out: &mut Results) -> Result<()> {
        out.write(|out| kernels::argsort(args[0], self.descending, out))
    }

    fn lower<'e>(&self, to: &'e Lowering, args: &[Val<'e>], _: &[TensorType]) -> Vals<'e> {
        let (x, axis) = (args[0], args[0].rank() - 1);
        let positions = Val::iota(to, DType::I64, &x.shape(), axis);
        let scalars = [x.dtype(), x.dtype(), DType::I64, DType::I64].map(|dtype| TensorType::new(dtype, &[]));
        let comes_first = to.region(&scalars, |pair| {
            let (a, b) = if self.descending { (pair[1], pair[0]) } else { (pair[0], pair[1]) };
            smallvec![a.lt(b) | (a.eq(a) & b.ne(b))]
        });
        let attributes = format!("dimension = {axis} : i64, is_stable = true");
        let sorted = to.op_with_regions(
            "stablehlo.sort",
            &[x, positions],
            &attributes,
            &[comes_first],
            &[x.ty(), positions.ty()],
        );
        one(sorted[1].narrow(axis, 0, self.count))
    }

    fn jvp<'e>(&self, _: &[Val<'e>], _: &[Val<'e>], _: &[Option<Val<'e>>]) -> Tangents<'e> {
        Tangents::new()
    }

    fn batch<'e>(&self, args: &Lanes<'_, 'e>) -> Vals<'e> {
        args.apply(self)
    }
}

/// Whether `a` is sorted before `b`, where NaN is greatest.
fn precedes<'e>(a: Val<'e>, b: Val<'e>) -> Val<'e> {
    a.lt(b) | (a.eq(a) & b.ne(b))
}

/// For sorted rows `[B.., n]` and values `[B.., V..]`, how many entries of its row precede each value, or with
/// `past_equal` do not follow it. The search has fixed steps, so rows that are not sorted give the same in every mode.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct SearchSorted {
    pub past_equal: bool,
}

impl Primitive for SearchSorted {
    fn name(&self) -> &'static str {
        "searchsorted"
    }

    fn class(&self) -> Class {
        Class::Opaque
    }

    fn infer(&self, args: &[&TensorType]) -> Result<Types> {
        let rows = args[0];
        let values = args[1];
        let batch_agrees = rows.shape.split_last().is_some_and(|(_, batch)| values.shape.starts_with(batch));
        ensure!(batch_agrees && rows.dtype == values.dtype, "searchsorted: cannot search {rows} for {values}");
        Ok(one(values.with_dtype(DType::I64)))
    }

    fn follow_axis(&self, args: &[&TensorType], operand: usize, axis: usize) -> Option<usize> {
        (operand == 1 || axis + 1 < args[0].rank()).then_some(axis)
    }

    fn eval(&self, args: &[&Array], out: &mut Results) -> Result<()> {
        out.write(|out| kernels::search_sorted(args[0], args[1], self.past_equal, out))
    }

    fn lower<'e>(&self, to: &'e Lowering, args: &[Val<'e>], types: &[TensorType]) -> Vals<'e> {
        let rows = args[0];
        let values = args[1];
        let batch = rows.rank() - 1;
        // The answer is one of the `candidates` places from `low` on.
        let mut low = Val::filled(to, 0.0, &types[0]);
        let mut candidates = rows.shape()[batch] + 1;
        while candidates > 1 {
            let half = candidates / 2;
            let probes = (low + (half - 1) as f64).reshape(&shape::join(&[&types[0].shape, &[1]]));
            let entries = rows.apply(&Gather { batch }, &[probes]);
            let further = low + half as f64;
            low = match self.past_equal {
                true => precedes(values, entries).select(low, further),
                false => precedes(entries, values).select(further, low),
            };
            candidates -= half;
        }
        one(low)
    }

    fn jvp<'e>(&self, _: &[Val<'e>], _: &[Val<'e>], _: &[Option<Val<'e>>]) -> Tangents<'e> {
        Tangents::new()
    }

    fn batch<'e>(&self, args: &Lanes<'_, 'e>) -> Vals<'e> {
        if args.batched[0] {
            return args.apply(self);
        }
        let batch = args.values[0].rank() - 1;
        one(args.values[0].apply(self, &[args.values[1].move_axis(0, batch)]).move_axis(batch, 0))
    }
}
