//! QR factors.

use smallvec::smallvec;

use super::bases::{Measure, all_empty, by_column, by_row, checked, diagonal, for_each, phases};
use super::matrices::{part, region};
use super::*;
use crate::base::{Array, Result, TensorType};
use crate::kernels::linalg::orthogonal;

/// The reduced `Q` and `R`.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Qr;

impl Primitive for Qr {
    fn name(&self) -> &'static str {
        "qr"
    }

    fn structure(&self) -> Structure<'_> {
        Structure::Library
    }

    fn infer(&self, args: &[&TensorType]) -> Result<Types> {
        let a = args[0];
        let [rows, columns] = checked(self.name(), a)?;
        let rank = rows.min(columns);
        Ok(smallvec![for_each(a, a.dtype, &[rows, rank]), for_each(a, a.dtype, &[rank, columns])])
    }

    fn eval(&self, args: &[&Array], out: &mut Results) -> Result<()> {
        if args[0].len() == 0 {
            return out.all_empty();
        }
        orthogonal::qr(args[0]).into_iter().try_for_each(|factor| out.view(factor))
    }

    fn lower<'e>(&self, to: &'e Lowering, args: &[Val<'e>], types: &[TensorType]) -> Vals<'e> {
        let ty = args[0].ty();
        if ty.len() == 0 {
            return all_empty(to, types);
        }
        let (measure, a) = Measure::of(args[0]);
        let [mut q, reflected] = match to.compiler {
            Compiler::Any => householder::factors(to, a, &types[0]),
            _ => by_custom_calls(to, a, &types[0]),
        };
        let rows = ty.rank() - 2;
        let mut r = part(reflected.narrow(rows, 0, types[1].shape[rows]), Binary::Le);
        if ty.dtype.is_complex() {
            let phases = phases(diagonal(r));
            q = q * by_column(phases, q);
            r = r * by_row(phases.conj(), r);
        }
        smallvec![measure.checked(q), measure.restored(r)]
    }

    fn jvp<'e>(&self, _: &[Val<'e>], results: &[Val<'e>], tangents: &[Option<Val<'e>>]) -> Tangents<'e> {
        let Some(t) = tangents[0] else { return Tangents::new() };
        let [q, r] = [results[0], results[1]];
        let last = q.rank() - 1;
        let rank = q.shape()[last];
        // `Q` depends only on the first columns, which have a square `R`.
        let solve = TriangularSolve { lower: true, unit_diagonal: false };
        let [square, shift] = [r, t].map(|x| x.narrow(last, 0, rank).matrix_transpose());
        let moved = square.apply(&solve, &[shift]).matrix_transpose();
        let within = q.adjoint().matmul(moved);
        // It turns by the skew-Hermitian matrix that leaves `R` triangular, with a real diagonal.
        let below = region(within, Binary::Eq).select(within * 0.5, part(within, Binary::Gt));
        let turn = below - below.adjoint();
        smallvec![Some(moved + q.matmul(turn - within)), Some(part(q.adjoint().matmul(t) - turn.matmul(r), Binary::Le))]
    }

    fn follow_axis(&self, args: &[&TensorType], _: usize, axis: usize) -> Option<usize> {
        (axis + 2 < args[0].rank()).then_some(axis)
    }

    fn batch<'e>(&self, args: &Lanes<'_, 'e>) -> Vals<'e> {
        args.apply(self)
    }
}

/// What `householder::factors` gives, by XLA's own blocked algorithm.
fn by_custom_calls<'e>(to: &'e Lowering, a: Val<'e>, q_type: &TensorType) -> [Val<'e>; 2] {
    let columns = a.rank() - 1;
    let rank = q_type.shape[columns];
    let packed = to.expanded_call("Qr", &[a], &[a.ty(), for_each(q_type, a.dtype(), &[rank])]);
    let reflections = [packed[0].narrow(columns, 0, rank), packed[1]];
    let q = to.expanded_call("ProductOfElementaryHouseholderReflectors", &reflections, std::slice::from_ref(q_type));
    [q[0], packed[0]]
}
