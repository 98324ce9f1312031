//! Reverse mode for `scan`: one scan that also stacks residuals, and one that runs the other way.

use super::adjoint::Adjoint;
use super::reach::Mark;
use super::{chosen, count};
use crate::base::{Location, Result, TensorType};
use crate::ir::{Form, Graph, Nested, Scan, Stage, refs, replay};
use crate::ops::Id;

pub(super) fn adjoint(op: &Nested, scan: Scan, types: &[TensorType], given: &[bool], at: Location) -> Result<Adjoint> {
    let (active, active_outputs) = Mark::Tangent.through(op, given.to_vec());
    let step = Adjoint::of(op.body(), &active, &active_outputs, at)?;
    let residuals = Residuals::of(&step, scan);
    let forward = forward(&step, scan, &residuals, types, at)?;

    let results = forward.output_types();
    let (outputs, known) = results.split_at(active_outputs.len());
    let (carries, sequences) = (count(&active[..scan.carries]), count(&active[scan.carries..scan.constants()]));
    let totals = chosen(&types[scan.constants()..], &active[scan.constants()..]);
    let body = backward_step(&step, &residuals, carries, &totals, at)?;
    let backward = Graph::build([known, &chosen(outputs, &active_outputs)].concat(), |builder, inputs| {
        let (known, cotangents) = inputs.split_at(known.len());
        let (per_step, fixed) = known.split_at(known.len() - residuals.fixed.len());
        let zeros: Vec<Id> = totals.iter().map(|ty| builder.zeros(ty, at)).collect();
        let args = [&cotangents[..carries], &zeros, per_step, &cotangents[carries..], fixed].concat();
        let carried = carries + totals.len();
        let reversed =
            Scan { carries: carried, sequences: args.len() - carried - fixed.len(), reverse: !scan.reverse, ..scan };
        let mut shares = builder.nested(&Form::Scan(reversed).with([body]), &refs(&args), at)?;
        shares[carries..].rotate_right(sequences);
        // A carry may be active only from the second step on.
        Ok(chosen(&shares, &chosen(given, &active)))
    })?;
    Ok(Adjoint { forward, backward, active_outputs })
}

/// A step's residuals, by where the backward scan gets them.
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
    fn of(step: &Adjoint, scan: Scan) -> Self {
        let (mut residuals, varying) = (Self::default(), step.forward.varying(scan.constants()));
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
fn forward(step: &Adjoint, scan: Scan, residuals: &Residuals, types: &[TensorType], at: Location) -> Result<Graph> {
    let (graph, outputs) = (&step.forward, &step.forward.outputs()[..step.active_outputs.len()]);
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
        results.extend(replay(&fixed, builder, args[scan.constants()..].to_vec())?);
        Ok(results)
    })
}

/// The backward scan's body. It carries the carries' cotangents and the constants' `totals`, and gives the sequences'.
fn backward_step(
    step: &Adjoint,
    residuals: &Residuals,
    carries: usize,
    totals: &[TensorType],
    at: Location,
) -> Result<Graph> {
    let (cotangents, per_step) = (step.cotangent_types(), [&residuals.stacked[..], &residuals.entries].concat());
    let types = |values: &[Id]| step.forward.types(values);
    let inputs =
        [&cotangents[..carries], totals, &types(&per_step), &cotangents[carries..], &types(&residuals.fixed)].concat();
    Graph::build(inputs, |builder, inputs| {
        let (carried, rest) = inputs.split_at(carries);
        let (sums, rest) = rest.split_at(totals.len());
        let (varying, rest) = rest.split_at(per_step.len());
        let (arriving, fixed) = rest.split_at(cotangents.len() - carries);
        let named: Vec<(&Id, &Id)> = per_step.iter().zip(varying).chain(residuals.fixed.iter().zip(fixed)).collect();
        let known = step
            .residuals()
            .iter()
            .filter_map(|residual| named.iter().find(|pair| pair.0 == residual))
            .map(|pair| pair.1);
        let mut shares = replay(&step.backward, builder, known.chain(carried).chain(arriving).copied())?;
        shares[carries..].rotate_right(totals.len());
        for (share, sum) in shares[carries..].iter_mut().zip(sums) {
            *share = builder.compute(&[sum, share], at, |_, terms| terms[0] + terms[1]);
        }
        Ok(shares)
    })
}
