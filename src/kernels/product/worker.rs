//! One thread's work on a contraction: packing the operands of a block and running the innermost loops over it.

use std::ops::Range;

use super::contraction::{Contraction, Listing};
use super::micro::{Factor, Kernels, Offsets, Panel};
use super::pack::Pack;
use super::plan::{Block, Method, Plan};
use crate::kernels::layout::Layout;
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
    of: &'a Contraction<'a, T>,
    plan: &'a Plan,
    kernels: &'static Kernels<T>,
    a_rows: Listing,
    c_rows: Listing,
    a_depth: Listing,
    b_depth: Listing,
    packed_a: Option<Scratch<T>>,
    packed_b: Option<Scratch<T>>,
    /// The offset, first column and first depth of the block in `packed_b`.
    held: Option<[usize; 3]>,
}

impl<'a, T: Factor> Worker<'a, T> {
    pub fn new(of: &'a Contraction<T>, plan: &'a Plan) -> Self {
        let [a_rows, c_rows, a_depth, b_depth] = Default::default();
        let kernels = T::kernels();
        Self { of, plan, kernels, a_rows, c_rows, a_depth, b_depth, packed_a: None, packed_b: None, held: None }
    }

    /// Computes a block of the product whose operands are at `offsets`.
    ///
    /// # Safety
    /// The contraction's layouts must be valid, and the target must be valid and this thread's alone.
    pub unsafe fn multiply(&mut self, offsets: [usize; 2], block: &Block, target: Target<T>, accumulate: bool) {
        let Self { of, plan, kernels, .. } = *self;
        let (a_rows, a_first) = self.a_rows.offsets(&of.a_rows, block.rows.clone());
        let (c, c_rows) = match target {
            Target::Even(start, stride) => (start, Offsets::Even(stride)),
            Target::Rows(start, layout) => {
                let (c_rows, first) = self.c_rows.offsets(layout, block.rows.clone());
                (start.wrapping_add(first), c_rows)
            }
        };
        let a = of.a.as_ptr().wrapping_add(of.start[0] + offsets[0]).wrapping_add(a_first);
        let b = of.b.as_ptr().wrapping_add(of.start[1] + offsets[1]);
        let [column_stride] = of.columns.strides;
        let key = Some([offsets[1], block.columns.start, block.depth.start]);
        let is_packed = std::mem::replace(&mut self.held, key) == key && plan.keep_b;
        let panel_width = if plan.method == Method::Dots { block.columns.len() } else { kernels.width };

        for depth in pieces(block.depth.clone(), plan.step) {
            // A short depth is listed once for all blocks.
            let listed = if block.depth.len() <= 8 * plan.step { &block.depth } else { &depth };
            let (a_depth, a_listed) = self.a_depth.offsets(&of.a_depth, listed.clone());
            let (a_depth, a_skipped) = a_depth.skip(depth.start - listed.start);
            let (b_depth, b_listed) = self.b_depth.offsets(&of.b_depth, listed.clone());
            let (b_depth, b_skipped) = b_depth.skip(depth.start - listed.start);
            let (a, b) =
                (a.wrapping_add(a_listed.wrapping_add(a_skipped)), b.wrapping_add(b_listed.wrapping_add(b_skipped)));
            let accumulate = accumulate || depth.start > block.depth.start;
            let (rows, depth_start, depth) = (block.rows.len(), depth.start - block.depth.start, depth.len());
            let b = b.wrapping_add(block.columns.start * column_stride);

            let mut panel = Panel { rows, depth, width: 0, a, a_rows, a_depth, b, b_stride: 0, c, c_rows, accumulate };

            if plan.pack_a {
                // An odd number of cache lines spreads the rows over the whole cache.
                let line = CACHE_LINE / size_of::<T>();
                let stride = (plan.rows.size.div_ceil(line) | 1) * line;
                let packed = self.packed_a.get_or_insert_with(|| Scratch::new(stride * plan.step));
                let job = Pack {
                    depth,
                    width: rows,
                    source: a,
                    rows: a_depth,
                    column_stride: 1,
                    target: packed.as_mut_ptr(),
                };
                // SAFETY: these rows of `a` are side by side, and there is room for a step of the largest block.
                unsafe { (kernels.copy)(&job, stride) };
                (panel.a, panel.a_depth) = (job.target, Offsets::Even(stride));
            }
            let width = block.columns.len();
            let first_packed = match plan.method {
                _ if plan.pack_b => 0,
                Method::Outer if width != kernels.vectors(width) * kernels.lanes => {
                    (width - 1) / kernels.width * kernels.width
                }
                _ => width,
            };
            let mut target = std::ptr::null_mut();
            if first_packed < width {
                let (room, offset) = if plan.keep_b { (plan.slab, depth_start) } else { (plan.step, 0) };
                let row = if plan.pack_b { kernels.vectors(plan.columns.size) * kernels.lanes } else { kernels.width };
                target = self.packed_b.get_or_insert_with(|| Scratch::new(room * row))[offset * row..][..depth * row]
                    .as_mut_ptr();
                if !is_packed {
                    let source = b.wrapping_add(first_packed * column_stride);
                    let job = Pack { depth, width: width - first_packed, source, rows: b_depth, column_stride, target };
                    // SAFETY: the source is in the block, and the target was sliced to its padded size.
                    unsafe { (kernels.pack)(&job) };
                }
            }
            for columns in pieces(0..width, panel_width) {
                let vectors = kernels.vectors(columns.len());
                (panel.width, panel.c) = (columns.len(), c.wrapping_add(columns.start));
                (panel.b, panel.b_stride) = match columns.start.checked_sub(first_packed) {
                    Some(skipped) => (target.wrapping_add(skipped * depth).cast_const(), vectors * kernels.lanes),
                    None => (
                        b.wrapping_add(columns.start * column_stride),
                        if let Offsets::Even(stride) = b_depth { stride } else { 0 },
                    ),
                };
                let kernel = match plan.method {
                    Method::Outer => kernels.outer[vectors - 1],
                    Method::Dots => {
                        panel.b_stride = column_stride;
                        kernels.dots
                    }
                    Method::Columnwise => {
                        panel.a = a.wrapping_add(block.columns.start + columns.start);
                        kernels.columnwise
                    }
                };
                // SAFETY: the panel is a piece of the block, laid out as the plan's method needs.
                unsafe { kernel(&panel) };
            }
        }
    }
}

#[inline]
pub(super) fn pieces(mut range: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        let piece = range.start..range.end.min(range.start + size);
        range.start = piece.end;
        (!piece.is_empty()).then_some(piece)
    })
}
