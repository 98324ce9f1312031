//! `x [M, K]` times weights that are stored as `[N, K]`, computed as its transpose: the weights are the left factor.
//!
//! The left factor is read where it lies, so only `x` and the result are rearranged. That is the smaller job whenever
//! `x` has fewer rows than the weights. Narrow weights are widened a block at a time, with no transposition.

use std::ops::Range;

use super::micro::Factor;
use super::offsets::Offsets;
use super::pack::Pack;
use super::sizes;
use super::strategy::{PARALLEL_WORK, STEP};
use super::tile::{self, Strided, Written};
use super::worker::pieces;
use crate::base::{Array, DType};
use crate::kernels::movement::contiguous;
use crate::kernels::parallel::{self, Disjoint, Tasks};
use crate::kernels::prefetch::Upcoming;
use crate::kernels::scratch::Scratch;

/// The weights' rows in a block: a whole number of tiles and of vectors.
const BLOCK_ROWS: usize = 48;
/// What a thread goes through of the transposed `x` for each block: about half of a second-level cache.
const CHUNK_BYTES: usize = 400 << 10;
const MOST_ROWS: usize = 192;
/// Fewer weights are packed within the first-level cache.
const LEAST_WEIGHTS: usize = 1 << 15;
/// An odd number of cache lines spreads the rows of a widened block over the cache.
pub(in crate::kernels) const WIDENED_STRIDE: usize = STEP + 16;

/// A matrix `[N, K]` in any format.
pub(in crate::kernels) trait Weights: Sync {
    /// A block as `f32`, where it lies or in `room`, which has `WIDENED_STRIDE` elements for each row. The depth starts
    /// at a multiple of 32.
    fn block(&self, rows: &Range<usize>, depth: &Range<usize>, room: &mut [f32]) -> Strided<f32>;

    /// Adds the memory that these rows are read from.
    fn expect(&self, rows: &Range<usize>, upcoming: &Upcoming);
}

/// Whether `a` times `b` is faster this way.
pub(super) fn suits(a: &Array, b: &Array) -> bool {
    let (batches, [m, k, n]) = sizes(a, b);
    let lanes = f32::kernels().lanes;
    // With fewer rows most lanes would be idle, and with more, packing `b` is a small part of the work.
    let has_some_rows = (3 * lanes / 4..=MOST_ROWS).contains(&m) && 2 * m <= n;
    has_some_rows && batches == 1 && k >= 2 * lanes && k * n >= LEAST_WEIGHTS && b.strides()[b.rank() - 2] == 1
}

/// For factors that this way `suits`, of which `a` is `f32`.
pub(super) fn multiply_floats(a: &Array, b: &Array, out: &mut [f32]) {
    multiply(sizes(a, b).1, contiguous(a).data(), &Floats(b), out);
}

/// The transpose of the weights, as `f32` or narrower.
struct Floats<'a>(&'a Array);

impl Floats<'_> {
    fn stride(&self) -> usize {
        self.0.strides()[self.0.rank() - 1]
    }

    fn at(&self, row: usize, depth: usize) -> *const u8 {
        self.0.bytes()[(row * self.stride() + depth) * self.0.dtype().size()..].as_ptr()
    }
}

impl Weights for Floats<'_> {
    fn block(&self, rows: &Range<usize>, depth: &Range<usize>, room: &mut [f32]) -> Strided<f32> {
        let source = self.at(rows.start, depth.start).cast();
        if self.0.dtype() == DType::F32 {
            return Strided::by_rows(source, self.stride());
        }
        assert!(rows.len() * WIDENED_STRIDE <= room.len() && depth.len() <= WIDENED_STRIDE);
        let target = room.as_mut_ptr();
        let job = Pack {
            depth: rows.len(),
            width: depth.len(),
            source,
            rows: Offsets::Even(self.stride()),
            column_stride: 1,
            target,
        };
        // SAFETY: these are rows of the weights, and there is room for them.
        unsafe { (f32::kernels_for(self.0.dtype()).widen)(&job, WIDENED_STRIDE) };
        Strided::by_rows(room.as_ptr(), WIDENED_STRIDE)
    }

    fn expect(&self, rows: &Range<usize>, upcoming: &Upcoming) {
        let [depth, stride] = [self.0.shape()[self.0.rank() - 2], self.stride()].map(|len| len * self.0.dtype().size());
        upcoming.add(self.at(rows.start, 0), rows.len(), depth, stride);
    }
}

/// Writes `[M, N]`. `x` is row-major, and no size is zero.
pub(in crate::kernels) fn multiply([m, k, n]: [usize; 3], x: &[f32], weights: &dyn Weights, out: &mut [f32]) {
    assert!(x.len() == m * k && out.len() == m * n);
    let kernels = f32::kernels();
    let width = kernels.width;
    let panels = m.div_ceil(width);
    let turned = turn(x, [m, k]);
    let chunks = (panels * width * k * size_of::<f32>()).div_ceil(CHUNK_BYTES).min(panels);
    let blocks = n.div_ceil(BLOCK_ROWS);
    let rows_of = |block: usize| block * BLOCK_ROWS..n.min((block + 1) * BLOCK_ROWS);
    let step = k.div_ceil(k.div_ceil(STEP)).next_multiple_of(32);
    let out = Disjoint::new(out);
    let work = |tasks: &mut Tasks| {
        let mut room = Scratch::<f32>::new(BLOCK_ROWS * WIDENED_STRIDE);
        let mut sums = Scratch::<f32>::new(panels.div_ceil(chunks) * BLOCK_ROWS * width);
        let upcoming = Upcoming::new(turned.as_ptr());
        for task in tasks {
            let chunk = task / blocks;
            let own_panels = panels * chunk / chunks..panels * (chunk + 1) / chunks;
            let rows = rows_of(task % blocks);
            upcoming.clear();
            weights.expect(&rows_of((task + 1) % blocks), &upcoming);
            let height = |panel: usize| width.min(m - panel * width);
            for depth in pieces(0..k, step) {
                let block = weights.block(&rows, &depth, &mut room);
                for (panel, sums) in own_panels.clone().zip(sums.chunks_exact_mut(BLOCK_ROWS * width)) {
                    let lanes = kernels.padded(height(panel));
                    let columns = Strided::by_rows(turned[panel * width * k..].as_ptr(), lanes).below(depth.start);
                    let target = Written { start: sums.as_mut_ptr(), row_stride: lanes, accumulate: depth.start > 0 };
                    // SAFETY: these are parts of the weights and of a panel, and `sums` has room for their product.
                    unsafe {
                        tile::multiply_fetching(
                            [rows.len(), depth.len(), lanes],
                            block,
                            columns,
                            target,
                            Some(&upcoming),
                        )
                    };
                }
            }
            for (panel, sums) in own_panels.zip(sums.chunks_exact(BLOCK_ROWS * width)) {
                let sums = Strided::by_rows(sums.as_ptr(), kernels.padded(height(panel)));
                // Transposing writes whole vectors, which the last block may not have.
                let is_whole = rows.len() == kernels.padded(rows.len());
                let target = out.start().wrapping_add(panel * width * n + rows.start);
                let to = if is_whole {
                    Written::replacing(target, n)
                } else {
                    Written::replacing(room.as_mut_ptr(), BLOCK_ROWS)
                };
                // SAFETY: this task alone has these columns of these rows, and a panel's worth of them fits in `room`.
                unsafe {
                    tile::transpose([rows.len(), height(panel)], sums, to);
                    for row in (0..height(panel)).filter(|_| !is_whole) {
                        target.add(row * n).copy_from_nonoverlapping(to.start.add(row * BLOCK_ROWS), rows.len());
                    }
                }
            }
        }
    };
    let tasks = chunks * blocks;
    let is_shared = (kernels.vectors(m) * k).saturating_mul(n) >= PARALLEL_WORK;
    if is_shared { parallel::share(tasks, &work) } else { work(&mut Tasks::all(tasks)) }
}

/// The transpose of `x`, as one dense panel after another.
fn turn(x: &[f32], [m, k]: [usize; 2]) -> Scratch<f32> {
    let kernels = f32::kernels();
    let mut turned = Scratch::<f32>::new(kernels.padded(m) * k);
    let target = Disjoint::new(&mut turned);
    let steps = k.div_ceil(STEP);
    parallel::for_each_range(m.div_ceil(kernels.width) * steps, m.min(kernels.width) * k.min(STEP), &|tasks| {
        for task in tasks {
            let first = task / steps * kernels.width;
            let rows = kernels.width.min(m - first);
            let start = task % steps * STEP;
            let lanes = kernels.padded(rows);
            let source = Strided::by_rows(x[first * k + start..].as_ptr(), k);
            let to = Written::replacing(target.start().wrapping_add(first * k + start * lanes), lanes);
            // SAFETY: each task has its own rows of one panel.
            unsafe { tile::transpose([rows, STEP.min(k - start)], source, to) };
        }
    });
    turned
}
