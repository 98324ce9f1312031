//! Matrix products and the contractions that reduce to them.

use super::arguments::{Axes, Axis};
use super::check::{self, Kind, refuse, require};
use super::operand::sealed::Operand as _;
use super::operand::{stretch, widened_pair};
use crate::base::{DType, Dims, shape};
use crate::ops::{MatMul, Primitive, WideMatMul};
use crate::raw;
use crate::tensor::{Tensor, bind};

impl Tensor {
    /// The matrix product over the last two axes; the axes before them broadcast. A vector on the left is one row, and
    /// on the right one column, and that axis is dropped from the result.
    #[track_caller]
    pub fn matmul(&self, other: impl AsRef<Tensor>) -> Tensor {
        let other = other.as_ref();
        check_factors("matmul", self, other);
        let a = self.shape();
        let b = other.shape();
        let inner = inner_axis("matmul", self, other);
        if b.len() <= 2 {
            return match (a, b) {
                (&[rows, _], &[_, columns]) => {
                    check::limits("matmul", self.dtype(), &[rows, columns]);
                    raw::matmul(self, other)
                }
                _ => contract("matmul", (self, &[], &[a.len() - 1]), (other, &[], &[inner])),
            };
        }
        self.batched_product(other, self.dtype(), &MatMul)
    }

    /// [`matmul`](Self::matmul) of both factors [`cast`](Self::cast) to `dtype`. Narrow ones are widened as they are read,
    /// with no copy: 8- and 16-bit integers into `I32`, and 16-bit floats or bytes into `F32`.
    ///
    /// ```
    /// use tracewright::prelude::*;
    ///
    /// let bytes = Tensor::from([100i8, 100]);
    /// assert_eq!(bytes.matmul_as(&bytes, DType::I32).item::<i32>()?, 20_000);
    /// # tracewright::Result::<()>::Ok(())
    /// ```
    #[doc(alias = "preferred_element_type")]
    #[track_caller]
    pub fn matmul_as(&self, other: impl AsRef<Tensor>, dtype: DType) -> Tensor {
        let other = other.as_ref();
        let op = WideMatMul(dtype);
        if !(op.takes(self.dtype()) && op.takes(other.dtype())) || [self.dtype(), other.dtype()] == [dtype; 2] {
            return self.cast(dtype).matmul(other.cast(dtype));
        }
        inner_axis("matmul", self, other);
        match other.rank() {
            1 => self.matmul_as(other.expand_dims(1), dtype).squeeze(-1),
            _ => self.batched_product(other, dtype, &op),
        }
    }

    /// The `product`, of this `dtype`, with the batch axes broadcast. `other` has at least two axes.
    #[track_caller]
    fn batched_product(&self, other: &Tensor, dtype: DType, product: &dyn Primitive) -> Tensor {
        let (a_batch, a_matrix) = self.shape().split_at(self.rank().saturating_sub(2));
        let (b_batch, b_matrix) = other.shape().split_at(other.rank() - 2);
        let Some(batch) = shape::broadcast(a_batch, b_batch) else {
            refuse!(
                "matmul: cannot multiply {} by {}: the batch axes {a_batch:?} and {b_batch:?} do not broadcast", self.ty(), other.ty();
                "aligned from the last, batch sizes must be equal or 1"
            );
        };
        let rows = &a_matrix[..a_matrix.len() - 1];
        let result = shape::join(&[&batch, rows, &b_matrix[1..]]);
        check::limits("matmul", dtype, &result);
        let left = stretch("matmul", self, &shape::join(&[&batch, &[rows.iter().product(), b_matrix[0]]]));
        bind(product, &[&left, &stretch("matmul", other, &shape::join(&[&batch, b_matrix]))]).reshaped(&result)
    }

    /// NumPy's `dot`: sums over the last axis of `self` and the second last, or only, axis of `other`.
    #[track_caller]
    pub fn dot(&self, other: impl AsRef<Tensor>) -> Tensor {
        let other = other.as_ref();
        check_factors("dot", self, other);
        if self.rank() == 0 || other.rank() == 0 {
            return self * other;
        }
        contract("dot", (self, &[], &[self.rank() - 1]), (other, &[], &[inner_axis("dot", self, other)]))
    }

    /// Sums products over `axes` of `self`, paired in order with `other_axes` of `other`. The result has the remaining
    /// axes of `self`, then those of `other`.
    #[track_caller]
    pub fn tensordot(&self, other: impl AsRef<Tensor>, axes: impl Axes, other_axes: impl Axes) -> Tensor {
        let other = other.as_ref();
        check_factors("tensordot", self, other);
        let left = check::axes("tensordot", self, &axes);
        let right = check::axes("tensordot", other, &other_axes);
        require!(
            shape::pick(self.shape(), &left) == shape::pick(other.shape(), &right),
            "tensordot: the axes {left:?} of {} do not match the axes {right:?} of {}", self.ty(), other.ty();
            "pair axes of equal size"
        );
        contract("tensordot", (self, &[], &left), (other, &[], &right))
    }

    /// The dot products of the vectors along `axis`, with those of `self` conjugated. The other axes broadcast.
    #[track_caller]
    pub fn vecdot(&self, other: impl AsRef<Tensor>, axis: impl Axis) -> Tensor {
        let other = other.as_ref();
        let a = self.moved_last("vecdot", axis);
        let b = other.moved_last("vecdot", axis);
        require!(
            a.dim(-1) == b.dim(-1), "vecdot: the vectors of {} and {} differ in length", self.ty(), other.ty();
            "choose an axis on which the sizes are equal"
        );
        let (a, b) = widened_pair("vecdot", Kind::Arithmetic, a.value(), b.value());
        (a.conj() * b).sum(-1).cast(self.dtype())
    }

    /// The matrix of the products of each element of `self` with each element of `other`.
    #[track_caller]
    pub fn outer(&self, other: impl AsRef<Tensor>) -> Tensor {
        let other = other.as_ref();
        check_factors("outer", self, other);
        contract("outer", (&self.flatten(), &[], &[]), (&other.flatten(), &[], &[]))
    }

    #[track_caller]
    pub(super) fn moved_last(&self, op: &str, axis: impl Axis) -> Tensor {
        self.moved(check::axis(op, self, axis), self.rank() - 1)
    }
}

/// A tensor with its batch axes and its summed axes, each in the order that pairs them with the other factor's.
pub(super) type Factor<'a> = (&'a Tensor, &'a [usize], &'a [usize]);

/// One product whose result has the batch axes, then the remaining axes of `a`, then those of `b`.
#[track_caller]
pub(super) fn contract(op: &str, (a, a_batch, a_summed): Factor, (b, b_batch, b_summed): Factor) -> Tensor {
    let a_free = shape::others(a.rank(), &shape::join(&[a_batch, a_summed]));
    let b_free = shape::others(b.rank(), &shape::join(&[b_batch, b_summed]));
    let [batch, rows, inner] = [a_batch, &a_free, a_summed].map(|axes| shape::pick(a.shape(), axes));
    let columns = shape::pick(b.shape(), &b_free);
    let result = shape::join(&[&batch, &rows, &columns]);
    check::limits(op, a.dtype(), &result);

    let matrices =
        |rows: &Dims, columns: &Dims| shape::join(&[&batch, &[rows.iter().product(), columns.iter().product()]]);
    let a = a.permuted(&shape::join(&[a_batch, &a_free, a_summed])).reshaped(&matrices(&rows, &inner));
    let b = b.permuted(&shape::join(&[b_batch, b_summed, &b_free])).reshaped(&matrices(&inner, &columns));
    if a_summed.is_empty() { a * b } else { raw::matmul(&a, &b) }.reshaped(&result)
}

#[track_caller]
fn check_factors(op: &str, a: &Tensor, b: &Tensor) {
    check::same_dtype(op, a, b);
    Kind::Arithmetic.expect(op, a);
}

/// The axis of `b` that meets the last axis of `a`.
#[track_caller]
fn inner_axis(op: &str, a: &Tensor, b: &Tensor) -> usize {
    require!(
        a.rank() > 0 && b.rank() > 0, "{op}: cannot multiply {} by {}: each needs at least one axis", a.ty(), b.ty();
        "scale by a rank-0 tensor with `*`"
    );
    let axis = b.rank().saturating_sub(2);
    let left = a.shape()[a.rank() - 1];
    let right = b.shape()[axis];
    require!(
        left == right, "{op}: cannot multiply {} by {}: the inner sizes {left} and {right} differ", a.ty(), b.ty();
        "{}", if b.dim(-1) == left { "transpose the second operand" } else { "the first operand needs as many columns as the second has rows" }
    );
    axis
}
