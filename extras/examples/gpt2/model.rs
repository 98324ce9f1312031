//! The GPT-2 architecture, which the `char_gpt` example also trains.

use tracewright::nn::{self, Embedding, KvCache, LayerNorm, Linear, MultiHeadAttention};
use tracewright::prelude::*;

#[derive(Clone, TensorGroup)]
pub struct Gpt {
    /// Also the output layer.
    pub tokens: Embedding,
    pub positions: Embedding,
    pub blocks: Vec<Block>,
    pub norm: LayerNorm,
}

#[derive(Clone, TensorGroup)]
pub struct Block {
    pub attention_norm: LayerNorm,
    pub attention: MultiHeadAttention,
    pub mlp_norm: LayerNorm,
    pub expand: Linear,
    pub contract: Linear,
}

impl Gpt {
    /// The last layer's vectors for `tokens: [batch, time]`. With a cache for each block, the tokens continue what the
    /// caches hold, and join it.
    pub fn features(&self, tokens: &Tensor, mut caches: Option<&mut [KvCache]>) -> Tensor {
        let mut positions = Tensor::arange(tokens.dim(1), DType::I32);
        if let Some(cache) = caches.as_deref().and_then(<[_]>::first) {
            positions += cache.length();
        }
        let mut x = self.tokens.forward(tokens) + self.positions.forward(&positions);
        for (index, block) in self.blocks.iter().enumerate() {
            let normal = block.attention_norm.forward(&x);
            x += match &mut caches {
                Some(caches) => block.attention.decode(&normal, &mut caches[index], None),
                None => block.attention.forward(&normal, Some(&nn::causal_mask(tokens.dim(1)))),
            };
            x = &x + block.contract.forward(&block.expand.forward(&block.mlp_norm.forward(&x)).gelu());
        }
        self.norm.forward(&x)
    }
}
