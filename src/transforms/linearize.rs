//! Splitting a graph, or an op that holds graphs, into its forward pass and the linear map of its tangents.
//!
//! The linear half goes on a tape as a call, a branch or a loop of its own. It is transposed only in the backward pass,
//! which knows the results that are used.

use std::ops::Range;

use indexmap::IndexSet;

use super::linear_ops::ignores_known_floats;
use super::{Dual, Reverse, Tape, chosen, count, custom_jvp, linear_solve, linearize_scan, linearize_while};
use crate::base::{Location, Result, TensorType};
use crate::ir::{Builder, Form, Graph, Nested, Op, Stage, refs, replay};
use crate::ops::Id;

#[derive(Clone)]
pub(super) struct Linearized {
    /// From the inputs to the outputs, and then the residuals.
    pub forward: Graph,
    /// From the tangents of the active inputs, and then the residuals, to the tangents of the active outputs.
    pub linear: Graph,
    pub active_outputs: Vec<bool>,
}

impl Linearized {
    pub fn of(graph: &Graph, active_inputs: &[bool]) -> Result<Self> {
        let builder = Builder::default();
        let tape = Tape::new();
        let seeded = |(ty, &active): (TensorType, &bool)| Dual {
            primal: builder.input(ty.clone()),
            tangent: active.then(|| tape.seed(ty)),
        };
        let inputs: Vec<_> = graph.input_types().into_iter().zip(active_inputs).map(seeded).collect();
        let outputs = replay(graph, &Reverse { base: &builder, tape: &tape }, inputs)?;
        let (taped, uses) = tape.finish(outputs.iter().filter_map(|output| output.tangent).collect());
        let (linear, residuals) = with_fewest_residuals(&taped, &uses)?;
        let results: Vec<Id> = outputs.iter().map(|output| output.primal).chain(residuals).collect();
        Ok(Self {
            forward: builder.finish(results).pruned(),
            linear,
            active_outputs: outputs.iter().map(|output| output.tangent.is_some()).collect(),
        })
    }

    /// For `op` on operands of these types.
    pub fn of_op(op: &Nested, types: &[TensorType], active: &[bool], at: Location) -> Result<Self> {
        let of_body = || op.body().derived(active.to_vec(), || Self::of(op.body(), active));
        match op.form {
            Form::Call | Form::Native { .. } => {
                let inner = of_body()?;
                let call = |body: &Graph| Graph::of(Form::Call.with([body.clone()]).share(), body.input_types(), at);
                Ok(Self { forward: call(&inner.forward)?, linear: call(&inner.linear)?, ..inner })
            }
            Form::Checkpoint => of_body()?.recomputing(op, types, active, at),
            Form::Cond => Self::of_cond(op, types, active, at),
            Form::Scan(scan) => linearize_scan::linearize(op, scan, types, active, at),
            Form::CustomVjp { outputs, inputs, batch_axes } => {
                Self::of_custom(op, types, active, outputs..outputs + inputs, batch_axes, at)
            }
            Form::While { carries } => linearize_while::linearize(op, carries, types, active, at),
            Form::CustomJvp { outputs, inputs } => {
                custom_jvp::linearize(op, outputs..outputs + inputs, types, active, at)
            }
            Form::LinearSolve { unknowns } => linear_solve::linearize(op, unknowns, types, active, at),
            Form::Pullback { .. } | Form::TapedWhile { .. } => unreachable!("{} is not linearized", op.form.name()),
        }
    }

    /// The residuals, as values of `forward`.
    pub fn residuals(&self) -> &[Id] {
        &self.forward.outputs()[self.active_outputs.len()..]
    }

    /// The part of `forward` that makes the residuals.
    pub fn residual_graph(&self) -> Graph {
        self.forward.extract(self.forward.inputs(), self.residuals())
    }

    /// With a tangent, if only zeros, for each of these `outputs`, which include the active ones.
    pub fn giving(self, outputs: &[bool], at: Location) -> Result<Self> {
        let linear = Graph::build(self.linear.input_types(), |builder, inputs| {
            let tangents = replay(&self.linear, builder, inputs.to_vec())?;
            Ok(with_zeros(builder, &tangents, &self.forward.output_types(), [&self.active_outputs, outputs], at))
        })?;
        Ok(Self { linear, active_outputs: outputs.to_vec(), ..self })
    }

    /// Keeps only the operands. The checkpoint on the tape has a second body, which makes the residuals from those.
    fn recomputing(self, op: &Nested, types: &[TensorType], active: &[bool], at: Location) -> Result<Self> {
        let taped = Form::Checkpoint.with([self.linear.clone(), self.residual_graph()]);
        let linear = Graph::of(taped.share(), [&chosen(types, active), types].concat(), at)?;
        Ok(Self { forward: keeping_operands(op, types, 0, at)?, linear, ..self })
    }

    /// The rule sends cotangents to the operands at `xs` alone.
    fn of_custom(
        op: &Nested,
        types: &[TensorType],
        active: &[bool],
        xs: Range<usize>,
        batch_axes: usize,
        at: Location,
    ) -> Result<Self> {
        let ys = &types[..xs.start];
        let saved = &types[xs.end..];
        let active_outputs: Vec<bool> = ys.iter().map(|ty| ty.dtype.is_inexact()).collect();
        let rule = Graph::build([saved, &chosen(ys, &active_outputs)].concat(), |builder, inputs| {
            let mut given = inputs[saved.len()..].iter().copied();
            let cotangent =
                |ty: &TensorType| if ty.dtype.is_inexact() { given.next() } else { Some(builder.zeros(ty, at)) };
            let shares = replay(
                op.body(),
                builder,
                inputs[..saved.len()].iter().copied().chain(ys.iter().filter_map(cotangent)),
            )?;
            Ok(chosen(&shares, &active[xs.clone()]))
        })?;
        let pullback = Form::Pullback { known: saved.len(), batch_axes }.with([rule.pruned()]);
        let linear = Graph::build([&chosen(types, active), saved].concat(), |builder, inputs| {
            let (tangents, saved) = inputs.split_at(count(active));
            Ok(builder.nested(&pullback, &refs(&[saved, tangents].concat()), at)?.into_vec())
        })?;
        Ok(Self { forward: keeping_operands(op, types, xs.end, at)?, linear, active_outputs })
    }

    /// Both branches give the residuals of both, and the predicate is one more.
    fn of_cond(op: &Nested, types: &[TensorType], active: &[bool], at: Location) -> Result<Self> {
        let first = Self::of(&op.bodies[0], &active[1..])?;
        let second = Self::of(&op.bodies[1], &active[1..])?;
        let active_outputs: Vec<bool> =
            first.active_outputs.iter().zip(&second.active_outputs).map(|(first, second)| first | second).collect();
        let branches = [first.giving(&active_outputs, at)?, second.giving(&active_outputs, at)?];

        let forward_branch = |taken: usize| {
            Graph::build(types[1..].to_vec(), |builder, inputs| {
                let mut results = replay(&branches[taken].forward, builder, inputs.to_vec())?;
                let other = &branches[1 - taken].forward;
                // An operand that both branches give is passed around the op, and never copied.
                let stand_in = |residual: &Id| match other.inputs().iter().position(|input| input == residual) {
                    Some(position) => inputs[position],
                    None => builder.zeros(other.ty(*residual), at),
                };
                let position = if taken == 0 { results.len() } else { active_outputs.len() };
                results.splice(position..position, branches[1 - taken].residuals().iter().map(stand_in));
                Ok(results)
            })
        };
        let forward = Graph::build(types.to_vec(), |builder, inputs| {
            let mut results =
                builder.nested(&Form::Cond.with([forward_branch(0)?, forward_branch(1)?]), &refs(inputs), at)?;
            results.push(inputs[0]);
            Ok(results.into_vec())
        })?;

        let residual_types = branches.each_ref().map(|branch| branch.forward.types(branch.residuals()));
        let shared = [chosen(types, active), residual_types.concat()].concat();
        let linear_branch = |taken: usize| {
            Graph::build(shared.clone(), |builder, inputs| {
                let (tangents, residuals) = inputs.split_at(count(active));
                let (first, second) = residuals.split_at(residual_types[0].len());
                replay(&branches[taken].linear, builder, [tangents, [first, second][taken]].concat())
            })
        };
        let linear = Graph::build([&shared, &types[..1]].concat(), |builder, inputs| {
            let mut args = inputs.to_vec();
            args.rotate_right(1);
            Ok(builder.nested(&Form::Cond.with([linear_branch(0)?, linear_branch(1)?]), &refs(&args), at)?.into_vec())
        })?;
        Ok(Self { forward, linear, active_outputs })
    }
}

/// A tangent for each `wanted` value of these `types`: the next of `tangents` where one is `given`, and zeros elsewhere.
pub(super) fn with_zeros(
    builder: &Builder,
    tangents: &[Id],
    types: &[TensorType],
    [given, wanted]: [&[bool]; 2],
    at: Location,
) -> Vec<Id> {
    let mut tangents = tangents.iter().copied();
    let tangent = |(ty, given)| if given { tangents.next() } else { Some(builder.zeros(ty, at)) };
    chosen(types, wanted).iter().zip(chosen(given, wanted)).filter_map(tangent).collect()
}

/// For each input of `graph` among the `candidates`, whether its outputs have a derivative with respect to it.
pub(crate) fn differentiable_inputs(graph: &Graph, candidates: &[bool]) -> Result<Vec<bool>> {
    let linear = Linearized::of(graph, candidates)?.linear;
    let needed = linear.needed(&[], linear.outputs(), false);
    let mut seeds = linear.inputs().iter();
    Ok(candidates.iter().map(|&candidate| candidate && seeds.next().is_some_and(|seed| needed[seed.index()])).collect())
}

/// A tape whose last inputs are these `uses` of forward values, with one input for each value that the backward pass
/// reads, and those values.
fn with_fewest_residuals(taped: &Graph, uses: &[Id]) -> Result<(Graph, IndexSet<Id>)> {
    let seeds = taped.inputs().len() - uses.len();
    let is_residual = taped.marks(&taped.inputs()[seeds..]);
    let taped = taped.rewrite(|builder, node, args| {
        if !matches!(&node.op, Op::Primitive(op) if ignores_known_floats(&**op)) {
            return Ok(None);
        }
        let operand = |(old, &new): (&Id, &Id)| match taped.ty(*old) {
            ty if is_residual[old.index()] && ty.dtype.is_inexact() => builder.zeros(ty, node.at),
            _ => new,
        };
        Ok(Some(builder.push(node.op.clone(), node.args.iter().zip(args).map(operand).collect(), node.at)?.into_vec()))
    })?;
    let needed = taped.needed(&[], taped.outputs(), false);
    let (tangents, known) = taped.inputs().split_at(seeds);
    let is_read: Vec<bool> = known.iter().map(|input| needed[input.index()]).collect();
    let known = chosen(known, &is_read);
    let uses = chosen(uses, &is_read);
    let trimmed = taped.extract(&[tangents, &known].concat(), taped.outputs());

    let builder = Builder::default();
    let mut residuals = IndexSet::new();
    let mut args = builder.inputs(taped.types(tangents));
    let mut distinct = Vec::new();
    for (&input, value) in known.iter().zip(uses) {
        let (position, is_new) = residuals.insert_full(value);
        distinct.extend(is_new.then(|| builder.input(taped.ty(input).clone())));
        args.push(distinct[position]);
    }
    let outputs = replay(&trimmed, &builder, args)?;
    Ok((builder.finish(outputs), residuals))
}

/// A forward pass that is `op` itself, with the operands from `first` on as its residuals.
fn keeping_operands(op: &Nested, types: &[TensorType], first: usize, at: Location) -> Result<Graph> {
    Graph::build(types.to_vec(), |builder, inputs| {
        Ok([&builder.nested(op, &refs(inputs), at)?, &inputs[first..]].concat())
    })
}
