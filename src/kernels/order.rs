//! Positions by order: of the extreme along an axis, and of every element once sorted.

use super::elementwise::widened;
use super::fold::{Fold, Max, Min, Reduction};
use super::layout::around;
use super::movement::contiguous;
use super::number::{Number, with_number};
use super::scratch::Scratch;
use super::{lanes, parallel, simd};
use crate::base::{Array, Output, Plain};

/// How many elements a search compares at once.
const SEARCHED: usize = 32;

/// The position along `axis` of the first NaN, or else of the first greatest (`Max`) or least (`Min`) value.
pub(crate) fn arg_reduce(kind: Reduction, x: &Array, axis: usize, out: &mut Output) {
    let (_, len, inner) = around(x.shape(), axis);
    let x = widened(x);
    let x = contiguous(&x);
    with_number!(x.dtype(), T => {
        let find = if kind == Reduction::Max { find_extremes::<T, true> } else { find_extremes::<T, false> };
        let x = x.data();
        parallel::for_each_rows(out.data_mut(), inner, len * inner, |first, out| {
            find(&x[first * len * inner..], len, inner, out);
        });
    });
}

/// Whether `value` takes the lead from an earlier `best`.
#[inline(always)]
pub(super) fn beats<T: Number, const GREATEST: bool>(value: T, best: T) -> bool {
    let holds = if GREATEST { best >= value } else { best <= value };
    !(holds | best.is_nan())
}

fn find_extremes<T: Number, const GREATEST: bool>(x: &[T], len: usize, inner: usize, out: &mut [i64]) {
    let mut leaders = (inner > 1).then(|| Scratch::<T>::new(inner));
    simd::wide_for::<T, _>(
        #[inline(always)]
        || {
            for (positions, plane) in out.chunks_mut(inner).zip(x.chunks(len * inner)) {
                let Some(leaders) = leaders.as_deref_mut() else {
                    let best = if GREATEST { lanes::fold::<Max, T>(plane) } else { lanes::fold::<Min, T>(plane) };
                    positions[0] = position_of(best, plane) as i64;
                    continue;
                };
                leaders.copy_from_slice(&plane[..inner]);
                positions.fill(0);
                for (row, position) in plane.chunks(inner).zip(0..).skip(1) {
                    for ((best, at), &value) in leaders.iter_mut().zip(&mut *positions).zip(row) {
                        *at = if beats::<T, GREATEST>(value, *best) { position } else { *at };
                        *best = if GREATEST { Max::combine(*best, value) } else { Min::combine(*best, value) };
                    }
                }
            }
        },
    );
}

/// Where the extreme of a row first occurs. If the row has a NaN, that is its extreme.
#[inline(always)]
fn position_of<T: Number>(extreme: T, row: &[T]) -> usize {
    let is_it = |value: T| (value == extreme) | value.is_nan();
    let mut start = 0;
    for group in row.as_chunks::<SEARCHED>().0 {
        if group.iter().fold(false, |found, &value| found | is_it(value)) {
            break;
        }
        start += SEARCHED;
    }
    // Without an early exit, since its branch could not be predicted.
    let mut found = 0u32;
    for (place, &value) in row[start..].iter().take(SEARCHED).enumerate() {
        found |= u32::from(is_it(value)) << place;
    }
    start + found.trailing_zeros() as usize
}

/// The positions that sort the last axis, or as many of the first as `out` holds. Ties keep their order, both zeros
/// are equal, and NaN is the greatest value.
pub(crate) fn argsort(x: &Array, descending: bool, out: &mut Output) {
    let (len, kept) = (x.shape()[x.rank() - 1], out.shape()[x.rank() - 1]);
    let flip = if descending { u64::MAX } else { 0 };
    let x = widened(x);
    let x = contiguous(&x);
    with_number!(x.dtype(), T => {
        let x = x.data::<T>();
        parallel::for_each_rows(out.data_mut(), kept, 16 * len, |first, out| {
            // A key with its position in the low half is unique, so any sort of them is stable.
            let key = |row: usize, at: usize| x[(first + row) * len + at].sort_key() ^ flip;
            if size_of::<T>() <= 4 && u32::try_from(len).is_ok() {
                sort_rows(len, kept, out, |row, at| key(row, at) << 32 | at as u64, |entry| entry as u32 as i64);
            } else {
                sort_rows(len, kept, out, |row, at| u128::from(key(row, at)) << 64 | at as u128, |entry| entry as i64);
            }
        });
    });
}

fn sort_rows<E: Plain + Ord>(
    len: usize,
    kept: usize,
    out: &mut [i64],
    entry: impl Fn(usize, usize) -> E,
    position: impl Fn(E) -> i64,
) {
    let entries = &mut *Scratch::<E>::new(len);
    for (row, out) in out.chunks_mut(kept).enumerate() {
        entries.iter_mut().enumerate().for_each(|(at, slot)| *slot = entry(row, at));
        if kept < len {
            entries.select_nth_unstable(kept);
        }
        entries[..kept].sort_unstable();
        out.iter_mut().zip(&*entries).for_each(|(slot, &entry)| *slot = position(entry));
    }
}
