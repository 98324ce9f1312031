//! Sorting, and searching sorted vectors. NaN is greater than every number throughout.

use super::arguments::Axis;
use super::check::{self, Kind, require};
use crate::base::DType;
use crate::tensor::{Tensor, bind};
use crate::{ops, raw};

impl Tensor {
    /// Sorts along `axis`, ascending, with NaN last.
    #[track_caller]
    pub fn sort(&self, axis: impl Axis) -> Tensor {
        self.take_clamped(&self.order("sort", axis, false, None), axis)
    }

    /// Sorts along `axis`, descending, with NaN first.
    #[track_caller]
    pub fn sort_descending(&self, axis: impl Axis) -> Tensor {
        self.take_clamped(&self.order("sort_descending", axis, true, None), axis)
    }

    /// The `I64` indices that sort along `axis`, ascending. Equal elements keep their order.
    #[track_caller]
    pub fn argsort(&self, axis: impl Axis) -> Tensor {
        self.order("argsort", axis, false, None)
    }

    /// The `I64` indices that sort along `axis`, descending. Equal elements keep their order.
    #[track_caller]
    pub fn argsort_descending(&self, axis: impl Axis) -> Tensor {
        self.order("argsort_descending", axis, true, None)
    }

    /// The `k` greatest elements along `axis`, descending, and their `I64` indices. Of equal elements the first wins.
    #[doc(alias = "topk")]
    #[track_caller]
    pub fn top_k(&self, k: usize, axis: impl Axis) -> (Tensor, Tensor) {
        let indices = self.order("top_k", axis, true, Some(k));
        (self.take_clamped(&indices, axis), indices)
    }

    /// For each of `values`, how many entries of this sorted vector are less than it, as `I64`: the first place where
    /// it could be inserted.
    #[track_caller]
    pub fn searchsorted(&self, values: &Tensor) -> Tensor {
        self.bisect("searchsorted", values, false)
    }

    /// For each of `values`, how many entries of this sorted vector are at most it, as `I64`: the last place where it
    /// could be inserted.
    #[doc(alias = "digitize", alias = "bucketize")]
    #[track_caller]
    pub fn searchsorted_right(&self, values: &Tensor) -> Tensor {
        self.bisect("searchsorted_right", values, true)
    }

    /// Whether each element occurs anywhere in `candidates`.
    #[track_caller]
    pub fn isin(&self, candidates: &Tensor) -> Tensor {
        check::same_dtype("isin", self, candidates);
        if candidates.size() == 0 {
            return Tensor::zeros(self.shape(), DType::Bool);
        }
        let sorted = candidates.flatten().sort(0);
        sorted.at(sorted.searchsorted(self)).clamped().get().eq(self)
    }

    /// The first `k`, or all, of the indices that sort along `axis`.
    #[track_caller]
    fn order(&self, op: &str, axis: impl Axis, descending: bool, k: Option<usize>) -> Tensor {
        Kind::Ordered.expect(op, self);
        let axis = check::axis(op, self, axis);
        let last = self.rank() - 1;
        let size = self.shape()[axis];
        let k = k.unwrap_or(size);
        require!(k <= size, "{op}: cannot take {k} entries of axis {axis} of {}", self.ty(); "ask for at most {size}");
        raw::argsort(&self.moved(axis, last), descending, k).moved(last, axis)
    }

    #[track_caller]
    fn bisect(&self, op: &str, values: &Tensor, past_equal: bool) -> Tensor {
        require!(self.rank() == 1, "{op}: needs a sorted vector, not {}", self.ty(); "search each row with `vmap`");
        check::same_dtype(op, self, values);
        bind(&ops::SearchSorted { past_equal }, &[self, values])
    }
}
