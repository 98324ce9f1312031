//! The position of the extreme along an axis.

use std::array;
use std::hint::{black_box, select_unpredictable};

use super::elementwise::widened;
use super::fold::Reduction;
use super::lanes::{LANES, keep_loop_as_written};
use super::layout::around;
use super::movement::contiguous;
use super::number::{Number, with_number};
use super::parallel::{self, GRAIN};
use super::scratch::Scratch;
use super::simd;
use crate::base::{Array, Output};

/// Shorter rows are searched side by side, one in each lane.
const SHORT_ROW: usize = 64;

/// A row's extreme is found block by block, so that only one block is then searched for it.
const BLOCK: usize = 512;

/// How many rows go by while some columns' leaders stay in registers: no more than one set of a cache holds.
const BAND: usize = 8;

/// The position along `axis` of the first NaN, or else of the first greatest (`Max`) or least (`Min`) value.
pub(crate) fn arg_reduce(kind: Reduction, x: &Array, axis: usize, out: &mut Output) {
    let (_, len, width) = around(x.shape(), axis);
    let x = widened(x);
    let x = contiguous(&x);
    with_number!(x.dtype(), T => {
        let search = if kind == Reduction::Max { search_planes::<T, true> } else { search_planes::<T, false> };
        search(x.data(), len, width, out.data_mut());
    });
}

/// Whether `value` takes the lead from an earlier `best`.
#[inline(always)]
pub(super) fn beats<T: Number, const GREATEST: bool>(value: T, best: T) -> bool {
    let holds = if GREATEST { best >= value } else { best <= value };
    !(holds | best.is_nan())
}

/// Searches down planes of `len` rows of `width`. Where there are few planes, threads share pieces of each.
fn search_planes<T: Number, const GREATEST: bool>(x: &[T], len: usize, width: usize, out: &mut [i64]) {
    if out.is_empty() {
        return;
    }
    let planes = out.len() / width;
    let wanted = (2 * parallel::threads() / planes).min(len * width / (4 * GRAIN)).min(len / BAND);
    // Within a piece, a position is a `u32`.
    let piece = len.div_ceil(wanted.max(1)).min(u32::MAX as usize);
    if piece == len {
        return parallel::for_each_rows(out, width, len * width, |first, out| {
            search::<T, GREATEST>(&x[first * len * width..], len, width, out);
        });
    }
    let pieces = len.div_ceil(piece);
    let mut found = Scratch::<i64>::new(out.len() * pieces);
    parallel::for_each_rows(&mut found, width, piece * width, |first, found| {
        for (line, positions) in (first..).zip(found.chunks_mut(width)) {
            let start = line % pieces * piece;
            let rows = &x[(line / pieces * len + start) * width..];
            search::<T, GREATEST>(rows, piece.min(len - start), width, positions);
            positions.iter_mut().for_each(|position| *position += start as i64);
        }
    });
    for ((out, found), plane) in out.chunks_mut(width).zip(found.chunks(pieces * width)).zip(x.chunks(len * width)) {
        for (column, position) in out.iter_mut().enumerate() {
            let value = |position: i64| plane[position as usize * width + column];
            let later_if_better = |best, next| if beats::<T, GREATEST>(value(next), value(best)) { next } else { best };
            *position = found[column..].iter().step_by(width).copied().fold(found[column], later_if_better);
        }
    }
}

/// Searches as many planes as `out` has room for.
fn search<T: Number, const GREATEST: bool>(x: &[T], len: usize, width: usize, out: &mut [i64]) {
    simd::wide(
        #[inline(always)]
        || {
            if width >= LANES {
                search_columns::<T, GREATEST>(x, len, width, out);
            } else if width > 1 || len < SHORT_ROW {
                search_side_by_side::<T, GREATEST>(x, len, width, out);
            } else {
                for (position, row) in out.iter_mut().zip(x.chunks(len)) {
                    *position = search_row::<T, GREATEST>(row) as i64;
                }
            }
        },
    );
}

/// The best value so far in each lane, and its position.
#[derive(Clone, Copy)]
struct Leaders<T> {
    values: [T; LANES],
    positions: [u32; LANES],
}

impl<T: Number> Leaders<T> {
    #[inline(always)]
    fn new(values: [T; LANES]) -> Self {
        Self { values, positions: [0; LANES] }
    }

    #[inline(always)]
    fn meet<const GREATEST: bool>(&mut self, values: [T; LANES], position: u32) {
        let mut lane = 0;
        while lane < LANES {
            let wins = beats::<T, GREATEST>(values[lane], self.values[lane]);
            self.values[lane] = select_unpredictable(wins, values[lane], self.values[lane]);
            self.positions[lane] = select_unpredictable(wins, position, self.positions[lane]);
            lane += 1;
        }
        keep_loop_as_written();
    }

    #[inline(always)]
    fn report(&self, out: &mut [i64]) {
        out.iter_mut().zip(self.positions).for_each(|(slot, position)| *slot = position.into());
    }
}

#[inline(always)]
fn group_at<T: Copy>(x: &[T], start: usize) -> [T; LANES] {
    *x[start..].first_chunk().expect("a whole group is left")
}

/// The last group of columns may overlap the one before.
#[inline(always)]
fn search_columns<T: Number, const GREATEST: bool>(x: &[T], len: usize, width: usize, out: &mut [i64]) {
    let column = |group: usize| (group * LANES).min(width - LANES);
    let mut groups = Vec::new();
    for (out, plane) in out.chunks_mut(width).zip(x.chunks(len * width)) {
        groups.clear();
        groups.extend((0..width.div_ceil(LANES)).map(|group| Leaders::new(group_at(plane, column(group)))));
        for first in (1..len).step_by(BAND) {
            for (group, stored) in groups.iter_mut().enumerate() {
                let mut leaders = *stored;
                for row in first..len.min(first + BAND) {
                    leaders.meet::<GREATEST>(group_at(plane, row * width + column(group)), row as u32);
                }
                *stored = leaders;
            }
        }
        for (group, leaders) in groups.iter().enumerate() {
            leaders.report(&mut out[column(group)..]);
        }
    }
}

/// Each lane has the search for one result. Lanes past the last result repeat it.
#[inline(always)]
fn search_side_by_side<T: Number, const GREATEST: bool>(x: &[T], len: usize, width: usize, out: &mut [i64]) {
    let last = out.len() - 1;
    assert!(x.len() / len >= out.len() && out.len().is_multiple_of(width));
    for (group, out) in out.chunks_mut(LANES).enumerate() {
        let starts: [usize; LANES] = array::from_fn(|lane| match (group * LANES + lane).min(last) {
            result if width == 1 => result * len,
            result => result / width * len * width + result % width,
        });
        // SAFETY: these are rows below `len` of the results' own planes, which `x` has by the assertion.
        let read = |row: usize| array::from_fn(|lane| unsafe { *x.get_unchecked(starts[lane] + row * width) });
        let mut leaders = Leaders::new(read(0));
        for row in 1..len {
            leaders.meet::<GREATEST>(read(row), row as u32);
        }
        leaders.report(out);
    }
}

/// The row has at least `LANES` elements. Groups and blocks overlap at its end, which changes no extreme.
#[inline(always)]
fn search_row<T: Number, const GREATEST: bool>(row: &[T]) -> usize {
    let mut best = (row[0], 0..LANES);
    for start in (0..row.len()).step_by(BLOCK) {
        let block = start.min(row.len() - LANES)..row.len().min(start + BLOCK);
        let Some(extreme) = extreme_of_numbers::<T, GREATEST>(&row[block.clone()]) else {
            return start + row[start..].iter().position(|value| value.is_nan()).expect("the block has a NaN");
        };
        if start == 0 || beats::<T, GREATEST>(extreme, best.0) {
            best = (extreme, block);
        }
    }
    let (extreme, block) = best;
    block.start + position_of(extreme, &row[block])
}

/// `None` if there is a NaN. Either zero may stand for the other.
#[inline(always)]
fn extreme_of_numbers<T: Number, const GREATEST: bool>(block: &[T]) -> Option<T> {
    let better = |a: T, b: T| if (GREATEST && a > b) || (!GREATEST && a < b) { a } else { b };
    let mut extremes = group_at(block, block.len() - LANES);
    let mut nans: [u32; LANES] = array::from_fn(|lane| u32::from(extremes[lane].is_nan()).wrapping_neg());
    let mut meet = |a: [T; LANES], b: [T; LANES]| {
        let mut lane = 0;
        while lane < LANES {
            extremes[lane] = better(extremes[lane], better(a[lane], b[lane]));
            nans[lane] |= u32::from(a[lane].is_nan() | b[lane].is_nan()).wrapping_neg();
            lane += 1;
        }
        keep_loop_as_written();
    };
    let (pairs, odd) = block.as_chunks::<LANES>().0.as_chunks::<2>();
    for &[a, b] in pairs {
        meet(a, b);
    }
    for &a in odd {
        meet(a, a);
    }
    // Seeing the steps below, the compiler would make the loops above narrower to suit them.
    let (extremes, nans) = black_box((extremes, nans));
    let halves: [T; 4] = array::from_fn(|lane| better(extremes[lane], extremes[lane + 4]));
    (nans == [0; LANES]).then(|| better(better(halves[0], halves[2]), better(halves[1], halves[3])))
}

/// Goes through the whole block from its end, since the branch of an early exit could not be predicted.
#[inline(always)]
fn position_of<T: Number>(extreme: T, block: &[T]) -> usize {
    let mut starts = [BLOCK as u32; LANES];
    let mut start = block.len();
    while start > 0 {
        start = start.saturating_sub(LANES);
        let values = group_at(block, start);
        let mut lane = 0;
        while lane < LANES {
            starts[lane] = select_unpredictable(values[lane] == extreme, start as u32, starts[lane]);
            lane += 1;
        }
        keep_loop_as_written();
    }
    black_box(starts).iter().zip(0..).fold(u32::MAX, |first, (start, lane)| first.min(start + lane)) as usize
}
