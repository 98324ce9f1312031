//! The positions that sort each row.
//!
//! What is sorted are entries: a key with its position in the low bits. They are unique, so any sort of them is stable.

use std::array;
use std::collections::BinaryHeap;
use std::mem::{replace, swap};

use super::elementwise::widened;
use super::movement::contiguous;
use super::number::{Number, with_number};
use super::parallel::{self, Disjoint};
use super::scratch::Scratch;
use super::simd;
use super::vector::unrolled;
use crate::base::{Array, Output};

/// How many rows go through a sorting network side by side.
const ABREAST: usize = 4;

/// Up to this length, a network's extra comparisons cost less than another sort's branches or tables.
const LONGEST_FOR_NETWORK: usize = 512;

/// From this length on, sorting by digits pays for its tables.
const SHORTEST_FOR_DIGITS: usize = 400;

/// Keeping the best so far beats sorting, in rows of more than this length of which at most one in `RARE` is wanted.
const LONGEST_TO_SORT: usize = 128;
const RARE: usize = 40;

/// How many elements are compared with the worst of the best at once.
const SIFTED: usize = 32;

/// The positions that sort the last axis, or as many of the first as `out` holds. Ties keep their order, both zeros
/// are equal, and NaN is the greatest value.
pub(crate) fn argsort(x: &Array, descending: bool, out: &mut Output) {
    let len = x.shape()[x.rank() - 1];
    let kept = out.shape()[x.rank() - 1];
    let x = widened(x);
    let x = contiguous(&x);
    with_number!(x.dtype(), T => {
        let x = x.data::<T>();
        let selects = len > LONGEST_TO_SORT && kept * RARE <= len;
        let order = if selects { select_rows::<T> } else { sort_rows::<T> };
        let cost = if selects { len + 256 * kept } else { 16 * len };
        let out = Disjoint::new(out.data_mut());
        let rows = out.len().checked_div(kept).unwrap_or(0);
        let together = if selects { 1 } else { rows_abreast(len, rows) };
        parallel::for_each_range(rows.div_ceil(together), together * cost, &|groups| {
            let rows = groups.start * together..rows.min(groups.end * together);
            // SAFETY: the tasks' rows do not overlap.
            let out = unsafe { out.slice(rows.start * kept, rows.len() * kept) };
            order(&x[rows.start * len..rows.end * len], len, descending, kept, out);
        });
    });
}

fn rows_abreast(len: usize, rows: usize) -> usize {
    if len <= LONGEST_FOR_NETWORK && rows > 1 { ABREAST } else { 1 }
}

#[inline(always)]
fn key<T: Number>(value: T, descending: bool) -> u64 {
    value.sort_key() ^ u64::from(descending).wrapping_neg()
}

fn select_rows<T: Number>(x: &[T], len: usize, descending: bool, kept: usize, out: &mut [i64]) {
    let mut best = BinaryHeap::with_capacity(kept);
    for (out, row) in out.chunks_mut(kept).zip(x.chunks(len)) {
        let entry = |at: usize| u128::from(key(row[at], descending)) << 64 | at as u128;
        best.extend((0..kept).map(entry));
        let worst = |best: &BinaryHeap<u128>| row[*best.peek().expect("some are kept") as u64 as usize];
        let mut next = kept;
        while let Some((start, mut contenders)) = sift(row, next, worst(&best), descending) {
            while contenders != 0 {
                let contender = entry(start + contenders.trailing_zeros() as usize);
                if let Some(mut worst) = best.peek_mut().filter(|worst| contender < **worst) {
                    *worst = contender;
                }
                contenders &= contenders - 1;
            }
            next = start + SIFTED;
        }
        out.iter_mut().rev().for_each(|slot| *slot = best.pop().expect("as many as are kept") as i64);
    }
}

/// The next group from `next` on in which something may come before `worst`: its start, and a bit for each such element.
fn sift<T: Number>(row: &[T], mut next: usize, worst: T, descending: bool) -> Option<(usize, u32)> {
    simd::wide(
        #[inline(always)]
        || {
            while next < row.len() {
                let start = next.min(row.len() - SIFTED);
                let group: &[T; SIFTED] = row[start..].first_chunk()?;
                let mut settled = 0u32;
                for (place, &value) in group.iter().enumerate() {
                    settled |= u32::from(if descending { value <= worst } else { value >= worst }) << place;
                }
                // The row's last group overlaps the one before.
                let contenders = !settled >> (next - start);
                if contenders != 0 {
                    return Some((next, contenders));
                }
                next += SIFTED;
            }
            None
        },
    )
}

fn sort_rows<T: Number>(x: &[T], len: usize, descending: bool, kept: usize, out: &mut [i64]) {
    let position_bits = (usize::BITS - len.leading_zeros()).max(32);
    let position = |entry: u64| (entry & ((1 << position_bits) - 1)) as usize;
    let together = rows_abreast(len, x.len() / len);
    let mut room = Scratch::<u64>::new(2 * together * len);
    let (entries, spare) = room.split_at_mut(together * len);
    for (out, rows) in out.chunks_mut(together * kept).zip(x.chunks(together * len)) {
        let entries = &mut entries[..rows.len()];
        let mut is_rough = false;
        simd::wide(
            #[inline(always)]
            || {
                for (row, entries) in rows.chunks(len).zip(entries.chunks_mut(len)) {
                    is_rough |= write_entries(row, descending, position_bits, entries);
                }
            },
        );
        let sorted = if together > 1 {
            sort_by_network(entries, len, if is_rough { len } else { kept }, bytemuck::cast_slice_mut(spare));
            entries
        } else if len >= SHORTEST_FOR_DIGITS && u32::try_from(len).is_ok() && !entries.is_sorted() {
            sort_by_digits(entries, spare)
        } else {
            entries.sort_unstable();
            entries
        };
        for ((out, row), sorted) in out.chunks_mut(kept).zip(rows.chunks(len)).zip(sorted.chunks_mut(len)) {
            if is_rough {
                for ties in sorted.chunk_by_mut(|a, b| (a ^ b) >> position_bits == 0).filter(|ties| ties.len() > 1) {
                    ties.sort_unstable_by_key(|&entry| (key(row[position(entry)], descending), entry));
                }
            }
            out.iter_mut().zip(sorted).for_each(|(slot, entry)| *slot = position(*entry) as i64);
        }
    }
}

/// Whether the keys lost low bits, to leave room for the positions.
#[inline(always)]
fn write_entries<T: Number>(row: &[T], descending: bool, position_bits: u32, entries: &mut [u64]) -> bool {
    if size_of::<T>() <= 4 && position_bits == 32 {
        for (at, (entry, &value)) in entries.iter_mut().zip(row).enumerate() {
            *entry = key(value, descending) << 32 | at as u64;
        }
        return false;
    }
    let mut least = u64::MAX;
    let mut greatest = 0;
    for (entry, &value) in entries.iter_mut().zip(row) {
        *entry = key(value, descending);
        least = least.min(*entry);
        greatest = greatest.max(*entry);
    }
    let lost = position_bits.saturating_sub((greatest - least).leading_zeros());
    for (at, entry) in entries.iter_mut().enumerate() {
        *entry = (*entry - least) >> lost << position_bits | at as u64;
    }
    lost > 0
}

/// Brings the first `kept` of up to `ABREAST` rows of entries into order, with one row in each lane. Every CPU has a
/// vector minimum of floats, so an entry becomes the fraction of a number from 1 to 2, with fewer bits for its position.
fn sort_by_network(entries: &mut [u64], len: usize, kept: usize, room: &mut [f64]) {
    const POSITION_BITS: u32 = f64::MANTISSA_DIGITS - 1 - 32;
    const POSITION: u64 = (1 << POSITION_BITS) - 1;
    let wires = &mut room.as_chunks_mut::<ABREAST>().0[..len];
    // Lanes without a row of their own repeat the last.
    let rows: [&[u64]; ABREAST] = array::from_fn(|lane| &entries[(lane * len).min(entries.len() - len)..][..len]);
    let as_fraction = |entry: u64| f64::from_bits(1f64.to_bits() | entry >> 32 << POSITION_BITS | entry & POSITION);
    simd::wide(
        #[inline(always)]
        || {
            for (at, wire) in wires.iter_mut().enumerate() {
                unrolled!(lane < ABREAST => wire[lane] = as_fraction(rows[lane][at]));
            }
            // A merge exchange makes about a quarter of the square of this many comparisons for each wire.
            let levels = len.next_power_of_two().ilog2() as usize;
            if 4 * kept <= levels * levels { insert_each(wires, kept) } else { merge_exchange(wires) }
        },
    );
    for (lane, row) in entries.chunks_mut(len).enumerate().take(ABREAST) {
        for (entry, wire) in row.iter_mut().zip(&wires[..kept]) {
            let bits = wire[lane].to_bits();
            *entry = bits >> POSITION_BITS << 32 | bits & POSITION;
        }
    }
}

/// Passes every wire down the first `kept`, each of which keeps the lesser.
#[inline(always)]
fn insert_each(wires: &mut [[f64; ABREAST]], kept: usize) {
    let level = simd::level();
    for at in 1..wires.len() {
        let mut passing = wires[at];
        for wire in &mut wires[..at.min(kept)] {
            [*wire, passing] = in_order(level, *wire, passing);
        }
        wires[at] = passing;
    }
}

/// Batcher's network, which sorts any number of wires.
#[inline(always)]
fn merge_exchange(wires: &mut [[f64; ABREAST]]) {
    let top = wires.len().next_power_of_two() / 2;
    let mut bit = top;
    while bit > 0 {
        exchange(wires, bit, 0, bit);
        let mut reach = top;
        while reach > bit {
            exchange(wires, bit, bit, reach - bit);
            reach /= 2;
        }
        bit /= 2;
    }
}

/// Orders each wire whose number has `bit` as in `chosen` with the one that is `distance` on.
#[inline(always)]
fn exchange(wires: &mut [[f64; ABREAST]], bit: usize, chosen: usize, distance: usize) {
    let pairs = wires.len().saturating_sub(distance);
    let level = simd::level();
    for turn in 0.. {
        let at = turn + (turn & bit.wrapping_neg()) + chosen;
        if at >= pairs {
            return;
        }
        [wires[at], wires[at + distance]] = in_order(level, wires[at], wires[at + distance]);
    }
}

/// The lesser and the greater number in each lane. The compiler does not find these two instructions by itself.
#[inline(always)]
fn in_order(_level: simd::Level, a: [f64; ABREAST], b: [f64; ABREAST]) -> [[f64; ABREAST]; 2] {
    #[cfg(target_arch = "x86_64")]
    if _level >= simd::Level::Avx2 {
        use std::arch::x86_64::{_mm256_max_pd, _mm256_min_pd};
        let [a, b] = [bytemuck::cast(a), bytemuck::cast(b)];
        // SAFETY: the level is one that the CPU has.
        return bytemuck::cast(unsafe { [_mm256_min_pd(a, b), _mm256_max_pd(a, b)] });
    }
    [array::from_fn(|lane| a[lane].min(b[lane])), array::from_fn(|lane| a[lane].max(b[lane]))]
}

/// Sorts entries that are in the order of their positions, and gives whichever of the two slices then has them. There
/// is a stable pass for each byte of the keys, from the lowest, but for bytes in which all agree.
fn sort_by_digits<'a>(mut entries: &'a mut [u64], mut spare: &'a mut [u64]) -> &'a mut [u64] {
    let digit = |entry: u64, byte: usize| usize::from((entry >> (32 + 8 * byte)) as u8);
    let mut counts = [[0u32; 256]; 4];
    for &entry in &*entries {
        unrolled!(byte < 4 => counts[byte][digit(entry, byte)] += 1);
    }
    for (byte, next) in counts.iter_mut().enumerate() {
        if next[digit(entries[0], byte)] as usize == entries.len() {
            continue;
        }
        let mut total = 0;
        for count in &mut *next {
            total += replace(count, total);
        }
        let mut claim = |entry: u64| {
            let place = next[digit(entry, byte)];
            next[digit(entry, byte)] = place + 1;
            place as usize
        };
        // Several places are found before any is written, since a CPU may hold back a load until it knows where earlier
        // stores go.
        let (groups, rest) = entries.as_chunks::<4>();
        for &group in groups {
            let places = group.map(&mut claim);
            unrolled!(i < 4 => spare[places[i]] = group[i]);
        }
        rest.iter().for_each(|&entry| spare[claim(entry)] = entry);
        swap(&mut entries, &mut spare);
    }
    entries
}
