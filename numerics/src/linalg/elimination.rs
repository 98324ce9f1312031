//! Cholesky and LU factors, and solving with them.

use faer::dyn_stack::MemStack;
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::lu::partial_pivoting::factor::{lu_in_place, lu_in_place_scratch};
use faer::linalg::triangular_solve::{solve_lower_triangular_in_place, solve_unit_lower_triangular_in_place};
use faer::reborrow::ReborrowMut;
use faer::traits::ComplexField;
use faer::traits::math_utils::{is_finite, recip, zero};
use faer::{MatMut, MatRef};

use super::threads::on_threads;
use super::{Failure, Outcome, Triangle, working_memory};

/// From this side on, a factorisation is faster on several threads.
const SHARED_SIDE: usize = 1024;
/// From this many multiply-adds on, so is a solve with as many columns as this.
const SHARED_SOLVE: usize = 1 << 25;
const SHARED_COLUMNS: usize = 64;

pub(super) fn cholesky<T: ComplexField>(a: &mut [T], side: usize, threads: usize) -> Outcome {
    on_threads(threads, side >= SHARED_SIDE, &mut |par| {
        let mut memory = working_memory(cholesky_in_place_scratch::<T>(side, par, Default::default()))?;
        let matrix = MatMut::from_column_major_slice_mut(a, side, side);
        let outcome =
            cholesky_in_place(matrix, Default::default(), par, MemStack::new(&mut memory), Default::default());
        outcome.map(drop).map_err(|_| Failure::NoAnswer)
    })?;
    a.chunks_mut(side).enumerate().for_each(|(index, column)| column[..index].fill(zero()));
    Ok(())
}

pub(super) fn lu<T: ComplexField>(a: &mut [T], rows: &mut [i64], threads: usize) -> Outcome {
    let side = rows.len();
    let [mut order, mut inverse] = [(); 2].map(|()| vec![0usize; side]);
    on_threads(threads, side >= SHARED_SIDE, &mut |par| {
        let mut memory = working_memory(lu_in_place_scratch::<usize, T>(side, side, par, Default::default()))?;
        let matrix = MatMut::from_column_major_slice_mut(a, side, side);
        lu_in_place(matrix, &mut order, &mut inverse, par, MemStack::new(&mut memory), Default::default());
        Ok(())
    })?;
    rows.iter_mut().zip(order).for_each(|(slot, row)| *slot = row as i64);
    // faer multiplies by the reciprocal of each pivot.
    let is_sound = a.iter().step_by(side + 1).all(|pivot| is_finite(&recip(pivot)));
    if is_sound { Ok(()) } else { Err(Failure::NoAnswer) }
}

pub(super) fn solve_triangular<T: ComplexField>(a: Triangle<'_, T>, b: &mut [T], threads: usize) {
    let columns = b.len() / a.side;
    let mut matrix = MatRef::from_column_major_slice(a.data, a.side, a.side);
    if a.is_row_major {
        matrix = matrix.transpose();
    }
    let mut x = match columns {
        1 => MatMut::from_column_major_slice_mut(b, a.side, 1),
        _ => MatMut::from_row_major_slice_mut(b, a.side, columns),
    };
    if !a.is_lower {
        matrix = matrix.reverse_rows_and_cols();
        x = x.reverse_rows_mut();
    }
    let pays = columns >= SHARED_COLUMNS && a.data.len().saturating_mul(columns) >= SHARED_SOLVE;
    let outcome = on_threads(threads, pays, &mut |par| {
        match a.has_unit_diagonal {
            true => solve_unit_lower_triangular_in_place(matrix, x.rb_mut(), par),
            false => solve_lower_triangular_in_place(matrix, x.rb_mut(), par),
        }
        Ok(())
    });
    outcome.expect("solving needs no memory");
}
