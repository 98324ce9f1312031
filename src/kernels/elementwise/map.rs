//! Running a block kernel over strided and broadcast arrays.

use std::borrow::Cow;

use bytemuck::{cast_slice, cast_slice_mut};
use smallvec::SmallVec;

use super::Kernel;
use crate::base::{Array, Output, Plain};
use crate::kernels::layout::{Axis, Layout};
use crate::kernels::movement::contiguous;
use crate::kernels::number::with_bits;
use crate::kernels::parallel::{self, Disjoint, GRAIN};
use crate::kernels::scratch::Scratch;
use crate::kernels::transfer::copy_matrix;

/// The most elements in a block: three gathered operands stay in the first-level cache.
const BLOCK: usize = 1024;

/// Up to this many elements, an op's cost is all overhead.
const TINY: usize = 64;

/// Rows from this length up are worth a kernel call each, which saves gathering them.
const LONG_ROW: usize = 128;

/// Fills `out` with `kernel` of one to three arrays of its shape.
pub(crate) fn map(kernel: Kernel, args: &[&Array], out: &mut Output) {
    let len: usize = out.shape().iter().product();
    if len == 0 {
    } else if len < 2 * GRAIN && args.iter().all(|arg| arg.is_contiguous()) {
        let mut blocks: [&[u8]; 3] = [&[]; 3];
        blocks.iter_mut().zip(args).for_each(|(block, arg)| *block = arg.bytes());
        kernel(&blocks[..args.len()], out.bytes_mut());
    } else if len <= TINY && args.iter().all(|arg| len * arg.dtype().size() <= size_of::<[u64; TINY]>()) {
        map_tiny(kernel, args, len, out);
    } else {
        map_blocks(kernel, args, len, out);
    }
}

/// Gathers on the stack, since planning blocks would take longer than the work.
fn map_tiny(kernel: Kernel, args: &[&Array], len: usize, out: &mut Output) {
    let mut buffers = [None::<[u64; TINY]>; 3];
    let mut blocks: [&[u8]; 3] = [&[]; 3];
    for ((arg, buffer), block) in args.iter().zip(&mut buffers).zip(&mut blocks) {
        *block = arg.bytes();
        if !arg.is_contiguous() {
            with_bits!(arg.dtype(), T => {
                let gathered = &mut cast_slice_mut::<_, T>(buffer.insert([0; TINY]))[..len];
                match cast_slice::<_, T>(block) {
                    [only] => gathered.fill(*only),
                    source => {
                        let layout = Layout::new(arg.shape(), [arg.strides()]);
                        gathered.iter_mut().zip(layout.walk(0)).for_each(|(slot, [at])| *slot = source[at]);
                    }
                }
                *block = cast_slice(gathered);
            });
        }
    }
    kernel(&blocks[..args.len()], out.bytes_mut());
}

fn map_blocks(kernel: Kernel, args: &[&Array], len: usize, out: &mut Output) {
    // Gathering a large transposed operand row by row would miss the cache on every element.
    let untransposed = |arg| if len > BLOCK && is_transposed(arg) { contiguous(arg) } else { Cow::Borrowed(arg) };
    let args: SmallVec<[Cow<Array>; 3]> = args.iter().copied().map(untransposed).collect();
    let operands: SmallVec<[Operand; 3]> = args.iter().map(|arg| Operand::new(arg)).collect();

    // Blocks never straddle the end of a long row, and hold whole short rows.
    let row = operands.iter().map(|operand| operand.columns.size).min().unwrap_or(len);
    let period = operands.iter().map(|operand| operand.period).filter(|&period| period <= BLOCK).max();
    let unit = period.unwrap_or(1).max(row);
    let repeats = |operand: &Operand| operand.period <= BLOCK || operand.columns.size == len;
    let gathers_short_rows = row < LONG_ROW || (unit <= BLOCK && operands.iter().all(repeats));
    let span = if gathers_short_rows { BLOCK / unit * unit } else { row };
    let blocks_per_span = span.div_ceil(BLOCK);

    let size = out.dtype().size();
    let out = Disjoint::new(out.bytes_mut());
    parallel::for_each_range(len.div_ceil(span) * blocks_per_span, span.min(BLOCK), &|blocks| {
        let mut readers: SmallVec<[Reader; 3]> = operands.iter().map(Reader::new).collect();
        for block in blocks {
            let within = block % blocks_per_span * BLOCK;
            let start = block / blocks_per_span * span + within;
            let count = BLOCK.min(span - within).min(len - start);
            let mut inputs: [&[u8]; 3] = [&[]; 3];
            inputs.iter_mut().zip(&mut readers).for_each(|(input, reader)| *input = reader.read(start, count));
            // SAFETY: blocks do not overlap.
            kernel(&inputs[..operands.len()], unsafe { out.slice(start * size, count * size) });
        }
    });
}

fn is_transposed(x: &Array) -> bool {
    let mut strides = x.shape().iter().zip(x.strides()).rev().filter(|&(&size, _)| size > 1).map(|(_, &stride)| stride);
    strides.next().is_some_and(|innermost| innermost > 1) && strides.any(|stride| stride == 1)
}

/// An array as a stack of matrices.
struct Operand<'a> {
    array: &'a Array,
    bytes: &'a [u8],
    planes: Layout<1>,
    rows: Axis<1>,
    columns: Axis<1>,
    /// After how many elements the values repeat.
    period: usize,
}

impl<'a> Operand<'a> {
    fn new(array: &'a Array) -> Self {
        let mut planes = Layout::new(array.shape(), [array.strides()]);
        let period = planes.axes.iter().skip_while(|axis| axis.strides == [0]).map(|axis| axis.size).product();
        let (columns, rows) = (planes.pop(), planes.pop());
        Self { array, bytes: array.bytes(), planes, rows, columns, period }
    }

    /// The offset of a row-major position, with its row and column in its plane.
    fn locate(&self, position: usize) -> (usize, usize, usize) {
        if position < self.columns.size {
            return (position * self.columns.strides[0], 0, position);
        }
        let (line, column) = (position / self.columns.size, position % self.columns.size);
        let (plane, row) = (line / self.rows.size, line % self.rows.size);
        (self.columns.advance(self.rows.advance(self.planes.offsets(plane), row), column)[0], row, column)
    }

    fn gather<T: Plain>(&self, mut position: usize, mut target: &mut [T]) {
        let strides = [self.rows.strides[0], self.columns.strides[0]];
        while !target.is_empty() {
            let (offset, row, column) = self.locate(position);
            let width = target.len().min(self.columns.size - column);
            let height = if column == 0 { (target.len() / width).min(self.rows.size - row) } else { 1 };
            copy_matrix(&cast_slice(self.bytes)[offset..], strides, [height, width], target, width);
            position += height * width;
            target = &mut target[height * width..];
        }
    }
}

/// One thread's access to an operand.
struct Reader<'a> {
    operand: &'a Operand<'a>,
    buffer: Option<Scratch<u8>>,
    /// Where in the operand's period the buffer starts, and how many elements it has.
    held: (usize, usize),
}

impl<'a> Reader<'a> {
    fn new(operand: &'a Operand<'a>) -> Self {
        Self { operand, buffer: None, held: (0, 0) }
    }

    fn read(&mut self, start: usize, count: usize) -> &[u8] {
        let operand = self.operand;
        let dtype = operand.array.dtype();
        let (offset, _, column) = operand.locate(start);
        if operand.columns.strides == [1] && column + count <= operand.columns.size {
            return &operand.bytes[offset * dtype.size()..][..count * dtype.size()];
        }
        let buffer = &mut self.buffer.get_or_insert_with(|| Scratch::new(BLOCK * dtype.size()))[..count * dtype.size()];
        let phase = start % operand.period;
        if phase != self.held.0 || count > self.held.1 {
            with_bits!(dtype, T => operand.gather::<T>(start, cast_slice_mut(buffer)));
            self.held = (phase, count);
        }
        buffer
    }
}
