//! Groups whose tensors share a leading axis: taking rows from them, and building them from elements.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use super::piece::{Piece, Rows, Stack};
use crate::base::{Array, Dims, Output, Result, TensorType, ensure, misuse, shape};
use crate::kernels;
use crate::tensor::group::same_structure;
use crate::tensor::{Tensor, TensorGroup};

/// A group in host memory, seen as rows.
pub(super) struct Table<T> {
    /// Gives rows their structure and static parts.
    like: T,
    columns: Vec<Array>,
    len: usize,
}

impl<T: TensorGroup> Table<T> {
    /// A group whose tensors are known to have `len` rows.
    pub fn new(group: T, len: usize) -> Result<Self> {
        Ok(Self { columns: arrays(&group)?, like: group, len })
    }

    /// A group of the user's, whose tensors must agree on a leading axis.
    pub fn checked(group: T) -> Result<Self> {
        let columns = arrays(&group)?;
        ensure!(!columns.is_empty(), "the group holds no tensor to slice");
        let len = columns[0].shape().first().copied();
        match len {
            Some(len) if columns.iter().all(|column| column.shape().first() == Some(&len)) => {
                Ok(Self { like: group, columns, len })
            }
            _ => Err(misuse!("cannot slice {} along axis 0", describe(&columns))
                .help("every tensor needs a first axis, of the same size")),
        }
    }

    /// The same rows in row-major memory, from which slices go to XLA without a copy.
    pub fn dense(self) -> Self {
        Self { columns: self.columns.iter().map(|column| kernels::contiguous(column).into_owned()).collect(), ..self }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn columns(&self) -> &[Array] {
        &self.columns
    }

    /// A copy of the rows at `indices`.
    pub fn gather(&self, indices: impl Iterator<Item = usize>) -> Result<Self> {
        let indices: Vec<i64> = indices.map(|index| index as i64).collect();
        let (len, indices) = (indices.len(), Array::from_slice(&indices, &[indices.len(), 1]));
        let gather = |column: &Array| {
            let mut out = Output::new(column.dtype(), &shape::resized(column.shape(), 0, len))?;
            kernels::gather(column, &indices, 0, &mut out);
            Ok(out.finish())
        };
        Ok(Self { like: self.like.clone(), columns: self.columns.iter().map(gather).collect::<Result<_>>()?, len })
    }

    pub fn into_stack(self) -> Stack<T> {
        let len = self.len;
        Stack::new(Arc::new(self), 0..len)
    }

    fn view(&self, view: impl Fn(&Array) -> Array) -> T {
        with_arrays(&self.like, self.columns.iter().map(view))
    }
}

impl<T: TensorGroup> Rows<T> for Table<T> {
    fn row(&self, index: usize) -> T {
        self.view(|column| {
            let (shape, strides) = (column.shape(), column.strides());
            column.view(Dims::from_slice(&shape[1..]), Dims::from_slice(&strides[1..]), index * strides[0])
        })
    }

    fn rows(&self, range: Range<usize>) -> T {
        self.view(|column| column.narrow(0, range.start, range.len()))
    }
}

/// The elements of `pieces`, stacked. There is at least one, and none has failed. A lone stack is not copied.
pub(super) fn join<'a, T: TensorGroup>(pieces: impl IntoIterator<Item = &'a Piece<T>>) -> Result<T> {
    let mut parts = Vec::new();
    for piece in pieces {
        parts.push(match piece {
            Piece::One(element) => Cow::Borrowed(element),
            Piece::Stack(stack) => Cow::Owned(stack.whole()),
            Piece::Failed(error) => return Err(error.clone()),
        });
    }
    if let [Cow::Owned(_)] = parts[..] {
        return Ok(parts.remove(0).into_owned());
    }
    let mut blocks = Vec::with_capacity(parts.len());
    for part in &parts {
        require_same_structure::<T>(&parts[0], part)?;
        let single = matches!(part, Cow::Borrowed(_));
        blocks.push(arrays::<T>(part)?.into_iter().map(|x| if single { as_row(&x) } else { x }).collect::<Vec<_>>());
    }
    let columns =
        (0..blocks[0].len()).map(|column| concat(&blocks.iter().map(|block| &block[column]).collect::<Vec<_>>()));
    Ok(with_arrays(&*parts[0], columns.collect::<Result<Vec<_>>>()?))
}

pub(super) fn require_same_structure<T: TensorGroup>(a: &T, b: &T) -> Result<()> {
    same_structure(a, b).map_err(|error| {
        error
            .context("cannot stack elements")
            .help("only tensors may differ within a batch; `chunks` groups any values")
    })
}

/// Joins blocks of rows.
pub(super) fn concat(blocks: &[&Array]) -> Result<Array> {
    let row_type = |block: &Array| TensorType::new(block.dtype(), &block.shape()[1..]);
    let first = blocks[0];
    if let Some(other) = blocks.iter().find(|x| x.dtype() != first.dtype() || x.shape()[1..] != first.shape()[1..]) {
        let help =
            if other.dtype() == first.dtype() { "use `padded_batch` or `bucket_by_length`" } else { "use `cast`" };
        return Err(misuse!("cannot stack {} with {}", row_type(first), row_type(other)).help(help));
    }
    let shape = shape::resized(first.shape(), 0, blocks.iter().map(|block| block.shape()[0]).sum());
    let mut out = Output::new(first.dtype(), &shape)?;
    kernels::concat(blocks, 0, &mut out);
    Ok(out.finish())
}

/// `x` with a leading axis of size 1.
pub(super) fn as_row(x: &Array) -> Array {
    x.view(shape::join(&[&[1], x.shape()]), shape::join(&[&[0], x.strides()]), 0)
}

pub(super) fn arrays<T: TensorGroup>(group: &T) -> Result<Vec<Array>> {
    group.tensors().iter().map(|tensor| tensor.to_array()).collect()
}

pub(super) fn with_arrays<T: TensorGroup>(like: &T, arrays: impl IntoIterator<Item = Array>) -> T {
    like.with_tensors(arrays.into_iter().map(Tensor::from_array).collect::<Vec<_>>())
}

pub(super) fn describe(columns: &[Array]) -> String {
    columns.iter().map(|column| column.ty().to_string()).collect::<Vec<_>>().join(", ")
}
