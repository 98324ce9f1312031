//! Solving triangular systems.

use smallvec::smallvec;

use super::matrices::{batch_of_systems, part, solution};
use super::*;
use crate::base::{Array, DType, Result, TensorType};
use crate::kernels::linalg;

/// Below this side, the CPU plugin may solve row by row. It starts with a product over an empty axis, which kills the
/// process unless the passes that we turn off remove it.
const SOLVED_BY_ROWS: usize = 32;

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
        solution(self.name(), args[0], args[1])
    }

    fn eval(&self, args: &[&Array], out: &mut Results) -> Result<()> {
        #[cfg(feature = "linalg")]
        if linalg::large::takes(args[0]) && args[1].len() > 0 {
            return out
                .write(|out| linalg::large::triangular_solve(args[0], args[1], self.lower, self.unit_diagonal, out));
        }
        out.write(|out| linalg::small::triangular_solve(args[0], args[1], self.lower, self.unit_diagonal, out))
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
        batch_of_systems(self, args)
    }
}
