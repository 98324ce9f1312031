//! Continues a text with a pretrained GPT-2, printing each token as it comes.

mod decode;
#[path = "../shared/hub.rs"]
mod hub;
mod load;
mod model;

use std::io::Write;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};
use clap::Parser;
use tokenizers::Tokenizer;

/// Continues a text with the likeliest tokens of a GPT-2 model. The text goes to stdout and the speed to stderr.
#[derive(Parser)]
#[command(after_help = "Downloads follow HF_HOME, HF_HUB_CACHE, HF_HUB_OFFLINE, HF_TOKEN and HF_ENDPOINT.")]
struct Args {
    /// A model on the Hugging Face hub, or a folder with config.json, tokenizer.json and model.safetensors
    #[arg(long, value_name = "NAME_OR_FOLDER", default_value = "distilbert/distilgpt2")]
    model: String,
    /// How many tokens to add, unless the model ends the text first
    #[arg(long, value_name = "N", default_value_t = 32)]
    tokens: usize,
    /// The start of the text
    prompt: String,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let repository = hub::Repository::open(&args.model)?;
    let settings = load::settings(&repository.file("config.json")?)?;
    let path = repository.file("tokenizer.json")?;
    let tokenizer = Tokenizer::from_file(&path).map_err(|error| anyhow!("cannot read {}: {error}", path.display()))?;
    let mut input = tokenizer.encode(&*args.prompt, false).map_err(anyhow::Error::from_boxed)?.get_ids().to_vec();
    if input.is_empty() {
        input.push(settings.eos_token_id.context("the prompt is empty")?);
    }
    ensure!(
        input.iter().all(|&id| (id as usize) < settings.vocab_size),
        "the tokenizer has tokens that the model lacks"
    );
    let (length, limit) = (input.len().saturating_add(args.tokens), settings.n_positions);
    ensure!(length <= limit, "{} tokens of prompt and {} more are over the model's {limit}", input.len(), args.tokens);
    let model = load::model(&repository.weights()?, &settings)?;

    let (mut decoder, mut text) = (decode::Decoder::new(&model, length), tokenizer.decode_stream(false));
    let (mut stdout, mut arrivals) = (std::io::stdout(), Vec::new());
    write!(stdout, "{}", args.prompt)?;
    for _ in 0..args.tokens {
        stdout.flush()?;
        let (token, _logits) = decoder.feed(&input)?;
        if Some(token) == settings.eos_token_id {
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
        let speed = (arrivals.len() - 2) as f64 / (last - second).as_secs_f64();
        let stats = tracewright::stats();
        eprintln!("{speed:.1} tokens/s; {} programs compiled, {} loaded from disk", stats.compiles, stats.disk_hits);
    }
    Ok(())
}
