//! Splitting a `scan` into one that also stacks residuals, and one over tangents.

use super::linearize::{Linearized, with_zeros};
use super::reach::Mark;
use super::{chosen, count};
use crate::base::{Location, Result, TensorType};
use crate::ir::{Form, Graph, Nested, Scan, Stage, refs, replay};
use crate::ops::Id;

pub(super) fn linearize(
    op: &Nested,
    scan: Scan,
    types: &[TensorType],
    given: &[bool],
    at: Location,
) -> Result<Linearized> {
    let (active, active_outputs) = Mark::Tangent.through(op, given.to_vec());
    let step = Linearized::of(op.body(), &active)?.giving(&active_outputs, at)?;
    let residuals = Residuals::of(&step, scan);
    let forward = forward(&step, scan, &residuals, types, at)?;

    // Of both the tangents and the residuals, those that change from step to step come first.
    let varying_tangents = count(&active[..scan.constants()]);
    let varying_residuals = residuals.stacked.len() + residuals.entries.len();
    let arrange = |tangents: &[Id], known: &[Id]| {
        let tangents = tangents.split_at(varying_tangents);
        let known = known.split_at(varying_residuals);
        [tangents.0, known.0, tangents.1, known.1].concat()
    };
    let (tangents, known) = step.linear.inputs().split_at(count(&active));
    let input_of = |residual: &Id| Some(known[step.residuals().iter().position(|other| other == residual)?]);
    let by_kind = residuals.stacked.iter().chain(&residuals.entries).chain(&residuals.fixed);
    let body =
        step.linear.extract(&arrange(tangents, &Vec::from_iter(by_kind.filter_map(input_of))), step.linear.outputs());
    let carries = count(&active[..scan.carries]);
    let over_tangents = Scan { carries, sequences: varying_tangents - carries + varying_residuals, ..scan };

    let known_types = forward.types(&forward.outputs()[active_outputs.len()..]);
    let linear = Graph::build([chosen(types, given), known_types].concat(), |builder, inputs| {
        let (tangents, known) = inputs.split_at(count(given));
        // A carry may be active only from the second step on.
        let tangents = with_zeros(builder, tangents, types, [given, &active], at);
        Ok(builder.nested(&Form::Scan(over_tangents).with([body]), &refs(&arrange(&tangents, known)), at)?.into_vec())
    })?;
    Ok(Linearized { forward, linear, active_outputs })
}

/// A step's residuals, by where the linear scan gets them.
#[derive(Default)]
struct Residuals {
    /// Stacked by the forward scan.
    stacked: Vec<Id>,
    /// Entries of sequences, which are there already.
    entries: Vec<Id>,
    /// The same at every step, so made once.
    fixed: Vec<Id>,
}

impl Residuals {
    fn of(step: &Linearized, scan: Scan) -> Self {
        let mut residuals = Self::default();
        let varying = step.forward.varying(scan.constants());
        for &residual in step.residuals() {
            match () {
                () if !varying[residual.index()] => residuals.fixed.push(residual),
                () if step.forward.inputs()[scan.carries..].contains(&residual) => residuals.entries.push(residual),
                () => residuals.stacked.push(residual),
            }
        }
        residuals
    }
}

/// Gives the scan's results, and then the three kinds of residual.
fn forward(step: &Linearized, scan: Scan, residuals: &Residuals, types: &[TensorType], at: Location) -> Result<Graph> {
    let graph = &step.forward;
    let outputs = &step.forward.outputs()[..step.active_outputs.len()];
    let body = graph.extract_with_effects(graph.inputs(), &[outputs, &residuals.stacked].concat());
    let fixed = graph.extract(&graph.inputs()[scan.constants()..], &residuals.fixed);
    Graph::build(types.to_vec(), |builder, args| {
        let mut results = builder.nested(&Form::Scan(scan).with([body]), &refs(args), at)?.into_vec();
        results.extend(
            residuals
                .entries
                .iter()
                .filter_map(|entry| Some(args[graph.inputs().iter().position(|input| input == entry)?])),
        );
        match scan.length {
            // The checks of a body that never runs must not either.
            0 => results.extend(fixed.output_types().iter().map(|ty| builder.zeros(ty, at))),
            _ => results.extend(replay(&fixed, builder, args[scan.constants()..].to_vec())?),
        }
        Ok(results)
    })
}
