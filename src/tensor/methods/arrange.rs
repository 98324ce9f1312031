//! Reading the shape, and changing it or the order of the axes.

use super::arguments::{Axes, Axis, NewShape, Shape, TensorList};
use super::check::{self, refuse, require};
use super::operand::{Value, common_shape, stretch};
use crate::base::{Dims, shape};
use crate::raw;
use crate::tensor::Tensor;

impl Tensor {
    /// The number of axes.
    #[doc(alias = "ndim")]
    pub fn rank(&self) -> usize {
        self.shape().len()
    }

    /// The number of elements.
    #[doc(alias = "numel")]
    pub fn size(&self) -> usize {
        self.shape().iter().product()
    }

    /// The size of one axis.
    #[track_caller]
    pub fn dim(&self, axis: impl Axis) -> usize {
        self.shape()[check::axis("dim", self, axis)]
    }

    /// The same elements, in row-major order, under another shape. One size may be -1, to be inferred.
    ///
    /// ```
    /// use tracewright::prelude::*;
    ///
    /// let x = Tensor::zeros([2, 3, 4], DType::F32);
    /// assert_eq!(x.reshape((x.dim(0), -1)).shape(), [2, 12]);
    /// ```
    #[track_caller]
    pub fn reshape(&self, shape: impl NewShape) -> Tensor {
        match infer_shape(self.size(), &shape.wanted()) {
            Ok(shape) => {
                check::limits("reshape", self.dtype(), &shape);
                self.reshaped(&shape)
            }
            Err(remedy) => refuse!("reshape: cannot arrange {} as {:?}", self.ty(), shape.wanted(); "{remedy}"),
        }
    }

    /// All the elements as one vector.
    #[doc(alias = "ravel")]
    #[track_caller]
    pub fn flatten(&self) -> Tensor {
        self.reshaped(&[self.size()])
    }

    /// Inserts an axis of size 1 at each of the given positions of the result.
    #[doc(alias = "unsqueeze")]
    #[track_caller]
    pub fn expand_dims(&self, axes: impl Axes) -> Tensor {
        let Some(listed) = axes.listed() else { refuse!("expand_dims: `..` names no position"; "list the new axes") };
        let mut added = check::axes_among("expand_dims", self, self.rank() + listed.len(), &axes);
        added.sort_unstable();
        let mut shape = Dims::from_slice(self.shape());
        added.iter().for_each(|&axis| shape.insert(axis, 1));
        check::limits("expand_dims", self.dtype(), &shape);
        self.reshaped(&shape)
    }

    /// Removes `axes`, which must have size 1. `..` removes every axis of size 1.
    #[track_caller]
    pub fn squeeze(&self, axes: impl Axes) -> Tensor {
        let mut removed = check::axes("squeeze", self, &axes);
        if axes.listed().is_none() {
            removed.retain(|axis| self.shape()[*axis] == 1);
        }
        for &axis in &removed {
            require!(
                self.shape()[axis] == 1, "squeeze: axis {axis} of {} does not have size 1", self.ty();
                "pick one entry of it with `take`"
            );
        }
        self.reshaped(&shape::pick(self.shape(), &shape::others(self.rank(), &removed)))
    }

    /// Reorders the axes: axis `k` of the result is axis `axes[k]` of this tensor.
    #[doc(alias = "permute")]
    #[track_caller]
    pub fn permute_dims(&self, axes: impl Axes) -> Tensor {
        let order = check::axes("permute_dims", self, &axes);
        require!(
            order.len() == self.rank(), "permute_dims: {order:?} is not a permutation of the axes of {}", self.ty();
            "name each of the {} axes once", self.rank()
        );
        self.permuted(&order)
    }

    /// Reverses the order of the axes, as NumPy's `.T`.
    #[track_caller]
    pub fn transpose(&self) -> Tensor {
        self.permuted(&(0..self.rank()).rev().collect::<Dims>())
    }

    /// Exchanges the last two axes.
    #[doc(alias = "mT")]
    #[track_caller]
    pub fn matrix_transpose(&self) -> Tensor {
        check::least_rank("matrix_transpose", self, 2);
        self.swapaxes(-1, -2)
    }

    /// Exchanges two axes.
    #[track_caller]
    pub fn swapaxes(&self, a: impl Axis, b: impl Axis) -> Tensor {
        let mut order: Dims = (0..self.rank()).collect();
        order.swap(check::axis("swapaxes", self, a), check::axis("swapaxes", self, b));
        self.permuted(&order)
    }

    /// Moves axes to new positions, and keeps the order of the rest.
    #[track_caller]
    pub fn moveaxis(&self, source: impl Axes, destination: impl Axes) -> Tensor {
        let (from, to) = (check::axes("moveaxis", self, &source), check::axes("moveaxis", self, &destination));
        require!(
            from.len() == to.len(), "moveaxis: cannot move the axes {from:?} of {} to {to:?}", self.ty();
            "give one destination for each source"
        );
        let sources = shape::join(&[&from, &shape::others(self.rank(), &from)]);
        let destinations = shape::join(&[&to, &shape::others(self.rank(), &to)]);
        self.permuted(&shape::pick(&sources, &shape::invert(&destinations)))
    }

    /// Reverses the entries along `axes`.
    #[track_caller]
    pub fn flip(&self, axes: impl Axes) -> Tensor {
        let mut axes = check::axes("flip", self, &axes);
        axes.retain(|axis| self.shape()[*axis] > 1);
        axes.sort_unstable();
        if axes.is_empty() { self.clone() } else { raw::reverse(self, &axes) }
    }

    /// Repeats this tensor to `shape` by NumPy's broadcasting rule.
    #[doc(alias = "expand")]
    #[track_caller]
    pub fn broadcast_to(&self, shape: impl Shape) -> Tensor {
        stretch("broadcast_to", self, shape.sizes()).into_owned()
    }

    /// Broadcasts the tensors to their common shape.
    #[track_caller]
    pub fn broadcast_arrays(tensors: impl TensorList) -> Vec<Tensor> {
        broadcast_all("broadcast_arrays", &tensors.members())
    }

    #[track_caller]
    pub(super) fn reshaped(&self, shape: &[usize]) -> Tensor {
        if self.shape() == shape { self.clone() } else { raw::reshape(self, shape) }
    }

    #[track_caller]
    pub(super) fn permuted(&self, order: &[usize]) -> Tensor {
        if shape::is_identity(order) { self.clone() } else { raw::transpose(self, order) }
    }

    #[track_caller]
    pub(super) fn moved(&self, from: usize, to: usize) -> Tensor {
        self.permuted(&shape::moving(self.rank(), from, to))
    }

    /// `len` entries of one axis, from `start`.
    #[track_caller]
    pub(crate) fn narrowed(&self, axis: usize, start: usize, len: usize) -> Tensor {
        if len == self.shape()[axis] {
            return self.clone();
        }
        let starts = shape::resized(&Dims::from_elem(0, self.rank()), axis, start);
        raw::slice(self, &starts, &shape::resized(self.shape(), axis, start + len), &Dims::from_elem(1, self.rank()))
    }

    /// This tensor with `axes` moved to the end and merged into one, and the order of axes that took.
    #[track_caller]
    pub(super) fn merged_last(&self, axes: &[usize]) -> (Tensor, Dims) {
        let others = shape::others(self.rank(), axes);
        let mut shape = shape::pick(self.shape(), &others);
        shape.push(shape::pick(self.shape(), axes).iter().product());
        let order = shape::join(&[&others, axes]);
        (self.permuted(&order).reshaped(&shape), order)
    }
}

#[track_caller]
pub(super) fn broadcast_all(op: &str, tensors: &[&Tensor]) -> Vec<Tensor> {
    let shape = common_shape(op, &tensors.iter().map(|x| Value::Tensor(x)).collect::<Vec<_>>());
    let mut results = Vec::new();
    for x in tensors {
        results.push(stretch(op, x, &shape).into_owned());
    }
    results
}

/// `wanted` with its -1 replaced so that it holds `size` elements, or else the remedy.
fn infer_shape(size: usize, wanted: &[i128]) -> Result<Dims, String> {
    let unknown = wanted.iter().filter(|&&size| size == -1).count();
    if unknown > 1 || wanted.iter().any(|&size| size < -1) {
        return Err("no size may be negative, except for one -1".into());
    }
    let known = wanted.iter().fold(1usize, |product, &size| product.saturating_mul(size.unsigned_abs() as usize));
    match unknown {
        0 if known != size => Err(format!("the sizes must multiply to {size}, not {known}")),
        1 if known == 0 => Err("-1 cannot be inferred beside a size of 0; give the size itself".into()),
        1 if !size.is_multiple_of(known) => {
            Err(format!("the other sizes multiply to {known}, which must divide {size}"))
        }
        _ => Ok(wanted.iter().map(|&wanted| if wanted == -1 { size / known } else { wanted as usize }).collect()),
    }
}
