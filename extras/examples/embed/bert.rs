//! The BERT encoder, from the files that the `transformers` library saves.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use tracewright::nn::{Embedding, LayerNorm, Linear, MultiHeadAttention};
use tracewright::prelude::*;

use crate::tensors::Tensors;

#[derive(Clone, TensorGroup)]
pub struct Bert {
    tokens: Embedding,
    positions: Embedding,
    segments: Embedding,
    norm: LayerNorm,
    blocks: Vec<Block>,
}

#[derive(Clone, TensorGroup)]
struct Block {
    attention: MultiHeadAttention,
    attention_norm: LayerNorm,
    expand: Linear,
    contract: Linear,
    mlp_norm: LayerNorm,
}

/// The last layer's vectors for `tokens: [batch, time]`, of which those that are not `real` are padding.
#[trace]
pub fn encode(model: &Bert, tokens: &Tensor, real: &Tensor) -> Tensor {
    let positions = model.positions.forward(&Tensor::arange(tokens.dim(1), DType::I32));
    let mask = real.expand_dims(1).expand_dims(1);
    let mut x = model.norm.forward(&(model.tokens.forward(tokens) + model.segments.weight.i(0) + positions));
    for block in &model.blocks {
        x = block.attention_norm.forward(&(block.attention.forward(&x, Some(&mask)) + &x));
        x = block.mlp_norm.forward(&(block.contract.forward(&block.expand.forward(&x).gelu_exact()) + &x));
    }
    x
}

/// What is used of `config.json`.
#[derive(Deserialize)]
pub struct Settings {
    pub max_position_embeddings: usize,
    vocab_size: usize,
    type_vocab_size: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    layer_norm_eps: f64,
}

impl Settings {
    /// Refuses what this model would compute wrongly.
    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            let json: serde_json::Value =
                serde_json::from_str(std::fs::read_to_string(path)?.trim_start_matches('\u{feff}'))?;
            for (name, wanted) in
                [("model_type", "bert"), ("hidden_act", "gelu"), ("position_embedding_type", "absolute")]
            {
                ensure!(json.get(name).is_none_or(|found| found == wanted), "{name} is {}, not {wanted}", json[name]);
            }
            let settings: Self = serde_json::from_value(json)?;
            ensure!(settings.type_vocab_size > 0, "type_vocab_size is 0");
            Ok(settings)
        };
        read().with_context(|| format!("cannot use {} as the settings of a BERT model", path.display()))
    }
}

impl Bert {
    pub fn load(path: &Path, settings: &Settings) -> Result<Self> {
        let mut loader = Loader { tensors: Tensors::read(path, "bert.")?, settings };
        let model = Self {
            tokens: loader.table("word", settings.vocab_size)?,
            positions: loader.table("position", settings.max_position_embeddings)?,
            segments: loader.table("token_type", settings.type_vocab_size)?,
            norm: loader.norm("embeddings")?,
            blocks: (0..settings.num_hidden_layers).map(|index| loader.block(index)).collect::<Result<_>>()?,
        };
        loader.tensors.finish(|name| name.starts_with("encoder."))?;
        Ok(model)
    }
}

struct Loader<'a> {
    tensors: Tensors,
    settings: &'a Settings,
}

impl Loader<'_> {
    fn block(&mut self, index: usize) -> Result<Block> {
        let Settings { hidden_size: width, intermediate_size: inner, num_attention_heads: heads, .. } = *self.settings;
        let layer = format!("encoder.layer.{index}");
        let qkv =
            self.linear(&layer, &["attention.self.query", "attention.self.key", "attention.self.value"], width, width)?;
        let output = self.linear(&layer, &["attention.output.dense"], width, width)?;
        Ok(Block {
            attention: catch(|| MultiHeadAttention::from_layers(qkv, output, heads))?,
            attention_norm: self.norm(&format!("{layer}.attention.output"))?,
            expand: self.linear(&layer, &["intermediate.dense"], width, inner)?,
            contract: self.linear(&layer, &["output.dense"], inner, width)?,
            mlp_norm: self.norm(&format!("{layer}.output"))?,
        })
    }

    fn tensor(&mut self, name: String, shape: &[usize]) -> Result<Tensor> {
        Ok(self.tensors.take(&name, shape)?.cast(DType::F32))
    }

    /// The `parts`, with so many outputs each, side by side.
    fn linear(&mut self, layer: &str, parts: &[&str], inputs: usize, outputs: usize) -> Result<Linear> {
        let mut joined = |kind: &str, shape: &[usize]| -> Result<Tensor> {
            let tensors = parts.iter().map(|part| self.tensor(format!("{layer}.{part}.{kind}"), shape));
            Ok(Tensor::concat(tensors.collect::<Result<Vec<_>>>()?, 0))
        };
        Ok(Linear {
            weight: joined("weight", &[outputs, inputs])?.transpose(),
            bias: Some(joined("bias", &[outputs])?),
        })
    }

    fn table(&mut self, kind: &str, ids: usize) -> Result<Embedding> {
        let weight = self.tensor(format!("embeddings.{kind}_embeddings.weight"), &[ids, self.settings.hidden_size])?;
        Ok(Embedding { weight })
    }

    fn norm(&mut self, layer: &str) -> Result<LayerNorm> {
        let weight = self.tensor(format!("{layer}.LayerNorm.weight"), &[self.settings.hidden_size])?;
        let bias = self.tensor(format!("{layer}.LayerNorm.bias"), &[self.settings.hidden_size])?;
        Ok(catch(|| LayerNorm::from_tensors(weight, bias, self.settings.layer_norm_eps))?)
    }
}
