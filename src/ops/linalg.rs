//! Factoring and solving stacks of square matrices.

use smallvec::smallvec;

use super::*;
use crate::base::{Array, DType, Result, TensorType, ensure, misuse, shape};
use crate::kernels::{self, Reduction};

/// Below this side, the CPU plugin may solve row by row. It starts with a product over an empty axis, which kills the
/// process unless the passes that we turn off remove it.
const SOLVED_BY_ROWS: usize = 32;

/// The side of a stack of square float matrices.
pub(crate) fn side(name: &str, a: &TensorType) -> Result<usize> {
    ensure!(
        matches!(a.shape[..], [.., rows, columns] if rows == columns),
        "{name}: {a} is not a square matrix, or a stack of them"
    );
    if !a.dtype.is_float() {
        return Err(misuse!("{name}: cannot take {a}").help("convert it to a float type with `cast`"));
    }
    Ok(a.shape[a.rank() - 1])
}

/// Where an entry's row number compares to its column number as `test` asks.
fn region(a: Val, test: Binary) -> Val {
    let [row, column] = [2, 1].map(|back| Val::iota(a.to, DType::I32, &a.shape(), a.rank() - back));
    row.binary(test, column)
}

/// `a` in that region, and 0 elsewhere.
fn part(a: Val, test: Binary) -> Val {
    region(a, test).select(a, 0.0)
}

/// The lower factor of symmetric matrices that are given by their lower triangles. Where a matrix is not positive
/// definite, that triangle is NaN.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Cholesky;

impl Primitive for Cholesky {
    fn name(&self) -> &'static str {
        "cholesky"
    }

    fn structure(&self) -> Structure<'_> {
        Structure::Library
    }

    fn infer(&self, args: &[&TensorType]) -> Result<Types> {
        side(self.name(), args[0]).map(|_| one(args[0].clone()))
    }

    fn eval(&self, args: &[&Array], out: &mut Results) -> Result<()> {
        out.write(|out| kernels::cholesky(args[0], out))
    }

    fn lower<'e>(&self, to: &'e Lowering, args: &[Val<'e>], types: &[TensorType]) -> Vals<'e> {
        let (a, ty) = (args[0], &types[0]);
        if ty.len() == 0 {
            return one(a);
        }
        if ty.dtype.is_half() {
            return one(a.convert(DType::F32).apply(self, &[]).convert(ty.dtype));
        }
        let factor = to.op("stablehlo.cholesky", &[part(a, Binary::Ge)], "lower = true", types)[0];
        let axes = [ty.rank() - 2, ty.rank() - 1];
        let definite =
            (factor.gt(0.0) | region(a, Binary::Ne)).reduce(Reduction::Min, &axes).unreduce(&ty.shape, &axes);
        one(part(definite.select(factor, f64::NAN), Binary::Ge))
    }

    fn jvp<'e>(&self, _: &[Val<'e>], results: &[Val<'e>], tangents: &[Option<Val<'e>>]) -> Tangents<'e> {
        let (factor, solve) = (results[0], TriangularSolve { lower: true, unit_diagonal: false });
        one(tangents[0].map(|t| {
            let symmetric = region(t, Binary::Ge).select(t, t.matrix_transpose());
            let inner = factor.apply(&solve, &[factor.apply(&solve, &[symmetric]).matrix_transpose()]);
            factor.matmul(region(inner, Binary::Eq).select(inner * 0.5, part(inner, Binary::Gt)))
        }))
    }

    fn batch<'e>(&self, args: &Lanes<'_, 'e>) -> Vals<'e> {
        args.apply(self)
    }
}

/// From `a` of `[B.., n, n]` and `b` of `[B.., n, k]`, the `x` with `a x = b`. It reads only one triangle of `a`.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(crate) struct TriangularSolve {
    pub lower: bool,
    /// Takes the diagonal as 1, without reading it.
    pub unit_diagonal: bool,
}

impl TriangularSolve {
    /// The entries that are read.
    fn triangle<'e>(self, a: Val<'e>) -> Val<'e> {
        let [strict, whole] = if self.lower { [Binary::Gt, Binary::Ge] } else { [Binary::Lt, Binary::Le] };
        part(a, if self.unit_diagonal { strict } else { whole })
    }

    /// Solves for one row of `x`, and takes that out of the rows that are still to come.
    fn substitute<'e>(self, step: Val<'e>, a: Val<'e>, x: Val<'e>) -> Val<'e> {
        let shape = x.shape();
        let [rows, columns] = [shape.len() - 2, shape.len() - 1];
        let current = if self.lower { step } else { -step + (shape[rows] - 1) as f64 };
        let take = |of: Val<'e>, axis| of.apply(&DynamicSlice { axis, len: 1 }, &[current]);
        let spread = |part: Val<'e>| part.broadcast(&shape, &Vec::from_iter(0..shape.len()));
        let column = take(a, columns);
        let row = spread(take(x, rows));
        let solved = if self.unit_diagonal { row } else { row / spread(take(column, rows)) };
        let index = Val::iota(x.to, DType::I64, &shape, rows);
        let here = current.broadcast(&shape, &[]);
        let is_to_come = if self.lower { index.gt(here) } else { index.lt(here) };
        is_to_come.select(x - spread(column) * solved, index.eq(here).select(solved, x))
    }
}

impl Primitive for TriangularSolve {
    fn name(&self) -> &'static str {
        "triangular_solve"
    }

    fn structure(&self) -> Structure<'_> {
        Structure::Library
    }

    fn infer(&self, args: &[&TensorType]) -> Result<Types> {
        let (a, b, name) = (args[0], args[1], self.name());
        let n = side(name, a)?;
        ensure!(
            a.rank() == b.rank() && a.matches(&b.with_shape(&shape::resized(&b.shape, b.rank() - 1, n))),
            "{name}: cannot solve {a} for {b}: they may differ only in the size of the last axis"
        );
        Ok(one(b.clone()))
    }

    fn eval(&self, args: &[&Array], out: &mut Results) -> Result<()> {
        out.write(|out| kernels::triangular_solve(args[0], args[1], self.lower, self.unit_diagonal, out))
    }

    fn lower<'e>(&self, to: &'e Lowering, args: &[Val<'e>], types: &[TensorType]) -> Vals<'e> {
        let (a, b, Self { lower, unit_diagonal }) = (args[0], args[1], self);
        if types[0].len() == 0 {
            return one(b);
        }
        if b.dtype().is_half() {
            return one(a.convert(DType::F32).apply(self, &[b.convert(DType::F32)]).convert(b.dtype()));
        }
        let side = a.shape()[a.rank() - 1];
        if to.compiler == Compiler::XlaCpu && side < SOLVED_BY_ROWS {
            return to.repeat(side, &[b], |step, x| one(self.substitute(step, a, x[0])));
        }
        let attributes = format!(
            "left_side = true, lower = {lower}, unit_diagonal = {unit_diagonal}, transpose_a = #stablehlo<transpose NO_TRANSPOSE>"
        );
        to.op("stablehlo.triangular_solve", args, &attributes, types)
    }

    fn jvp<'e>(&self, args: &[Val<'e>], results: &[Val<'e>], tangents: &[Option<Val<'e>>]) -> Tangents<'e> {
        let through_a = tangents[0].map(|t| self.triangle(t).matmul(-results[0]));
        one(Val::total([tangents[1], through_a]).map(|b| args[0].apply(self, &[b])))
    }

    fn transpose<'e>(&self, args: &[Linear<'e>], cotangent: Val<'e>) -> Tangents<'e> {
        let flipped = Self { lower: !self.lower, ..*self };
        smallvec![None, Some(args[0].known().matrix_transpose().apply(&flipped, &[cotangent]))]
    }

    fn batch<'e>(&self, args: &Lanes<'_, 'e>) -> Vals<'e> {
        if args.batched[0] {
            return args.apply(self);
        }
        // A shared matrix is not repeated: the batch becomes more columns.
        let last = args.values[1].rank() - 1;
        let b = args.values[1].move_axis(0, last);
        let shape = b.shape();
        let columns = b.reshape(&shape::resized(&shape[..last], last - 1, shape[last - 1] * args.size));
        one(args.values[0].apply(self, &[columns]).reshape(&shape).move_axis(last, 0))
    }
}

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
        let sizes = index.ge(here).select(take(a, 2).reshape(&line).abs(), -1.0);
        let best = sizes.apply(&ArgReduce { kind: Reduction::Max, axis: 1 }, &[]).unreduce(&line, &[1]);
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

/// The rows of each matrix in another order.
fn reorder<'e>(a: Val<'e>, order: Val<'e>) -> Val<'e> {
    a.apply(&Gather { batch: order.rank() - 1 }, &[order.reshape(&shape::join(&[&order.shape(), &[1]]))])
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
        out.write_several(|[factors, rows]| kernels::lu(args[0], factors, rows))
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
