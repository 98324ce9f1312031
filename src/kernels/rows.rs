//! Softmax and normalisation over the last axis, and their derivatives, in `f32` and `f64`.

use super::fold::{Max, Reduction, Sum, with_fold};
use super::lanes::{fold, fold_pairs, update};
use super::movement::contiguous;
use super::number::{Float, Number, with_float};
use super::{math, parallel, simd};
use crate::base::{Array, Output};

/// Short rows are taken in blocks of up to this many rows and elements. Exponentials, logarithms and divisions then
/// fill whole vectors, and the work on one row overlaps with that on the next.
const BLOCK_ROWS: usize = 32;
const BLOCK: usize = 2048;

/// The work on one element, in the units of `parallel::GRAIN`.
const COST: usize = 3;

pub(crate) fn softmax(x: &Array, out: &mut Output) {
    with_float!(x.dtype(), T => in_runs::<T>(x, x, out, 2 * COST, &|_, x, _, len, out| softmax_rows(x, len, out)));
}

pub(crate) fn log_softmax(x: &Array, out: &mut Output) {
    with_float!(x.dtype(), T => in_runs::<T>(x, x, out, 2 * COST, &|_, x, _, len, out| log_softmax_rows(x, len, out)));
}

/// `y * (t - sum(y * t))`
pub(crate) fn softmax_tangent(y: &Array, t: &Array, out: &mut Output) {
    with_float!(y.dtype(), T => in_runs::<T>(y, t, out, COST, &|_, y, t, len, out| softmax_tangent_rows(y, t, len, out)));
}

/// `(x - mean(x)) * scale`, where `scale`, which lacks the last axis, is `rsqrt(variance + eps)`.
pub(crate) fn normalize(x: &Array, eps: f64, out: &mut Output, scale: &mut Output) {
    let (len, x) = (row_length(x), contiguous(x));
    with_float!(x.dtype(), T => {
        if len == 0 {
            scale.data_mut().fill(T::NAN);
        }
        let x = x.data::<T>();
        parallel::for_each_row_pair((out.data_mut(), len), (scale.data_mut(), 1), COST * len, |first, out, scales| {
            normalize_rows(&x[first * len..][..out.len()], len, eps, out, scales);
        });
    });
}

/// `scale * (t - mean(t) - y * mean(y * t))`
pub(crate) fn normalize_tangent(y: &Array, scale: &Array, t: &Array, out: &mut Output) {
    let scales = contiguous(scale);
    with_float!(y.dtype(), T => {
        let scales = scales.data::<T>();
        in_runs::<T>(y, t, out, COST, &|first, y, t, len, out| normalize_tangent_rows(y, &scales[first..], t, len, out));
    });
}

/// Takes the number of a run's first row, that run of both operands, the length of a row, and the run of the result.
type RunTask<'a, T> = dyn Fn(usize, &[T], &[T], usize, &mut [T]) + Sync + 'a;

/// Shares runs of rows among the threads.
fn in_runs<T: Float>(a: &Array, b: &Array, out: &mut Output, cost: usize, task: &RunTask<T>) {
    let (len, dense_a) = (row_length(a), contiguous(a));
    let dense_b = if std::ptr::eq(a, b) { dense_a.clone() } else { contiguous(b) };
    let (a, b) = (dense_a.data::<T>(), dense_b.data::<T>());
    parallel::for_each_rows(out.data_mut(), len, cost * len, |first, out| {
        task(first, &a[first * len..][..out.len()], &b[first * len..][..out.len()], len, out);
    });
}

pub(super) fn softmax_rows<T: Float>(x: &[T], len: usize, out: &mut [T]) {
    exponentiate::<T, false>(x, len, out);
}

pub(super) fn log_softmax_rows<T: Float>(x: &[T], len: usize, out: &mut [T]) {
    exponentiate::<T, true>(x, len, out);
}

pub(super) fn softmax_tangent_rows<T: Float>(y: &[T], t: &[T], len: usize, out: &mut [T]) {
    simd::wide(
        #[inline(always)]
        || {
            for ((out, y), t) in out.chunks_mut(len).zip(y.chunks(len)).zip(t.chunks(len)) {
                let along = fold_pairs::<Sum, T>(y, t, T::times);
                update(
                    out,
                    y,
                    t,
                    #[inline(always)]
                    |_, y, t| y * (t - along),
                );
            }
        },
    );
}

pub(super) fn normalize_rows<T: Float>(x: &[T], len: usize, eps: f64, out: &mut [T], scales: &mut [T]) {
    simd::wide(
        #[inline(always)]
        || normalize_blocks(x, len, T::from_f64(eps), out, scales),
    );
}

pub(super) fn normalize_tangent_rows<T: Float>(y: &[T], scales: &[T], t: &[T], len: usize, out: &mut [T]) {
    let share = T::from_f64(1.0 / len as f64);
    simd::wide(
        #[inline(always)]
        || {
            for (((out, y), t), &scale) in out.chunks_mut(len).zip(y.chunks(len)).zip(t.chunks(len)).zip(scales) {
                let (mean, along) = (fold::<Sum, T>(t) * share, fold_pairs::<Sum, T>(y, t, T::times) * share);
                update(
                    out,
                    y,
                    t,
                    #[inline(always)]
                    |_, y, t| scale * (t - mean - y * along),
                );
            }
        },
    );
}

pub(super) fn reduce_rows<T: Float>(kind: Reduction, x: &[T], len: usize, out: &mut [T]) {
    with_fold!(kind, T::DTYPE, F => simd::wide(#[inline(always)] || {
        for (out, x) in out.iter_mut().zip(x.chunks(len)) {
            *out = fold::<F, T>(x);
        }
    }));
}

fn row_length(x: &Array) -> usize {
    x.shape()[x.rank() - 1]
}

fn rows_per_block(len: usize) -> usize {
    (BLOCK / len).clamp(1, BLOCK_ROWS)
}

fn exponentiate<T: Float, const LOG: bool>(x: &[T], len: usize, out: &mut [T]) {
    let block = rows_per_block(len) * len;
    for (out, x) in out.chunks_mut(block).zip(x.chunks(block)) {
        simd::wide(
            #[inline(always)]
            || exponentiate_block::<T, LOG>(x, len, out),
        );
    }
}

#[inline(always)]
fn exponentiate_block<T: Float, const LOG: bool>(x: &[T], len: usize, out: &mut [T]) {
    let (mut peaks, mut totals) = ([T::ZERO; BLOCK_ROWS], [T::ONE; BLOCK_ROWS]);
    for ((out, x), slot) in out.chunks_mut(len).zip(x.chunks(len)).zip(&mut peaks) {
        let peak = fold::<Max, T>(x);
        update(out, x, x, |_, x, _| x - peak);
        *slot = peak;
    }
    exp_in_place(out);
    for (out, total) in out.chunks(len).zip(&mut totals) {
        *total = if LOG { total_less_one(out) } else { fold::<Sum, T>(out) };
    }
    for total in &mut totals[..out.len() / len] {
        *total = if LOG { math::log1p(*total) } else { T::ONE / *total };
    }
    for ((out, x), (&peak, &total)) in out.chunks_mut(len).zip(x.chunks(len)).zip(peaks.iter().zip(&totals)) {
        update(out, x, x, |power, x, _| if LOG { x - peak - total } else { power * total });
    }
}

/// The sum of weights of which the greatest is 1, less that one. Adding it first would round away the logarithm of a
/// probability near 1.
#[inline(always)]
fn total_less_one<T: Float>(weights: &[T]) -> T {
    let rest = fold::<Sum, T>(weights) - T::ONE;
    let unless_one = |weight, _| if weight == T::ONE { T::ZERO } else { weight };
    if rest < T::ONE { fold_pairs::<Sum, T>(weights, weights, unless_one) } else { rest }
}

#[inline(never)]
fn exp_in_place<T: Float>(values: &mut [T]) {
    simd::widest(
        #[inline(always)]
        || {
            for value in values {
                *value = math::exp(*value);
            }
        },
    );
}

#[inline(always)]
fn normalize_blocks<T: Float>(x: &[T], len: usize, eps: T, out: &mut [T], scales: &mut [T]) {
    let (rows, count) = (rows_per_block(len), T::from_f64(len as f64));
    for ((out, x), scales) in out.chunks_mut(rows * len).zip(x.chunks(rows * len)).zip(scales.chunks_mut(rows)) {
        let mut means = [T::ZERO; BLOCK_ROWS];
        for (x, mean) in x.chunks(len).zip(&mut means) {
            *mean = fold::<Sum, T>(x) / count;
        }
        for ((x, &mean), squares) in x.chunks(len).zip(&means).zip(&mut *scales) {
            *squares = fold_pairs::<Sum, T>(x, x, |x, _| (x - mean) * (x - mean));
        }
        for scale in &mut *scales {
            *scale = math::rsqrt(*scale / count + eps);
        }
        for ((out, x), (&mean, &scale)) in out.chunks_mut(len).zip(x.chunks(len)).zip(means.iter().zip(&*scales)) {
            update(out, x, x, |_, x, _| (x - mean) * scale);
        }
    }
}
