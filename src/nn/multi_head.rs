//! The multi-head attention layer.

use super::{KvCache, Linear, attention, require};
use crate::{Key, Tensor, TensorGroup};

/// Attention in several heads, over `[batch, time, width]` or `[time, width]`. Masks are as for [`attention`], and
/// broadcast to `[batch, heads, queries, keys]`.
#[derive(Clone, Debug, TensorGroup)]
pub struct MultiHeadAttention {
    /// Makes queries, keys and values side by side: `[width, 3 * width]`.
    pub qkv: Linear,
    /// Mixes the heads' results: `[width, width]`.
    pub output: Linear,
    heads: usize,
}

const LAYER: &str = "MultiHeadAttention";

impl MultiHeadAttention {
    /// A layer whose `heads` each take an equal part of `width`.
    #[track_caller]
    pub fn new(key: &Key, width: usize, heads: usize) -> Self {
        let [qkv, output] = key.split();
        Self::from_layers(Linear::new(&qkv, width, 3 * width), Linear::new(&output, width, width), heads)
    }

    /// A layer made of trained projections.
    #[track_caller]
    pub fn from_layers(qkv: Linear, output: Linear, heads: usize) -> Self {
        let width = output.weight.dim(0);
        require!(heads > 0 && width.is_multiple_of(heads), "{LAYER}: {heads} heads must divide the width, {width}");
        require!(
            qkv.weight.dim(-1) == 3 * width,
            "{LAYER}: `qkv` must have {} outputs, but is {}",
            3 * width,
            qkv.weight.ty()
        );
        Self { qkv, output, heads }
    }

    /// Self-attention.
    #[track_caller]
    pub fn forward(&self, x: &Tensor, mask: Option<&Tensor>) -> Tensor {
        let qkv = self.project(&self.qkv, x, 3);
        self.mix(&attention(&qkv.i(0), &qkv.i(1), &qkv.i(2), mask))
    }

    /// Attention from `x` to another sequence.
    #[track_caller]
    pub fn cross(&self, x: &Tensor, memory: &Tensor, mask: Option<&Tensor>) -> Tensor {
        let width = self.output.weight.dim(0);
        let part = |columns: std::ops::Range<usize>| Linear {
            weight: self.qkv.weight.i((.., columns.clone())),
            bias: self.qkv.bias.as_ref().map(|bias| bias.i(columns)),
        };
        let q = self.project(&part(0..width), x, 1);
        let kv = self.project(&part(width..3 * width), memory, 2);
        self.mix(&attention(&q.i(0), &kv.i(0), &kv.i(1), mask))
    }

    /// An empty cache for `batch` sequences of up to `capacity` positions.
    #[track_caller]
    pub fn cache(&self, batch: usize, capacity: usize) -> KvCache {
        KvCache::new([batch, self.heads, capacity, self.head_width()], self.qkv.weight.dtype())
    }

    /// Causal self-attention of the next positions, `[batch, time, width]`, which join those in the cache. A mask, such
    /// as one that hides padding, has the cache's capacity as its last axis.
    #[track_caller]
    pub fn decode(&self, x: &Tensor, cache: &mut KvCache, mask: Option<&Tensor>) -> Tensor {
        let qkv = self.project(&self.qkv, x, 3);
        self.mix(&cache.attend(&qkv.i(0), &qkv.i(1), &qkv.i(2), mask))
    }

    fn head_width(&self) -> usize {
        self.output.weight.dim(0) / self.heads
    }

    /// `[.., time, width]` to `[parts, .., heads, time, head width]`, with one transpose for all parts.
    #[track_caller]
    fn project(&self, layer: &Linear, x: &Tensor, parts: usize) -> Tensor {
        require!(x.rank() >= 2, "{LAYER}: the input must be [.., time, width], not {}", x.ty());
        let time = x.rank() - 2;
        let split =
            layer.apply(LAYER, x).reshape([&x.shape()[..=time], &[parts, self.heads, self.head_width()]].concat());
        split.permute_dims([time + 1].into_iter().chain(0..time).chain([time + 2, time, time + 3]).collect::<Vec<_>>())
    }

    /// `[.., heads, time, head width]` to `[.., time, width]`.
    #[track_caller]
    fn mix(&self, heads: &Tensor) -> Tensor {
        let by_time = heads.swapaxes(-3, -2);
        let leading = &by_time.shape()[..by_time.rank() - 2];
        self.output.apply(LAYER, &by_time.reshape([leading, &[self.output.weight.dim(0)]].concat()))
    }
}
