//! Cholesky and LU factors and triangular solves on faer. They give what those in `small` do, up to rounding.

use std::sync::atomic::{AtomicBool, Ordering};

use tracewright_numerics::linalg::{Factor, Triangle};

use super::entry::Entry;
use super::side;
use super::stacks::{
    by_columns, for_each_matrix, from_columns, has_answer, hermitian_by_columns, room, transposed, typed, with_working,
    working,
};
use crate::base::{Array, DType, Output};
use crate::kernels::elementwise::convert;
use crate::kernels::movement::{contiguous, copy};
use crate::kernels::parallel;
use crate::kernels::scratch::temporary;

/// Up to this side, starting faer takes longer than our own loops do.
const SMALL: usize = 12;

/// Whether these matrices are worth it.
pub(crate) fn takes(a: &Array) -> bool {
    side(a) > SMALL && a.len() > 0
}

pub(crate) fn cholesky(a: &Array, is_averaged: bool) -> Array {
    let n = side(a);
    let mut out = if is_averaged { hermitian_by_columns(a) } else { by_columns(a) };
    with_working!(out.dtype(), T => for_each_matrix(a, [&mut out], |_, [matrix], _| {
        let matrix = typed::<T>(matrix);
        if !has_answer(T::cholesky(matrix, n, parallel::for_each)) {
            for (index, column) in matrix.chunks_mut(n).enumerate() {
                column[..index].fill(T::number(0.0));
                column[index..].fill(T::number(f64::NAN));
            }
        }
    }));
    from_columns(out, a.dtype())
}

/// The factors and their rows, unless a matrix is singular or not finite.
pub(crate) fn lu(a: &Array) -> Option<[Array; 2]> {
    let mut factors = by_columns(a);
    let mut rows = room(a, DType::I64, &[side(a)]);
    let is_regular = AtomicBool::new(true);
    with_working!(factors.dtype(), T => for_each_matrix(a, [&mut factors, &mut rows], |_, [matrix, rows], _| {
        is_regular.fetch_and(has_answer(T::lu(typed(matrix), typed(rows), parallel::for_each)), Ordering::Relaxed);
    }));
    is_regular.into_inner().then(|| [from_columns(factors, a.dtype()), rows.finish()])
}

pub(crate) fn triangular_solve(a: &Array, b: &Array, is_lower: bool, has_unit_diagonal: bool, out: &mut Output) {
    let dtype = working(a.dtype());
    if out.dtype() != dtype {
        let solve = |wide: &mut Output| {
            triangular_solve(&convert(a, dtype), &convert(b, dtype), is_lower, has_unit_diagonal, wide)
        };
        return copy(&convert(&temporary(dtype, b.shape(), solve), a.dtype()), out);
    }
    copy(b, out);
    let side = side(a);
    let is_row_major = !transposed(a).is_contiguous();
    let stored = if is_row_major { contiguous(a).into_owned() } else { transposed(a) };
    with_working!(dtype, T => for_each_matrix(b, [out], |index, [x], threads| {
        let data = &stored.data::<T>()[index * side * side..][..side * side];
        T::solve_triangular(Triangle { data, side, is_row_major, is_lower, has_unit_diagonal }, typed(x), threads);
    }));
}
