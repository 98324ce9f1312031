//! Reading and writing slices at positions that an array gives.
//!
//! The indexed array is `[batch.., indexed.., slice..]`, and the `i64` indices are `[batch.., picks.., k]` with one
//! entry for each of the `k` indexed axes. Indices are clamped to their axes.

use super::elementwise::{in_f32, widened};
use super::fold::{Fold, Reduction, with_fold};
use super::layout::Layout;
use super::movement::{contiguous, copy};
use super::number::{Number, with_bits, with_number};
use super::transfer::copy_run;
use super::{lanes, parallel, simd};
use crate::base::{Array, Output, Plain, shape};

/// Where in one batch entry each pick starts.
struct Picks<'a> {
    indices: &'a [i64],
    sizes: &'a [usize],
    strides: &'a [usize],
    per_batch: usize,
    /// The first axis of a slice, and its element count.
    slice_axis: usize,
    width: usize,
}

impl<'a> Picks<'a> {
    /// `indices` must be contiguous.
    fn new(shape: &'a [usize], strides: &'a [usize], indices: &'a Array, batch: usize) -> Self {
        let (&depth, picks) = indices.shape()[batch..].split_last().expect("indices have an axis for their entries");
        let slice_axis = batch + depth;
        Self {
            indices: indices.data(),
            sizes: &shape[batch..slice_axis],
            strides: &strides[batch..slice_axis],
            per_batch: picks.iter().product(),
            slice_axis,
            width: shape[slice_axis..].iter().product(),
        }
    }

    #[inline(always)]
    fn offset(&self, pick: usize) -> usize {
        let along = |index: i64, size: usize, stride: usize| (index.max(0) as usize).min(size - 1) * stride;
        if let ([size], [stride]) = (self.sizes, self.strides) {
            return along(self.indices[pick], *size, *stride);
        }
        let axes = self.indices[pick * self.sizes.len()..].iter().zip(self.sizes).zip(self.strides);
        axes.map(|((&index, &size), &stride)| along(index, size, stride)).sum()
    }
}

/// Writes the picked slices of `x` as `[batch.., picks.., slice..]`.
pub(crate) fn gather(x: &Array, indices: &Array, batch: usize, out: &mut Output) {
    let indices = contiguous(indices);
    let picks = Picks::new(x.shape(), x.strides(), &indices, batch);
    let batches = Layout::new(&x.shape()[..batch], [x.strides()]);
    let slice = Layout::new(&x.shape()[picks.slice_axis..], [&x.strides()[picks.slice_axis..]]);
    with_bits!(x.dtype(), T => gather_slices::<T>(x.data(), &batches, &picks, &slice, out.data_mut()));
}

fn gather_slices<T: Plain>(x: &[T], batches: &Layout<1>, picks: &Picks, slice: &Layout<1>, out: &mut [T]) {
    let dense = slice.axes.iter().all(|axis| axis.strides == [1]) && slice.axes.len() <= 1;
    parallel::for_each_rows(out, picks.width, picks.width + 4, |mut pick, mut out| {
        let mut left = picks.per_batch - pick % picks.per_batch;
        for [start] in batches.walk(pick / picks.per_batch) {
            let Some(part) = out.split_off_mut(..out.len().min(left * picks.width)).filter(|part| !part.is_empty())
            else {
                break;
            };
            let sources = (pick..).map(|pick| &x[start + picks.offset(pick)..]);
            if picks.width == 1 {
                part.iter_mut().zip(sources).for_each(|(slot, source)| *slot = source[0]);
            } else if dense {
                part.chunks_mut(picks.width).zip(sources).for_each(|(row, source)| copy_run(source, row));
            } else {
                for (row, source) in part.chunks_mut(picks.width).zip(sources) {
                    row.iter_mut().zip(slice.walk(0)).for_each(|(slot, [at])| *slot = source[at]);
                }
            }
            (pick, left) = (pick + left, picks.per_batch);
        }
    });
}

/// `x` with `updates`, shaped as `gather` gives them, combined into the picked slices in order. Without a reduction
/// they replace the slices, and the last write wins.
pub(crate) fn scatter(
    x: &Array,
    indices: &Array,
    updates: &Array,
    batch: usize,
    kind: Option<Reduction>,
    out: &mut Output,
) {
    let (indices, strides) = (contiguous(indices), shape::row_major(x.shape()));
    let picks = Picks::new(x.shape(), &strides, &indices, batch);
    let entry = x.shape()[batch..].iter().product();
    let Some(kind) = kind else {
        copy(x, out);
        return with_bits!(x.dtype(), T => for_each_entry(&picks, updates, entry, out, replace::<T>));
    };
    in_f32(out, |out| {
        copy(&widened(x), out);
        with_number!(out.dtype(), T => {
            let write = with_fold!(kind, out.dtype(), F => combine::<F, T> as Write<T>);
            for_each_entry(&picks, &widened(updates), entry, out, write);
        });
    });
}

/// Writes the updates of one batch entry, which start at a pick.
type Write<T> = fn(&Picks, usize, &[T], &mut [T]);

fn for_each_entry<T: Plain>(picks: &Picks, updates: &Array, entry: usize, out: &mut Output, write: Write<T>) {
    let updates = contiguous(updates);
    let (updates, per_entry) = (updates.data::<T>(), picks.per_batch * picks.width);
    parallel::for_each_rows(out.data_mut(), entry, 2 * per_entry, |first, out| {
        for (out, batch) in out.chunks_mut(entry).zip(first..) {
            write(picks, batch * picks.per_batch, &updates[batch * per_entry..][..per_entry], out);
        }
    });
}

fn replace<T: Plain>(picks: &Picks, first: usize, updates: &[T], out: &mut [T]) {
    for (update, pick) in updates.chunks(picks.width).zip(first..) {
        copy_run(update, &mut out[picks.offset(pick)..][..picks.width]);
    }
}

fn combine<F: Fold, T: Number>(picks: &Picks, first: usize, updates: &[T], out: &mut [T]) {
    simd::wide_for::<T, _>(
        #[inline(always)]
        || {
            for (update, pick) in updates.chunks(picks.width).zip(first..) {
                lanes::accumulate::<F, T>(&mut out[picks.offset(pick)..][..picks.width], update);
            }
        },
    );
}
