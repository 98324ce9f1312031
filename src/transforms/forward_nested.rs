//! Forward mode for ops that hold graphs: the same op, with each operand and result followed by its packed tangent.

use super::derivative::{Derivative, DerivativeType, pack, packed_types, unpack};
use super::forward::{Dual, Forward, Pair};
use super::linearize::Linearized;
use super::transpose::propagate;
use super::{chosen, custom_jvp, linear_solve};
use crate::base::{Location, Result, TensorType};
use crate::ir::{Builder, Form, Graph, Nested, Scan, Stage, refs, replay};

/// Applies `op` to operands of which some have tangents.
pub(super) fn apply<S: Stage>(
    op: &Nested,
    stage: &S,
    args: &[&Pair<S::Value>],
    at: Location,
) -> Result<Vec<Pair<S::Value>>> {
    if let Form::CustomVjp { .. } | Form::CustomJvp { .. } | Form::LinearSolve { .. } = op.form {
        let results = stage.nested(op, &Dual::primals(args), at)?;
        let tangents = match op.form {
            Form::CustomVjp { outputs, inputs, .. } => custom_tangents(op.body(), stage, &args[outputs..], inputs, at),
            Form::CustomJvp { outputs, inputs } => {
                custom_jvp::tangents(op.body(), stage, &results, &args[outputs..], inputs, at)
            }
            _ => linear_solve::tangents(op, stage, &results, args, at),
        };
        return Ok(Dual::zip(results, tangents?).into_vec());
    }
    let (predicate, args) = args.split_at(usize::from(op.form == Form::Cond));
    let tangents: Vec<_> = args.iter().map(|arg| arg.tangent.clone()).collect();
    let mut inputs = DerivativeType::of(stage, &tangents, op.body().input_types());
    let (doubled, outputs) = match op.form {
        Form::Scan(scan) => return apply_scan(scan, op.body(), stage, args, inputs, at),
        Form::While { carries } => {
            let step = Doubled::of_step(&op.bodies[1], &mut inputs, carries, at)?;
            let test = Doubled::of(&op.bodies[0], &inputs, at)?.graph;
            let carried = &inputs[..carries];
            let form = Form::While { carries: width(&inputs[..carries]) };
            (form.with([test, step.giving(carried, at)?]), carried.to_vec())
        }
        Form::Cond => {
            let first = Doubled::of(&op.bodies[0], &inputs, at)?;
            let second = Doubled::of(&op.bodies[1], &inputs, at)?;
            let outputs = DerivativeType::join(&first.outputs, &second.outputs);
            (Form::Cond.with([first.giving(&outputs, at)?, second.giving(&outputs, at)?]), outputs)
        }
        form => {
            let Doubled { graph, outputs } = Doubled::of(op.body(), &inputs, at)?;
            (form.with([graph]), outputs)
        }
    };
    let mut values: Vec<S::Value> = predicate.iter().map(|predicate| predicate.primal.clone()).collect();
    values.extend(interleave(stage, args, &inputs, at));
    Ok(pair_up(stage.nested(&doubled, &refs(&values), at)?, &outputs))
}

fn apply_scan<S: Stage>(
    scan: Scan,
    body: &Graph,
    stage: &S,
    args: &[&Pair<S::Value>],
    mut inputs: Vec<DerivativeType>,
    at: Location,
) -> Result<Vec<Pair<S::Value>>> {
    let step = Doubled::of_step(body, &mut inputs, scan.carries, at)?;
    let outputs = [&inputs[..scan.carries], &step.outputs[scan.carries..]].concat();
    let graph = step.giving(&outputs, at)?;
    let doubled = Scan {
        carries: width(&inputs[..scan.carries]),
        sequences: width(&inputs[scan.carries..scan.constants()]),
        ..scan
    };
    inputs[scan.carries..scan.constants()].iter_mut().for_each(|entry| entry.primal = scan.stacked(&entry.primal));
    let mut values = interleave(stage, args, &inputs, at);
    // The one bool that says whether a sequence's tangent is live is repeated for each step.
    for (value, entry) in values.iter_mut().zip(graph.input_types()).take(doubled.constants()).skip(doubled.carries) {
        *value = stage.compute(&[value], at, |_, x| x[0].spread(&scan.stacked(&entry).shape));
    }
    let mut results = pair_up(stage.nested(&Form::Scan(doubled).with([graph]), &refs(&values), at)?, &outputs);
    for (position, (result, ty)) in results.iter_mut().zip(&step.outputs).enumerate() {
        result.tangent = match result.tangent.take() {
            tangent if position >= scan.carries => tangent.map(|tangent| tangent.stacked(stage, at)),
            tangent if scan.length == 0 => tangent,
            // The last carries are what a step gives, of which more may be known than of what is carried.
            tangent => ty.restore(tangent),
        };
    }
    Ok(results)
}

/// The tangents of the outputs of `graph`. Of its values, only those that they need are computed.
pub(super) fn tangents_alone<S: Stage>(
    graph: &Graph,
    stage: &S,
    args: &[Pair<S::Value>],
    at: Location,
) -> Result<Vec<Option<Derivative<S::Value>>>> {
    let given: Vec<_> = args.iter().map(|arg| arg.tangent.clone()).collect();
    let inputs = DerivativeType::of(stage, &given, graph.input_types());
    let Doubled { graph, outputs } = Doubled::of(graph, &inputs, at)?;
    let tangents = pair_up(graph.outputs().iter().copied(), &outputs).into_iter().filter_map(|pair| pair.tangent);
    let packed = Vec::from_iter(tangents.flat_map(|tangent| [Some(tangent.value), tangent.live]).flatten());
    let values = replay(&graph.extract(graph.inputs(), &packed), stage, interleave(stage, &refs(args), &inputs, at))?;
    Ok(unpack(&mut values.into_iter(), &outputs))
}

/// A graph with each input and output followed by its packed tangent.
#[derive(Clone)]
struct Doubled {
    graph: Graph,
    outputs: Vec<DerivativeType>,
}

impl Doubled {
    fn of(graph: &Graph, inputs: &[DerivativeType], at: Location) -> Result<Self> {
        graph.derived(inputs.to_vec(), || {
            let builder = Builder::default();
            let results =
                replay(graph, &Forward(&builder), pair_up(builder.inputs(interleaved_types(inputs)), inputs))?;
            let tangents: Vec<_> = results.iter().map(|result| result.tangent).collect();
            let outputs = DerivativeType::of(&builder, &tangents, graph.output_types());
            Ok(Self { graph: builder.finish(interleave(&builder, &refs(&results), &outputs, at)).pruned(), outputs })
        })
    }

    /// For a loop's body. The types of the first `carries` inputs are widened to hold what any step gives.
    fn of_step(body: &Graph, inputs: &mut [DerivativeType], carries: usize, at: Location) -> Result<Self> {
        loop {
            let step = Self::of(body, inputs, at)?;
            let joined = DerivativeType::join(&inputs[..carries], &step.outputs);
            if joined == inputs[..carries] {
                return Ok(step);
            }
            inputs[..carries].clone_from_slice(&joined);
        }
    }

    /// The graph, with its outputs' tangents packed as `types`.
    fn giving(&self, types: &[DerivativeType], at: Location) -> Result<Graph> {
        Graph::build(self.graph.input_types(), |builder, inputs| {
            let results = pair_up(replay(&self.graph, builder, inputs.to_vec())?, &self.outputs);
            Ok(interleave(builder, &refs(&results), types, at))
        })
    }
}

fn interleaved_types(types: &[DerivativeType]) -> Vec<TensorType> {
    types.chunks(1).flat_map(|ty| [ty[0].primal.clone()].into_iter().chain(packed_types(ty))).collect()
}

/// How many values these become.
fn width(types: &[DerivativeType]) -> usize {
    interleaved_types(types).len()
}

fn interleave<S: Stage>(stage: &S, pairs: &[&Pair<S::Value>], types: &[DerivativeType], at: Location) -> Vec<S::Value> {
    let both = |(pair, ty): (&&Pair<S::Value>, _)| {
        [pair.primal.clone()].into_iter().chain(pack(stage, [pair.tangent.clone()], ty, at))
    };
    pairs.iter().zip(types.chunks(1)).flat_map(both).collect()
}

/// Undoes `interleave`.
fn pair_up<V>(values: impl IntoIterator<Item = V>, types: &[DerivativeType]) -> Vec<Pair<V>> {
    let mut values = values.into_iter();
    let pair = |ty| Some(Dual { primal: values.next()?, tangent: unpack(&mut values, ty).pop()? });
    types.chunks(1).filter_map(pair).collect()
}

/// Forward mode for a rule given only backwards: the transpose of that rule, taken where its cotangents are zero.
fn custom_tangents<S: Stage>(
    rule: &Graph,
    stage: &S,
    args: &[&Pair<S::Value>],
    inputs: usize,
    at: Location,
) -> Result<Vec<Option<Derivative<S::Value>>>> {
    let (xs, saved) = args.split_at(inputs);
    let types = rule.input_types();
    let results = &types[saved.len()..];
    let is_cotangent: Vec<bool> =
        types.iter().enumerate().map(|(index, ty)| index >= saved.len() && ty.dtype.is_inexact()).collect();
    let rule = rule.extract(rule.inputs(), &chosen(rule.outputs(), &Dual::activity(xs)));
    let split = Linearized::of(&rule, &is_cotangent)?;

    let zeros = results.iter().map(|ty| stage.zeros(ty, at));
    let residuals =
        replay(&split.residual_graph(), stage, saved.iter().map(|value| value.primal.clone()).chain(zeros))?;
    let seeds = results.iter().filter(|ty| ty.dtype.is_inexact()).map(|_| None);
    let given: Vec<_> = xs.iter().map(|x| x.tangent.clone()).filter(Option::is_some).collect();
    let inputs = seeds.chain(residuals.into_iter().map(Some));
    let mut tangents = propagate(&split.linear, stage, inputs, chosen(&given, &split.active_outputs), at)?.into_iter();
    let tangent = |ty: &TensorType| {
        let tangent = if ty.dtype.is_inexact() { tangents.next()? } else { None };
        Some(tangent?.rounded(ty.dtype, stage, at))
    };
    Ok(results.iter().map(tangent).collect())
}
