//! Products with weights `[N, K]` that are stored as small integers, with an `f32` scale for each group of a row.
//!
//! Codes of 8 bits are `I8`. Codes of 4 bits are `U8 [N, K / 2]`: byte `j` of a `RUN` holds code `j` in its low half and
//! code `j + 16` in its high half, each plus 8. The other factor is never rounded.

use std::marker::PhantomData;
use std::ops::Range;

use super::movement::contiguous;
use super::parallel::{self, Disjoint};
use super::prefetch::{Upcoming, request};
use super::product::tile::Strided;
use super::product::turned::{self, WIDENED_STRIDE, Weights};
use super::vector::{Widening, unrolled, with_vector};
use crate::base::{Array, DType, Output};

/// Groups are a whole number of runs of this many codes.
pub(crate) const RUN: usize = 32;
/// Up to this many rows, a product is dot products, which widen the weights again for every few rows.
const DOT_ROWS: usize = 8;
/// The weights' rows that are multiplied at once.
const TILE: usize = 4;
/// The multiply-adds of a task: a microsecond or two, so that threads finish together.
const TASK_WORK: usize = 24_000;
/// How far ahead of their use weights are asked for, in bytes.
const AHEAD: usize = 4096;

/// `x [B.., M, K]`, which is `f32`, times the transpose of the weights, whose `scales` are `[B.., N, groups]`.
pub(crate) fn quantized_matmul(x: &Array, codes: &Array, scales: &Array, out: &mut Output) {
    if x.len() == 0 || codes.len() == 0 {
        return out.bytes_mut().fill(0);
    }
    let last = x.rank() - 1;
    let [m, k, n] = [x.shape()[last - 1], x.shape()[last], codes.shape()[last - 1]];
    let groups = scales.shape()[last];
    let group = k / groups;
    let [x, codes, scales] = [x, codes, scales].map(contiguous);
    let row_bytes = codes.shape()[last];
    let matrices = codes.bytes().chunks_exact(n * row_bytes).zip(scales.data::<f32>().chunks_exact(n * groups));
    let operands = x.data::<f32>().chunks_exact(m * k).zip(matrices);
    for ((x, (bytes, scales)), out) in operands.zip(out.data_mut().chunks_exact_mut(m * n)) {
        with_vector!(f32, V => match codes.dtype() {
            DType::I8 => Matrix::<V, 8> { bytes, scales, depth: k, group, groups, vector: PhantomData }.multiply(x, out),
            _ => Matrix::<V, 4> { bytes, scales, depth: k, group, groups, vector: PhantomData }.multiply(x, out),
        });
    }
}

/// It exists only on a CPU that has `V`'s instructions.
struct Matrix<'a, V, const BITS: usize> {
    bytes: &'a [u8],
    scales: &'a [f32],
    depth: usize,
    /// The codes of a group, and the groups of a row.
    group: usize,
    groups: usize,
    vector: PhantomData<fn() -> V>,
}

impl<V: Widening, const BITS: usize> Matrix<'_, V, BITS> {
    fn row_bytes(&self) -> usize {
        self.depth * BITS / 8
    }

    fn multiply(&self, x: &[f32], out: &mut [f32]) {
        let m = x.len() / self.depth;
        let n = out.len() / m;
        if m > DOT_ROWS {
            return turned::multiply([m, self.depth, n], x, self, out);
        }
        if self.group.is_multiple_of(2 * RUN) {
            self.by_dots::<2>(x, [m, n], out)
        } else {
            self.by_dots::<1>(x, [m, n], out)
        }
    }

    /// Groups must be a multiple of so many `RUNS`, which are scaled together.
    fn by_dots<const RUNS: usize>(&self, x: &[f32], [m, n]: [usize; 2], out: &mut [f32]) {
        let out = Disjoint::new(out);
        let rows_of_a_task = TASK_WORK.div_ceil(m * self.depth).next_multiple_of(TILE);
        parallel::share(n.div_ceil(rows_of_a_task), &|tasks| {
            // SAFETY: the CPU has `V`, and each task writes its own columns.
            unsafe {
                V::enabled(
                    #[inline(always)]
                    || {
                        for task in tasks {
                            for first in (task * rows_of_a_task..n.min((task + 1) * rows_of_a_task)).step_by(TILE) {
                                let mut row = 0;
                                while m - row >= 2 {
                                    self.dots::<2, RUNS>(&x[row * self.depth..], first, n, out.start().add(row * n));
                                    row += 2;
                                }
                                if row < m {
                                    self.dots::<1, RUNS>(&x[row * self.depth..], first, n, out.start().add(row * n));
                                }
                            }
                        }
                    },
                );
            }
        });
    }

    /// The codes at `lane` of a run's first half, and at the same lane of its second.
    #[inline(always)]
    unsafe fn halves(run: *const u8, lane: usize) -> [V; 2] {
        // SAFETY: the caller's promise of a whole run.
        unsafe {
            match BITS {
                4 => V::load_nibbles(run.add(lane)),
                _ => [V::load_i8(run.add(lane).cast()), V::load_i8(run.add(RUN / 2 + lane).cast())],
            }
        }
    }

    /// The products of `RUNS` runs of codes with `ROWS` rows of `x`, as a vector of partial sums for each row.
    #[inline(always)]
    unsafe fn unscaled<const ROWS: usize, const RUNS: usize>(&self, codes: *const u8, x: *const f32) -> [V; ROWS] {
        // SAFETY: the caller's promise of those runs and rows.
        unsafe {
            let mut parts = [V::zero(); ROWS];
            for step in 0..RUNS * RUN / 2 / V::LANES {
                let [run, lane] = [step * V::LANES / (RUN / 2), step * V::LANES % (RUN / 2)];
                let [low, high] = Self::halves(codes.add(run * RUN * BITS / 8), lane);
                unrolled!(row < ROWS => {
                    let x = x.add(row * self.depth + run * RUN + lane);
                    let sum = match step {
                        0 => low.zip(V::load(x), |code, x| code * x),
                        _ => low.mul_add(V::load(x), parts[row]),
                    };
                    parts[row] = high.mul_add(V::load(x.add(RUN / 2)), sum);
                });
            }
            parts
        }
    }

    /// `ROWS` rows of `x` by a tile of the `n` rows of weights, from `first` on. Past the last one, it is read again.
    #[inline(always)]
    unsafe fn dots<const ROWS: usize, const RUNS: usize>(&self, x: &[f32], first: usize, n: usize, out: *mut f32) {
        let groups = self.groups;
        // SAFETY: the rows are within `x`, the weights and `out`.
        unsafe {
            let mut codes = [self.bytes.as_ptr(); TILE];
            let mut scales = [self.scales.as_ptr(); TILE];
            unrolled!(i < TILE => {
                codes[i] = codes[i].add((first + i).min(n - 1) * self.row_bytes());
                scales[i] = scales[i].add((first + i).min(n - 1) * groups);
            });
            let mut ahead = codes[0].wrapping_add(AHEAD.max(TILE * self.row_bytes()));
            let scales_ahead = scales[0].wrapping_add(4 * TILE * groups);
            let mut sums = [[V::zero(); ROWS]; TILE];
            let mut group = 0;
            let mut group_end = self.group;
            for at in (0..self.depth).step_by(RUNS * RUN) {
                request(ahead, TILE * RUNS * RUN * BITS / 8);
                request(scales_ahead.wrapping_add(TILE * group), 1);
                ahead = ahead.wrapping_add(TILE * RUNS * RUN * BITS / 8);
                unrolled!(i < TILE => {
                    let parts = self.unscaled::<ROWS, RUNS>(codes[i].add(at * BITS / 8), x.as_ptr().add(at));
                    let scale = V::splat(*scales[i].add(group));
                    unrolled!(row < ROWS => sums[i][row] = parts[row].mul_add(scale, sums[i][row]));
                });
                if at + RUNS * RUN == group_end {
                    group += 1;
                    group_end += self.group;
                }
            }
            unrolled!(i < TILE => unrolled!(row < ROWS => if first + i < n {
                *out.add(row * n + first + i) = sums[i][row].sum();
            }));
        }
    }
}

impl<V: Widening, const BITS: usize> Weights for Matrix<'_, V, BITS> {
    fn block(&self, rows: &Range<usize>, depth: &Range<usize>, room: &mut [f32]) -> Strided<f32> {
        let groups = self.groups;
        let first_group = depth.start / self.group;
        assert!(rows.len() * WIDENED_STRIDE <= room.len() && depth.len() <= WIDENED_STRIDE && depth.end <= self.depth);
        // SAFETY: the CPU has `V`, and the runs are within a row of the codes and of `room`.
        unsafe {
            V::enabled(
                #[inline(always)]
                || {
                    for (row, target) in rows.clone().zip(room.chunks_exact_mut(WIDENED_STRIDE)) {
                        let codes = self.bytes[row * self.row_bytes()..][..self.row_bytes()].as_ptr();
                        let mut group = first_group;
                        for at in depth.clone().step_by(RUN) {
                            group += usize::from(at == (group + 1) * self.group);
                            let scale = V::splat(self.scales[row * groups + group]);
                            unrolled!(vector < RUN / 2 / V::LANES => {
                                let lane = vector * V::LANES;
                                let [low, high] = Self::halves(codes.add(at * BITS / 8), lane);
                                let target = target.as_mut_ptr().add(at - depth.start + lane);
                                low.zip(scale, |code, scale| code * scale).store(target);
                                high.zip(scale, |code, scale| code * scale).store(target.add(RUN / 2));
                            });
                        }
                    }
                },
            );
        }
        Strided::by_rows(room.as_ptr(), WIDENED_STRIDE)
    }

    fn expect(&self, rows: &Range<usize>, upcoming: &Upcoming) {
        let groups = self.groups;
        upcoming.add(&self.scales[rows.start * groups], 1, rows.len() * groups * size_of::<f32>(), 0);
        upcoming.add(&self.bytes[rows.start * self.row_bytes()], 1, rows.len() * self.row_bytes(), 0);
    }
}
