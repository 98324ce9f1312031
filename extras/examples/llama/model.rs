//! The Llama architecture. Its sums, and all between its products, are `f32` whatever the width of its weights.

use tracewright::nn::{self, Embedding, KvCache, QuantizedEmbedding, QuantizedLinear, RmsNorm, Rotary};
use tracewright::prelude::*;

#[derive(Clone, TensorGroup)]
pub struct Llama {
    pub tokens: Table,
    pub blocks: Vec<Block>,
    pub norm: RmsNorm,
    /// `None` if `tokens` is also the output layer.
    pub output: Option<Table>,
    pub rotary: Rotary,
    pub heads: usize,
    pub key_heads: usize,
    pub head_width: usize,
}

#[derive(Clone, TensorGroup)]
pub struct Block {
    pub attention_norm: RmsNorm,
    /// Queries, keys and values side by side.
    pub qkv: Projection,
    pub mix: Projection,
    pub mlp_norm: RmsNorm,
    /// The gates, and then what they let through.
    pub expand: Projection,
    pub contract: Projection,
}

#[derive(Clone, TensorGroup)]
pub enum Projection {
    /// The weight is `[outputs, inputs]`, as the file has it.
    Float {
        weight: Tensor,
        bias: Option<Tensor>,
    },
    Quantized(QuantizedLinear),
}

#[derive(Clone, TensorGroup)]
pub enum Table {
    Float(Embedding),
    Quantized(QuantizedEmbedding),
}

/// With both factors in `bf16`, a CPU that has an instruction for those multiplies twice as fast.
fn times_rows(x: &Tensor, weight: &Tensor) -> Tensor {
    x.cast(weight.dtype()).matmul_as(weight.transpose(), DType::F32)
}

impl Projection {
    fn forward(&self, x: &Tensor) -> Tensor {
        match self {
            Self::Float { weight, bias } => {
                let product = times_rows(x, weight);
                bias.iter().fold(product, |product, bias| product + bias)
            }
            Self::Quantized(layer) => layer.forward(x),
        }
    }
}

impl Table {
    fn vectors(&self, ids: &Tensor) -> Tensor {
        match self {
            Self::Float(table) => table.forward(ids).cast(DType::F32),
            Self::Quantized(table) => table.forward(ids),
        }
    }

    fn logits(&self, x: &Tensor) -> Tensor {
        match self {
            Self::Float(table) => times_rows(x, &table.weight),
            Self::Quantized(table) => table.logits(x),
        }
    }
}

impl Llama {
    /// An empty cache for each block.
    pub fn caches(&self, batch: usize, capacity: usize) -> Vec<KvCache> {
        let shape = [batch, self.key_heads, capacity, self.head_width];
        self.blocks.iter().map(|_| KvCache::new(shape, DType::F32)).collect()
    }

    /// The last layer's vectors for `tokens: [batch, time]`. With caches, the tokens continue what those hold, and join it.
    pub fn features(&self, tokens: &Tensor, mut caches: Option<&mut [KvCache]>) -> Tensor {
        let [batch, time] = [tokens.dim(0), tokens.dim(1)];
        let positions = match caches.as_deref().and_then(<[_]>::first) {
            Some(cache) => cache.positions(time),
            None => Tensor::arange(time, DType::I32),
        };
        let turned_heads = self.heads + self.key_heads;
        let mut x = self.tokens.vectors(tokens);
        for (index, block) in self.blocks.iter().enumerate() {
            let qkv = block.qkv.forward(&block.attention_norm.forward(&x));
            let qkv = qkv.reshape([batch, time, turned_heads + self.key_heads, self.head_width]).swapaxes(1, 2);
            let turned = self.rotary.apply(&qkv.take(..turned_heads, 1), &positions);
            let [q, k, v] = [turned.take(..self.heads, 1), turned.take(self.heads.., 1), qkv.take(turned_heads.., 1)];
            let attended = match &mut caches {
                Some(caches) => caches[index].attend(&q, &k, &v, None),
                None => nn::causal_attention(&q, &k, &v, None),
            };
            x += block.mix.forward(&attended.swapaxes(1, 2).reshape([batch, time, self.heads * self.head_width]));
            let expanded = block.expand.forward(&block.mlp_norm.forward(&x));
            let inner = expanded.dim(-1) / 2;
            x += block.contract.forward(&(expanded.take(..inner, -1).silu() * expanded.take(inner.., -1)));
        }
        self.norm.forward(&x)
    }

    pub fn logits(&self, features: &Tensor) -> Tensor {
        self.output.as_ref().unwrap_or(&self.tokens).logits(features)
    }
}

/// Appends `tokens: [batch, time]` to the caches, and gives the logits of the next token. It compiles once for the prompt
/// and once for all single tokens.
#[trace]
pub fn step(model: &Llama, caches: &mut Vec<KvCache>, tokens: &Tensor) -> tracewright::Result<Tensor> {
    Ok(model.logits(&model.features(tokens, Some(caches)).i((.., -1))))
}
