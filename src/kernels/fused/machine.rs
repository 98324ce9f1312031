//! One thread's execution of a fused program, tile by tile.

use std::ops::Range;
use std::{ptr, slice};

use bytemuck::{cast_slice, cast_slice_mut};
use smallvec::SmallVec;

use super::chain::{self, Action, Link};
use super::instruction::{Instruction, Op};
use super::program::Run;
use super::schedule::Home;
use super::{Extent, RowProgram, Value, sums};
use crate::base::DType;
use crate::kernels::Reduction;
use crate::kernels::movement::count_from;
use crate::kernels::number::{with_bits, with_float};
use crate::kernels::prefetch::Upcoming;
use crate::kernels::product::Consumer;
use crate::kernels::rows::RowFunction;
use crate::kernels::scratch::Scratch;
use crate::kernels::transfer::copy_matrix;
use crate::kernels::vector::{CACHE_LINE, with_vector};

/// Where the current tile of a value is: its first element, and the elements from one row to the next.
#[derive(Clone, Copy)]
pub(super) struct View {
    start: *mut u8,
    stride: usize,
}

impl View {
    /// A view that is only read.
    pub fn of(values: &[f32], stride: usize) -> Self {
        Self { start: values.as_ptr().cast_mut().cast(), stride }
    }
}

/// A rectangle of the space, and the task that it belongs to.
struct Tile {
    task: usize,
    rows: Range<usize>,
    columns: Range<usize>,
}

pub(super) struct Machine<'a> {
    program: &'a RowProgram,
    run: &'a Run<'a>,
    /// By instruction.
    views: SmallVec<[View; 32]>,
    /// By instruction: where a load's memory starts. A store may overwrite it, so this cannot be a reference.
    sources: SmallVec<[*const u8; 32]>,
    /// Room for the links of a chain.
    links: SmallVec<[Link; 32]>,
    buffers: *mut u8,
    buffer_bytes: usize,
    _memory: Scratch<u8>,
    product: Option<View>,
    /// The columns that the results of the setup are for.
    prepared: Range<usize>,
}

impl<'a> Machine<'a> {
    pub fn new(program: &'a RowProgram, run: &'a Run<'a>) -> Self {
        // Whole pages apart, a store to one buffer would delay the loads from another.
        let buffer_bytes = ((program.tile * program.element_size).div_ceil(CACHE_LINE) | 1) * CACHE_LINE;
        let mut memory = Scratch::new(buffer_bytes * program.schedule.buffers);
        let views = SmallVec::from_elem(View { start: ptr::null_mut(), stride: 0 }, program.instructions.len());
        let source = |step: &'a Instruction| match &step.op {
            Op::Load(source) => source.start(run.inputs, step.dtype.size()),
            _ => ptr::null(),
        };
        let sources = program.instructions.iter().map(source).collect();
        let buffers = memory.as_mut_ptr();
        let links = SmallVec::new();
        Self {
            program,
            run,
            views,
            sources,
            links,
            buffers,
            buffer_bytes,
            _memory: memory,
            product: None,
            prepared: 0..0,
        }
    }

    /// Runs the program on a rectangle, of which `product` is a view.
    ///
    /// # Safety
    /// The rectangle must lie in the space, with whole rows if the program needs them. No other thread may be given
    /// any of it, or the same `task`.
    pub unsafe fn run(&mut self, task: usize, rows: Range<usize>, columns: Range<usize>, product: Option<View>) {
        let program = self.program;
        let width = columns.len().min(program.tile);
        let mut column = columns.start;
        while column < columns.end {
            let mut tile = Tile { task, rows: 0..0, columns: column..columns.end.min(column + width) };
            let height = (program.tile / tile.columns.len()).min(program.size[0]);
            if self.prepared != tile.columns {
                (tile.rows, self.prepared) = (0..height, tile.columns.clone());
                // SAFETY: the setup writes only buffers.
                program.schedule.setup.iter().for_each(|&index| unsafe { self.execute(index, &tile) });
            }
            tile.rows.end = rows.start;
            while tile.rows.end < rows.end {
                tile.rows = tile.rows.end..rows.end.min(tile.rows.end + height);
                let offset =
                    |stride| size_of::<f32>() * ((tile.rows.start - rows.start) * stride + column - columns.start);
                self.product = product.map(|view| View { start: view.start.wrapping_add(offset(view.stride)), ..view });
                // SAFETY: the caller's promise covers the tile.
                program.schedule.body.iter().for_each(|&index| unsafe { self.execute(index, &tile) });
            }
            column = tile.columns.end;
        }
    }

    /// # Safety
    /// The tile must be this thread's, fit a buffer, and be the one that the operands were computed for.
    unsafe fn execute(&mut self, index: usize, tile: &Tile) {
        let program = self.program;
        let step @ &Instruction { ref op, ref args, dtype, extent } = &program.instructions[index];
        let size @ [height, width] = extent.of([tile.rows.len(), tile.columns.len()]);
        let out = self.place(index, tile);
        // SAFETY: each view is valid for its value's part of the tile. Only a store can overlap an operand: it may
        // overwrite this tile of a row-major input, after every read of that.
        unsafe {
            match op {
                Op::Load(source) => {
                    let within = |range: &Range<usize>, varies| if varies { range.clone() } else { 0..1 };
                    let rows = within(&tile.rows, extent.rows);
                    let columns = within(&tile.columns, extent.columns);
                    let start = self.sources[index];
                    if let Some((offset, stride)) = source.in_place(&rows, &columns, program.whole_rows) {
                        self.views[index] = View { start: start.add(offset * dtype.size()).cast_mut(), stride };
                    } else {
                        with_bits!(dtype, T => source.gather::<T>(start.cast(), rows, columns, out.span_mut(size)));
                    }
                }
                Op::Product => self.views[index] = self.product.expect("this program is the epilogue of a product"),
                Op::Positions => {
                    for (line, row) in tile.rows.clone().enumerate() {
                        let first = (row * program.size[1] + tile.columns.start) as i64;
                        count_from(first, cast_slice_mut(&mut *out.line(line, width, dtype)));
                    }
                }
                Op::Second => {}
                Op::Expand => self.copy(args[0], out, size),
                // Every task computes what does not vary, but only the first stores it.
                Op::Store(output) if is_first(step, tile) => self.copy(args[0], self.output(*output, step, tile), size),
                Op::Store(_) => {}
                Op::Map(kernel) => {
                    let is_flat = out.stride == width && args.iter().all(|arg| self.views[arg.0].stride == width);
                    let (lines, len) = if is_flat { (1, height * width) } else { (height, width) };
                    for line in 0..lines {
                        let mut blocks: [&[u8]; 3] = [&[]; 3];
                        for (block, arg) in blocks.iter_mut().zip(args) {
                            *block = &*self.views[arg.0].line(line, len, program.instructions[arg.0].dtype);
                        }
                        kernel(&blocks[..args.len()], &mut *out.line(line, len, dtype));
                    }
                }
                Op::Arithmetic(_) => self.chain(index, tile, size),
                Op::Rows(function) => {
                    let bytes = |value: Value| {
                        let [rows, columns] = program.instructions[value.0].extent.of([height, tile.columns.len()]);
                        self.views[value.0].line(0, rows * columns, dtype)
                    };
                    let (mut blocks, mut scales): ([&[u8]; 3], &mut [u8]) = ([&[]; 3], &mut []);
                    for (position, (block, &arg)) in blocks.iter_mut().zip(args).enumerate() {
                        match function {
                            RowFunction::Normalize(..) if position == 1 => scales = &mut *bytes(arg),
                            _ => *block = &*bytes(arg),
                        }
                    }
                    function.apply(dtype, tile.columns.len(), blocks, &mut *bytes(Value(index)), scales);
                }
                Op::Add(total) if is_first(step, tile) => self.add(*total, self.views[args[0].0], tile, size),
                Op::Add(_) => {}
            }
        }
    }

    /// Points an instruction's view at where its result goes.
    #[inline]
    fn place(&mut self, index: usize, tile: &Tile) -> View {
        let step = &self.program.instructions[index];
        self.views[index] = match self.program.schedule.homes[index] {
            Home::Buffer(buffer) => {
                let [_, stride] = step.extent.of([1, tile.columns.len()]);
                View { start: self.buffers.wrapping_add(buffer * self.buffer_bytes), stride }
            }
            Home::Output(output) => self.output(output, step, tile),
            Home::Nowhere => self.views[index],
        };
        self.views[index]
    }

    /// Runs the chain that ends with instruction `last`.
    unsafe fn chain(&mut self, last: usize, tile: &Tile, size: [usize; 2]) {
        let program = self.program;
        let Instruction { dtype, extent, .. } = program.instructions[last];
        self.links.clear();
        for &(action, value) in &program.schedule.chains[last] {
            let mut link = Link { action, repeats: true, start: ptr::null_mut(), stride: 0 };
            if let Some(Value(index)) = value {
                let view = if let Action::Store = action { self.place(index, tile) } else { self.views[index] };
                let of = program.instructions[index].extent;
                link.repeats = !of.columns && (extent.columns || of != extent);
                (link.start, link.stride) = (view.start, if of.rows || of == extent { view.stride } else { 0 });
            }
            self.links.push(link);
        }
        // SAFETY: the caller's promise for the views, and `with_vector` checks the CPU.
        unsafe {
            match dtype {
                DType::F32 => with_vector!(f32, V => chain::run::<V>(&self.links, size)),
                _ => with_vector!(f64, V => chain::run::<V>(&self.links, size)),
            }
        }
    }

    /// The tile's place in an output of `step`'s type and extent.
    fn output(&self, output: usize, step: &Instruction, tile: &Tile) -> View {
        let [_, stride] = step.extent.of(self.program.size);
        let offset = usize::from(step.extent.rows) * tile.rows.start * stride
            + usize::from(step.extent.columns) * tile.columns.start;
        View { start: self.run.outputs[output].wrapping_add(offset * step.dtype.size()), stride }
    }

    /// Copies a value, repeating it along the axes that it lacks.
    unsafe fn copy(&self, value: Value, to: View, size: [usize; 2]) {
        let from = self.views[value.0];
        let Instruction { dtype, extent, .. } = &self.program.instructions[value.0];
        // An input that is stored over itself is there already.
        if from.start == to.start {
            return;
        }
        let mut strides = [usize::from(extent.rows) * from.stride, usize::from(extent.columns)];
        let is_flat = to.stride == size[1] && (size[1] == 1 || strides == [0, 0] || strides == [size[1], 1]);
        if size[1] == 1 {
            strides[1] = strides[0];
        }
        let lines = if is_flat { [1, size[0] * size[1]] } else { size };
        let has_gaps = !is_flat && (to.stride != size[1] || strides[0] > size[1]);
        // SAFETY: the caller's promise for both views, and no reference covers a gap, which another task may be writing.
        with_bits!(dtype, T => unsafe {
            if !has_gaps {
                return copy_matrix(from.span::<T>(extent.of(size)), strides, lines, to.span_mut(size), to.stride);
            }
            for row in 0..size[0] {
                let source = from.line(usize::from(extent.rows) * row, extent.of(size)[1], *dtype);
                let target = to.line(row, size[1], *dtype);
                copy_matrix::<T>(cast_slice(&*source), strides, [1, size[1]], cast_slice_mut(&mut *target), 0);
            }
        });
    }

    /// Adds a tile to this task's subtotal.
    unsafe fn add(&self, total: usize, x: View, tile: &Tile, [height, width]: [usize; 2]) {
        let subtotals = self.run.subtotals[total];
        let total = self.program.totals[total];
        // SAFETY: the caller's promise for the view, and these subtotals are this task's.
        unsafe {
            if total.per_column {
                let offset = tile.task % self.run.tasks_down * self.program.size[1] + tile.columns.start;
                let first = subtotals.add(offset * total.dtype.size());
                macro_rules! add_rows {
                    ($T:ident) => {
                        with_vector!($T, V => sums::add_rows::<V>(x.start.cast(), x.stride, height, slice::from_raw_parts_mut(first.cast(), width)))
                    };
                }
                return if total.dtype == DType::F32 { add_rows!(f32) } else { add_rows!(f64) };
            }
            let (lines, len) = if x.stride == width { (1, height * width) } else { (height, width) };
            with_float!(total.dtype, T => for line in 0..lines {
                let (mut sum, args): ([T; 1], [&[u8]; 3]) = ([0.0], [&*x.line(line, len, total.dtype), &[], &[]]);
                RowFunction::Reduce(Reduction::Sum).apply(total.dtype, len, args, cast_slice_mut(&mut sum), &mut []);
                *subtotals.cast::<T>().add(tile.task) += sum[0];
            });
        }
    }
}

impl Consumer for Machine<'_> {
    fn expect(&self, rows: &Range<usize>, columns: &Range<usize>, upcoming: &Upcoming) {
        let program = self.program;
        let tile = Tile { task: 0, rows: rows.clone(), columns: columns.clone() };
        for (index, step) in program.instructions.iter().enumerate().filter(|(_, step)| step.extent == Extent::FULL) {
            let size = step.dtype.size();
            let (start, stride) = match &step.op {
                Op::Load(source) if let Some((offset, stride)) = source.in_place(rows, columns, false) => {
                    (self.sources[index].wrapping_add(offset * size), stride)
                }
                Op::Store(output) => (self.output(*output, step, &tile).start.cast_const(), program.size[1]),
                _ => continue,
            };
            upcoming.add(start, rows.len(), columns.len() * size, stride * size);
        }
    }

    unsafe fn consume(&mut self, task: usize, rows: Range<usize>, columns: Range<usize>, values: &[f32]) {
        let view = View::of(values, columns.len());
        // SAFETY: the caller's promise.
        unsafe { self.run(task, rows, columns, Some(view)) };
    }
}

/// Whether the tile is the first along each axis that `step` lacks.
fn is_first(step: &Instruction, tile: &Tile) -> bool {
    (step.extent.rows || tile.rows.start == 0) && (step.extent.columns || tile.columns.start == 0)
}

impl View {
    /// The bytes of `len` elements from the start of a row.
    #[inline]
    fn line(self, row: usize, len: usize, dtype: DType) -> *mut [u8] {
        ptr::slice_from_raw_parts_mut(self.start.wrapping_add(row * self.stride * dtype.size()), len * dtype.size())
    }

    /// From the first element of a rectangle to its last.
    #[inline]
    unsafe fn span<'a, T>(self, [rows, columns]: [usize; 2]) -> &'a [T] {
        // SAFETY: the caller's promise that the view holds the rectangle.
        unsafe { slice::from_raw_parts(self.start.cast(), (rows - 1) * self.stride + columns) }
    }

    #[inline]
    unsafe fn span_mut<'a, T>(self, [rows, columns]: [usize; 2]) -> &'a mut [T] {
        // SAFETY: as in `span`, and the caller has it to itself.
        unsafe { slice::from_raw_parts_mut(self.start.cast(), (rows - 1) * self.stride + columns) }
    }
}
