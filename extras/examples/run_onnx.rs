//! Runs an ONNX model on the tensors of a safetensors file, and times the traced call. With the model alone, it describes it.
//!
//!     cargo run --release --example run_onnx -- MODEL.onnx [INPUTS.safetensors OUTPUTS.safetensors]

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use clap::Parser;
use tracewright::io;
use tracewright::prelude::*;
use tracewright_onnx::Model;

type Named = BTreeMap<String, Tensor>;

/// Runs an ONNX model, or describes it.
#[derive(Parser)]
struct Arguments {
    model: PathBuf,
    /// A safetensors file with a tensor for each of the model's inputs, under its name
    #[arg(requires = "outputs")]
    inputs: Option<PathBuf>,
    /// The safetensors file to write the outputs to
    outputs: Option<PathBuf>,
}

#[trace]
fn run(model: &Model, inputs: &Named) -> tracewright::Result<Named> {
    model.forward(inputs)
}

fn describe(model: &Model) {
    model.inputs().iter().for_each(|port| println!("input {port}"));
    model.outputs().iter().for_each(|port| println!("output {port}"));
    println!("weights: {} in {} tensors", model.weights.values().map(Tensor::size).sum::<usize>(), model.weights.len());
    println!("ops of opset {}:", model.opset());
    model.op_counts().iter().for_each(|(op, count)| println!("{count:7} {op}"));
}

/// The results of one call, and the microseconds that it took.
fn timed(model: &Model, inputs: &Named) -> Result<(Named, f64)> {
    let start = Instant::now();
    let outputs = run(model, inputs)?;
    // On an accelerator a call returns before its results are computed.
    outputs.values().try_for_each(|output| output.wait().map(drop))?;
    Ok((outputs, start.elapsed().as_secs_f64() * 1e6))
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let model = Model::load(&arguments.model)?;
    let Some((inputs, destination)) = arguments.inputs.zip(arguments.outputs) else {
        describe(&model);
        return Ok(());
    };
    let inputs = io::read_safetensors(inputs)?;
    let (outputs, first) = timed(&model, &inputs)?;
    io::save(destination, &outputs)?;
    outputs.iter().for_each(|(name, output)| println!("{name}: {}{:?}", output.dtype(), output.shape()));
    println!("first_ms: {:.1}", first / 1e3);

    let mut times = Vec::new();
    let start = Instant::now();
    while times.len() < 5 || start.elapsed().as_secs_f64() < 1.0 {
        times.push(timed(&model, &inputs)?.1);
    }
    times.sort_by(f64::total_cmp);
    println!("median_us: {:.0}", times[times.len() / 2]);
    Ok(())
}
