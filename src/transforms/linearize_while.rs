//! Splitting a `while_loop` into one that also counts its steps, and a `TapedWhile`.
//!
//! Nothing can be stacked for an unknown number of steps, so the only residuals are the loop's operands and that count.

use super::linearize::{Linearized, with_zeros};
use super::reach::Mark;
use super::{chosen, count};
use crate::base::{DType, Location, Result, TensorType};
use crate::ir::{Builder, Form, Graph, Nested, Stage, refs, replay};
use crate::ops::Id;

pub(super) fn linearize(
    op: &Nested,
    carries: usize,
    types: &[TensorType],
    given: &[bool],
    at: Location,
) -> Result<Linearized> {
    let [test, step] = [&op.bodies[0], &op.bodies[1]];
    let counter = TensorType::new(DType::I64, &[]);
    let forward = Graph::build(types.to_vec(), |builder, args| {
        let run = |body: &Graph, builder: &Builder, state: &[Id], constants: &[Id]| {
            replay(body, builder, [&state[..carries], constants].concat())
        };
        let counted = |builder: &Builder, state: &[Id], constants: &[Id]| {
            let taken = builder.compute(&[&state[carries]], at, |_, x| x[0] + 1.0);
            Ok([run(step, builder, state, constants)?, vec![taken]].concat())
        };
        let init = [&args[..carries], &[builder.zeros(&counter, at)]].concat();
        let goes_on = |builder: &Builder, state: &[Id], constants: &[Id]| run(test, builder, state, constants);
        let last = builder.while_loop(&init, &args[carries..], goes_on, counted, at)?;
        Ok([&last[..carries], args, &last[carries..]].concat())
    })?;

    let (active, active_outputs) = Mark::Tangent.through(op, given.to_vec());
    let split = Linearized::of(step, &active)?.giving(&active_outputs, at)?;
    let without_effects = step.extract(step.inputs(), step.outputs());
    let taped = Form::TapedWhile { carries }.with([split.linear.clone(), split.residual_graph(), without_effects]);
    let linear = Graph::build([&chosen(types, given), types, &[counter]].concat(), |builder, inputs| {
        let (tangents, known) = inputs.split_at(count(given));
        let tangents = with_zeros(builder, tangents, types, [given, &active], at);
        Ok(builder.nested(&taped, &refs(&[&tangents, known].concat()), at)?.into_vec())
    })?;
    Ok(Linearized { forward, linear, active_outputs })
}
