//! Continues a text with a model of the Llama family, printing each token as it comes.

#[path = "../shared/hub.rs"]
mod hub;
mod load;
mod model;
mod settings;
#[path = "../shared/tensors.rs"]
mod tensors;

use std::io::Write;
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use clap::Parser;
use tokenizers::Tokenizer;
use tracewright::nn;
use tracewright::prelude::*;

/// Continues a text with a Llama, Mistral or Qwen2 model. The text goes to stdout and the speed to stderr.
#[derive(Parser)]
#[command(after_help = "The prompt is taken as it is: for a chat, write the model's own markers into it.\n\
    Downloads follow HF_HOME, HF_HUB_CACHE, HF_HUB_OFFLINE, HF_TOKEN and HF_ENDPOINT.")]
struct Args {
    /// A model on the Hugging Face hub, or a folder with config.json, tokenizer.json and safetensors weights
    #[arg(long, value_name = "NAME_OR_FOLDER", default_value = "HuggingFaceTB/SmolLM2-135M-Instruct")]
    model: String,
    /// How the weights are kept in memory. Narrower ones are faster, and integers are less exact
    #[arg(long, value_enum, default_value = "f32")]
    weights: load::Width,
    /// How many tokens to add, unless the model ends the text first
    #[arg(long, value_name = "N", default_value_t = 64)]
    tokens: usize,
    /// Draws tokens at this temperature, instead of taking the likeliest
    #[arg(long, value_name = "T")]
    temperature: Option<f64>,
    /// Draws only from so many of the likeliest tokens
    #[arg(long, value_name = "K", default_value_t = 50, requires = "temperature")]
    top_k: usize,
    /// Draws only from the likeliest tokens that together have this probability
    #[arg(long, value_name = "P", default_value_t = 1.0, requires = "temperature")]
    top_p: f64,
    /// The same seed gives the same draws
    #[arg(long, default_value_t = 0, requires = "temperature")]
    seed: u64,
    /// The start of the text
    prompt: String,
}

impl Args {
    fn choose(&self, logits: &Tensor, position: usize) -> Result<u32> {
        let token = catch(|| match self.temperature {
            None => logits.argmax(-1),
            Some(temperature) => {
                let likeliest = nn::top_p_logits(&nn::top_k_logits(&(logits / temperature), self.top_k), self.top_p);
                Key::new(self.seed).fold_in(position as u32).categorical(&likeliest, -1)
            }
        })?;
        Ok(token.cast(DType::U32).item()?)
    }
}

fn main() -> Result<()> {
    let args = Args::parse();
    ensure!(args.temperature.is_none_or(|t| t > 0.0 && t.is_finite()), "the temperature must be above 0");
    let repository = hub::Repository::open(&args.model)?;
    let settings = settings::Settings::read(&repository.file("config.json")?)?;
    let path = repository.file("tokenizer.json")?;
    let mut tokenizer =
        Tokenizer::from_file(&path).map_err(|error| anyhow!("cannot read {}: {error}", path.display()))?;
    // A tokenizer that was saved with these would change the prompt without a word.
    tokenizer.with_padding(None).with_truncation(None).map_err(anyhow::Error::from_boxed)?;
    let mut input = tokenizer.encode(&*args.prompt, true).map_err(anyhow::Error::from_boxed)?.get_ids().to_vec();
    ensure!(!input.is_empty(), "the prompt is empty");
    ensure!(
        input.iter().all(|&id| (id as usize) < settings.vocab_size),
        "the tokenizer has tokens that the model lacks"
    );
    let length = settings.length(input.len(), args.tokens)?;
    let model = load::model(&repository.weights()?, &settings, args.weights)?;

    // Texts of similar lengths then share their compiled programs.
    let mut caches = model.caches(1, length.next_multiple_of(256));
    let mut text = tokenizer.decode_stream(false);
    // Whether a token begins with a space can depend on what it follows.
    for &token in &input {
        text.step(token).map_err(anyhow::Error::from_boxed)?;
    }
    let mut stdout = std::io::stdout();
    let mut arrivals = Vec::new();
    write!(stdout, "{}", args.prompt)?;
    for position in 0..args.tokens {
        stdout.flush()?;
        let logits = model::step(&model, &mut caches, &Tensor::from_slice(&input, [1, input.len()]))?;
        let token = args.choose(&logits, position)?;
        if settings.eos_token_id.as_ref().is_some_and(|ends| ends.contains(token)) {
            break;
        }
        // A token can end inside a character, which is then printed with a later one.
        write!(stdout, "{}", text.step(token).map_err(anyhow::Error::from_boxed)?.unwrap_or_default())?;
        arrivals.push(Instant::now());
        input = vec![token];
    }
    writeln!(stdout)?;
    // The first two tokens wait for the two compiles.
    if let [_, second, .., last] = arrivals[..] {
        eprintln!("{:.1} tokens/s", (arrivals.len() - 2) as f64 / (last - second).as_secs_f64());
    }
    Ok(())
}
