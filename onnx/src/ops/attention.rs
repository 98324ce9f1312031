//! Attention, and rotary positions.

use tracewright::prelude::*;
use tracewright::{Result, nn};

use super::{Op, op};
use crate::call::{Call, stashed};
use crate::ensure;

super::table! { |n|
    "Attention" 3 [
        is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size scale softcap softmax_precision
    ] => attention(n)?,
    "RotaryEmbedding" 3 [interleaved num_heads rotary_embedding_dim] => rotary(n)?,
}

/// What is found of attention that is spelled as small ops: from the queries, the transposed keys, the values and a mask to add.
pub(crate) const GUARDED_ATTENTION: Op =
    op!(|n| "attention ending at" 4 [] => guarded([0, 1, 2, 3].map(|position| n.input(position))));

fn guarded([q, turned_k, v, mask]: [&Tensor; 4]) -> Tensor {
    let rank = q.rank();
    let is_usual = rank >= 2 && turned_k.rank() == rank && v.rank() == rank && mask.rank() <= rank && {
        let scores = [&q.shape()[..rank - 1], &[turned_k.dim(-1)]].concat();
        mask.shape().iter().rev().zip(scores.iter().rev()).all(|(&size, &needed)| size == 1 || size == needed)
    };
    if is_usual {
        return scaled_attention(q, &turned_k.matrix_transpose(), v, Some(mask), 1.0);
    }
    weights(&(q.matmul(turned_k) + mask)).matmul(v)
}

/// The library's, which has a scale of its own.
fn scaled_attention(q: &Tensor, k: &Tensor, v: &Tensor, mask: Option<&Tensor>, scale: f64) -> Tensor {
    let factor = scale * (q.dim(-1) as f64).sqrt();
    nn::attention(&if factor as f32 == 1.0 { q.clone() } else { q * factor }, k, v, mask)
}

/// Softmax, with zeros for a query that sees no key.
fn weights(scores: &Tensor) -> Tensor {
    let sees = scores.ne(f64::NEG_INFINITY).any(keep(-1));
    sees.select(sees.select(scores, 0).softmax(-1), 0)
}

/// `[batch, heads, time, width]`, also from `[batch, time, heads * width]`.
fn with_heads(n: &Call, x: &Tensor, attribute: &str) -> Result<Tensor> {
    ensure!(matches!(x.rank(), 3 | 4), "it needs three or four axes, not {:?}", x.shape());
    Ok(if x.rank() == 4 {
        x.clone()
    } else {
        x.reshape((x.dim(0), x.dim(1), n.count(attribute, 0)?, -1)).swapaxes(1, 2)
    })
}

fn like_input(n: &Call, y: Tensor) -> Tensor {
    if n.x().rank() == 4 { y } else { y.swapaxes(1, 2).reshape([y.dim(0), y.dim(2), y.dim(1) * y.dim(3)]) }
}

/// The inputs are the queries, keys and values, a mask, the past keys and values, and how many keys are not padding.
fn attention(n: &Call) -> Result<Vec<Tensor>> {
    let q = with_heads(n, n.x(), "q_num_heads")?;
    let after_past = |new: usize, past: usize| -> Result<Tensor> {
        let new = with_heads(n, n.input(new), "kv_num_heads")?;
        Ok(n.optional(past).map_or(new.clone(), |past| Tensor::concat([past, &new], 2)))
    };
    let [k, v] = [after_past(1, 4)?, after_past(2, 5)?];
    let mask = added_mask(n, q.dim(2), k.dim(2));
    let scale = n.float("scale", (q.dim(3) as f64).sqrt().recip());
    let cap = n.float("softcap", 0.0);
    if cap == 0.0 && n.outputs.len() < 4 && k.dtype() == v.dtype() {
        return Ok(vec![like_input(n, scaled_attention(&q, &k, &v, mask.as_ref(), scale)), k, v]);
    }
    let for_each_query_head = |x: &Tensor| stashed(x).repeat(q.dim(1) / k.dim(1).max(1), 1);
    let scores = stashed(&q).matmul(for_each_query_head(&k).matrix_transpose()) * scale;
    let capped = if cap == 0.0 { scores.clone() } else { (&scores / cap).tanh() * cap };
    let masked = mask.map_or(capped.clone(), |mask| &capped + mask);
    let shares = weights(&masked);
    let y = shares.matmul(for_each_query_head(&v).cast(shares.dtype())).cast(q.dtype());
    let shown = match n.int("qk_matmul_output_mode", 0) {
        0 => scores,
        1 => capped,
        2 => masked,
        _ => shares,
    };
    Ok(vec![like_input(n, y), k, v, shown.cast(q.dtype())])
}

/// What to add to the scores, with negative infinity for the keys that are hidden.
fn added_mask(n: &Call, queries: usize, keys: usize) -> Option<Tensor> {
    let dtype = if n.x().dtype() == DType::F64 { DType::F64 } else { DType::F32 };
    let hiding = |is_seen: Tensor| is_seen.select(Tensor::zeros([], dtype), f64::NEG_INFINITY);
    let given = n.optional(3).map(|mask| {
        let added = if mask.dtype() == DType::Bool { hiding(mask.clone()) } else { mask.cast(dtype) };
        let mut widths = vec![(0, 0); mask.rank()];
        widths.iter_mut().rev().take(1).for_each(|width| width.1 = keys.saturating_sub(mask.dim(-1)));
        added.pad(widths, f64::NEG_INFINITY)
    });
    let key = Tensor::arange(keys, DType::I64);
    let lengths = n.optional(6).map(|lengths| lengths.reshape([-1, 1, 1, 1]));
    let past = Tensor::from(n.optional(4).map_or(0, |past| past.dim(2)) as i64);
    let own = || {
        Tensor::arange(queries, DType::I64).expand_dims(1)
            + lengths.as_ref().map_or(past.clone(), |lengths| lengths - queries)
    };
    let reach = |name: &str| Some(n.int(name, -1)).filter(|&reach| reach >= 0);
    let ahead = if n.flag("is_causal", false) { Some(0) } else { reach("right_window_size") };
    let seen = [
        ahead.map(|reach| (&key - own()).le(reach)),
        reach("left_window_size").map(|reach| (own() - &key).le(reach)),
        lengths.as_ref().map(|lengths| key.lt(lengths)),
    ];
    given.into_iter().chain(seen.into_iter().flatten().reduce(|a, b| a & b).map(hiding)).reduce(|a, b| a + b)
}

/// The inputs are the vectors, the cosines and sines, and perhaps the position of each vector in those.
fn rotary(n: &Call) -> Result<Tensor> {
    let x = with_heads(n, n.x(), "num_heads")?;
    let turned = if n.int("rotary_embedding_dim", 0) == 0 { x.dim(3) } else { n.count("rotary_embedding_dim", 0)? };
    let half = turned / 2;
    let [cos, sin] = [1, 2].map(|position| {
        n.optional(3)
            .map_or(n.input(position).clone(), |places| n.input(position).i(places))
            .take(..half, -1)
            .expand_dims(1)
    });
    let is_interleaved = n.flag("interleaved", false);
    let [first, second] = match is_interleaved {
        true => [0, 1].map(|start| x.take(Step(start..turned, 2), -1)),
        false => [0, half].map(|start| x.take(start..start + half, -1)),
    };
    let pairs = Tensor::stack(
        [&first * &cos - &second * &sin, first * sin + second * cos],
        if is_interleaved { -1 } else { -2 },
    );
    Ok(like_input(n, Tensor::concat([pairs.reshape([x.dim(0), x.dim(1), x.dim(2), turned]), x.take(turned.., -1)], -1)))
}
