//! Builds the model from the files that the `transformers` library saves.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use tracewright::io;
use tracewright::nn::{Embedding, LayerNorm, Linear, MultiHeadAttention};
use tracewright::prelude::*;

use super::model::{Block, Gpt};

/// What is used of `config.json`.
#[derive(Deserialize)]
pub struct Settings {
    pub n_positions: usize,
    pub vocab_size: usize,
    pub eos_token_id: Option<u32>,
    n_embd: usize,
    n_inner: Option<usize>,
    n_layer: usize,
    n_head: usize,
    layer_norm_epsilon: f64,
}

/// Reads `config.json`, and refuses what this model would compute wrongly.
pub fn settings(path: &Path) -> Result<Settings> {
    let read = || {
        let json: serde_json::Value = serde_json::from_slice(&std::fs::read(path)?)?;
        let supported = serde_json::json!({
            "model_type": "gpt2",
            "activation_function": "gelu_new",
            "scale_attn_weights": true,
            "scale_attn_by_inverse_layer_idx": false,
            "tie_word_embeddings": true,
        });
        for (name, wanted) in supported.as_object().into_iter().flatten() {
            ensure!(json.get(name).is_none_or(|found| found == wanted), "{name} is {}, not {wanted}", json[name]);
        }
        Ok(serde_json::from_value(json)?)
    };
    read().with_context(|| format!("cannot use {} as the settings of a GPT-2 model", path.display()))
}

/// Reads `model.safetensors`, or the index of its shards.
pub fn model(path: &Path, settings: &Settings) -> Result<Gpt> {
    let tensors = io::read_safetensors(path)?;
    let width = settings.n_embd;
    let inner = settings.n_inner.unwrap_or(4 * width);
    let tensor = |name: String, shape: &[usize]| -> Result<Tensor> {
        let found = tensors.get(&name).or_else(|| tensors.get(&format!("transformer.{name}")));
        let found = found.with_context(|| format!("{} has no tensor `{name}`", path.display()))?;
        ensure!(found.shape() == shape, "`{name}` in {} is {:?}, not {shape:?}", path.display(), found.shape());
        Ok(found.cast(DType::F32))
    };
    let linear = |name: String, inputs, outputs| -> Result<Linear> {
        let weight = tensor(format!("{name}.weight"), &[inputs, outputs])?;
        Ok(Linear { weight, bias: Some(tensor(format!("{name}.bias"), &[outputs])?) })
    };
    let norm = |name: String| -> Result<LayerNorm> {
        let (weight, bias) = (tensor(format!("{name}.weight"), &[width])?, tensor(format!("{name}.bias"), &[width])?);
        Ok(LayerNorm { weight, bias, eps: settings.layer_norm_epsilon })
    };
    let block = |index| -> Result<Block> {
        let qkv = linear(format!("h.{index}.attn.c_attn"), width, 3 * width)?;
        let output = linear(format!("h.{index}.attn.c_proj"), width, width)?;
        Ok(Block {
            attention_norm: norm(format!("h.{index}.ln_1"))?,
            attention: catch(|| MultiHeadAttention::from_layers(qkv, output, settings.n_head))?,
            mlp_norm: norm(format!("h.{index}.ln_2"))?,
            expand: linear(format!("h.{index}.mlp.c_fc"), width, inner)?,
            contract: linear(format!("h.{index}.mlp.c_proj"), inner, width)?,
        })
    };
    Ok(Gpt {
        tokens: Embedding { weight: tensor("wte.weight".into(), &[settings.vocab_size, width])? },
        positions: Embedding { weight: tensor("wpe.weight".into(), &[settings.n_positions, width])? },
        blocks: (0..settings.n_layer).map(block).collect::<Result<_>>()?,
        norm: norm("ln_f".into())?,
    })
}
