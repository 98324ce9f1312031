//! Turns sentences into vectors with a pretrained encoder, and compares them.

mod bert;
#[path = "../shared/hub.rs"]
mod hub;
mod sentences;
#[path = "../shared/tensors.rs"]
mod tensors;

use std::io::Write;

use anyhow::Result;
use clap::Parser;
use sentences::{Embedded, Embedder};

/// Prints each sentence after its cosine similarities to all of them.
#[derive(Parser)]
#[command(after_help = "Downloads follow HF_HOME, HF_HUB_CACHE, HF_HUB_OFFLINE, HF_TOKEN and HF_ENDPOINT.")]
struct Args {
    /// A BERT model on the Hugging Face hub, or a folder with config.json, tokenizer.json and safetensors weights
    #[arg(long, value_name = "NAME_OR_FOLDER", default_value = "sentence-transformers/all-MiniLM-L6-v2")]
    model: String,
    /// Prints each sentence's vector instead, as a line of JSON
    #[arg(long)]
    vectors: bool,
    #[arg(required = true)]
    sentences: Vec<String>,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let embedder = Embedder::open(&hub::Repository::open(&args.model)?)?;
    let Embedded { vectors, cut } = embedder.embed(&args.sentences)?;
    for position in cut {
        eprintln!("only the first {} tokens of sentence {} count", embedder.limit, position + 1);
    }
    let rows = if args.vectors { vectors } else { vectors.matmul(vectors.transpose()) };
    let mut stdout = std::io::stdout();
    for (position, sentence) in args.sentences.iter().enumerate() {
        let row = rows.i(position).to_vec::<f32>()?;
        if args.vectors {
            writeln!(stdout, "{}", serde_json::to_string(&row)?)?;
        } else {
            row.iter().try_for_each(|similarity| write!(stdout, "{similarity:6.3} "))?;
            writeln!(stdout, " {sentence}")?;
        }
    }
    Ok(())
}
