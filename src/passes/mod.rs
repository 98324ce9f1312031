//! Graph to graph: simplifying, rewriting for a target, and fusing.

use crate::base::Result;
use crate::ir::Graph;

/// What a graph will run on.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Target {
    /// Any StableHLO compiler.
    Portable,
    /// XLA on the host, which can call the native kernels.
    Native,
}

/// A graph with the same inputs and outputs that runs faster.
pub(crate) fn optimize(graph: &Graph, _target: Target) -> Result<Graph> {
    Ok(graph.pruned())
}
