//! Binary search in sorted rows.

use std::hint::select_unpredictable;

use super::elementwise::widened;
use super::movement::contiguous;
use super::number::{Number, with_number};
use super::parallel;
use super::vector::unrolled;
use crate::base::{Array, Output};

/// How many searches take their steps together, so that none waits for its last load.
const ABREAST: usize = 8;

/// For sorted rows `[batch.., n]` and values `[batch.., any..]`, how many entries of its row precede each value, or with
/// `past_equal` do not follow it. NaN is the greatest value.
pub(crate) fn search_sorted(rows: &Array, values: &Array, past_equal: bool, out: &mut Output) {
    let (&len, batch) = rows.shape().split_last().expect("rows have an axis");
    let per_row: usize = values.shape()[batch.len()..].iter().product();
    let rows = widened(rows);
    let rows = contiguous(&rows);
    let values = widened(values);
    let values = contiguous(&values);
    with_number!(rows.dtype(), T => {
        let search = if past_equal { search_row::<T, true> } else { search_row::<T, false> };
        let rows = rows.data::<T>();
        let values = values.data::<T>();
        parallel::for_each_rows(out.data_mut(), 1, 4 * (len + 2).ilog2() as usize, |mut first, mut out| {
            while !out.is_empty() {
                let (places, rest) = out.split_at_mut(out.len().min(per_row - first % per_row));
                search(&rows[first / per_row * len..][..len], &values[first..][..places.len()], places);
                first += places.len();
                out = rest;
            }
        });
    });
}

fn search_row<T: Number, const PAST_EQUAL: bool>(row: &[T], values: &[T], out: &mut [i64]) {
    let (groups, rest) = values.as_chunks::<ABREAST>();
    let (out_groups, out_rest) = out.as_chunks_mut();
    let one_by_one = |values: &[T], out: &mut [i64]| {
        for (place, &value) in out.iter_mut().zip(values) {
            [*place] = bisect(row, [value], |entry, value| match PAST_EQUAL {
                true => !precedes(value, entry),
                false => precedes(entry, value),
            });
        }
    };
    for (places, group) in out_groups.iter_mut().zip(groups) {
        if group.iter().any(|value| value.is_nan()) {
            one_by_one(group, places);
        } else {
            // For a value that is a number, one comparison does for entries that are NaN too.
            *places = bisect(row, *group, |entry, value| if PAST_EQUAL { entry <= value } else { entry < value });
        }
    }
    one_by_one(rest, out_rest);
}

#[inline(always)]
fn precedes<T: Number>(a: T, b: T) -> bool {
    (a < b) | (b.is_nan() & !a.is_nan())
}

#[inline(always)]
fn bisect<T: Copy, const N: usize>(row: &[T], values: [T; N], is_passed: impl Fn(T, T) -> bool) -> [i64; N] {
    // Each answer is one of the `candidates` places from its `low` on, of which the last is at most the row's length.
    let mut low = [0; N];
    let mut candidates = row.len() + 1;
    while candidates > 1 {
        let half = candidates / 2;
        unrolled!(lane < N => {
            // SAFETY: this is a candidate other than the last.
            let entry = unsafe { *row.get_unchecked(low[lane] + half - 1) };
            low[lane] = select_unpredictable(is_passed(entry, values[lane]), low[lane] + half, low[lane]);
        });
        candidates -= half;
    }
    low.map(|place| place as i64)
}
