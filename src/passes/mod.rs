//! Graph to graph: simplifying, rewriting loops, fusing, and choosing what the native kernels run.
//!
//! No pass changes what a program does with NaN, infinities or signed zeros, and none lowers precision.

mod algebra;
pub(crate) mod checks;
mod fences;
mod fuse;
mod layout;
mod loops;
mod offload;
mod plain;
mod regroup;
mod simplify;
#[cfg(test)]
mod tests;
pub(crate) mod views;

use crate::base::{Result, config};
use crate::ir::Graph;
pub(crate) use fences::fenced;
pub(crate) use fuse::Folding;
use fuse::LONGEST_FUSION;

/// What a graph will run on.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Target {
    /// Any StableHLO compiler.
    Portable,
    /// XLA on the host, which can call the native kernels.
    Native,
}

/// A graph with the same inputs and outputs that runs faster.
pub(crate) fn optimize(graph: &Graph, target: Target) -> Result<Graph> {
    let mut graph = graph.pruned();
    let mut run = |name: &str, pass: &dyn Fn(&Graph) -> Result<Graph>| {
        graph = pass(&graph)?;
        if cfg!(debug_assertions) {
            graph.verify(name);
        }
        Ok::<bool, crate::base::Error>(graph.nodes().any(|node| node.op.nested().is_some()))
    };
    if !config()?.rewrites {
        if target == Target::Native {
            run("inline", &simplify::inline)?;
        }
    } else if run("simplify", &simplify::run)? {
        // Moving work out of a loop leaves operands and results that only the second round finds unused.
        for _ in 0..2 {
            run("loops", &loops::run)?;
            run("simplify", &simplify::run)?;
        }
    }
    if target == Target::Native {
        run("fuse", &fuse::run)?;
        run("offload", &offload::run)?;
    } else if config()?.rewrites {
        run("plain", &plain::run)?;
        run("simplify", &simplify::run)?;
        run("fuse", &fuse::run)?;
    }
    Ok(graph)
}
