//! A product that is handed over block by block while still in cache, and never stored whole.

use std::ops::Range;

use super::contraction::Contraction;
use super::plan::Plan;
use super::worker::{Target, Worker};
use super::{contraction, is_small, sizes};
use crate::base::{Array, shape};
use crate::kernels::parallel::Tasks;
use crate::kernels::prefetch::Upcoming;
use crate::kernels::scratch::Scratch;

/// Takes the blocks of a product. Rows are counted across the batch.
pub(in crate::kernels) trait Consumer {
    /// Adds the memory that consuming this block will touch.
    fn expect(&self, rows: &Range<usize>, columns: &Range<usize>, upcoming: &Upcoming);

    /// # Safety
    /// No other thread may be given any of the block, or the same `task`. `values` must be its dense rows.
    unsafe fn consume(&mut self, task: usize, rows: Range<usize>, columns: Range<usize>, values: &[f32]);
}

pub(in crate::kernels) struct Blocks<'a> {
    contraction: Contraction<'a, f32>,
    plan: Plan,
}

impl<'a> Blocks<'a> {
    /// `None` if the product is better computed whole. The blocks do not depend on the number of threads.
    pub fn new(a: &'a Array, b: &'a Array, whole_rows: bool) -> Option<Self> {
        let (batches, [m, k, n]) = sizes(a, b);
        if k == 0 || n <= 4 || (batches == 1 && is_small::<f32>([m, k, n])) {
            return None;
        }
        let contraction = contraction(a, b, &shape::row_major(&shape::resized(a.shape(), a.rank() - 1, n)));
        let plan = Plan::new(&contraction, whole_rows, PLANNED_THREADS);
        let is_one_pass = plan.parts == 1 && plan.slabs() == 1;
        (is_one_pass && (!whole_rows || plan.columns.count == 1)).then_some(Self { contraction, plan })
    }

    /// How many tasks there are down the rows and across the columns. They are numbered downwards first.
    pub fn tasks(&self) -> [usize; 2] {
        [self.plan.batches.count * self.plan.rows.count, self.plan.columns.count]
    }

    /// Runs `body` on each thread that takes part.
    pub fn share(&self, body: &(dyn Fn(&mut Tasks) + Sync)) {
        self.plan.share(body);
    }

    pub fn compute(&self, tasks: &mut Tasks, consumer: &mut dyn Consumer) {
        let Self { contraction, plan } = self;
        let (mut worker, all_rows) = (Worker::new(contraction, plan), contraction.a_rows.len());
        let mut values = Scratch::new(plan.rows.size * plan.columns.size);
        for task in tasks {
            let block = plan.block(task, 0);
            let values = &mut values[..block.rows.len() * block.columns.len()];
            for batch in block.batches.clone() {
                let [a, b, _] = contraction.batch.offsets(batch);
                let rows = batch * all_rows + block.rows.start..batch * all_rows + block.rows.end;
                if let Some(upcoming) = worker.look_ahead(task, 0, &block, batch) {
                    consumer.expect(&rows, &block.columns, upcoming);
                }
                // SAFETY: the layouts are those of two arrays, `values` has the block's size, and tasks do not overlap.
                unsafe {
                    worker.multiply([a, b], &block, Target::Even(values.as_mut_ptr(), block.columns.len()), false);
                    consumer.consume(task, rows, block.columns.clone(), values);
                }
            }
        }
    }
}

/// Stands in for the number of threads, since a consumer may add up its blocks.
const PLANNED_THREADS: usize = 2;
