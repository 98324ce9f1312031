//! Greedy decoding with a key-value cache.

use tracewright::Result;
use tracewright::nn::KvCache;
use tracewright::prelude::*;

use super::model::Gpt;

/// A text being continued.
pub struct Decoder<'a> {
    model: &'a Gpt,
    caches: Vec<KvCache>,
}

impl<'a> Decoder<'a> {
    /// A decoder for a text of up to `length` tokens.
    pub fn new(model: &'a Gpt, length: usize) -> Self {
        // Texts of similar lengths then share their compiled programs.
        let capacity = length.next_multiple_of(64);
        Self { model, caches: model.blocks.iter().map(|block| block.attention.cache(1, capacity)).collect() }
    }

    /// Appends tokens, and gives the likeliest next one and the logits of all.
    pub fn feed(&mut self, tokens: &[u32]) -> Result<(u32, Tensor)> {
        let (best, logits) = step(self.model, &mut self.caches, &Tensor::from_slice(tokens, [1, tokens.len()]))?;
        Ok((best.item()?, logits))
    }
}

/// Compiles once for the prompt and once for all single tokens. `&mut` lets XLA write into the caches in place.
#[trace]
fn step(model: &Gpt, caches: &mut Vec<KvCache>, tokens: &Tensor) -> Result<(Tensor, Tensor)> {
    let logits = model.tokens.logits(&model.features(tokens, Some(caches)).i((.., -1))).i(0);
    Ok((logits.argmax(0).cast(DType::U32), logits))
}
