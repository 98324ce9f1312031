//! Fourier transforms of each row, scaled as NumPy scales them. No array is empty.

use num_complex::Complex;
use tracewright_numerics::fft::Plans;

use super::movement::contiguous;
use super::number::{Float, with_float};
use super::scratch::Scratch;
use super::{parallel, simd};
use crate::base::{Array, Output};

/// Of complex rows.
pub(crate) fn of_complex(x: &Array, is_inverse: bool, out: &mut Output) {
    with_float!(x.dtype().real(), T => complex::<T>(contiguous(x).data(), row_len(x.shape()), is_inverse, out.data_mut()));
}

/// Of real rows: the entries up to the middle one.
pub(crate) fn of_real(x: &Array, out: &mut Output) {
    with_float!(x.dtype(), T => from_real::<T>(contiguous(x).data(), row_len(x.shape()), out.data_mut()));
}

/// The inverse of `of_real`. It ignores the imaginary parts that would be zero in such a transform.
pub(crate) fn to_real(x: &Array, out: &mut Output) {
    let len = row_len(out.shape());
    with_float!(out.dtype(), T => back_to_real::<T>(contiguous(x).data(), len, out.data_mut()));
}

fn row_len(shape: &[usize]) -> usize {
    shape[shape.len() - 1]
}

/// The work of one row.
fn cost(len: usize) -> usize {
    len * (len.ilog2() as usize + 1) / 2
}

fn complex<T: Float + Plans>(x: &[Complex<T>], len: usize, is_inverse: bool, out: &mut [Complex<T>]) {
    let plan = T::complex(len, is_inverse);
    parallel::for_each_rows(out, len, cost(len), |first, rows| {
        let mut scratch = Scratch::new(plan.get_immutable_scratch_len());
        plan.process_immutable_with_scratch(&x[first * len..][..rows.len()], rows, &mut scratch);
        if is_inverse {
            divide::<T>(bytemuck::cast_slice_mut(rows), len);
        }
    });
}

fn from_real<T: Float + Plans>(x: &[T], len: usize, out: &mut [Complex<T>]) {
    let plan = T::from_real(len);
    parallel::for_each_rows(out, plan.complex_len(), cost(len), |first, rows| {
        let mut scratch = Scratch::new(plan.get_scratch_len());
        // The library overwrites its input.
        let mut input = Scratch::new(len);
        for (row, given) in rows.chunks_mut(plan.complex_len()).zip(x[first * len..].chunks(len)) {
            input.copy_from_slice(given);
            plan.process_with_scratch(&mut input, row, &mut scratch).expect("the lengths are the plan's");
        }
    });
}

fn back_to_real<T: Float + Plans>(x: &[Complex<T>], len: usize, out: &mut [T]) {
    let plan = T::to_real(len);
    let bins = plan.complex_len();
    parallel::for_each_rows(out, len, cost(len), |first, rows| {
        let mut scratch = Scratch::new(plan.get_scratch_len());
        let mut input = Scratch::new(bins);
        for (row, given) in rows.chunks_mut(len).zip(x[first * bins..].chunks(bins)) {
            input.copy_from_slice(given);
            input[0].im = T::ZERO;
            if len.is_multiple_of(2) {
                input[bins - 1].im = T::ZERO;
            }
            plan.process_with_scratch(&mut input, row, &mut scratch)
                .expect("the lengths are the plan's, and the ends real");
            divide(row, len);
        }
    });
}

fn divide<T: Float>(values: &mut [T], count: usize) {
    let factor = T::of(1.0 / count as f64);
    simd::wide(
        #[inline(always)]
        || values.iter_mut().for_each(|value| *value = *value * factor),
    );
}
