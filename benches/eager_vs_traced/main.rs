//! The same code run eagerly, lazily and traced, side by side: `cargo bench --bench eager_vs_traced [WORKLOAD...]`.

mod encoder;
mod ordinary;
mod sizes;
#[path = "../workloads/mod.rs"]
mod workloads;

use tracewright::prelude::*;
use workloads::inputs::fill;
use workloads::timing::medians;
use workloads::{RACE, Workload, lazily, squared};

/// How many inputs each workload goes through.
const VARIANTS: usize = 16;

fn main() -> tracewright::Result<()> {
    let mut config = Config::from_env()?;
    config.cache_megabytes = 0;
    config.install()?;
    // This loads the plugin, which would otherwise count towards one workload's first call.
    jit(|x: Tensor| x + 1.0).try_call(Tensor::from(1.0))?.wait()?;

    let names: Vec<String> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let is_chosen = |name: &str| names.is_empty() || names.iter().any(|named| named == name);
    println!("| Workload | Eager, us | Lazy, us | Traced, us | Lazy / eager | Traced / eager | Lazy / traced |");
    println!("|---|--:|--:|--:|--:|--:|--:|");
    ordinary::LOOPS.iter().chain(&RACE).filter(|workload| is_chosen(workload.name)).for_each(compare_modes);
    if is_chosen("sizes") {
        sizes::compare_cold_and_warm();
    }
    if is_chosen("buckets") {
        sizes::compare_buckets()?;
    }
    Ok(())
}

fn compare_modes(workload: &Workload) {
    let (params, data) = (workload.inputs)();
    // What a function reads must differ from call to call, as it does in use.
    let vary = |x: &Tensor, tag: usize| match x.dtype() {
        DType::F32 => x * (fill(100 + tag, 0.01, x.shape()) + 1.0),
        _ => x.clone(),
    };
    let variants = Vec::from_iter((0..VARIANTS).map(|tag| [&[vary(&data[0], tag)], &data[1..]].concat()));
    let modes: [&dyn Fn(usize) -> Vec<Tensor>; 3] = [
        &|call| (workload.eager)(&params, &variants[call % VARIANTS]),
        &|call| lazily(workload.eager, &params, &variants[call % VARIANTS]),
        &|call| (workload.traced)(&params, &variants[call % VARIANTS]),
    ];
    let [eager, lazy, traced] = medians(modes).map(|seconds| seconds * 1e6);
    let [expected, others @ ..] = modes.map(|call| squared(&call(0)));
    let agrees = |check: &f64| (check - expected).abs() <= 1e-3 * expected.abs();
    assert!(others.iter().all(agrees), "{}: {others:?} should be {expected}", workload.name);
    let ratios = [lazy / eager, traced / eager, lazy / traced].map(|ratio| format!("{ratio:.2}")).join(" | ");
    println!("| {} | {eager:.1} | {lazy:.1} | {traced:.1} | {ratios} |", workload.name);
}
