//! A product that is handed over block by block while still in cache.

use std::ops::Range;

use super::contraction::Contraction;
use super::micro::Factor;
use super::strategy::Strategy;
use super::worker::{Target, Worker};
use super::{contraction, is_small, sizes};
use crate::base::{Array, DType, shape};
use crate::kernels::parallel::Tasks;
use crate::kernels::prefetch::Upcoming;
use crate::kernels::scratch::Scratch;

/// Stands in for the number of threads, since a consumer may add up its blocks.
const PLANNED_THREADS: usize = 64;

/// Takes the blocks of a product, which are whole rows. Rows are counted across the batch.
pub(crate) trait Consumer {
    /// Where to write the product, if it is wanted whole as well.
    fn whole(&self) -> Option<*mut f32>;

    /// Adds the memory that consuming these rows will touch.
    fn expect(&self, rows: &Range<usize>, upcoming: &Upcoming);

    /// # Safety
    /// No other thread may be given any of the rows, or the same `task`. They must lie densely at `values`.
    unsafe fn consume(&mut self, task: usize, rows: Range<usize>, values: *mut f32);
}

/// What the blocks of a product are like. It does not depend on the number of threads.
#[derive(Clone, Copy)]
pub(crate) struct Blocking {
    pub tasks: usize,
    /// Every block starts and ends at a multiple of this many rows.
    pub granule: usize,
}

impl Blocking {
    /// For factors with these strides. `None` if their product is better computed whole.
    pub fn of(a: &Array, b: &Array) -> Option<Self> {
        let (batches, [m, k, n]) = sizes(a, b);
        if a.dtype() != DType::F32 || a.len() == 0 || n <= 4 || (batches == 1 && is_small::<f32>([m, k, n])) {
            return None;
        }
        let Blocks { contraction, strategy } = Blocks::over(a, b, (&[], &[]));
        // Few rows are better shared out by columns, so that each thread packs only its part of `b`.
        let keeps_rows =
            [&strategy, &Strategy::new(&contraction, false, 2)].iter().all(|strategy| strategy.columns.count == 1);
        (keeps_rows && strategy.parts == 1 && strategy.slabs() == 1)
            .then(|| Self { tasks: strategy.tasks(), granule: strategy.rows.granule() })
    }
}

pub(crate) struct Blocks<'a> {
    contraction: Contraction<'a, f32>,
    strategy: Strategy,
}

impl<'a> Blocks<'a> {
    /// For factors that have a `Blocking`.
    pub fn new(a: &'a Array, b: &'a Array) -> Self {
        Self::over(a, b, (a.data(), b.bytes()))
    }

    fn over(a: &Array, b: &Array, data: (&'a [f32], &'a [u8])) -> Self {
        let last = a.rank() - 1;
        let contraction = contraction(
            f32::kernels_for(b.dtype()),
            a,
            b,
            data,
            &shape::row_major(&shape::resized(a.shape(), last, b.shape()[last])),
        );
        Self { strategy: Strategy::new(&contraction, true, PLANNED_THREADS), contraction }
    }

    /// Runs `body` on each thread that takes part.
    pub fn share(&self, body: &(dyn Fn(&mut Tasks) + Sync)) {
        self.strategy.share(body);
    }

    pub fn compute(&self, tasks: &mut Tasks, consumer: &mut dyn Consumer) {
        let Self { contraction, strategy } = self;
        let mut worker = Worker::new(contraction, strategy);
        let all_rows = contraction.a_rows.len();
        let columns = contraction.columns.size;
        let whole = consumer.whole();
        let mut one_block = Scratch::<f32>::new(if whole.is_some() { 0 } else { strategy.rows.size * columns });
        for task in tasks {
            let block = strategy.block(task, 0);
            for batch in block.batches.clone() {
                let [a, b, _] = contraction.batch.offsets(batch);
                let rows = batch * all_rows + block.rows.start..batch * all_rows + block.rows.end;
                if let Some(upcoming) = worker.look_ahead(task, 0, &block, batch) {
                    consumer.expect(&rows, upcoming);
                }
                let values = whole.map_or(one_block.as_mut_ptr(), |whole| whole.wrapping_add(rows.start * columns));
                // SAFETY: the layouts are those of two arrays, `values` has the block's size, and tasks do not overlap.
                unsafe {
                    worker.multiply([a, b], &block, Target::Even(values, columns), false);
                    consumer.consume(task, rows, values);
                }
            }
        }
    }
}
