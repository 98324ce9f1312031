//! Builds the model from the weights that the `transformers` library saves.

use std::path::Path;

use anyhow::Result;
use tracewright::nn::{Embedding, Linear, Quantization, RmsNorm, Rotary};
use tracewright::prelude::*;

use super::model::{Block, Llama, Projection, Table};
use super::settings::Settings;
use crate::tensors::Tensors;

/// How the matrices are kept in memory.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Width {
    F32,
    Bf16,
    Int8,
    Int4,
}

impl Width {
    fn quantization(self) -> Option<Quantization> {
        match self {
            Self::F32 | Self::Bf16 => None,
            Self::Int8 => Some(Quantization::int8()),
            Self::Int4 => Some(Quantization::int4()),
        }
    }

    fn float(self) -> DType {
        if self == Self::Bf16 { DType::BF16 } else { DType::F32 }
    }
}

/// Reads `model.safetensors`, or an index of shards.
pub fn model(path: &Path, settings: &Settings, width: Width) -> Result<Llama> {
    let mut loader = Loader { tensors: Tensors::read(path, "model.")?, settings, width };
    let model = Llama {
        tokens: loader.table("embed_tokens")?,
        blocks: (0..settings.num_hidden_layers).map(|index| loader.block(index)).collect::<Result<_>>()?,
        norm: loader.norm("norm")?,
        output: (!settings.tie_word_embeddings).then(|| loader.table("lm_head")).transpose()?,
        rotary: Rotary::from_frequencies(Tensor::from(settings.frequencies()?).cast(DType::F32)),
        heads: settings.num_attention_heads,
        key_heads: settings.key_heads(),
        head_width: settings.head_width(),
    };
    loader.tensors.finish(|name| name.starts_with("layers.") && !name.ends_with("inv_freq"))?;
    Ok(model)
}

struct Loader<'a> {
    tensors: Tensors,
    settings: &'a Settings,
    width: Width,
}

impl Loader<'_> {
    fn block(&mut self, index: usize) -> Result<Block> {
        let settings = self.settings;
        let Settings { hidden_size: width, intermediate_size: inner, mlp_bias, .. } = *settings;
        let [queries, keys] = [settings.num_attention_heads, settings.key_heads()]
            .map(|heads| heads.saturating_mul(settings.head_width()));
        let [qkv_bias, mix_bias] = settings.attention_biases();
        let attention = format!("layers.{index}.self_attn");
        let mlp = format!("layers.{index}.mlp");
        Ok(Block {
            attention_norm: self.norm(&format!("layers.{index}.input_layernorm"))?,
            qkv: self.projection(&attention, &[("q", queries), ("k", keys), ("v", keys)], width, qkv_bias)?,
            mix: self.projection(&attention, &[("o", width)], queries, mix_bias)?,
            mlp_norm: self.norm(&format!("layers.{index}.post_attention_layernorm"))?,
            expand: self.projection(&mlp, &[("gate", inner), ("up", inner)], width, mlp_bias)?,
            contract: self.projection(&mlp, &[("down", width)], inner, mlp_bias)?,
        })
    }

    /// The `parts`, each with its number of outputs, side by side.
    fn projection(
        &mut self,
        layer: &str,
        parts: &[(&str, usize)],
        inputs: usize,
        has_bias: bool,
    ) -> Result<Projection> {
        let mut joined = |kind: &str, rest: &[usize], dtype: DType| -> Result<Tensor> {
            let take = |&(part, outputs): &(&str, usize)| {
                Ok(self.tensors.take(&format!("{layer}.{part}_proj.{kind}"), &[&[outputs], rest].concat())?.cast(dtype))
            };
            Ok(Tensor::concat(parts.iter().map(take).collect::<Result<Vec<_>>>()?, 0))
        };
        let weight = joined("weight", &[inputs], self.width.float())?;
        let bias = has_bias.then(|| joined("bias", &[], DType::F32)).transpose()?;
        Ok(match self.width.quantization() {
            Some(quantization) => {
                Projection::Quantized(Linear { weight: weight.transpose(), bias }.quantize(quantization))
            }
            None => Projection::Float { weight, bias },
        })
    }

    fn table(&mut self, name: &str) -> Result<Table> {
        let weight =
            self.tensors.take(&format!("{name}.weight"), &[self.settings.vocab_size, self.settings.hidden_size])?;
        Ok(match self.width.quantization() {
            Some(quantization) => Table::Quantized(Embedding { weight }.quantize(quantization)),
            None => Table::Float(Embedding { weight: weight.cast(self.width.float()) }),
        })
    }

    fn norm(&mut self, name: &str) -> Result<RmsNorm> {
        let weight = self.tensors.take(&format!("{name}.weight"), &[self.settings.hidden_size])?;
        Ok(catch(|| RmsNorm::from_tensors(weight.cast(DType::F32), self.settings.rms_norm_eps))?)
    }
}
