//! tracewright's side of `race/race.py`: `cargo bench --bench race -- [--eager | --lazy | --ir] [WORKLOAD...]`.

mod workloads;

use tracewright::prelude::*;
use workloads::RACE;
use workloads::timing::report;
use workloads::wider::WIDER;

fn main() -> tracewright::Result<()> {
    let (flags, names): (Vec<String>, Vec<String>) = std::env::args().skip(1).partition(|arg| arg.starts_with('-'));
    let mode =
        ["eager", "lazy", "ir"].into_iter().find(|mode| flags.contains(&format!("--{mode}"))).unwrap_or("traced");
    let is_named = |name: &str| names.iter().any(|named| named == name);
    for workload in RACE
        .iter()
        .chain(WIDER.iter().filter(|_| !names.is_empty()))
        .filter(|workload| names.is_empty() || is_named(workload.name))
    {
        let ((params, data), eager) = ((workload.inputs)(), workload.eager);
        let check = |outputs: &Vec<Tensor>| workload.check(&params, outputs);
        match mode {
            "eager" => report(mode, workload.name, || ready(eager(&params, &data)), check),
            "lazy" => report(mode, workload.name, || workloads::lazily(eager, &params, &data), check),
            "ir" => println!(
                "{}",
                jit(move |(p, x): (Vec<_>, Vec<_>)| eager(&p, &x)).lower(&(params, data))?.optimized_ir()?
            ),
            _ => report(mode, workload.name, || ready((workload.traced)(&params, &data)), check),
        }
    }
    for (name, pipeline) in workloads::data::PIPELINES {
        if mode == "traced" && (names.is_empty() || is_named(name)) {
            let data = pipeline();
            report(mode, name, || workloads::data::epoch(&data), |last| workloads::squared(last));
        }
    }
    Ok(())
}

/// On an accelerator a call returns before its results are computed.
fn ready(results: Vec<Tensor>) -> Vec<Tensor> {
    results[0].wait().expect("the call succeeds");
    results
}
