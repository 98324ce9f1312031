//! What travels between stages: one element, one failed element, or many elements stacked along a leading axis.

use std::ops::Range;
use std::sync::Arc;

use crate::base::{Error, Result};

/// Consecutive elements of a dataset. Never empty.
#[derive(Clone)]
pub(super) enum Piece<T> {
    One(T),
    /// An element that could not be made. It holds its place, and later elements follow.
    Failed(Error),
    Stack(Stack<T>),
}

impl<T> Piece<T> {
    pub fn len(&self) -> usize {
        match self {
            Self::Stack(stack) => stack.len(),
            _ => 1,
        }
    }

    /// Shortens the piece to at most `len` elements, and returns the others.
    pub fn split_off(&mut self, len: usize) -> Option<Self> {
        let Self::Stack(stack) = self else { return None };
        (stack.len() > len).then(|| {
            let rest = stack.narrow(len..stack.len());
            stack.range.end = rest.range.start;
            Self::Stack(rest)
        })
    }

    pub fn into_first(self) -> Result<T> {
        match self {
            Self::One(element) => Ok(element),
            Self::Failed(error) => Err(error),
            Self::Stack(stack) => Ok(stack.row(0)),
        }
    }
}

impl<T> From<Result<T>> for Piece<T> {
    fn from(element: Result<T>) -> Self {
        element.map_or_else(Self::Failed, Self::One)
    }
}

/// Stacked elements. This hides that `T` is a group, so that stages for any `T` can pass stacks on.
pub(super) trait Rows<T>: Send + Sync {
    fn row(&self, index: usize) -> T;
    /// These rows as one value, whose tensors keep the leading axis.
    fn rows(&self, range: Range<usize>) -> T;
}

/// A range of shared [`Rows`].
pub(super) struct Stack<T> {
    rows: Arc<dyn Rows<T>>,
    range: Range<usize>,
}

impl<T> Stack<T> {
    pub fn new(rows: Arc<dyn Rows<T>>, range: Range<usize>) -> Self {
        Self { rows, range }
    }

    pub fn len(&self) -> usize {
        self.range.len()
    }

    pub fn narrow(&self, range: Range<usize>) -> Self {
        Self::new(self.rows.clone(), self.shift(range))
    }

    /// All the rows as one value.
    pub fn whole(&self) -> T {
        self.rows(0..self.len())
    }

    fn shift(&self, range: Range<usize>) -> Range<usize> {
        self.range.start + range.start..self.range.start + range.end
    }
}

impl<T> Rows<T> for Stack<T> {
    fn row(&self, index: usize) -> T {
        self.rows.row(self.range.start + index)
    }

    fn rows(&self, range: Range<usize>) -> T {
        self.rows.rows(self.shift(range))
    }
}

impl<T> Clone for Stack<T> {
    fn clone(&self) -> Self {
        self.narrow(0..self.len())
    }
}

/// How many elements of `bytes` each to stack: enough to hide the cost of a call, few enough to stay in the CPU's cache,
/// and a multiple of the batch size, so that a batch is a view of one stack.
pub(super) fn stack_len(batch: usize, bytes: usize) -> usize {
    const ROWS: usize = 128;
    const BYTES: usize = 256 << 10;
    let batch = if batch > 32 * ROWS || batch.saturating_mul(bytes) > 256 * BYTES { 1 } else { batch };
    batch * (ROWS.min(BYTES / bytes.max(1)) / batch).max(1)
}
