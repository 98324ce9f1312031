//! `jit` and `#[trace]`.

mod attribute;
mod background;
mod cache;
mod donation;
mod failures;
mod observing;
mod programs;
mod promotion;
mod reads;
mod rehearsal;
mod sizes;
mod threads;

use tracewright::prelude::*;

fn ones(len: usize) -> Tensor {
    Tensor::ones([len], DType::F32)
}

/// The stats of the `#[trace]` functions whose paths contain `name`.
fn stats_of(name: &str) -> Vec<tracewright::Stats> {
    tracewright::report().functions().filter(|(path, _)| path.contains(name)).map(|(_, stats)| stats).collect()
}

/// How many programs had to be made, wherever they came from.
fn programs(stats: tracewright::Stats) -> u64 {
    stats.compiles + stats.disk_hits
}
