//! One thread's work on a contraction: packing the operands of a block and running the innermost loops over it.

use std::ops::Range;

use super::contraction::Contraction;
use super::micro::{Kernels, Panel};
use super::offsets::{Listing, Offsets, even_stride};
use super::pack::Pack;
use super::strategy::{Block, Method, Strategy};
use crate::kernels::layout::Layout;
use crate::kernels::number::Number;
use crate::kernels::prefetch::Upcoming;
use crate::kernels::scratch::Scratch;
use crate::kernels::vector::CACHE_LINE;

/// Where the result of a block goes. Both pointers are to its first column.
pub(super) enum Target<'a, T> {
    /// Its first row, and the stride to the next.
    Even(*mut T, usize),
    /// The matrix's first row, and the offsets of all rows.
    Rows(*mut T, &'a Layout<1>),
}

pub(super) struct Worker<'a, T: 'static> {
    steps: Steps<'a, T>,
    a_rows: Listing,
    c_rows: Listing,
    a_depth: Listing,
    b_depth: Listing,
    /// The offset, first column and first depth of the last block of `b`.
    last_b: Option<[usize; 3]>,
    /// The batch entry and the block that probably come next.
    next: Option<(usize, Block)>,
    upcoming: Upcoming,
}

impl<'a, T: Number> Worker<'a, T> {
    pub fn new(of: &'a Contraction<T>, strategy: &'a Strategy) -> Self {
        let [a_rows, c_rows, a_depth, b_depth] = Default::default();
        let steps = Steps { of, strategy, kernels: of.kernels, packed_a: None, packed_b: None };
        Self {
            steps,
            a_rows,
            c_rows,
            a_depth,
            b_depth,
            last_b: None,
            next: None,
            upcoming: Upcoming::new(of.a.as_ptr()),
        }
    }

    /// Prepares to fetch what follows one batch entry of a task's block. The caller may add to that.
    pub fn look_ahead(&mut self, task: usize, slab: usize, block: &Block, batch: usize) -> Option<&Upcoming> {
        let strategy = Some(self.steps.strategy).filter(|strategy| strategy.prefetch)?;
        let of_next_task = || {
            (task + 1 < strategy.tasks())
                .then(|| strategy.block(task + 1, slab))
                .map(|block| (block.batches.start, block))
        };
        self.next = if batch + 1 < block.batches.end { Some((batch + 1, block.clone())) } else { of_next_task() };
        self.upcoming.clear();
        Some(&self.upcoming)
    }

    /// Computes a block of the product whose operands are at `offsets`.
    ///
    /// # Safety
    /// The contraction's layouts must be valid, and the target must be valid and this thread's alone.
    pub unsafe fn multiply(&mut self, offsets: [usize; 2], block: &Block, target: Target<T>, accumulate: bool) {
        let Steps { of, strategy, .. } = self.steps;
        let (a_rows, first_row) = self.a_rows.offsets(&of.a_rows, &block.rows, &block.rows);
        let (c, c_rows) = match target {
            Target::Even(start, stride) => (start, Offsets::Even(stride)),
            Target::Rows(start, layout) => {
                let (c_rows, first) = self.c_rows.offsets(layout, &block.rows, &block.rows);
                (start.wrapping_add(first), c_rows)
            }
        };
        let first_column = if of.columnwise { block.columns.start } else { 0 };
        let a = of.a.as_ptr().wrapping_add(of.start[0] + offsets[0] + first_column).wrapping_add(first_row);
        let b = of.b.as_ptr().cast();
        let b = of.kernels.within_b(b, of.start[1] + offsets[1] + block.columns.start * of.columns.strides[0]);
        let key = |offset: usize, block: &Block| Some([offset, block.columns.start, block.depth.start]);
        let is_packed = self.last_b == key(offsets[1], block) && strategy.keep_b;
        self.last_b = key(offsets[1], block);
        let upcoming = strategy.prefetch.then_some(&self.upcoming);

        for depth in pieces(block.depth.clone(), strategy.step) {
            if strategy.prefetch && depth.end < block.depth.end {
                self.steps.expect(&self.upcoming, offsets, block, depth.end, is_packed);
            } else if let Some((batch, next)) = &self.next {
                let [a, b, _] = of.batch.offsets(*batch);
                self.steps.expect(&self.upcoming, [a, b], next, next.depth.start, self.last_b == key(b, next));
            }
            // A short depth is listed once for all blocks.
            let listed = if block.depth.len() <= 8 * strategy.step { &block.depth } else { &depth };
            let (a_depth, in_a) = self.a_depth.offsets(&of.a_depth, listed, &depth);
            let (b_depth, in_b) = self.b_depth.offsets(&of.b_depth, listed, &depth);
            let (a, b, done) = (a.wrapping_add(in_a), of.kernels.within_b(b, in_b), depth.start - block.depth.start);
            let (rows, depth, width) = (block.rows.len(), depth.len(), block.columns.len());
            let (b_stride, accumulate) = (b_depth.stride().unwrap_or(0), accumulate || done > 0);
            let step = Panel { rows, depth, width, a, a_rows, a_depth, b, b_stride, c, c_rows, accumulate, upcoming };
            // SAFETY: the caller's promise, for one step of the block.
            unsafe { self.steps.multiply(step, b_depth, done, is_packed) };
        }
    }
}

/// What a thread needs for one step along the depth of a block.
struct Steps<'a, T: 'static> {
    of: &'a Contraction<'a, T>,
    strategy: &'a Strategy,
    kernels: &'static Kernels<T>,
    packed_a: Option<Scratch<T>>,
    packed_b: Option<Scratch<T>>,
}

impl<T: Number> Steps<'_, T> {
    /// `step` is as wide as the block, and `done` deep into it. `is_packed` if the last block had the same `b`.
    #[inline]
    unsafe fn multiply(&mut self, mut step: Panel<T>, b_depth: Offsets, done: usize, is_packed: bool) {
        let Self { of, strategy, kernels, .. } = *self;
        let (Panel { depth, width, a, b, b_stride, c, .. }, [column_stride]) = (step, of.columns.strides);
        // SAFETY: every panel is some columns of the step, laid out as the strategy's method needs.
        unsafe {
            if strategy.method == Method::Dots {
                return (kernels.dots)(&Panel { b_stride: column_stride, ..step });
            }
            if strategy.pack_a {
                self.transpose_a(&mut step);
            }
            let ends_in_a_vector = strategy.method == Method::Outer && width != kernels.padded(width);
            let first_packed = match (strategy.pack_b, ends_in_a_vector) {
                (true, _) => 0,
                (false, true) => (width - 1) / kernels.width * kernels.width,
                (false, false) => width,
            };
            let target = if first_packed < width { self.room_for_b(done, depth) } else { std::ptr::null_mut() };
            if first_packed < width && !is_packed {
                let source = kernels.within_b(b, first_packed * column_stride);
                (kernels.pack)(&Pack {
                    depth,
                    width: width - first_packed,
                    source,
                    rows: b_depth,
                    column_stride,
                    target,
                });
            }
            let streamed = if strategy.streams_b { first_packed } else { 0 };
            if streamed > 0 {
                (kernels.streamed)(&Panel { width: streamed, ..step });
            }
            for columns in pieces(streamed..width, kernels.width) {
                debug_assert!(
                    columns.start >= first_packed || !kernels.is_narrow(),
                    "a narrow `b` is packed or streamed"
                );
                (step.width, step.c) = (columns.len(), c.wrapping_add(columns.start));
                (step.b, step.b_stride) = match columns.start.checked_sub(first_packed) {
                    Some(skipped) => (target.add(skipped * depth).cast_const(), kernels.padded(step.width)),
                    None => (b.wrapping_add(columns.start), b_stride),
                };
                if strategy.method == Method::Columnwise {
                    (kernels.columnwise)(&Panel { a: a.wrapping_add(columns.start), ..step });
                } else {
                    kernels.outer[kernels.vectors(step.width) - 1](&step);
                }
            }
        }
    }

    /// Asks for the operands of a block's step from `depth` on, where they are plain matrices. `has_b` if `b` is at hand.
    fn expect(&self, upcoming: &Upcoming, offsets: [usize; 2], block: &Block, depth: usize, has_b: bool) {
        let Self { of, strategy, .. } = *self;
        let depth = depth..block.depth.end.min(depth + strategy.step);
        let add = |first: *const u8, size: usize, axes: [(Option<usize>, &Range<usize>); 2]| {
            if let [(Some(1), along), (Some(stride), down)] | [(Some(stride), down), (Some(1), along)] = axes
                && !depth.is_empty()
            {
                let start =
                    first.wrapping_add(along.start.wrapping_add(down.start.wrapping_mul(stride)).wrapping_mul(size));
                upcoming.add(start, down.len(), along.len() * size, stride.wrapping_mul(size));
            }
        };
        let a = of.a.as_ptr().wrapping_add(of.start[0] + offsets[0]);
        let b = of.kernels.within_b(of.b.as_ptr().cast(), of.start[1] + offsets[1]);
        add(a.cast(), size_of::<T>(), [(even_stride(&of.a_rows), &block.rows), (even_stride(&of.a_depth), &depth)]);
        if !has_b {
            add(
                b.cast(),
                of.kernels.stored_size,
                [(even_stride(&of.b_depth), &depth), (Some(of.columns.strides[0]), &block.columns)],
            );
        }
    }

    /// Replaces a column-major `a` with a row-major copy.
    unsafe fn transpose_a(&mut self, step: &mut Panel<T>) {
        // An odd number of cache lines spreads the rows over the whole cache.
        let line = CACHE_LINE / size_of::<T>();
        let stride = (self.strategy.step.div_ceil(line) | 1) * line;
        let target = self.packed_a.get_or_insert_with(|| Scratch::new(stride * self.strategy.rows.size)).as_mut_ptr();
        let (source, rows, column_stride) = (step.a, step.a_rows, step.a_depth.at(1));
        // SAFETY: the caller's step is valid, and there is room for one of the largest block.
        unsafe {
            (self.kernels.copy)(
                &Pack { depth: step.rows, width: step.depth, source, rows, column_stride, target },
                stride,
            )
        };
        (step.a, step.a_rows, step.a_depth) = (target, Offsets::Even(stride), Offsets::Even(1));
    }

    /// Where a step of `depth` is packed.
    fn room_for_b(&mut self, done: usize, depth: usize) -> *mut T {
        let Self { strategy, kernels, .. } = *self;
        let (room, first) = if strategy.keep_b { (strategy.slab, done) } else { (strategy.step, 0) };
        let row = if strategy.pack_b { kernels.padded(strategy.columns.size) } else { kernels.width };
        self.packed_b.get_or_insert_with(|| Scratch::new(room * row))[first * row..][..depth * row].as_mut_ptr()
    }
}

#[inline]
pub(in crate::kernels) fn pieces(mut range: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        let piece = range.start..range.end.min(range.start + size);
        range.start = piece.end;
        (!piece.is_empty()).then_some(piece)
    })
}
