//! Counting and summing by group. The caller gives the number of groups, so that no value is read.

use super::check::{self, Kind, require};
use super::interpolate::between;
use super::reduce::total_dtype;
use crate::base::{DType, shape};
use crate::ops::Complaint;
use crate::raw::{self, Reduction};
use crate::tensor::Tensor;

impl Tensor {
    /// The sum of the entries in each of `segments` groups, along a new first axis, in the dtype of [`sum`](Tensor::sum).
    ///
    /// `ids` has the shape of this tensor's first axes, and gives each entry's group, in any order. An id outside
    /// `0..segments` is an error in every mode.
    ///
    /// ```
    /// use tracewright::prelude::*;
    ///
    /// let sums = Tensor::from([1, 2, 4]).segment_sum(&Tensor::from([2, 0, 2]), 3);
    /// assert_eq!(sums.to_vec::<i32>()?, [2, 0, 5]);
    /// # Ok::<(), tracewright::Error>(())
    /// ```
    #[track_caller]
    pub fn segment_sum(&self, ids: &Tensor, segments: usize) -> Tensor {
        let op = "segment_sum";
        require!(
            self.shape().starts_with(ids.shape()), "{op}: {} does not give an id for each entry of {}", ids.ty(), self.ty();
            "the ids must have the shape of the first axes"
        );
        self.summed_by(op, &checked_ids(op, ids, segments), segments)
    }

    /// How often each integer below `length` occurs among all the elements, as `I64`; or the sum of its `weights`, which
    /// have this tensor's shape. An element outside `0..length` is an error in every mode.
    #[track_caller]
    pub fn bincount(&self, length: usize, weights: Option<&Tensor>) -> Tensor {
        let op = "bincount";
        self.weighing(op, weights).summed_by(op, &checked_ids(op, self, length), length)
    }

    /// How many of all the elements lie in each bin between neighbouring `edges`, as `I64`; or the sum of their `weights`,
    /// which have this tensor's shape. Edges that decrease or are NaN are an error in every mode.
    ///
    /// As in NumPy, a bin includes its left edge, the last also its right one, and NaN and the elements outside the
    /// edges are left out. Infinite outer edges take in every number.
    ///
    /// ```
    /// use tracewright::prelude::*;
    ///
    /// let x = Tensor::from([0f32, 1.0, 2.0, 4.0]);
    /// assert_eq!(x.histogram(&x.histogram_bin_edges(4), None).to_vec::<i64>()?, [1, 1, 1, 1]);
    /// assert_eq!(x.histogram(&Tensor::from([1f32, 3.0]), None).to_vec::<i64>()?, [2]);
    /// # Ok::<(), tracewright::Error>(())
    /// ```
    #[track_caller]
    pub fn histogram(&self, edges: &Tensor, weights: Option<&Tensor>) -> Tensor {
        let op = "histogram";
        Kind::Number.expect(op, self);
        check::same_dtype(op, self, edges);
        require!(
            edges.rank() == 1 && edges.size() >= 2, "{op}: needs a vector of two or more edges, not {}", edges.ty();
            "make them with `histogram_bin_edges` or `Tensor::linspace`"
        );
        edges.expect_ascending(op, "give edges that do not decrease");
        let bins = edges.size() - 1;
        // What is outside goes to one more bin at each end.
        let places = self.eq(edges.i(-1)).select(bins, edges.searchsorted_right(self));
        self.weighing(op, weights).summed_by(op, &places, bins + 2).narrowed(0, 1, bins)
    }

    /// The edges of `bins` equal bins from the least element to the greatest. As in NumPy, they span 1 about the
    /// elements if those are equal, and 0 to 1 if there are none. An element that is not finite is an error in every mode.
    #[track_caller]
    pub fn histogram_bin_edges(&self, bins: usize) -> Tensor {
        let op = "histogram_bin_edges";
        Kind::Float.expect(op, self);
        require!(bins > 0, "{op}: cannot make 0 bins"; "ask for at least one");
        check::limits(op, self.dtype(), &[bins.saturating_add(1)]);
        let fractions = Tensor::linspace(0.0, 1.0, bins + 1, DType::F64);
        if self.size() == 0 {
            return fractions.cast(self.dtype());
        }
        self.isfinite().expect_all(op, self, "not finite", "choose the edges yourself, as with `Tensor::linspace`");
        let least = self.min(..).cast(DType::F64);
        let greatest = self.max(..).cast(DType::F64);
        let margin = least.eq(&greatest).cast(DType::F64) * 0.5;
        between(&(least - &margin), &(greatest + margin), &fractions).cast(self.dtype())
    }

    /// What each element adds to its bin.
    #[track_caller]
    fn weighing(&self, op: &str, weights: Option<&Tensor>) -> Tensor {
        let Some(weights) = weights else { return Tensor::ones(self.shape(), DType::I64) };
        require!(
            weights.shape() == self.shape(), "{op}: {} does not give a weight for each element of {}", weights.ty(), self.ty();
            "the shapes must be equal"
        );
        weights.clone()
    }

    /// `ids` are `I64`s in `0..groups`, with the shape of the first axes.
    #[track_caller]
    fn summed_by(&self, op: &str, ids: &Tensor, groups: usize) -> Tensor {
        let dtype = total_dtype(self.dtype());
        // A scatter adds one entry at a time, and so an `F32` total of a million would keep only two or three digits.
        let working_dtype = match dtype {
            _ if dtype.is_complex() => DType::C128,
            _ if dtype.is_float() => DType::F64,
            _ => dtype,
        };
        let shape = shape::join(&[&[groups], &self.shape()[ids.rank()..]]);
        check::limits(op, working_dtype, &shape);
        if self.size() == 0 {
            return Tensor::zeros(&shape[..], dtype);
        }
        let zeros = Tensor::zeros(&shape[..], working_dtype);
        raw::scatter(&zeros, &ids.expand_dims(-1), &self.cast(working_dtype), 0, Some(Reduction::Sum)).cast(dtype)
    }
}

/// `ids` as `I64`, on condition that they are in `0..groups`.
#[track_caller]
fn checked_ids(op: &str, ids: &Tensor, groups: usize) -> Tensor {
    Kind::Integer.expect(op, ids);
    require!(groups > 0 || ids.size() == 0, "{op}: there is no group for {}", ids.ty(); "ask for at least one");
    let complaint = || Complaint::Value {
        before: format!("{op}: "),
        after: format!(" in {} is outside 0..{groups}", ids.ty()),
        help: "ask for more groups; to leave entries out, send them to one more group and drop its result".into(),
    };
    ids.checked(0..=groups.max(1) as i128 - 1, complaint).cast(DType::I64)
}
