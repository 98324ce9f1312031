//! Sentence vectors, as the `sentence-transformers` library makes them from a BERT model.

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;
use tokenizers::{Tokenizer, TruncationParams};
use tracewright::prelude::*;

use super::bert::{self, Bert, Settings};
use crate::hub::Repository;

/// Batches are padded to a multiple of this many tokens, so that similar ones share a compiled program.
const PADDING: usize = 16;
const BATCH: usize = 32;

pub struct Embedder {
    model: Bert,
    tokenizer: Tokenizer,
    /// The most tokens of a sentence. The rest are cut off, as they were in training.
    pub limit: usize,
    /// Otherwise a sentence's vector is the mean of its tokens'.
    takes_first_token: bool,
}

pub struct Embedded {
    /// `[sentences, width]`, each of length 1.
    pub vectors: Tensor,
    /// The positions of the sentences that were over the limit.
    pub cut: Vec<usize>,
}

impl Embedder {
    pub fn open(repository: &Repository) -> Result<Self> {
        let settings = Settings::read(&repository.file("config.json")?)?;
        for module in json(repository, "modules.json")?.as_array().into_iter().flatten() {
            let kind = module["type"].as_str().and_then(|path| path.rsplit('.').next()).unwrap_or_default();
            ensure!(["Transformer", "Pooling", "Normalize"].contains(&kind), "modules.json has a {kind} module");
        }
        let pooling = json(repository, "1_Pooling/config.json")?;
        let flags = pooling.as_object().into_iter().flatten().filter(|(_, is_on)| **is_on == true);
        let modes =
            flags.filter_map(|(name, _)| name.strip_prefix("pooling_mode_")).chain(pooling["pooling_mode"].as_str());
        let takes_first_token = match Vec::from_iter(modes)[..] {
            [] | ["mean_tokens" | "mean"] => false,
            ["cls_token" | "cls"] => true,
            ref other => bail!("the pooling is {other:?}, not the mean or the first token"),
        };
        let trained = json(repository, "sentence_bert_config.json")?["max_seq_length"].as_u64();
        let limit = settings.max_position_embeddings.min(trained.map_or(usize::MAX, |limit| limit as usize));
        ensure!(limit > 2, "a limit of {limit} tokens leaves no room for a sentence");
        let path = repository.file("tokenizer.json")?;
        let mut tokenizer =
            Tokenizer::from_file(&path).map_err(|error| anyhow!("cannot read {}: {error}", path.display()))?;
        let truncation = TruncationParams { max_length: limit, ..Default::default() };
        tokenizer.with_padding(None).with_truncation(Some(truncation)).map_err(anyhow::Error::from_boxed)?;
        Ok(Self { model: Bert::load(&repository.weights()?, &settings)?, tokenizer, limit, takes_first_token })
    }

    pub fn embed(&self, sentences: &[String]) -> Result<Embedded> {
        let encode = |sentence: &String| self.tokenizer.encode(&**sentence, true).map_err(anyhow::Error::from_boxed);
        let encodings = sentences.iter().map(encode).collect::<Result<Vec<_>>>()?;
        let tokens = Vec::from_iter(encodings.iter().map(|encoding| encoding.get_ids()));
        let batches = catch(|| Vec::from_iter(tokens.chunks(BATCH).map(|batch| self.vectors(batch))))?;
        let cut = (0..sentences.len()).filter(|&at| !encodings[at].get_overflowing().is_empty()).collect();
        Ok(Embedded { vectors: Tensor::concat(batches, 0), cut })
    }

    fn vectors(&self, batch: &[&[u32]]) -> Tensor {
        let time =
            batch.iter().map(|tokens| tokens.len()).fold(1, usize::max).next_multiple_of(PADDING).min(self.limit);
        let padded = batch.iter().flat_map(|tokens| (0..time).map(|at| tokens.get(at).copied().unwrap_or(0)));
        let real = batch.iter().flat_map(|tokens| (0..time).map(|at| at < tokens.len()));
        let real = Tensor::from_vec(real.collect(), [batch.len(), time]);
        let features = bert::encode(&self.model, &Tensor::from_vec(padded.collect(), [batch.len(), time]), &real);
        let pooled = match self.takes_first_token {
            true => features.i((.., 0)),
            false => real.expand_dims(-1).select(features, 0).sum(1),
        };
        &pooled / pooled.norm(keep(-1))
    }
}

/// `Null` if the model has no such file.
fn json(repository: &Repository, name: &str) -> Result<Value> {
    let Some(path) = repository.optional_file(name)? else { return Ok(Value::Null) };
    let text = std::fs::read_to_string(&path)?;
    serde_json::from_str(text.trim_start_matches('\u{feff}')).with_context(|| format!("cannot read {}", path.display()))
}
