//! Reverse mode for a whole graph, or an op that holds graphs, as a pair of graphs.

use indexmap::IndexSet;

use super::reach::Mark;
use super::{Dual, Reverse, Tape, chosen, reverse_scan, transpose};
use crate::base::{Location, Result, TensorType};
use crate::ir::{Builder, Form, Graph, Nested, Stage, refs, replay};
use crate::ops::{Barrier, Id};

#[derive(Clone)]
pub(super) struct Adjoint {
    /// From the inputs to the outputs, and then the residuals.
    pub forward: Graph,
    /// From the residuals, and then the cotangents of the active outputs, to the cotangents of the active inputs.
    pub backward: Graph,
    pub active_outputs: Vec<bool>,
}

impl Adjoint {
    pub fn of(graph: &Graph, active_inputs: &[bool], active_outputs: &[bool], at: Location) -> Result<Self> {
        let (builder, tape, input_types) = (Builder::default(), Tape::new(), graph.input_types());
        let seeded = |(ty, &active): (&TensorType, &bool)| Dual {
            primal: builder.input(ty.clone()),
            tangent: active.then(|| tape.seed(ty.clone())),
        };
        let inputs: Vec<_> = input_types.iter().zip(active_inputs).map(seeded).collect();
        let outputs = replay(graph, &Reverse { base: &builder, tape: &tape }, inputs)?;
        let tangents: Vec<Option<Id>> = chosen(&outputs, active_outputs).iter().map(|output| output.tangent).collect();
        let (linear, uses) = tape.finish(tangents.iter().flatten().copied().collect());

        let residuals: IndexSet<Id> = uses.iter().copied().collect();
        let types =
            residuals.iter().map(|residual| builder.ty(residual)).chain(chosen(&graph.output_types(), active_outputs));
        let backward = Graph::build(types, |backward, inputs| {
            let known = uses
                .iter()
                .map(|residual| inputs[residuals.get_index_of(residual).expect("collected above")])
                .collect();
            let cotangents = inputs[residuals.len()..]
                .iter()
                .zip(&tangents)
                .filter_map(|(&input, tangent)| tangent.and(Some(input)));
            let shares = transpose(&linear, backward, known, cotangents, at)?
                .into_iter()
                .zip(chosen(&input_types, active_inputs));
            Ok(shares.map(|(share, ty)| share.unwrap_or_else(|| backward.zeros(&ty, at))).collect())
        })?;

        // Only the residuals that the backward pass reads are worth keeping.
        let needed = backward.needed(&[], backward.outputs(), true);
        let kept: Vec<bool> = backward
            .inputs()
            .iter()
            .enumerate()
            .map(|(k, input)| k >= residuals.len() || needed[input.index()])
            .collect();
        let results = outputs.iter().map(|output| output.primal).chain(chosen(&Vec::from_iter(residuals), &kept));
        Ok(Self {
            forward: builder.finish(results.collect::<Vec<_>>()).pruned(),
            backward: backward.extract_with_effects(&chosen(backward.inputs(), &kept), backward.outputs()),
            active_outputs: active_outputs.to_vec(),
        })
    }

    /// For `op` on operands of these types.
    pub fn of_op(op: &Nested, types: &[TensorType], active: &[bool], at: Location) -> Result<Self> {
        let of_body =
            || op.body().derived(active, || Self::of(op.body(), active, &Mark::Tangent.outputs(op.body(), active), at));
        match op.form {
            Form::Call | Form::Fusion | Form::Native { .. } => {
                let (inner, call) = (of_body()?, |body: &Graph| {
                    Graph::of(Form::Call.with([body.clone()]).share(), body.input_types(), at)
                });
                Ok(Self { forward: call(&inner.forward)?, backward: call(&inner.backward)?, ..inner })
            }
            Form::Checkpoint => of_body()?.recomputing(op, types, at),
            Form::Cond => Self::of_cond(op, types, active, at),
            Form::Scan(scan) => reverse_scan::adjoint(op, scan, types, active, at),
            Form::CustomVjp { outputs, inputs } => Self::of_custom(op, types, active, outputs..outputs + inputs, at),
            Form::While { .. } | Form::Pullback { .. } => unreachable!("{} has no adjoint", op.form.name()),
        }
    }

    /// The residuals, as values of `forward`.
    pub fn residuals(&self) -> &[Id] {
        &self.forward.outputs()[self.active_outputs.len()..]
    }

    /// The types of the cotangents that `backward` takes.
    pub fn cotangent_types(&self) -> Vec<TensorType> {
        self.backward.types(&self.backward.inputs()[self.residuals().len()..])
    }

    /// Keeps only the operands, and makes the residuals again in the backward pass.
    fn recomputing(self, op: &Nested, types: &[TensorType], at: Location) -> Result<Self> {
        let residuals = self.forward.extract(self.forward.inputs(), self.residuals());
        let backward = Graph::build([types, &self.cotangent_types()].concat(), |builder, inputs| {
            // The barrier keeps the recomputation from being merged with the forward pass, or run before it is needed.
            let inputs = builder.primitive(&Barrier, &refs(inputs), at)?;
            let (args, cotangents) = inputs.split_at(types.len());
            replay(&self.backward, builder, [&replay(&residuals, builder, args.to_vec())?, cotangents].concat())
        })?;
        Ok(Self { forward: keeping_operands(op, types, 0, at)?, backward, ..self })
    }

    /// The rule sends cotangents to the operands at `xs` alone.
    fn of_custom(
        op: &Nested,
        types: &[TensorType],
        active: &[bool],
        xs: std::ops::Range<usize>,
        at: Location,
    ) -> Result<Self> {
        let (ys, saved) = (&types[..xs.start], &types[xs.end..]);
        let active_outputs: Vec<bool> = ys.iter().map(|ty| ty.dtype.is_float()).collect();
        let backward = Graph::build([saved, &chosen(ys, &active_outputs)].concat(), |builder, inputs| {
            let mut given = inputs[saved.len()..].iter().copied();
            let cotangent =
                |ty: &TensorType| if ty.dtype.is_float() { given.next() } else { Some(builder.zeros(ty, at)) };
            let shares = replay(
                op.body(),
                builder,
                inputs[..saved.len()].iter().copied().chain(ys.iter().filter_map(cotangent)),
            )?;
            Ok(chosen(&shares, &active[xs.clone()]))
        })?;
        Ok(Self { forward: keeping_operands(op, types, xs.end, at)?, backward, active_outputs })
    }

    /// Both branches give the residuals of both, and the predicate is one more.
    fn of_cond(op: &Nested, types: &[TensorType], active: &[bool], at: Location) -> Result<Self> {
        let active_outputs = Mark::Tangent.through(op, active.to_vec()).1;
        let of_branch = |branch| Self::of(branch, &active[1..], &active_outputs, at);
        let branches = [of_branch(&op.bodies[0])?, of_branch(&op.bodies[1])?];
        let residual_types = branches.each_ref().map(|branch| branch.forward.types(branch.residuals()));
        let shared = [&residual_types.concat()[..], &branches[0].cotangent_types()].concat();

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
        let backward_branch = |taken: usize| {
            Graph::build(shared.clone(), |builder, inputs| {
                let (first, rest) = inputs.split_at(residual_types[0].len());
                let (second, cotangents) = rest.split_at(residual_types[1].len());
                replay(&branches[taken].backward, builder, [[first, second][taken], cotangents].concat())
            })
        };
        let forward = Graph::build(types.to_vec(), |builder, inputs| {
            let mut results =
                builder.nested(&Form::Cond.with([forward_branch(0)?, forward_branch(1)?]), &refs(inputs), at)?;
            results.insert(active_outputs.len(), inputs[0]);
            Ok(results.into_vec())
        })?;
        let backward = Form::Cond.with([backward_branch(0)?, backward_branch(1)?]).share();
        Ok(Self { forward, backward: Graph::of(backward, [&types[..1], &shared].concat(), at)?, active_outputs })
    }
}

/// A forward pass that is `op` itself, with the operands from `first` on as its residuals.
fn keeping_operands(op: &Nested, types: &[TensorType], first: usize, at: Location) -> Result<Graph> {
    Graph::build(types.to_vec(), |builder, inputs| {
        Ok([&builder.nested(op, &refs(inputs), at)?, &inputs[first..]].concat())
    })
}
