//! Trains a small transformer on the characters of a text, with checkpoints, a loss curve and a sample.

#[path = "../gpt2/model.rs"]
mod model;
mod plot;
mod training;

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use indicatif::ProgressBar;
use tracewright::io;
use tracewright::prelude::*;
use training::{CONTEXT, Training};

/// Trains a small transformer on the first 90% of a text, validates it on the rest, and writes some text of its own.
#[derive(Parser)]
struct Args {
    /// A UTF-8 text
    text_file: PathBuf,
    /// Training steps in the whole run
    #[arg(long, default_value = "1000")]
    steps: NonZeroUsize,
    /// The folder for checkpoint.safetensors and loss.svg
    #[arg(long, value_name = "FOLDER", default_value = "char_gpt_output")]
    output: PathBuf,
    /// Steps between checkpoints
    #[arg(long, value_name = "STEPS", default_value = "100")]
    save_every: NonZeroUsize,
    /// Stop at this step, leaving a checkpoint to resume from
    #[arg(long, value_name = "STEP")]
    stop_at: Option<usize>,
    /// Go on from the checkpoint in the output folder, with the same losses as a run that never stopped
    #[arg(long)]
    resume: bool,
    /// Chooses the starting weights, the batches and the sample
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let name = args.text_file.display();
    let text: Vec<char> =
        std::fs::read_to_string(&args.text_file).with_context(|| format!("cannot read {name}"))?.chars().collect();
    let least = 10 * (CONTEXT + 1);
    ensure!(text.len() >= least, "{name} has {} characters, and training takes at least {least}", text.len());
    let alphabet = Vec::from_iter(BTreeSet::from_iter(text.iter().copied()));
    let ids = text.iter().map(|c| alphabet.partition_point(|other| other < c) as i32).collect();
    let (ids, split) = (Tensor::from_vec(ids, [text.len()]), text.len() - text.len() / 10);
    let (train_ids, validation_ids) = (ids.i(..split), ids.i(split..));

    let steps = args.steps.get();
    let [training_key, sample_key] = Key::new(args.seed).split();
    let mut training = Training::new(&training_key, alphabet.len(), steps);
    let checkpoint = args.output.join("checkpoint.safetensors");
    let metadata =
        BTreeMap::from([("alphabet".into(), String::from_iter(&alphabet)), ("steps".into(), steps.to_string())]);
    if args.resume {
        let saved = io::read_metadata(&checkpoint)?;
        ensure!(saved == metadata, "{} is from a run with another text or --steps: {saved:?}", checkpoint.display());
        training = io::load_like(&checkpoint, &training)?;
    }
    std::fs::create_dir_all(&args.output).with_context(|| format!("cannot make {}", args.output.display()))?;

    let (done, stop) = (training.losses()?.len(), args.stop_at.unwrap_or(steps).min(steps));
    let (progress, start) = (ProgressBar::new(stop as u64).with_position(done as u64), Instant::now());
    for step in done + 1..=stop {
        let loss = training.step(&train_ids).item::<f32>()?;
        progress.inc(1);
        if step % args.save_every == 0 || step == stop {
            io::save_with_metadata(&checkpoint, &training, &metadata)?;
            progress.suspend(|| println!("step {step:>5}/{steps}  loss {loss:.6}  {:.1?}", start.elapsed()));
        }
    }
    progress.finish_and_clear();

    let validation_loss = training.validate(&validation_ids)?;
    let curve = args.output.join("loss.svg");
    plot::losses(&curve, &training.losses()?, validation_loss)
        .with_context(|| format!("cannot write {}", curve.display()))?;
    let sample = training.sample(&validation_ids.i(..CONTEXT), 300, &sample_key)?;
    println!("\n{}\n", String::from_iter(sample.into_iter().map(|id| alphabet[id])));
    println!("loss curve: {}", curve.display());
    println!("validation loss: {validation_loss:.4} nats a character");
    Ok(())
}
