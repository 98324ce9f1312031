//! LU factors, and solving with them.

use smallvec::smallvec;

use super::matrices::{batch_of_systems, part, reorder, sizes, solution};
use super::on_host::computed;
use super::*;
use crate::base::{Array, DType, Result, TensorType, catch, shape};
use crate::kernels::{Reduction, linalg};

/// Factors with partial pivoting. The first result holds the upper factor, and below it the lower one, whose diagonal
/// is 1. The second, `i64`, says which row of the operand each row of their product is.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Lu;

impl Lu {
    /// One column's step, on `[B, n, n]` matrices and their `[B, n]` row numbers.
    fn eliminate<'e>(step: Val<'e>, a: Val<'e>, rows: Val<'e>) -> Vals<'e> {
        let (shape, line) = (a.shape(), rows.shape());
        let take = |a: Val<'e>, axis| a.apply(&DynamicSlice { axis, len: 1 }, &[step]);
        let (index, here) = (Val::iota(a.to, DType::I64, &line, 1), step.broadcast(&line, &[]));
        let candidates = index.ge(here).select(sizes(take(a, 2).reshape(&line)), -1.0);
        let best = candidates.apply(&ArgReduce { kind: Reduction::Max, axis: 1 }, &[]).unreduce(&line, &[1]);
        let order = index.eq(here).select(best, index.eq(best).select(here, index));
        let (a, rows) = (reorder(a, order), reorder(rows, order));

        let (column, row) = (take(a, 2).reshape(&line), take(a, 1).reshape(&line));
        let pivot = take(row, 1).broadcast(&line, &[0, 1]);
        let factors = (column / pivot.ne(0.0).select(pivot, 1.0)).unreduce(&shape, &[2]);
        let (later, on_column) = (index.gt(here), index.eq(here).unreduce(&shape, &[1]));
        let reduced = later.unreduce(&shape, &[1]).select(a - factors * row.unreduce(&shape, &[1]), a);
        smallvec![later.unreduce(&shape, &[2]).select(on_column.select(factors, reduced), a), rows]
    }
}

impl Primitive for Lu {
    fn name(&self) -> &'static str {
        "lu"
    }

    fn structure(&self) -> Structure<'_> {
        Structure::Library
    }

    fn infer(&self, args: &[&TensorType]) -> Result<Types> {
        let a = args[0];
        side(self.name(), a).map(|_| smallvec![a.clone(), TensorType::new(DType::I64, &a.shape[..a.rank() - 1])])
    }

    fn eval(&self, args: &[&Array], out: &mut Results) -> Result<()> {
        #[cfg(feature = "linalg")]
        if let Some(results) = Some(args[0]).filter(|a| linalg::large::takes(a)).and_then(linalg::large::lu) {
            return results.into_iter().try_for_each(|result| out.view(result));
        }
        out.write_several(|[factors, rows]| linalg::small::lu(args[0], factors, rows))
    }

    fn lower<'e>(&self, to: &'e Lowering, args: &[Val<'e>], types: &[TensorType]) -> Vals<'e> {
        let ty = &types[0];
        if ty.len() == 0 {
            return smallvec![args[0], Val::filled(to, 0.0, &types[1])];
        }
        let n = ty.shape[ty.rank() - 1];
        let shape = [ty.len() / (n * n), n, n];
        let a = args[0].convert(if ty.dtype.is_half() { DType::F32 } else { ty.dtype }).reshape(&shape);
        let start = [a, Val::iota(to, DType::I64, &shape[..2], 1)];
        let done = to.repeat(n, &start, |step, state| Self::eliminate(step, state[0], state[1]));
        smallvec![done[0].reshape(&ty.shape).convert(ty.dtype), done[1].reshape(&types[1].shape)]
    }

    fn jvp<'e>(&self, _: &[Val<'e>], results: &[Val<'e>], tangents: &[Option<Val<'e>>]) -> Tangents<'e> {
        let factors = results[0];
        let solve = |a: Val<'e>, unit_diagonal, b| a.apply(&TriangularSolve { lower: true, unit_diagonal }, &[b]);
        one(tangents[0].map(|t| {
            // With `inner = L⁻¹ P t U⁻¹`, `L` moves by `L` times its lower part, and `U` by its upper part times `U`.
            let left = solve(factors, true, reorder(t, results[1]));
            let inner = solve(factors.matrix_transpose(), false, left.matrix_transpose()).matrix_transpose();
            let below = part(inner, Binary::Gt);
            below + part(factors, Binary::Gt).matmul(below) + part(inner, Binary::Le).matmul(part(factors, Binary::Le))
        }))
    }

    fn batch<'e>(&self, args: &Lanes<'_, 'e>) -> Vals<'e> {
        args.apply(self)
    }
}

/// From `a`, its two results of `Lu`, and `b`: the `x` with `a x = b`.
///
/// Only the factors are read, but only `a` and `b` are differentiated. That takes one more solve, where differentiating the
/// factors would take several of `n` columns.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(crate) struct Solve {
    /// Whether it is the transpose of `a` that multiplies `x`.
    pub is_transposed: bool,
}

impl Solve {
    fn substituted<'e>(self, factors: Val<'e>, rows: Val<'e>, b: Val<'e>) -> Val<'e> {
        let solve = |a: Val<'e>, lower, unit_diagonal, b| a.apply(&TriangularSolve { lower, unit_diagonal }, &[b]);
        if !self.is_transposed {
            return solve(factors, false, false, solve(factors, true, true, reorder(b, rows)));
        }
        let turned = factors.matrix_transpose();
        let shuffled = solve(turned, false, true, solve(turned, true, false, b));
        let places = rows.reshape(&shape::join(&[&rows.shape(), &[1]]));
        b.full(0.0).apply(&Scatter { batch: rows.rank() - 1, combine: None }, &[places, shuffled])
    }
}

impl Primitive for Solve {
    fn name(&self) -> &'static str {
        "solve"
    }

    fn structure(&self) -> Structure<'_> {
        Structure::Library
    }

    fn infer(&self, args: &[&TensorType]) -> Result<Types> {
        solution(self.name(), args[0], args[3])
    }

    fn eval(&self, args: &[&Array], out: &mut Results) -> Result<()> {
        out.view(catch(|| computed(&args[1..], |args| self.substituted(args[0], args[1], args[2])))?)
    }

    fn decompose<'e>(&self, args: &[Val<'e>]) -> Option<Vals<'e>> {
        Some(one(self.substituted(args[1], args[2], args[3])))
    }

    fn jvp<'e>(&self, args: &[Val<'e>], results: &[Val<'e>], tangents: &[Option<Val<'e>>]) -> Tangents<'e> {
        let through_a =
            tangents[0].map(|t| if self.is_transposed { t.matrix_transpose() } else { t }.matmul(-results[0]));
        one(Val::total([tangents[3], through_a]).map(|b| args[0].apply(self, &[args[1], args[2], b])))
    }

    fn transpose<'e>(&self, args: &[Linear<'e>], cotangent: Val<'e>) -> Tangents<'e> {
        let flipped = Self { is_transposed: !self.is_transposed };
        smallvec![
            None,
            None,
            None,
            Some(args[0].known().apply(&flipped, &[args[1].known(), args[2].known(), cotangent]))
        ]
    }

    fn batch<'e>(&self, args: &Lanes<'_, 'e>) -> Vals<'e> {
        batch_of_systems(self, args)
    }
}
