//! SmolLM2 with weights of one width: decoding, a prompt, and perplexity.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::json;
use tokenizers::Tokenizer;
use tracewright::nn;
use tracewright::prelude::*;

use crate::hub::Repository;
use crate::llama::model::{Llama, step};
use crate::llama::{load, settings};
use crate::workloads::inputs::indices;
use crate::workloads::limits::{Stream, peak_bandwidth};
use crate::workloads::timing::timed;

const MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
const PROMPT: &str = "The three laws of motion that Newton published in 1687 say that";
const DECODED: usize = 64;
const PREFILLED: usize = 128;
/// Far more than is used, which must not matter.
const CAPACITY: usize = 2048;
/// Perplexity is over so many windows of so many tokens from the start of the text.
const WINDOWS: [usize; 2] = [16, 512];

pub struct Language {
    model: Llama,
    tokenizer: Tokenizer,
}

impl Language {
    pub fn load(width: &str) -> Result<Self> {
        let repository = Repository::open(MODEL)?;
        let settings = settings::Settings::read(&repository.file("config.json")?)?;
        let width = clap::ValueEnum::from_str(width, false).map_err(anyhow::Error::msg)?;
        let tokenizer = Tokenizer::from_file(repository.file("tokenizer.json")?).map_err(anyhow::Error::from_boxed)?;
        Ok(Self { model: load::model(&repository.weights()?, &settings, width)?, tokenizer })
    }

    fn encode(&self, text: &str) -> Result<Vec<u32>> {
        Ok(self.tokenizer.encode(text, true).map_err(anyhow::Error::from_boxed)?.get_ids().to_vec())
    }

    /// The median time for a token, choosing it included, over five texts after the one that compiles. The memory's
    /// bandwidth changes with the machine's other load, so it is measured after each.
    pub fn decode(&self, workload: &str) -> Result<()> {
        let mut caches = self.model.caches(1, CAPACITY);
        let mut texts = Vec::new();
        let mut seconds = Vec::new();
        let stream = Stream::new();
        let mut bandwidths = Vec::new();
        for _ in 0..6 {
            caches.iter_mut().for_each(|cache| cache.truncate(0));
            let mut input = self.encode(PROMPT)?;
            let mut text = Vec::new();
            for _ in 0..DECODED {
                let tokens = Tensor::from_slice(&input, [1, input.len()]);
                let (time, token) = timed(|| step(&self.model, &mut caches, &tokens)?.argmax(-1).item::<i64>());
                input = vec![token? as u32];
                text.push(input[0]);
                seconds.push(time);
            }
            texts.push(text);
            bandwidths.push(stream.bandwidth());
        }
        ensure!(texts.iter().all(|text| *text == texts[0]), "a truncated cache gave another text");
        let first_ms = seconds[1] * 1e3;
        let bytes: usize = self.model.tensors().iter().map(|tensor| tensor.size() * tensor.dtype().size()).sum();
        let row = json!({
            "peer": "traced", "workload": workload, "first_ms": first_ms, "median_us": median(&mut seconds[DECODED..]) * 1e6,
            "tokens": texts[0], "bytes": bytes, "bandwidth": median(&mut bandwidths[1..]), "peak_bandwidth": peak_bandwidth(),
        });
        println!("{row}");
        Ok(())
    }

    pub fn prefill(&self, workload: &str) {
        let tokens = indices(1, 49_152, &[1, PREFILLED]);
        let mut caches = self.model.caches(1, CAPACITY);
        let call = || {
            caches.iter_mut().for_each(|cache| cache.truncate(0));
            step(&self.model, &mut caches, &tokens).expect("the prompt fits")
        };
        crate::report(workload, call);
    }

    pub fn perplexity(&self, workload: &str, text: &Path) -> Result<()> {
        let [count, length] = WINDOWS;
        let text = String::from_iter(std::fs::read_to_string(text)?.chars().take(16 * count * length));
        let tokens = self.encode(&text)?;
        ensure!(tokens.len() >= count * length, "the text has fewer than {} tokens", count * length);
        let windows = tokens.chunks(length).take(count).map(|window| Tensor::from_slice(window, [1, length]));
        let losses = Tensor::stack(Vec::from_iter(windows.map(|window| loss(&self.model, &window))), 0);
        println!(
            "{}",
            json!({"peer": "traced", "workload": workload, "perplexity": losses.mean(..).exp().item::<f32>()?})
        );
        Ok(())
    }
}

fn median(values: &mut [f64]) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

#[trace]
fn loss(model: &Llama, tokens: &Tensor) -> Tensor {
    let logits = model.logits(&model.features(tokens, None).i((.., ..-1)));
    nn::cross_entropy(&logits, &tokens.i((.., 1..))).mean(..)
}
