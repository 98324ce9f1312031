//! The key-value cache of a decoder.

use super::{attention, require};
use crate::ops::Complaint;
use crate::{DType, Shape, Tensor, TensorGroup, raw};

/// The keys and values of the positions decoded so far.
///
/// Its shapes never change and its length is a tensor, so every decoding step runs the same compiled program. Passed
/// as `&mut` to a [`#[trace]`](crate::trace) function, it is updated in place.
#[derive(Clone, Debug, TensorGroup)]
pub struct KvCache {
    #[group(buffer)]
    keys: Tensor,
    #[group(buffer)]
    values: Tensor,
    length: Tensor,
}

impl KvCache {
    /// An empty cache whose keys and values have the shape `[.., capacity, width]`.
    #[track_caller]
    pub fn new(shape: impl Shape, dtype: DType) -> Self {
        let keys = Tensor::zeros(shape, dtype);
        require!(keys.rank() >= 2, "KvCache: the shape must be [.., capacity, width], not {:?}", keys.shape());
        Self { values: keys.zeros_like(), keys, length: Tensor::zeros([], DType::I32) }
    }

    /// How many positions it holds, which is the index of the next one: a rank-0 `I32`.
    pub fn length(&self) -> &Tensor {
        &self.length
    }

    /// Appends `k` and `v`, `[.., time, width]`, and gives the causal [`attention`] of those positions' queries to all
    /// that the cache holds. A mask restricts that further; its last axis is the capacity.
    ///
    /// Exceeding the capacity is an error, which leaves the cache as it was.
    #[track_caller]
    pub fn attend(&mut self, q: &Tensor, k: &Tensor, v: &Tensor, mask: Option<&Tensor>) -> Tensor {
        let time = q.dim(-2);
        let capacity = self.keys.dim(-2);
        require!(time <= capacity, "KvCache: {time} positions are more than its capacity of {capacity}");
        let expected =
            self.keys.ty().with_shape(&crate::base::shape::resized(self.keys.shape(), self.keys.rank() - 2, time));
        require!(
            k.ty().matches(&expected) && v.ty().matches(&expected),
            "KvCache: the keys and values for {time} queries must be {expected}, not {} and {}",
            k.ty(),
            v.ty()
        );
        let start = self.length.checked(0..=(capacity - time) as i128, || Complaint::Value {
            before: "KvCache: it holds ".into(),
            after: format!(" positions, so {time} more would exceed its capacity of {capacity}"),
            help: "make the cache larger, or stop sooner".into(),
        });
        let keys = raw::dynamic_update_slice(&self.keys, k, &start, k.rank() - 2);
        let values = raw::dynamic_update_slice(&self.values, v, &start, v.rank() - 2);
        let positions = Tensor::arange(time, DType::I32) + &self.length;
        let causal = Tensor::arange(capacity, DType::I32).le(positions.expand_dims(1));
        let mask = match mask {
            None => causal,
            Some(mask) if mask.dtype().is_float() => causal.select(mask, f64::NEG_INFINITY),
            Some(mask) => causal.select(mask, mask.zeros_like()),
        };
        let attended = attention(q, &keys, &values, Some(&mask));
        *self = Self { keys, values, length: start + time };
        // For an exported program, which has no checks.
        self.length.le(capacity).select(attended, f64::NAN)
    }
}
