//! A batch of matrix products whose rows and depth may each span several strided axes. Matrix products and all three
//! convolutions are this one computation.

use super::micro::Kernels;
use super::strategy::Strategy;
use super::worker::{Target, Worker};
use crate::kernels::layout::{Axis, Layout};
use crate::kernels::number::Number;
use crate::kernels::parallel::{self, Disjoint};
use crate::kernels::scratch::Scratch;

/// `c[batch, row, column] = sum over depth of a[batch, row, depth] * b[batch, depth, column]`.
pub(in crate::kernels) struct Contraction<'a, T: 'static> {
    pub a: &'a [T],
    /// Its elements are as the `kernels` read them.
    pub b: &'a [u8],
    pub kernels: &'static Kernels<T>,
    /// The offsets of the first elements of `a`, `b` and `c`.
    pub start: [usize; 3],
    /// With the strides of `a`, `b` and `c`.
    pub batch: Layout<3>,
    pub a_rows: Layout<1>,
    pub c_rows: Layout<1>,
    pub a_depth: Layout<1>,
    pub b_depth: Layout<1>,
    /// With the stride of `b`. That of `c` is 1.
    pub columns: Axis<1>,
    /// Whether `a` has a value for each column, side by side, as in a depthwise convolution.
    pub columnwise: bool,
}

impl<T: Number> Contraction<'_, T> {
    /// Computes all of `c`. No axis may be empty.
    ///
    /// # Safety
    /// The layouts must stay inside `a`, `b` and `c`, and give each element of `c` a place of its own.
    pub unsafe fn run(&self, c: &mut [T]) {
        // SAFETY: the caller's promise.
        unsafe { self.follow(&Strategy::new(self, false, parallel::threads()), c) }
    }

    /// # Safety
    /// As for `run`, and the strategy must be one for this contraction.
    pub(super) unsafe fn follow(&self, strategy: &Strategy, c: &mut [T]) {
        if strategy.parts == 1 {
            // SAFETY: the caller's promise.
            return unsafe { self.compute(strategy, c, false) };
        }
        let (rows, columns) = (self.c_rows.len(), self.columns.size);
        let size = self.batch.len() * rows * columns;
        let mut partials = Scratch::<T>::new(strategy.parts * size);
        // SAFETY: the caller's promise for the operands, and there is room for every part.
        unsafe { self.compute(strategy, &mut partials, true) };
        let c = Disjoint::new(c);
        let partials = &*partials;
        parallel::for_each_range(size / columns, columns * strategy.parts / 4, &|lines| {
            for line in lines {
                let offset = self.start[2] + self.batch.offsets(line / rows)[2] + self.c_rows.offsets(line % rows)[0];
                // SAFETY: each line has a place of its own.
                let sums = unsafe { c.slice(offset, columns) };
                sums.copy_from_slice(&partials[line * columns..][..columns]);
                for part in partials.chunks_exact(size).skip(1) {
                    sums.iter_mut().zip(&part[line * columns..]).for_each(|(sum, &term)| *sum = sum.plus(term));
                }
            }
        });
    }

    /// Writes `c`, or with `partial` one dense result for each part of the depth.
    unsafe fn compute(&self, strategy: &Strategy, c: &mut [T], partial: bool) {
        let (batches, rows, columns) = (self.batch.len(), self.c_rows.len(), self.columns.size);
        let c = Disjoint::new(c);
        for slab in 0..strategy.slabs() {
            strategy.share(&|tasks| {
                let mut worker = Worker::new(self, strategy);
                for task in tasks {
                    let block = strategy.block(task, slab);
                    for batch in block.batches.clone() {
                        worker.look_ahead(task, slab, &block, batch);
                        let [a, b, c_offset] = self.batch.offsets(batch);
                        let (offset, layout) = if partial {
                            (((block.part * batches + batch) * rows + block.rows.start) * columns, None)
                        } else {
                            (self.start[2] + c_offset, Some(&self.c_rows))
                        };
                        let start = c.start().wrapping_add(offset + block.columns.start);
                        let target = layout.map_or(Target::Even(start, columns), |rows| Target::Rows(start, rows));
                        // SAFETY: the caller's promise, and no two tasks have the same block.
                        unsafe { worker.multiply([a, b], &block, target, slab > 0) };
                    }
                }
            });
        }
    }
}
