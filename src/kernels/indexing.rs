//! Reading and writing slices at positions that an array gives.
//!
//! The indexed array is `[batch.., indexed.., slice..]`, and the integer indices are `[batch.., picks.., k]` with one
//! entry for each of the `k` indexed axes. A negative index counts from the end, and then all are clamped.

use super::elementwise::{convert, in_f32, widened};
use super::fold::{Fold, Reduction, with_fold};
use super::layout::Layout;
use super::movement::{contiguous, copy};
use super::number::{Number, with_bits, with_number};
use super::transfer::copy_run;
use super::vector::unrolled;
use super::{lanes, parallel, simd};
use crate::base::{Array, DType, Output, Plain, shape};

/// Where in one batch entry each pick starts.
#[derive(Clone, Copy)]
struct Picks<'a> {
    indices: &'a [i64],
    /// Otherwise what reads as negative is huge.
    signed: bool,
    sizes: &'a [usize],
    strides: &'a [usize],
    per_batch: usize,
    /// The first axis of a slice, and its element count.
    slice_axis: usize,
    width: usize,
}

impl<'a> Picks<'a> {
    /// `indices` must be contiguous `i64`s, which were `signed` or not.
    fn new(shape: &'a [usize], strides: &'a [usize], indices: &'a Array, signed: bool, batch: usize) -> Self {
        let (&depth, picks) = indices.shape()[batch..].split_last().expect("indices have an axis for their entries");
        let slice_axis = batch + depth;
        Self {
            indices: indices.data(),
            signed,
            sizes: &shape[batch..slice_axis],
            strides: &strides[batch..slice_axis],
            per_batch: picks.iter().product(),
            slice_axis,
            width: shape[slice_axis..].iter().product(),
        }
    }

    /// The offsets of the picks from number `first` on. `starts` gives those of the batch entries, from the one it is in.
    #[inline(always)]
    fn offsets(&self, first: usize, mut starts: impl Iterator<Item = usize>) -> impl Iterator<Item = usize> {
        PickOffsets {
            picks: *self,
            pick: first,
            left: self.per_batch - first % self.per_batch,
            start: starts.next(),
            starts,
        }
    }

    #[inline(always)]
    fn offset(&self, pick: usize) -> usize {
        let along = |index: i64, size: usize, stride: usize| {
            if (index as u64) < size as u64 {
                return index as usize * stride;
            }
            std::hint::cold_path();
            (if index < 0 && self.signed { (index + size as i64).max(0) as usize } else { size - 1 }) * stride
        };
        if let ([size], [stride]) = (self.sizes, self.strides) {
            return along(self.indices[pick], *size, *stride);
        }
        let axes = self.indices[pick * self.sizes.len()..].iter().zip(self.sizes).zip(self.strides);
        axes.map(|((&index, &size), &stride)| along(index, size, stride)).sum()
    }
}

/// See `Picks::offsets`.
struct PickOffsets<'a, S> {
    picks: Picks<'a>,
    pick: usize,
    /// The picks left in this batch entry, and its offset.
    left: usize,
    start: Option<usize>,
    starts: S,
}

impl<S: Iterator<Item = usize>> Iterator for PickOffsets<'_, S> {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        if self.left == 0 {
            (self.left, self.start) = (self.picks.per_batch, self.starts.next());
        }
        (self.pick, self.left) = (self.pick + 1, self.left - 1);
        Some(self.start? + self.picks.offset(self.pick - 1))
    }
}

fn dense_indices(indices: &Array) -> Array {
    contiguous(&convert(indices, DType::I64)).into_owned()
}

/// Writes the picked slices of `x` as `[batch.., picks.., slice..]`.
pub(crate) fn gather(x: &Array, indices: &Array, batch: usize, out: &mut Output) {
    let wide = dense_indices(indices);
    let picks = Picks::new(x.shape(), x.strides(), &wide, indices.dtype().is_signed_integer(), batch);
    let batches = Layout::new(&x.shape()[..batch], [x.strides()]);
    let slice = Layout::new(&x.shape()[picks.slice_axis..], [&x.strides()[picks.slice_axis..]]);
    with_bits!(x.dtype(), T => gather_slices::<T>(x.data(), &batches, &picks, &slice, out.data_mut()));
}

fn gather_slices<T: Plain>(x: &[T], batches: &Layout<1>, picks: &Picks, slice: &Layout<1>, out: &mut [T]) {
    let dense = slice.axes.iter().all(|axis| axis.strides == [1]) && slice.axes.len() <= 1;
    parallel::for_each_rows(out, picks.width, picks.width + 4, |first, out| {
        let starts = batches.walk(first / picks.per_batch).map(|[start]| start);
        let offsets = picks.offsets(first, starts);
        if picks.width == 1 {
            out.iter_mut().zip(offsets).for_each(|(slot, at)| *slot = x[at]);
        } else if dense {
            out.chunks_mut(picks.width).zip(offsets).for_each(|(row, at)| copy_run(&x[at..], row));
        } else {
            for (row, start) in out.chunks_mut(picks.width).zip(offsets) {
                row.iter_mut().zip(slice.walk(0)).for_each(|(slot, [at])| *slot = x[start + at]);
            }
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
    let (wide, strides) = (dense_indices(indices), shape::row_major(x.shape()));
    let picks = Picks::new(x.shape(), &strides, &wide, indices.dtype().is_signed_integer(), batch);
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

/// Writes the updates, which start at a pick, of some batch entries of so many elements.
type Write<T> = fn(&Picks, usize, usize, &[T], &mut [T]);

fn for_each_entry<T: Plain>(picks: &Picks, updates: &Array, entry: usize, out: &mut Output, write: Write<T>) {
    let updates = contiguous(updates);
    let (updates, per_entry) = (updates.data::<T>(), picks.per_batch * picks.width);
    if per_entry > 0 {
        parallel::for_each_rows(out.data_mut(), entry, 2 * per_entry, |first, out| {
            write(
                picks,
                first * picks.per_batch,
                entry,
                &updates[first * per_entry..][..out.len() / entry * per_entry],
                out,
            );
        });
    }
}

/// Finds several places before writing any, since a CPU may hold back a load until it knows where earlier stores go.
#[inline(always)]
fn update_elements<T: Copy>(
    mut offsets: impl Iterator<Item = usize>,
    updates: &[T],
    out: &mut [T],
    f: impl Fn(T, T) -> T,
) {
    let (groups, rest) = updates.as_chunks::<8>();
    for group in groups {
        let mut places = [0; 8];
        unrolled!(i < 8 => places[i] = offsets.next().expect("every update has a pick"));
        unrolled!(i < 8 => out[places[i]] = f(out[places[i]], group[i]));
    }
    rest.iter().zip(offsets).for_each(|(&update, at)| out[at] = f(out[at], update));
}

fn replace<T: Plain>(picks: &Picks, first: usize, entry: usize, updates: &[T], out: &mut [T]) {
    let offsets = picks.offsets(first, (0..).step_by(entry));
    if picks.width == 1 {
        update_elements(offsets, updates, out, |_, update| update);
    } else {
        updates
            .chunks(picks.width)
            .zip(offsets)
            .for_each(|(update, at)| copy_run(update, &mut out[at..][..picks.width]));
    }
}

fn combine<F: Fold, T: Number>(picks: &Picks, first: usize, entry: usize, updates: &[T], out: &mut [T]) {
    let offsets = picks.offsets(first, (0..).step_by(entry));
    if picks.width == 1 {
        return update_elements(offsets, updates, out, F::combine);
    }
    simd::wide_for::<T, _>(
        #[inline(always)]
        || {
            for (update, at) in updates.chunks(picks.width).zip(offsets) {
                lanes::accumulate::<F, T>(&mut out[at..][..picks.width], update);
            }
        },
    );
}
