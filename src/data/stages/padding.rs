//! Batches of elements that differ in length.

use std::sync::Arc;

use super::batch::{Runs, elements};
use crate::base::{Array, DType, Dims, Error, ErrorKind, Output, Result, Scalar, ensure, misuse, raise, shape};
use crate::data::Dataset;
use crate::data::outline::require_positive;
use crate::data::pass::Pass;
use crate::data::piece::Piece;
use crate::data::table::{arrays, as_row, concat, require_same_structure, with_arrays};
use crate::kernels;
use crate::tensor::TensorGroup;

impl<T: TensorGroup> Dataset<T> {
    /// [`batch`](Self::batch) for elements of differing shapes: each axis of each tensor is padded with zeros to the
    /// longest in its batch.
    ///
    /// An element of the result is `(values, masks)`. For each tensor the mask is `Bool`, covers the batch axis and the
    /// tensor's first axis, and is true where the values are not padding.
    ///
    /// # Panics
    /// If `n` is 0.
    #[track_caller]
    pub fn padded_batch(&self, n: usize) -> Dataset<(T, T)> {
        self.runs("padded_batch", Runs::disjoint(n), |run| {
            let elements = elements(run)?;
            pad(&elements, elements.len(), 0)
        })
    }

    /// Batches sequences of similar length, so that a traced step compiles once for each of `lengths`.
    ///
    /// Every tensor that has an axis is a sequence along axis 0. An element goes to the first of `lengths` that holds
    /// its longest sequence, and fails if there is none. A batch is `(values, masks)` as in
    /// [`padded_batch`](Self::padded_batch), with every sequence padded to the bucket's length. It always has `n` rows:
    /// at the end, partly filled buckets get rows of zeros whose masks are false.
    ///
    /// # Panics
    /// If `n` is 0, or `lengths` is empty or does not increase.
    #[track_caller]
    pub fn bucket_by_length(&self, lengths: &[usize], n: usize) -> Dataset<(T, T)> {
        require_positive("bucket_by_length", "batch size", n);
        if lengths.is_empty() || !lengths.is_sorted_by(|a, b| a < b) {
            raise(misuse!("bucket_by_length: needs lengths that increase, but was given {lengths:?}"));
        }
        let outline =
            self.outline.then_streaming(&format!("bucket_by_length({lengths:?}, {n})"), None).with_batches(true);
        let lengths: Arc<[usize]> = lengths.into();
        self.stage(outline, move |input, pass| {
            let (mut input, lengths) = (input.open(Pass { batch: 1, ..pass }), lengths.clone());
            let mut buckets = vec![Vec::new(); lengths.len()];
            move |_| {
                let ready = loop {
                    let Some(element) = input.one()? else {
                        break buckets.iter().position(|bucket| !bucket.is_empty());
                    };
                    match element.and_then(|element| Ok((bucket_of(&element, &lengths)?, element))) {
                        Ok((bucket, element)) => {
                            buckets[bucket].push(element);
                            if buckets[bucket].len() == n {
                                break Some(bucket);
                            }
                        }
                        Err(error) => return Ok(Some(Piece::Failed(error))),
                    }
                };
                let batch = ready.map(|bucket| pad(&std::mem::take(&mut buckets[bucket]), n, lengths[bucket]));
                Ok(batch.map(|batch| batch.map_err(|error| error.context("bucket_by_length")).into()))
            }
        })
    }
}

fn bucket_of<T: TensorGroup>(element: &T, lengths: &[usize]) -> Result<usize> {
    let len = element.tensors().iter().filter_map(|tensor| tensor.shape().first().copied()).max().unwrap_or(0);
    lengths.iter().position(|&bucket| len <= bucket).ok_or_else(|| {
        Error::new(
            ErrorKind::Data,
            format!("bucket_by_length: a sequence of {len} fits none of the lengths {lengths:?}"),
        )
        .help("add a longer bucket, or shorten or drop such elements first")
    })
}

/// Stacks `elements` into `rows` rows, with sequences of at least `len` entries, and makes their masks.
fn pad<T: TensorGroup>(elements: &[T], rows: usize, len: usize) -> Result<(T, T)> {
    let like = &elements[0];
    let tensors = elements.iter().map(|element| require_same_structure(like, element).and_then(|()| arrays(element)));
    let tensors = tensors.collect::<Result<Vec<_>>>()?;
    let columns =
        (0..tensors[0].len()).map(|column| tensors.iter().map(|element| &element[column]).collect::<Vec<_>>());
    let padded = columns.map(|column| pad_column(&column, rows, len)).collect::<Result<Vec<_>>>()?;
    let (values, masks): (Vec<_>, Vec<_>) = padded.into_iter().unzip();
    Ok((with_arrays(like, values), with_arrays(like, masks)))
}

fn pad_column(column: &[&Array], rows: usize, len: usize) -> Result<(Array, Array)> {
    let (first, rank) = (column[0], column[0].rank());
    let mut padded_shape: Dims = (0..rank).map(|axis| if axis == 0 { len } else { 0 }).collect();
    for x in column {
        ensure!(x.rank() == rank, "cannot pad {} and {} to one shape: their ranks differ", first.ty(), x.ty());
        padded_shape.iter_mut().zip(x.shape()).for_each(|(size, &other)| *size = other.max(*size));
    }
    let zero = |dtype| Array::scalar(Scalar::Int(0), dtype);
    let mut blocks = Vec::new();
    for x in column {
        let (mut out, none) = (Output::new(x.dtype(), &padded_shape)?, Dims::from_elem(0, rank));
        kernels::pad(x, &zero(x.dtype()), &none, &none, &mut out);
        blocks.push(as_row(&out.finish()));
    }
    blocks.push(zero(first.dtype()).broadcast(&shape::join(&[&[rows - column.len()], &padded_shape]), &[]));
    let values = concat(&blocks.iter().collect::<Vec<_>>())?;

    let mut mask = Output::new(DType::Bool, &values.shape()[..values.rank().min(2)])?;
    let width = padded_shape.first().copied().unwrap_or(1);
    mask.bytes_mut().fill(0);
    for (row, x) in column.iter().enumerate() {
        mask.bytes_mut()[row * width..][..x.shape().first().copied().unwrap_or(1)].fill(1);
    }
    Ok((values, mask.finish()))
}
