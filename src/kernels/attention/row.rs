//! Attention for one query. It is the quicker way for a few queries, and it settles what tiles leave open: NaN,
//! infinities, and queries that see nothing.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};

use super::problem::{Problem, Score};
use crate::kernels::prefetch::request;
use crate::kernels::product::tile::{Strided, Written, dot_rows};
use crate::kernels::rows::{RowFunction, peak};
use crate::kernels::scratch::Scratch;
use crate::kernels::vector::{Vector, unrolled};

/// The most values that are summed in registers, which bounds the error of a long sum.
const RUN: usize = 256;
const EARLY_BYTES: usize = 4096;

/// # Safety
/// The CPU must have `V`'s instructions.
pub(super) unsafe fn attend<V: Vector<Element = T>, T: Score>(
    problem: &Problem<T>,
    query: usize,
    result: &mut [T],
    statistics: &mut [T],
) {
    let Problem { sight, keys, values, .. } = problem;
    let entry = query / problem.query_count;
    let span = sight.span(query);
    let read = if sight.ignores_hidden { span.keys() } else { 0..problem.key_count };
    result.fill(T::ZERO);
    if read.is_empty() {
        return statistics.fill(T::ZERO);
    }
    // The values' first lines arrive while the scores are made.
    request(values.of(entry).below(read.start).start, EARLY_BYTES.min(read.len() * values.width * size_of::<T>()));
    let mut memory = Scratch::<T>::new(2 * read.len() + keys.width);
    let (scores, rest) = memory.split_at_mut(read.len());
    let (weights, scaled) = rest.split_at_mut(read.len());
    scaled.iter_mut().zip(problem.queries.of(query)).for_each(|(scaled, &x)| *scaled = x * problem.scale);
    // SAFETY: the caller has checked the CPU, and `read` is within the entry's keys and values.
    unsafe {
        dot_rows(
            [1, keys.width, read.len()],
            Strided::by_rows(scaled.as_ptr(), 0),
            keys.of(entry).below(read.start),
            Written::replacing(scores.as_mut_ptr(), 0),
        );
        sight.apply(span, &read, scores, 1);
        RowFunction::Softmax.apply(
            T::DTYPE,
            read.len(),
            [cast_slice(scores), &[], &[]],
            cast_slice_mut(weights),
            &mut [],
        );
        V::enabled(
            #[inline(always)]
            || {
                statistics[0] = peak::<V>(scores);
                statistics[1] = if weights[0].is_nan() { weights[0] } else { peak::<V>(weights) };
                let values = values.of(entry).below(read.start);
                for first in (0..read.len()).step_by(RUN) {
                    let run = first..read.len().min(first + RUN);
                    match span.is_clear {
                        true => add_weighted::<V, T>(weights, values, run, |_| false, result),
                        false => add_weighted::<V, T>(
                            weights,
                            values,
                            run,
                            |at| sight.ignores(span, read.start + at),
                            result,
                        ),
                    }
                }
            },
        );
    }
}

/// Adds the `rows` of `values`, each times its weight, but for those that it `skips`.
#[inline(always)]
unsafe fn add_weighted<V: Vector<Element = T>, T: Score>(
    weights: &[T],
    mut values: Strided<T>,
    rows: Range<usize>,
    skips: impl Fn(usize) -> bool,
    result: &mut [T],
) {
    for run in result.chunks_mut(4 * V::LANES) {
        // SAFETY: the caller's promise of the CPU, and of rows as wide as the result.
        unsafe {
            if run.len() == 4 * V::LANES {
                add_columns::<V, T, 4>(weights, values, rows.clone(), &skips, run.as_mut_ptr(), V::LANES);
            } else {
                for (index, part) in run.chunks_mut(V::LANES).enumerate() {
                    let values = Strided { start: values.start.add(index * V::LANES), ..values };
                    add_columns::<V, T, 1>(weights, values, rows.clone(), &skips, part.as_mut_ptr(), part.len());
                }
            }
        }
        values.start = values.start.wrapping_add(run.len());
    }
}

/// `add_weighted` for so many vectors, of which each has `lanes` columns.
#[inline(always)]
unsafe fn add_columns<V: Vector<Element = T>, T: Score, const VECTORS: usize>(
    weights: &[T],
    values: Strided<T>,
    rows: Range<usize>,
    skips: &impl Fn(usize) -> bool,
    result: *mut T,
    lanes: usize,
) {
    // SAFETY: the caller's promise of the CPU and the columns.
    unsafe {
        let mut sums = [V::zero(); VECTORS];
        for row in rows {
            if !skips(row) {
                let weight = V::splat(weights[row]);
                let value = values.below(row).start;
                unrolled!(at < VECTORS => sums[at] = weight.mul_add(V::read(value.add(at * V::LANES), lanes), sums[at]));
            }
        }
        unrolled!(at < VECTORS => {
            let target = result.add(at * V::LANES);
            sums[at].add(V::read(target, lanes)).write(target, lanes);
        });
    }
}
