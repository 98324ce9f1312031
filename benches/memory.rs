//! Measures resident memory while loading a checkpoint, over 10,000 training steps and after concurrent calls, and fails
//! past the limits.

use std::process::Command;
use std::sync::Barrier;

use tracewright::nn::{self, BatchNorm, Linear};
use tracewright::optim::{self, Adam};
use tracewright::prelude::*;
use tracewright::{Result, io};

const STEPS: usize = 10_000;
const MIB: f64 = (1 << 20) as f64;

/// A size from the kernel's account of this process, in MiB.
fn memory(field: &str) -> Result<f64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix(field)).expect("Linux reports this field");
    Ok(line.trim_matches(|c: char| !c.is_ascii_digit()).parse::<f64>().expect("a number of KiB") / 1024.0)
}

fn load(path: &str) -> Result<()> {
    let tensors = io::read_safetensors(path)?;
    let (size, peak) = (std::fs::metadata(path)?.len() as f64 / MIB, memory("VmHWM:")?);
    println!(
        "loading {} tensors, {size:.0} MiB: the process peaks at {peak:.0} MiB, {:.2}x",
        tensors.len(),
        peak / size
    );
    assert!(peak <= 1.2 * size);
    Ok(())
}

type Model = (Linear, BatchNorm, Linear);

#[trace]
fn step(model: &mut Model, adam: &mut Adam<Model>, key: &Key, x: &Tensor, labels: &Tensor) -> Tensor {
    let loss = |model: &Model| {
        let mut model = model.clone();
        let hidden = nn::dropout(&model.1.train(&model.0.forward(x)).relu(), 0.1, &key.fold_in(adam.steps()));
        (nn::cross_entropy(&model.2.forward(&hidden), labels).mean(..), model)
    };
    let ((loss, moved), grads) = value_and_grad(loss, model);
    *model = moved;
    adam.step(model, &optim::clip_by_global_norm(&grads, 1.0), 1e-3 * optim::cosine_decay(adam.steps(), STEPS, 0.0));
    loss
}

fn train() -> Result<()> {
    let [a, b, data, noise] = Key::new(0).split();
    let mut model = (Linear::new(&a, 64, 256), BatchNorm::new(256), Linear::new(&b, 256, 10));
    let mut adam = Adam::new(&model);
    let x = data.normal([1024, 64], DType::F32);
    let batches =
        Dataset::from_slices((x.clone(), x.i((.., ..10)).argmax(1))).shuffle(0).batch(32).repeat(STEPS / 32 + 1);
    let mut resident = Vec::new();
    for (number, batch) in (1..=STEPS).zip(batches.iter()) {
        let (x, labels) = batch?;
        let loss = step(&mut model, &mut adam, &noise, &x, &labels);
        if number % 1000 == 0 {
            let (loss, now) = (loss.item::<f32>()?, memory("VmRSS:")?);
            println!("step {number:>5}: loss {loss:.4}, {now:.1} MiB resident");
            resident.push(now);
        }
    }
    let growth = resident[resident.len() - 1] - resident[0];
    println!("growth after step 1000: {growth:.2} MiB; {} trace of the step", stats().traces);
    assert!(growth < 2.0);
    Ok(())
}

/// Eight calls at once, each of which needs hundreds of MiB of working memory.
fn concurrent_calls() -> Result<()> {
    const CALLS: usize = 8;
    let attend = jit(|x: Tensor| x.matmul(x.transpose()).softmax(0).matmul(&x).sum(..));
    let x = Key::new(0).normal([6144, 4], DType::F32);
    let working = attend.lower(&x)?.temporary_bytes()? as f64 / MIB;
    attend.compile_for(|| x.clone())?;
    let (before, start) = (memory("VmRSS:")?, Barrier::new(CALLS));
    std::thread::scope(|scope| {
        for _ in 0..CALLS {
            scope.spawn(|| {
                start.wait();
                attend.call(x.clone())
            });
        }
    });
    let (peak, kept) = (memory("VmHWM:")? - before, memory("VmRSS:")? - before);
    println!("{CALLS} calls at once, of {working:.0} MiB each: {peak:.0} MiB at the peak, and {kept:.0} MiB kept");
    assert!(kept <= working + 128.0);
    Ok(())
}

fn main() -> Result<()> {
    if let [_, mode, path] = &Vec::from_iter(std::env::args())[..]
        && mode == "load"
    {
        return load(path);
    }
    train()?;
    concurrent_calls()?;
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("large.safetensors");
    io::save(&path, &Vec::from_iter([32, 16, 8, 4, 2, 1, 1].map(|rows| Tensor::ones([rows, 1 << 20], DType::F32))))?;
    // A process of its own has no earlier peak, and no freed memory to reuse.
    assert!(Command::new(std::env::current_exe()?).arg("load").arg(&path).status()?.success());
    Ok(())
}
