//! Cholesky and LU factors and triangular solves, row by row. They take matrices too small for faer, singular ones, and all
//! matrices in a build without it.

use super::entry::{Entry, with_entry};
use super::side;
use crate::base::{Array, Output};
use crate::kernels::elementwise::{in_f32, widened};
use crate::kernels::math::Real;
use crate::kernels::movement::{contiguous, copy};
use crate::kernels::number::Number;
use crate::kernels::order::beats;
use crate::kernels::{parallel, simd};

/// How many columns `lu` eliminates before it visits the rest of the matrix, so that each row is loaded once for all.
const PANEL: usize = 32;

/// The lower factor, from the lower triangle of `a` or of its Hermitian part. It is all NaN for a matrix that is not positive
/// definite.
pub(crate) fn cholesky(a: &Array, is_averaged: bool, out: &mut Output) {
    let n = side(a);
    in_f32(out, |out| {
        copy(&widened(a), out);
        with_entry!(out.dtype(), T => parallel::for_each_rows(out.data_mut::<T>(), n * n, n * n * n, |_, matrices| {
            matrices.chunks_mut(n * n).for_each(|matrix| factor_cholesky(matrix, n, is_averaged));
        }));
    });
}

/// Solves `a x = b`, reading only one triangle of `a`, and not its diagonal if that is taken as 1.
pub(crate) fn triangular_solve(a: &Array, b: &Array, lower: bool, unit_diagonal: bool, out: &mut Output) {
    let (n, width) = (side(a), side(b));
    in_f32(out, |out| {
        copy(&widened(b), out);
        let a = widened(a);
        let a = contiguous(&a);
        with_entry!(out.dtype(), T => parallel::for_each_rows(out.data_mut::<T>(), n * width, n * n * width, |first, x| {
            for (x, a) in x.chunks_mut(n * width).zip(a.data::<T>()[first * n * n..].chunks(n * n)) {
                substitute(a, n, lower, unit_diagonal, x);
            }
        }));
    });
}

/// Factors with partial pivoting. `out` holds the upper factor, and below it the lower one, whose diagonal is 1. Row
/// `i` of their product is row `rows[i]` (`i64`) of `a`.
pub(crate) fn lu(a: &Array, out: &mut Output, rows: &mut Output) {
    let n = side(a);
    in_f32(out, |out| {
        copy(&widened(a), out);
        with_entry!(out.dtype(), T => {
            let (matrices, rows) = ((out.data_mut::<T>(), n * n), (rows.data_mut(), n));
            parallel::for_each_row_pair(matrices, rows, n * n * n, |_, matrices, rows| {
                matrices.chunks_mut(n * n).zip(rows.chunks_mut(n)).for_each(|(matrix, rows)| factor_lu(matrix, rows));
            });
        });
    });
}

/// Subtracts from `row` each of `factors` times the next of the rows that start `stride` apart in `others`.
fn eliminate<T: Entry>(row: &mut [T], factors: &[T], others: &[T], stride: usize) {
    simd::wide(
        #[inline(always)]
        || {
            for (&factor, other) in factors.iter().zip(others.chunks(stride)) {
                for (value, &other) in row.iter_mut().zip(other) {
                    *value = *value - factor * other;
                }
            }
        },
    );
}

fn factor_cholesky<T: Entry>(matrix: &mut [T], n: usize, is_averaged: bool) {
    for (row, column) in (0..n).filter(|_| is_averaged).flat_map(|row| (0..row).map(move |column| (row, column))) {
        matrix[row * n + column] = matrix[row * n + column].averaged(matrix[column * n + row]);
    }
    let mut definite = true;
    for index in 0..n {
        let (done, row) = matrix[..(index + 1) * n].split_at_mut(index * n);
        for (column, earlier) in done.chunks(n).enumerate() {
            row[column] = (row[column] - T::dot::<true>(&row[..column], earlier)).over(earlier[column]);
        }
        let square = (row[index] - T::dot::<true>(&row[..index], row)).real();
        definite &= square > T::Part::ZERO;
        row[index] = T::from_part(square.sqrt());
        row[index + 1..].fill(T::number(0.0));
    }
    if !definite {
        matrix.chunks_mut(n).enumerate().for_each(|(index, row)| row[..=index].fill(T::number(f64::NAN)));
    }
}

/// Turns the right-hand sides in `x` into the solutions.
fn substitute<T: Entry>(a: &[T], n: usize, lower: bool, unit_diagonal: bool, x: &mut [T]) {
    let width = x.len() / n;
    for step in 0..n {
        let index = if lower { step } else { n - 1 - step };
        let (above, rest) = x.split_at_mut(index * width);
        let (row, below) = rest.split_at_mut(width);
        let coefficients = &a[index * n..][..n];
        let (factors, known) =
            if lower { (&coefficients[..index], above) } else { (&coefficients[index + 1..], below) };
        if let [value] = row {
            *value = *value - T::dot::<false>(factors, known);
        } else {
            eliminate(row, factors, known, width);
        }
        if !unit_diagonal {
            row.iter_mut().for_each(|value| *value = value.over(coefficients[index]));
        }
    }
}

fn factor_lu<T: Entry>(matrix: &mut [T], rows: &mut [i64]) {
    let n = rows.len();
    rows.iter_mut().zip(0..).for_each(|(slot, row)| *slot = row);
    for start in (0..n).step_by(PANEL) {
        let end = n.min(start + PANEL);
        (start..end).for_each(|column| pivot_on(column, end, matrix, rows));
        if end == n {
            break;
        }
        let catch_up = |row: &mut [T], pivots: &[T]| {
            let (factors, rest) = row[start..].split_at_mut(end - start);
            eliminate(rest, factors, &pivots[end..], n);
        };
        let (panel, below) = matrix[start * n..].split_at_mut((end - start) * n);
        for index in 1..end - start {
            let (pivots, rest) = panel.split_at_mut(index * n);
            catch_up(&mut rest[..n], pivots);
        }
        parallel::for_each_rows(below, n, PANEL * (n - end), |_, below| {
            below.chunks_mut(n).for_each(|row| catch_up(row, panel));
        });
    }
}

/// Swaps the column's largest entry onto the diagonal, and eliminates below it as far as column `end`.
fn pivot_on<T: Entry>(column: usize, end: usize, matrix: &mut [T], rows: &mut [i64]) {
    let n = rows.len();
    let size = |row: usize| matrix[row * n + column].size();
    let best =
        (column..n).fold(column, |best, row| if beats::<T::Part, true>(size(row), size(best)) { row } else { best });
    let (pivot, below) = matrix[column * n..].split_at_mut(n);
    if best != column {
        pivot.swap_with_slice(&mut below[(best - column - 1) * n..][..n]);
        rows.swap(column, best);
    }
    // A column of zeros is left as it is, so that the factors of a singular matrix are finite.
    let divisor = if pivot[column] == T::number(0.0) { T::number(1.0) } else { pivot[column] };
    for row in below.chunks_mut(n) {
        row[column] = row[column].over(divisor);
        let (factor, rest) = row[column..end].split_at_mut(1);
        eliminate(rest, factor, &pivot[column + 1..], n);
    }
}
