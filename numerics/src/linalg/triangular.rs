//! Solving triangular systems.

use faer::linalg::triangular_solve::{solve_lower_triangular_in_place, solve_unit_lower_triangular_in_place};
use faer::reborrow::ReborrowMut;
use faer::traits::ComplexField;
use faer::{MatMut, MatRef};

use super::Triangle;
use super::threads::on_threads;

/// From this many multiply-adds on, a solve with as many columns as this is faster on several threads.
const SHARED_SOLVE: usize = 1 << 25;
const SHARED_COLUMNS: usize = 64;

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
