//! A finished fused program, and how a run of it is shared among threads.

use std::ops::Range;

use smallvec::SmallVec;

use super::instruction::{Instruction, Op, Total};
use super::machine::{Machine, View};
use super::schedule::Schedule;
use crate::base::{Array, DType, OrRaise, Output};
use crate::kernels::parallel::{self, Tasks};
use crate::kernels::product::{self, Blocks};
use crate::kernels::scratch::Scratch;
use crate::kernels::{Reduction, reduce};

/// What the buffers in use should fit in, and the bounds on the elements of a tile. Below those, interpreting the
/// instructions costs more than leaving the first-level cache does.
const TILE_BYTES: usize = 128 << 10;
const TILE: Range<usize> = 2048..4096;

/// The least work for a task, in the units of `Op::cost`.
const TASK_WORK: usize = 50_000;
const MAX_TASKS: usize = 64;
/// The most tiles in a task, which bounds the rounding error of its subtotals.
const TASK_TILES: usize = 256;

pub(crate) struct RowProgram {
    pub(super) size: [usize; 2],
    pub(super) instructions: Vec<Instruction>,
    pub(super) schedule: Schedule,
    pub(super) totals: Vec<Total>,
    /// The most elements in a tile.
    pub(super) tile: usize,
    /// The size of the widest element.
    pub(super) element_size: usize,
    pub(super) whole_rows: bool,
    /// The rows and columns of a task, and how many tasks that makes along both.
    task: [usize; 2],
    tasks: [usize; 2],
    parallel: bool,
}

/// The memory of one run, which all its threads share. An output may be where an input is, so both are reached through
/// pointers, and a reference covers no more than one instruction's part of its own tile.
pub(super) struct Run<'a> {
    pub inputs: &'a [Array],
    pub outputs: SmallVec<[*mut u8; 4]>,
    /// For each `Total`: a row of subtotals for each task down the rows, or one subtotal for each task.
    pub subtotals: SmallVec<[*mut u8; 4]>,
    pub tasks_down: usize,
}

// SAFETY: each task writes only its own part of the outputs and the subtotals.
unsafe impl Sync for Run<'_> {}

impl RowProgram {
    pub(super) fn new(
        size: [usize; 2],
        instructions: Vec<Instruction>,
        totals: Vec<Total>,
        late_outputs: &[usize],
    ) -> Self {
        let [rows, columns] = size;
        let schedule = Schedule::new(&instructions, late_outputs);
        let whole_rows = schedule.body.iter().any(|&index| matches!(instructions[index].op, Op::Rows(_)));
        let element_size = instructions.iter().map(|step| step.dtype.size()).max().unwrap_or(1);
        let wide = instructions.iter().zip(&schedule.homes).filter(|(step, _)| step.extent.columns);
        let buffers = wide.filter_map(|(_, home)| home.buffer()).collect::<std::collections::BTreeSet<_>>().len();
        let tile = (TILE_BYTES / (element_size * buffers.max(1))).clamp(TILE.start, TILE.end);
        let tile = (1 << tile.ilog2()).max(if whole_rows { columns } else { 0 }).min(rows * columns);

        let cost = schedule.cost + 1;
        let work = (rows * columns).saturating_mul(cost);
        let elements = (work / MAX_TASKS).max(TASK_WORK).div_ceil(cost).clamp(tile, TASK_TILES * tile);
        let width = if rows * tile >= elements { tile } else { (elements / rows).next_multiple_of(tile) }.min(columns);
        let height = (elements / width).max(1).next_multiple_of((tile / width).max(1));
        let task = [height, width];
        let tasks = [rows.div_ceil(height), columns.div_ceil(width)];
        let parallel = work >= 2 * TASK_WORK;
        Self { size, instructions, schedule, totals, tile, element_size, whole_rows, task, tasks, parallel }
    }

    /// Fills `outputs`. Their shapes and those of `inputs` do not matter, only their memory.
    pub fn run(&self, inputs: &[Array], outputs: &mut [Output]) {
        self.run_on(None, inputs, outputs);
    }

    /// Like `run`, with `RowBuilder::product` as `a [B.., M, K]` times `b [B.., K, N]`, in a space of `N` columns.
    pub fn run_on_product(&self, a: &Array, b: &Array, inputs: &[Array], outputs: &mut [Output]) {
        let (batches, [m, _, n]) = product::sizes(a, b);
        assert!([batches * m, n] == self.size && [a.dtype(), b.dtype()] == [DType::F32; 2]);
        let Some(blocks) = Blocks::new(a, b, self.whole_rows) else {
            let mut whole = Scratch::new(batches * m * n);
            product::multiply::<f32>(a, b, None, &mut whole);
            return self.run_on(Some(&whole), inputs, outputs);
        };
        self.with_run(inputs, outputs, blocks.tasks(), &|run| {
            blocks.share(&|tasks| blocks.compute(tasks, &mut Machine::new(self, run)));
        });
    }

    fn run_on(&self, product: Option<&[f32]>, inputs: &[Array], outputs: &mut [Output]) {
        let [rows, columns] = self.size;
        let [height, width] = self.task;
        let [down, across] = self.tasks;
        self.with_run(inputs, outputs, self.tasks, &|run| {
            let work = |tasks: &mut Tasks| {
                let mut machine = Machine::new(self, run);
                for task in tasks {
                    let row = task % down * height;
                    let column = task / down * width;
                    let view = product.map(|whole| View::of(&whole[row * columns + column..], columns));
                    // SAFETY: the view starts at this task's first element, and tasks do not overlap.
                    unsafe {
                        machine.run(task, row..rows.min(row + height), column..columns.min(column + width), view)
                    };
                }
            };
            if self.parallel { parallel::share(down * across, &work) } else { work(&mut Tasks::all(down * across)) }
        });
    }

    /// Checks the outputs, lets `body` run `down` by `across` tasks, and adds up their subtotals.
    fn with_run(&self, inputs: &[Array], outputs: &mut [Output], [down, across]: [usize; 2], body: &dyn Fn(&Run)) {
        for step in &self.instructions {
            let (output, [rows, columns]) = match step.op {
                Op::Store(output) => (output, step.extent.of(self.size)),
                Op::Add(total) => {
                    (self.totals[total].output, [1, if self.totals[total].per_column { self.size[1] } else { 1 }])
                }
                _ => continue,
            };
            assert_eq!(outputs[output].raw_bytes().len(), rows * columns * step.dtype.size());
        }
        let mut subtotals: SmallVec<[(usize, Output); 2]> = SmallVec::new();
        let mut starts = SmallVec::new();
        for &Total { output, dtype, per_column } in &self.totals {
            let shape = if per_column { [down, self.size[1]] } else { [down * across, 1] };
            if shape[0] == 1 {
                outputs[output].bytes_mut().fill(0);
                starts.push(outputs[output].raw_bytes().cast());
            } else {
                let mut zeros = Output::new(dtype, &shape).or_raise();
                zeros.bytes_mut().fill(0);
                starts.push(zeros.raw_bytes().cast());
                subtotals.push((output, zeros));
            }
        }
        let memory = outputs.iter_mut().map(|output| output.raw_bytes().cast()).collect();
        body(&Run { inputs, outputs: memory, subtotals: starts, tasks_down: down });
        for (output, subtotals) in subtotals {
            reduce(Reduction::Sum, &subtotals.finish(), &[0], &mut outputs[output]);
        }
    }
}
