//! How a contraction is cut into blocks for the caches and the threads.
//!
//! The cuts along the depth set the order of the additions, so they never depend on the number of threads.

use std::ops::Range;

use super::contraction::Contraction;
use super::offsets::even_stride;
use crate::base::shape::common_divisor;
use crate::kernels::number::Number;
use crate::kernels::parallel::{self, Tasks};
use crate::kernels::vector::CACHE_LINE;

/// The usual height of a block: eight tiles share each panel of `b` while it is in the first-level cache.
const BLOCK_ROWS: usize = 48;
/// Up to this many rows, a product is one row block, and packs each panel of `b` just before its only use.
const ONE_BLOCK_ROWS: usize = 192;
/// Up to this many rows, reading `b` is most of the work, so packing it cannot pay.
const THIN_ROWS: usize = 12;
/// Up to this many rows, it is fastest to go along the rows of `b`, and keep no sums in registers.
const STREAMED_ROWS: usize = 6;
/// So large a `b` is beyond the threads' own caches, and then that holds for any thin product.
const STREAMED_ELEMENTS: usize = 1 << 18;
/// Up to this many rows, dot products cost less than transposing `b`.
const DOT_ROWS: usize = 16;
/// What a thread keeps of packed `b`: about half of a second-level cache.
const PACKED_BYTES: usize = 512 << 10;
/// What surely stays in a first-level cache.
const NEAR_BYTES: usize = 32 << 10;
const PAGE: usize = 4096;
/// The most depth that is summed in registers.
pub(super) const STEP: usize = 256;
/// The most depth of `b` that is kept packed.
const SLAB: usize = 1024;
const MAX_PARTS: usize = 16;
/// A result with at most this many rows and columns has few blocks, so threads need more parts of the depth.
const SMALL_RESULT: usize = 96;
const MAX_PARTS_OF_SMALL_RESULT: usize = 64;
/// No block is cut lower for the sake of more than two threads: four tiles still share each panel of `b`.
const LEAST_BLOCK_ROWS: usize = 24;
/// The least work for a task, and for using more than one thread, in vector multiply-adds.
const TASK_WORK: usize = 12_000;
pub(super) const PARALLEL_WORK: usize = 40_000;
/// The least work for each of more than two threads.
const THREAD_WORK: usize = 4 * TASK_WORK;
const PREFETCH_WORK: usize = 200_000;

/// The innermost loop, as `Kernels` describes them.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Method {
    Outer,
    Dots,
    Columnwise,
}

/// One axis, cut into nearly equal pieces.
#[derive(Clone, Copy)]
pub(super) struct Cut {
    len: usize,
    unit: usize,
    units: usize,
    /// Of the largest piece.
    pub size: usize,
    pub count: usize,
}

impl Cut {
    /// At most `count` pieces, which start at multiples of `unit`.
    fn new(len: usize, count: usize, unit: usize) -> Self {
        if count <= 1 || len <= unit {
            return Self { len, unit: len, units: 1, size: len, count: 1 };
        }
        let units = len.div_ceil(unit);
        Self { len, unit, units, size: units.div_ceil(count) * unit, count: count.min(units) }
    }

    /// Every piece starts and ends at a multiple of this.
    pub fn granule(self) -> usize {
        common_divisor(self.len, if self.units.is_multiple_of(self.count) { self.size } else { self.unit })
    }

    fn piece(self, index: usize) -> Range<usize> {
        let start = |index: usize| self.units * index / self.count * self.unit;
        start(index)..self.len.min(start(index + 1))
    }

    /// Takes this axis's piece off a task's number.
    fn split_off(self, task: &mut usize) -> Range<usize> {
        if self.count == 1 {
            return 0..self.len;
        }
        let index = *task % self.count;
        *task /= self.count;
        self.piece(index)
    }
}

/// How the result of one product is cut into blocks, and what follows from that for packing.
#[derive(Clone, Copy)]
struct Grid {
    rows: Cut,
    columns: Cut,
    keep_b: bool,
    slab: usize,
}

impl Grid {
    /// This grid or a finer one that `cut` makes, whichever lets `threads` threads finish so many `products` soonest.
    fn refined(self, cut: impl Fn(usize, usize) -> Self, whole_rows: bool, products: usize, threads: usize) -> Self {
        // An even count, so that the strategy suits two threads too.
        let most_rows = (self.rows.len / (2 * LEAST_BLOCK_ROWS) * 2).max(self.rows.count);
        let mut best = self;
        let mut column_count = self.columns.count;
        loop {
            for tasks_each in 2..=4 {
                let row_count = tasks_each * threads / (products * column_count);
                let finer = cut(row_count.clamp(self.rows.count, most_rows), column_count);
                let is_allowed = !whole_rows || (finer.columns.count == self.columns.count && finer.slab == self.slab);
                if is_allowed && finer.span(products, threads) < best.span(products, threads) {
                    best = finer;
                }
            }
            let is_finest = cut(self.rows.count, column_count).columns.count < column_count;
            if whole_rows || is_finest || products * column_count >= 4 * threads {
                return best;
            }
            column_count *= 2;
        }
    }

    /// The work of the busiest thread. Fetching a block's operands costs about as much as 8 more rows and columns.
    fn span(&self, products: usize, threads: usize) -> usize {
        let tasks_each = (products * self.rows.count * self.columns.count).div_ceil(threads);
        tasks_each.saturating_mul((self.rows.size + 8) * (self.columns.size + 8))
    }
}

/// What one task computes.
#[derive(Clone)]
pub(super) struct Block {
    pub part: usize,
    pub batches: Range<usize>,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    pub depth: Range<usize>,
}

pub(super) struct Strategy {
    pub method: Method,
    pub batches: Cut,
    pub rows: Cut,
    pub columns: Cut,
    /// The depth is cut into parts, whose results are computed side by side and then added; those into slabs, which
    /// are added to the result one after another; and those into steps.
    depth: Cut,
    pub parts: usize,
    pub slab: usize,
    pub step: usize,
    pub pack_a: bool,
    /// Otherwise only a last panel that ends inside a vector is packed.
    pub pack_b: bool,
    /// Whether `a` is a few rows, and the rows of `b` lie far apart.
    pub streams_b: bool,
    /// Whether a packed block of `b` serves several blocks of `a`.
    pub keep_b: bool,
    /// Whether the operands may be outside the caches, with enough arithmetic to hide fetching them.
    pub prefetch: bool,
    parallel: bool,
}

impl Strategy {
    /// With `whole_rows`, columns are cut only where the caches demand it. Blocks stay large enough that a strategy for many
    /// `threads` is about as fast on a few.
    pub fn new<T: Number>(of: &Contraction<T>, whole_rows: bool, threads: usize) -> Self {
        let kernels = of.kernels;
        let (batches, m, k, n) = (of.batch.len(), of.a_rows.len(), of.a_depth.len(), of.columns.size);
        let (a_rows, a_depth, b_depth) = (even_stride(&of.a_rows), even_stride(&of.a_depth), even_stride(&of.b_depth));
        let evenly_along_depth = a_rows.and(even_stride(&of.c_rows)).is_some() && [a_depth, b_depth] == [Some(1); 2];
        let method = match () {
            _ if of.columnwise => Method::Columnwise,
            _ if evenly_along_depth && suits_dots([m, k, n], kernels.lanes) => Method::Dots,
            _ => Method::Outer,
        };

        let (thin, outer) = (m <= THIN_ROWS, method == Method::Outer);
        let spread = |stride: usize| stride > kernels.width && stride.saturating_mul(k * size_of::<T>()) > NEAR_BYTES;
        let b_is_row_major = (of.columns.strides == [1] || n == 1) && b_depth.is_some();
        let b_is_spread = outer && b_is_row_major && b_depth.is_some_and(spread);
        let follows_rows = thin && b_is_spread;
        let streams_b = follows_rows && (m <= STREAMED_ROWS || k.saturating_mul(n) >= STREAMED_ELEMENTS);
        let must_widen = kernels.is_narrow() && !streams_b;
        let pack_b = method != Method::Dots && (!b_is_row_major || must_widen || (b_is_spread && !thin));
        // A transposed `a` is read in place, unless it is used many times or its columns compete for one set of the cache.
        let least_uses = |stride: usize| if stride.is_multiple_of(PAGE / size_of::<T>()) { 2 } else { 8 };
        let pays_to_pack = |stride: usize| spread(stride) && n >= least_uses(stride) * kernels.width;
        let pack_a = outer && !thin && a_rows == Some(1) && a_depth.is_some_and(pays_to_pack);

        let row_work = match method {
            // Loading a vector of the row takes as long as three multiply-adds.
            Method::Dots => (n + 3) * kernels.vectors(k) + 4 * n,
            _ => kernels.vectors(n) * (k + 4) + k / kernels.lanes,
        };
        let work = batches.saturating_mul(m + 8).saturating_mul(row_work);
        // Parts pay while their results are small beside the operands.
        let paying = if k >= m { k.saturating_mul(m + n) / (10 * m * n) } else { 1 };
        let least_depth = match method {
            Method::Dots => 16 * STEP,
            _ if thin => 64,
            _ => STEP,
        };
        let most_parts = if m.max(n) <= SMALL_RESULT { MAX_PARTS_OF_SMALL_RESULT } else { MAX_PARTS };
        let parts = paying.min(most_parts / batches).min(k / least_depth).min(work / (2 * TASK_WORK));
        let depth = Cut::new(k, 1 << parts.max(1).ilog2(), 16);
        let a_takes_a_line_a_step =
            of.a_depth.axes.last().is_some_and(|axis| axis.strides[0] >= CACHE_LINE / size_of::<T>());
        let longest_step = match method {
            Method::Dots => 8 * STEP,
            _ if streams_b && n.is_multiple_of(kernels.lanes) => STEP,
            // A few rows of `b` at a time are streams that the CPU can follow.
            _ if follows_rows => 16,
            Method::Outer if a_takes_a_line_a_step && !pack_a && n >= kernels.width => STEP * 3 / 8,
            _ => STEP,
        };
        let step = Cut::new(depth.size, depth.size.div_ceil(longest_step), 16).size;

        let parallel = work >= PARALLEL_WORK && threads > 1;
        // The first cut is for the caches and two threads, with two tasks each.
        let wanted = if parallel { 4usize.div_ceil(batches * depth.count) } else { 1 };
        let by_columns = m <= ONE_BLOCK_ROWS && !whole_rows && n >= m.max(wanted * kernels.width / 2);
        let row_count = if by_columns || (wanted == 1 && m <= ONE_BLOCK_ROWS) {
            1
        } else {
            // The rows of a transposed `a` are runs of memory, which are better long.
            let least_rows = if a_rows == Some(1) && !pack_a { 2 * BLOCK_ROWS } else { BLOCK_ROWS };
            let block_rows = (TASK_WORK * depth.count / row_work).clamp(least_rows, ONE_BLOCK_ROWS);
            m.div_ceil(block_rows).next_multiple_of(wanted.min(2)).max(wanted)
        };
        let row_unit = if outer { kernels.tile_rows(n) } else { 8 };
        // The blocks for so many cuts, or more of the columns if the caches demand it.
        let grid = |row_count: usize, column_count: usize| {
            // Streaming adds in another order for a block of one row.
            let rows = Cut::new(m, if streams_b { 1 } else { row_count }, row_unit);
            let keep_b = method != Method::Dots && rows.count > 1;
            let slab = if keep_b && depth.size > SLAB { SLAB / step * step } else { depth.size };
            // A block of `b` that is used once should leave most of the cache to `a`.
            let packed_depth = if keep_b { slab } else { usize::from(pack_b) * 4 * step };
            let fitting = (n * packed_depth * size_of::<T>()).div_ceil(PACKED_BYTES);
            let even = if by_columns { fitting.next_multiple_of(wanted.min(2)) } else { fitting };
            Grid { rows, columns: Cut::new(n, even.max(column_count), kernels.width), keep_b, slab }
        };
        let first = grid(row_count, if by_columns { wanted } else { 1 });
        let sharers = threads.min(work / THREAD_WORK);
        let Grid { rows, columns, keep_b, slab } =
            if sharers > 2 { first.refined(grid, whole_rows, batches * depth.count, sharers) } else { first };

        // An even count, for two threads, and no more than it takes for pieces of that size, so that most are equal.
        let most = (work / (TASK_WORK * rows.count * columns.count * depth.count)) & !1;
        let fewest = batches.div_ceil(batches.div_ceil(most.max(1)).max(1));
        let batches = Cut::new(batches, fewest.next_multiple_of(2).min(most), 1);
        let prefetch = outer && !thin && work >= PREFETCH_WORK && k >= 16;
        Self {
            method,
            prefetch,
            batches,
            rows,
            columns,
            depth,
            parts: depth.count,
            slab,
            step,
            pack_a,
            pack_b,
            streams_b,
            keep_b,
            parallel,
        }
    }

    pub fn slabs(&self) -> usize {
        self.depth.size.div_ceil(self.slab)
    }

    pub fn tasks(&self) -> usize {
        self.parts * self.columns.count * self.batches.count * self.rows.count
    }

    /// Runs `body` on each thread that takes part, with its share of the tasks.
    pub fn share(&self, body: &(dyn Fn(&mut Tasks) + Sync)) {
        let tasks = self.tasks();
        if self.parallel { parallel::share(tasks, body) } else { body(&mut Tasks::all(tasks)) }
    }

    /// Successive tasks use the same block of `b` for as long as they can.
    pub fn block(&self, mut task: usize, slab: usize) -> Block {
        let rows = self.rows.split_off(&mut task);
        let batches = self.batches.split_off(&mut task);
        let columns = self.columns.split_off(&mut task);
        let part = self.depth.piece(task);
        let depth = part.end.min(part.start + slab * self.slab)..part.end.min(part.start + (slab + 1) * self.slab);
        Block { part: task, batches, rows, columns, depth }
    }
}

/// Whether vectors along the depth beat vectors along the columns, if both operands are contiguous that way.
pub(super) fn suits_dots([m, k, n]: [usize; 3], lanes: usize) -> bool {
    k >= 2 * lanes && (4 * n <= lanes.max(4) || m <= DOT_ROWS.min(k / (2 * lanes)))
}
