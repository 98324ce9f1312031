//! tracewright's side of `race/race.py --models`: `cargo bench --bench models -- WORKLOAD [TEXT | FOLDER]`.
//!
//! One process runs one workload, so that its peak of memory is that workload's.

#[path = "../../examples/embed/bert.rs"]
#[allow(dead_code, reason = "the example uses more of it")]
mod bert;
mod convolutions;
#[path = "../../examples/shared/hub.rs"]
mod hub;
mod language;
#[path = "../../examples/llama"]
#[allow(dead_code, reason = "the example uses more of it")]
mod llama {
    pub mod load;
    pub mod model;
    pub mod settings;
}
mod resnet;
#[path = "../../examples/shared/tensors.rs"]
mod tensors;
#[path = "../../../benches/workloads/mod.rs"]
mod workloads;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail};
use hub::Repository;
use language::Language;
use tracewright::nn;
use tracewright::prelude::*;
use tracewright_onnx::Model;
use workloads::inputs::{fill, indices};
use workloads::squared;

fn main() -> Result<()> {
    let args = Vec::from_iter(std::env::args().skip(1).filter(|arg| !arg.starts_with('-')));
    let Some(workload) = args.first() else {
        println!("race/race.py --models runs this benchmark");
        return Ok(());
    };
    // This loads the plugin, which would otherwise count towards the first call.
    jit(|x: Tensor| x + 1.0).try_call(Tensor::from(1.0))?.wait()?;
    match workload.split_once('-').unwrap_or_default() {
        ("decode", width) => Language::load(width)?.decode(workload)?,
        ("prefill", width) => Language::load(width)?.prefill(workload),
        ("perplexity", width) => {
            Language::load(width)?.perplexity(workload, args.get(1).context("it needs a text")?.as_ref())?
        }
        ("minilm", size) => {
            let (batch, time) = size.split_once('x').context("the size is BATCHxTIME")?;
            let repository = Repository::open("sentence-transformers/all-MiniLM-L6-v2")?;
            let model =
                bert::Bert::load(&repository.weights()?, &bert::Settings::read(&repository.file("config.json")?)?)?;
            let tokens = indices(1, 30_522, &[batch.parse()?, time.parse()?]);
            let real = Tensor::ones(tokens.shape(), DType::Bool);
            report(workload, || bert::encode(&model, &tokens, &real));
        }
        ("resnet18", batch) => {
            let model = resnet::load(&Repository::open("timm/resnet18.a1_in1k")?.weights()?)?;
            let images = fill(1, 1.0, &[batch.parse()?, 3, 224, 224]);
            report(workload, || resnet::classify(&model, &images));
        }
        ("conv", name) => report(workload, convolutions::workload(name).context("there are no such layers")?),
        ("onnx", _) => imported(workload, args.get(1).context("it needs the folder of race/imported.py")?.as_ref())?,
        ("attention", "forward") => attention(workload, |qkv| vec![attend(qkv)])?,
        ("attention", "backward") => attention(workload, attention_gradients)?,
        _ => bail!("there is no workload {workload}"),
    }
    Ok(())
}

fn report(workload: &str, call: impl FnMut() -> Tensor) {
    let check = |result: &Tensor| squared(std::slice::from_ref(result));
    println!("{{{}}}", workloads::timing::row("traced", workload, call, check));
}

fn imported(workload: &str, folder: &Path) -> Result<()> {
    #[trace]
    fn run(model: &Model, inputs: &BTreeMap<String, Tensor>) -> tracewright::Result<BTreeMap<String, Tensor>> {
        model.forward(inputs)
    }
    let model = Model::load(folder.join("model.onnx"))?;
    let inputs = tracewright::io::read_safetensors(folder.join("inputs.safetensors"))?;
    report(workload, || run(&model, &inputs).expect("the model runs")[&model.outputs()[0].name].clone());
    Ok(())
}

#[trace]
fn attend(qkv: &[Tensor]) -> Tensor {
    nn::attention(&qkv[0], &qkv[1], &qkv[2], Some(&nn::causal_mask(qkv[0].dim(-2))))
}

#[trace]
fn attention_gradients(qkv: &[Tensor]) -> Vec<Tensor> {
    grad(|qkv: &Vec<Tensor>| attend(qkv).square().sum(..), &qkv.to_vec())
}

/// Also reports by how much the first call, its compile included, raised the peak of memory beyond its results.
fn attention(workload: &str, call: impl Fn(&[Tensor]) -> Vec<Tensor>) -> Result<()> {
    let qkv = [1, 2, 3].map(|tag| fill(tag, 2.0, &[1, 9, 4096, 64]));
    std::fs::write("/proc/self/clear_refs", "5").context("cannot reset the peak of memory")?;
    let before = peak_bytes()?;
    let results = call(&qkv);
    let extra = (peak_bytes()? - before).saturating_sub(results.iter().map(|result| 4 * result.size()).sum());
    let row = workloads::timing::row("traced", workload, || call(&qkv), |results| squared(results));
    println!(r#"{{{row}, "extra_bytes": {extra}}}"#);
    Ok(())
}

fn peak_bytes() -> Result<usize> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("the system gives no peak")?;
    Ok(peak.trim_end_matches("kB").trim().parse::<usize>()? << 10)
}
