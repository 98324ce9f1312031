//! Eigenvalues of Hermitian matrices, and singular values.

use faer::diag::Diag;
use faer::dyn_stack::MemStack;
use faer::linalg::evd::{ComputeEigenvectors, self_adjoint_evd, self_adjoint_evd_scratch};
use faer::linalg::svd::{ComputeSvdVectors, SvdParams, svd as decompose, svd_scratch};
use faer::perm::swap_cols_idx;
use faer::reborrow::ReborrowMut;
use faer::traits::ComplexField;
use faer::traits::math_utils::{real, zero};
use faer::{Auto, Mat, MatMut, MatRef, Par};

use super::householder::{Reflections, SHARED_WORK};
use super::threads::on_threads;
use super::{Failure, Outcome, working_memory};

/// From this side on, several threads are faster.
const SHARED_SIDE: usize = 512;

pub(super) fn eigh<T: ComplexField>(
    a: &[T],
    values: &mut [T::Real],
    vectors: Option<&mut [T]>,
    threads: usize,
) -> Outcome {
    let side = values.len();
    let wanted = if vectors.is_some() { ComputeEigenvectors::Yes } else { ComputeEigenvectors::No };
    let mut vectors = vectors.map(|vectors| MatMut::from_column_major_slice_mut(vectors, side, side));
    let mut found = Diag::zeros(side);
    on_threads(threads, side >= SHARED_SIDE, &mut |par| {
        let mut memory = working_memory(self_adjoint_evd_scratch::<T>(side, wanted, par, Default::default()))?;
        let matrix = MatRef::from_column_major_slice(a, side, side);
        self_adjoint_evd(matrix, found.as_mut(), vectors.rb_mut(), par, MemStack::new(&mut memory), Default::default())
            .map_err(|_| Failure::NoAnswer)
    })?;
    copy_in_order(&found, values, |a, b| a < b, [vectors]);
    Ok(())
}

pub(super) fn svd<T: ComplexField>(
    a: &mut [T],
    values: &mut [T::Real],
    mut vectors: Option<[&mut [T]; 2]>,
    threads: usize,
) -> Outcome {
    let side = values.len();
    let rows = a.len() / side;
    on_threads(threads, side >= SHARED_SIDE || a.len().saturating_mul(side) >= SHARED_WORK, &mut |par| {
        let matrix = MatMut::from_column_major_slice_mut(a, rows, side);
        let (mut left, right) = vectors
            .as_mut()
            .map(|[left, right]| {
                (
                    MatMut::from_column_major_slice_mut(left, rows, side),
                    MatMut::from_column_major_slice_mut(right, side, side),
                )
            })
            .unzip();
        if 2 * rows <= 3 * side {
            return svd_directly(matrix.as_ref(), values, left, right, par);
        }
        // A tall matrix has the singular values of its `R`, which is less work.
        let reflections = Reflections::of(matrix, par)?;
        let mut upper = Mat::zeros(side, side);
        upper.copy_from_triangular_upper(reflections.upper());
        svd_directly(upper.as_ref(), values, left.rb_mut().map(|left| left.subrows_mut(0, side)), right, par)?;
        let Some(mut left) = left else { return Ok(()) };
        left.rb_mut().get_mut(side.., ..).fill(zero());
        reflections.multiply(left, false, par)
    })
}

fn svd_directly<T: ComplexField>(
    a: MatRef<'_, T>,
    values: &mut [T::Real],
    mut left: Option<MatMut<'_, T>>,
    mut right: Option<MatMut<'_, T>>,
    par: Par,
) -> Outcome {
    // faer must not start with its own QR: see `householder`.
    let settings = SvdParams { qr_ratio_threshold: f64::INFINITY, ..<SvdParams as Auto<T>>::auto() };
    let wanted = if left.is_some() { ComputeSvdVectors::Thin } else { ComputeSvdVectors::No };
    let mut memory = working_memory(svd_scratch::<T>(a.nrows(), a.ncols(), wanted, wanted, par, settings.into()))?;
    let mut found = Diag::zeros(values.len());
    decompose(a, found.as_mut(), left.rb_mut(), right.rb_mut(), par, MemStack::new(&mut memory), settings.into())
        .map_err(|_| Failure::NoAnswer)?;
    copy_in_order(&found, values, |a, b| a > b, [left, right]);
    Ok(())
}

/// Where faer divides and conquers, values that differ only by rounding may come out of order. Each takes its vectors along.
fn copy_in_order<T: ComplexField, const N: usize>(
    found: &Diag<T>,
    values: &mut [T::Real],
    precedes: fn(&T::Real, &T::Real) -> bool,
    mut vectors: [Option<MatMut<'_, T>>; N],
) {
    values.iter_mut().zip(found.column_vector().iter()).for_each(|(value, found)| *value = real(found));
    if values.is_sorted_by(|a, b| !precedes(b, a)) {
        return;
    }
    for place in 0..values.len() {
        let earlier = |best: usize, next: usize| if precedes(&values[next], &values[best]) { next } else { best };
        let first = (place..values.len()).fold(place, earlier);
        values.swap(place, first);
        vectors.iter_mut().flatten().for_each(|vectors| swap_cols_idx(vectors.rb_mut(), place, first));
    }
}
