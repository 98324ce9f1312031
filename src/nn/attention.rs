//! Scaled dot-product attention, and the multi-head layer around it.

use super::{KvCache, Linear, require};
use crate::base::shape;
use crate::tensor::methods::check::refuse;
use crate::{DType, Key, Tensor, TensorGroup, keep};

/// `softmax(q kᵀ / sqrt(width)) v`, for `q: [.., queries, width]`, `k: [.., keys, width]` and `v: [.., keys, any]`.
/// Leading axes broadcast, so that heads can share keys and values.
///
/// The mask broadcasts to `[.., queries, keys]`. A `Bool` mask is true where a query may look, and a float mask is
/// added to the scores. A query that may look nowhere, because its row of the mask is all false or all negative
/// infinity, gives zeros and has no part in any gradient.
///
/// 16-bit floats are computed in `F32`, and rounded once.
#[track_caller]
pub fn attention(q: &Tensor, k: &Tensor, v: &Tensor, mask: Option<&Tensor>) -> Tensor {
    let fit = matches!((q.shape(), k.shape(), v.shape()), ([.., _, a], [.., keys, b], [.., values, _]) if a == b && keys == values);
    require!(
        fit,
        "attention: q, k and v must be [.., queries, width], [.., keys, width] and [.., keys, any], not {}, {} and {}",
        q.ty(),
        k.ty(),
        v.ty()
    );
    require!(
        q.dtype().is_float() && k.dtype() == q.dtype() && v.dtype() == q.dtype(),
        "attention: q, k and v must have one float dtype, not {}, {} and {}", q.ty(), k.ty(), v.ty(); "`cast` them"
    );
    let queries = q.widened() / (q.dim(-1) as f64).sqrt();
    let keys = k.widened().swapaxes(-1, -2);
    let values = v.widened();
    let Some(mask) = mask else { return queries.matmul(&keys).softmax(-1).matmul(&values).cast(q.dtype()) };

    check_mask(mask, q, k);
    let mask = if mask.rank() == 0 { mask.expand_dims(0) } else { mask.clone() };
    let added = if mask.dtype() == DType::Bool { None } else { Some(mask.cast(queries.dtype())) };
    let sees = match &added {
        Some(added) => added.ne(f64::NEG_INFINITY).any(keep(-1)),
        None => mask.any(keep(-1)),
    };
    // A hidden row must stay finite throughout, whatever its query holds: its gradient of 0 times NaN would be NaN.
    let scores = sees.select(queries, 0).matmul(&keys);
    let scores = match added {
        Some(added) => scores + sees.select(added, 0),
        None => mask.select(&scores, if scores.dtype() == DType::F64 { f64::MIN } else { f32::MIN.into() }),
    };
    sees.select(scores.softmax(-1).matmul(&values), 0).cast(q.dtype())
}

#[track_caller]
fn check_mask(mask: &Tensor, q: &Tensor, k: &Tensor) {
    let Some(batch) = shape::broadcast(&q.shape()[..q.rank() - 2], &k.shape()[..k.rank() - 2]) else {
        refuse!("attention: the leading axes of q and k, {} and {}, do not broadcast", q.ty(), k.ty());
    };
    let scores = shape::join(&[&batch, &[q.dim(-2), k.dim(-2)]]);
    let fits = shape::broadcast(mask.shape(), &scores).is_some_and(|both| both == scores);
    require!(fits, "attention: the mask {} must broadcast to the scores, {scores:?}", mask.ty());
    require!(!mask.dtype().is_integer(), "attention: the mask must be Bool or a float, not {}", mask.ty(); "`cast` it");
}

/// The `[len, len]` mask that lets each position look at itself and at earlier ones.
#[track_caller]
pub fn causal_mask(len: usize) -> Tensor {
    Tensor::tri(len, DType::Bool)
}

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
