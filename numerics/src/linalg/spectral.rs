//! Eigenvalues of Hermitian matrices, and singular values.

use faer::diag::Diag;
use faer::dyn_stack::MemStack;
use faer::linalg::evd::{ComputeEigenvectors, self_adjoint_evd, self_adjoint_evd_scratch};
use faer::linalg::svd::{ComputeSvdVectors, SvdParams, svd as decompose, svd_scratch};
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
    copy_real(&found, values);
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
    left: Option<MatMut<'_, T>>,
    right: Option<MatMut<'_, T>>,
    par: Par,
) -> Outcome {
    // faer must not start with its own QR: see `householder`.
    let settings = SvdParams { qr_ratio_threshold: f64::INFINITY, ..<SvdParams as Auto<T>>::auto() };
    let wanted = if left.is_some() { ComputeSvdVectors::Thin } else { ComputeSvdVectors::No };
    let mut memory = working_memory(svd_scratch::<T>(a.nrows(), a.ncols(), wanted, wanted, par, settings.into()))?;
    let mut found = Diag::zeros(values.len());
    decompose(a, found.as_mut(), left, right, par, MemStack::new(&mut memory), settings.into())
        .map_err(|_| Failure::NoAnswer)?;
    copy_real(&found, values);
    Ok(())
}

fn copy_real<T: ComplexField>(found: &Diag<T>, values: &mut [T::Real]) {
    values.iter_mut().zip(found.column_vector().iter()).for_each(|(value, found)| *value = real(found));
}
