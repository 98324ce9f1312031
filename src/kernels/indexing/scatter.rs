//! Updating the picked slices. Each element gets its updates in order, however threads share the work, unless a small
//! output has very many: those are combined in runs, which for floats depend only on the shapes.

use std::borrow::Cow;
use std::ops::Range;

use super::picks::{BLOCK, Picks};
use crate::base::{Array, DType, Output, Plain, Scalar, shape};
use crate::kernels::elementwise::{in_f32, widened};
use crate::kernels::fold::{Fold, Reduction, with_fold};
use crate::kernels::movement::{contiguous, copy, is_same_memory};
use crate::kernels::number::{Number, with_bits, with_number};
use crate::kernels::parallel::{self, Disjoint, GRAIN};
use crate::kernels::scratch::Scratch;
use crate::kernels::transfer::copy_run;
use crate::kernels::vector::unrolled;
use crate::kernels::{lanes, simd};

/// Looking at a pick costs about as much as updating this many elements of a row.
const PICK_COST: usize = 8;
const MOST_TABLES: usize = 64;

/// `x` with `updates`, shaped as `gather` gives them, combined into the picked slices. Without a reduction
/// they replace the slices, and the last write wins.
///
/// `out` may be the very memory of a contiguous `x`, which is then not copied. It must not overlap the other operands.
pub(crate) fn scatter(
    x: &Array,
    indices: &Array,
    updates: &Array,
    batch: usize,
    kind: Option<Reduction>,
    out: &mut Output,
) {
    let strides = shape::row_major(x.shape());
    let picks = Picks::new(x.shape(), &strides, indices, batch);
    let entry = x.shape()[batch..].iter().product();
    let start_from = |x: &Array, out: &mut Output| {
        if !is_same_memory(x, out) {
            copy(x, out);
        }
    };
    let Some(kind) = kind else {
        start_from(x, out);
        return with_bits!(x.dtype(), T => {
            Updates::new(&picks, updates, entry, Writers { block: replace::<T>, direct: replace_directly::<T> }).apply_by_places(out.data_mut())
        });
    };
    in_f32(out, |out| {
        start_from(&widened(x), out);
        let updates = widened(updates);
        let dtype = out.dtype();
        with_number!(dtype, T => {
            let writers = with_fold!(kind, dtype, F => Writers { block: combine::<F, T>, direct: combine_directly::<F, T> });
            let updates = Updates::new(&picks, &updates, entry, writers);
            let tables = count_of_tables(kind, dtype, updates.len, x.len());
            if tables > 1 && x.len() == entry {
                // Adding -0 changes no float, and adding +0 would.
                let identity = if kind == Reduction::Sum { Scalar::Float(-0.0) } else { kind.identity(dtype) };
                updates.apply_by_picks(tables, Array::scalar(identity, dtype).data()[0], out.data_mut());
            } else {
                updates.apply_by_places(out.data_mut());
            }
        });
    });
}

/// Into how many tables so many `updates` of so many `places` are first combined.
fn count_of_tables(kind: Reduction, dtype: DType, updates: usize, places: usize) -> usize {
    let paying = updates / (2 * GRAIN).max(8 * places);
    match kind {
        _ if !dtype.is_float() => paying.min(parallel::threads()),
        // A part of a product can overflow where the running product does not.
        Reduction::Prod => 1,
        _ => 1 << paying.clamp(1, MOST_TABLES).ilog2(),
    }
}

struct Writers<T> {
    /// Writes a block of updates of some width at their offsets. Rows that start outside the output are left out.
    block: fn(&[usize], &[T], usize, &mut [T]),
    /// Writes the first of a block of single elements into their batch entry, by their indices. It gives their number.
    direct: fn(&[u32], &[T], &mut [T]) -> usize,
}

struct Updates<'a, T> {
    picks: &'a Picks<'a>,
    /// Contiguous. One block's worth if `is_repeated`.
    values: Cow<'a, Array>,
    is_repeated: bool,
    /// The elements of all updates, and of one batch entry of the output.
    len: usize,
    entry: usize,
    writers: Writers<T>,
}

impl<'a, T: Plain> Updates<'a, T> {
    fn new(picks: &'a Picks, updates: &'a Array, entry: usize, writers: Writers<T>) -> Self {
        let len = updates.len();
        let is_repeated = len > BLOCK * picks.width && updates.raw_bytes().len() == size_of::<T>();
        let values = if is_repeated {
            let block = updates.view([BLOCK * picks.width][..].into(), [0][..].into(), 0);
            Cow::Owned(contiguous(&block).into_owned())
        } else {
            contiguous(updates)
        };
        Self { picks, values, is_repeated, len, entry, writers }
    }

    /// Applies some picks to the part of the output that starts at `origin`.
    fn apply(&self, picks: Range<usize>, origin: usize, out: &mut [T]) {
        let Some(indices) = self.picks.as_offsets() else { return self.resolve_and_apply(picks, origin, out) };
        let values = self.values.data::<T>();
        let per_batch = self.picks.per_batch;
        for entry in picks.start / per_batch..picks.end.div_ceil(per_batch) {
            let end = picks.end.min((entry + 1) * per_batch);
            for first in (picks.start.max(entry * per_batch)..end).step_by(BLOCK) {
                let block = first..end.min(first + BLOCK);
                let values = &values[if self.is_repeated { 0 } else { first }..][..block.len()];
                let own = &mut out[entry * self.entry - origin..][..self.entry];
                let rest = first + (self.writers.direct)(&indices[block.clone()], values, own)..block.end;
                if !rest.is_empty() {
                    self.resolve_and_apply(rest, origin, out);
                }
            }
        }
    }

    fn resolve_and_apply(&self, picks: Range<usize>, origin: usize, out: &mut [T]) {
        let values = self.values.data::<T>();
        let width = self.picks.width;
        self.picks.for_each_block(picks, origin, &mut |first, offsets| {
            let start = if self.is_repeated { 0 } else { first * width };
            (self.writers.block)(offsets, &values[start..][..offsets.len() * width], width, out);
        });
    }

    /// Each thread has a part of the output: whole batch entries or, if there are few and rows are wide, a run of rows,
    /// for which it looks through all the picks of those entries.
    fn apply_by_places(&self, out: &mut [T]) {
        if self.len == 0 {
            return;
        }
        let Picks { width, per_batch, .. } = *self.picks;
        let apply_to_part = |origin: usize, part: &mut [T]| {
            let entries = origin / self.entry..(origin + part.len()).div_ceil(self.entry);
            self.apply(entries.start * per_batch..entries.end * per_batch, origin, part);
        };
        let entries = out.len() / self.entry;
        let rows = out.len() / width;
        let owners = (self.len / (2 * GRAIN)).min(entries * (width / PICK_COST)).min(rows).min(parallel::threads());
        if owners <= entries {
            let cost = per_batch * (width + 2);
            return parallel::for_each_rows(out, self.entry, cost, |first, part| {
                apply_to_part(first * self.entry, part)
            });
        }
        let out = Disjoint::new(out);
        parallel::for_each(owners, &|owner| {
            let [start, end] = [owner, owner + 1].map(|owner| rows * owner / owners * width);
            // SAFETY: the owners' runs do not overlap.
            apply_to_part(start, unsafe { out.slice(start, end - start) });
        });
    }

    /// Each share of the picks has a table of its own, and the tables are then combined into the output.
    fn apply_by_picks(&self, count: usize, identity: T, out: &mut [T]) {
        let len = out.len();
        let picks = self.len / self.picks.width;
        // Tables that shared a cache line would pass it back and forth.
        let pitch = len + 128 / size_of::<T>();
        let mut tables = Scratch::<T>::new(count * pitch);
        parallel::for_each_rows(&mut tables, pitch, GRAIN, |first, tables| {
            for (share, table) in (first..).zip(tables.chunks_mut(pitch)) {
                table.fill(identity);
                self.apply(picks * share / count..picks * (share + 1) / count, 0, &mut table[..len]);
            }
        });
        tables.chunks(pitch).for_each(|table| (self.writers.block)(&[0], &table[..len], len, out));
    }
}

fn replace<T: Plain>(offsets: &[usize], updates: &[T], width: usize, out: &mut [T]) {
    if width == 1 {
        update_elements(offsets, updates, out, |_, update| update);
    } else {
        update_rows(offsets, updates, width, out, |row, update| copy_run(update, row));
    }
}

fn combine<F: Fold, T: Number>(offsets: &[usize], updates: &[T], width: usize, out: &mut [T]) {
    if width > 1 {
        simd::wide_for::<T, _>(
            #[inline(always)]
            || {
                update_rows(
                    offsets,
                    updates,
                    width,
                    out,
                    #[inline(always)]
                    |row, update| lanes::accumulate::<F, T>(row, update),
                )
            },
        );
    } else if has_long_runs(offsets) {
        combine_runs::<F, T>(offsets, updates, out);
    } else {
        update_elements(offsets, updates, out, F::combine);
    }
}

fn replace_directly<T: Plain>(indices: &[u32], updates: &[T], out: &mut [T]) -> usize {
    update_while_in_range(indices, |index| index as usize, updates, out, |_, update| update)
}

fn combine_directly<F: Fold, T: Number>(indices: &[u32], updates: &[T], out: &mut [T]) -> usize {
    if has_long_runs(indices) {
        0
    } else {
        update_while_in_range(indices, |index| index as usize, updates, out, F::combine)
    }
}

#[inline(always)]
fn update_elements<T: Copy>(offsets: &[usize], updates: &[T], out: &mut [T], f: impl Fn(T, T) -> T) {
    assert_eq!(update_while_in_range(offsets, |offset| offset, updates, out, f), offsets.len());
}

/// Gives the number of updates made. It finds several places before writing any, since a CPU may hold back a load
/// until it knows where earlier stores go.
#[inline(always)]
fn update_while_in_range<I: Copy, T: Copy>(
    picks: &[I],
    place: impl Fn(I) -> usize,
    updates: &[T],
    out: &mut [T],
    f: impl Fn(T, T) -> T,
) -> usize {
    let mut done = 0;
    for (group, picks) in updates.as_chunks::<8>().0.iter().zip(picks.as_chunks::<8>().0) {
        let places = picks.map(&place);
        if places.iter().any(|&at| at >= out.len()) {
            break;
        }
        unrolled!(i < 8 => out[places[i]] = f(out[places[i]], group[i]));
        done += 8;
    }
    for (&update, &pick) in updates[done..].iter().zip(&picks[done..]) {
        let Some(element) = out.get_mut(place(pick)) else { break };
        *element = f(*element, update);
        done += 1;
    }
    done
}

/// Whether picks seem to repeat their neighbours, as the ids of sorted segments do. A few of them are asked.
fn has_long_runs<I: PartialEq>(offsets: &[I]) -> bool {
    offsets.len() == BLOCK && offsets.as_chunks::<32>().0.iter().filter(|sample| sample[0] == sample[7]).count() >= 4
}

/// Keeps a run's total in a register, where each update would otherwise wait for the last one's store.
fn combine_runs<F: Fold, T: Number>(offsets: &[usize], updates: &[T], out: &mut [T]) {
    let mut place = offsets[0];
    let mut total = out[place];
    for (&at, &update) in offsets.iter().zip(updates) {
        if at != place {
            out[place] = total;
            place = at;
            total = out[at];
        }
        total = F::combine(total, update);
    }
    out[place] = total;
}

#[inline(always)]
fn update_rows<T>(offsets: &[usize], updates: &[T], width: usize, out: &mut [T], f: impl Fn(&mut [T], &[T])) {
    let mut own = [0u8; BLOCK];
    let mut count = offsets.len();
    let is_own = |&at: &usize| at < out.len();
    let owns_all = offsets.iter().all(is_own);
    if !owns_all {
        // Listed without a branch, which could not be predicted.
        const { assert!(BLOCK <= 256) };
        count = 0;
        for (pick, at) in offsets.iter().enumerate() {
            own[count] = pick as u8;
            count += usize::from(is_own(at));
        }
    }
    for (turn, &listed) in own[..count].iter().enumerate() {
        let pick = if owns_all { turn } else { listed.into() };
        f(&mut out[offsets[pick]..][..width], &updates[pick * width..][..width]);
    }
}
