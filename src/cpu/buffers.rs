//! The memory of a plan: numbered buffers, and strided views of them.

use std::ops::{Index, IndexMut};

use super::views;
use crate::base::{Array, TensorType};

#[derive(Default)]
pub(super) struct Buffers(Vec<Buffer>);

/// Row-major memory, which one step writes. An update of it is another buffer.
pub(super) struct Buffer {
    pub ty: TensorType,
    /// Absent until it is settled, and for good if the buffer is never stored whole.
    pub home: Option<Home>,
    /// The buffer whose memory it has: itself, or the first of those that it is written over.
    pub owner: usize,
}

#[derive(Clone)]
pub(super) enum Home {
    Input(usize),
    Output(usize),
    /// At this offset in the working memory.
    Arena(usize),
    Constant(Array),
}

#[derive(Clone)]
pub(super) struct Operand {
    pub buffer: usize,
    /// Only its strides and its offset count. It has no memory.
    pub layout: Array,
}

impl Operand {
    /// Of its first element, from the start of its buffer.
    pub fn byte_offset(&self) -> usize {
        self.layout.offset() * self.layout.dtype().size()
    }
}

impl Buffers {
    pub fn add(&mut self, ty: &TensorType, home: Option<Home>) -> usize {
        self.0.push(Buffer { ty: ty.clone(), home, owner: self.0.len() });
        self.0.len() - 1
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn whole(&self, buffer: usize) -> Operand {
        Operand { buffer, layout: views::dense(&self[buffer].ty) }
    }

    /// Whether `operand` is all of its buffer, in order.
    pub fn is_whole(&self, operand: &Operand) -> bool {
        operand.layout.is_contiguous() && operand.layout.len() == self[operand.buffer].ty.len()
    }
}

impl Index<usize> for Buffers {
    type Output = Buffer;

    fn index(&self, buffer: usize) -> &Buffer {
        &self.0[buffer]
    }
}

impl IndexMut<usize> for Buffers {
    fn index_mut(&mut self, buffer: usize) -> &mut Buffer {
        &mut self.0[buffer]
    }
}
