//! Where a graph's program runs, and where its results go.

use crate::base::{Placement, Result};
use crate::ir::{Graph, Stage, replay};
use crate::ops::{Id, Place};

/// The first mesh that any value is on, else the first device, else the host.
pub(super) fn of(graph: &Graph) -> Placement {
    let placements = || (0..graph.value_count() as u32).map(|value| &graph.ty(Id(value)).placement);
    let mesh = placements().find(|placement| matches!(placement, Placement::Sharded(_)));
    mesh.or_else(|| placements().find(|&placement| *placement != Placement::Host))
        .map_or(Placement::Host, Placement::whole)
}

/// `optimized` with its outputs where those of `traced` are. Rewriting an op can change where its result would be.
pub(super) fn restore_outputs(optimized: Graph, traced: &Graph) -> Result<Graph> {
    let wanted = traced.output_types();
    if optimized.output_types() == wanted {
        return Ok(optimized);
    }
    let at = traced.nodes().next_back().map_or(std::panic::Location::caller(), |node| node.at);
    Graph::build(optimized.input_types(), |builder, inputs| {
        let mut outputs = replay(&optimized, builder, inputs.iter().copied())?;
        for (output, ty) in outputs.iter_mut().zip(wanted).filter(|(output, ty)| builder.ty(&**output) != *ty) {
            *output = builder.primitive(&Place(ty.placement), &[output], at)?[0];
        }
        Ok(outputs)
    })
}
