//! Batching: running a graph written for one element on many. The batch axis always comes first.

use smallvec::SmallVec;

use super::checked_only_if;
use super::reach::Mark;
use crate::base::{Location, Result, TensorType, shape};
use crate::ir::{Form, Graph, Nested, Scope, Stage, Values, refs, replay};
use crate::kernels::Reduction;
use crate::ops::{ArgReduce, DynamicSlice, Lanes, Primitive, StopGradient, Unary, Val, Vals};

/// Runs `graph` in `stage` on `size` elements. Inputs that are not `batched` are shared; every output is batched.
pub(crate) fn batch<S: Stage>(
    graph: &Graph,
    stage: &S,
    inputs: Vec<S::Value>,
    batched: &[bool],
    size: usize,
    at: Location,
) -> Result<Vec<S::Value>> {
    Batch { base: stage, size }.run(graph, inputs, batched, &vec![true; graph.outputs().len()], at)
}

#[derive(Clone)]
struct Lane<V> {
    value: V,
    batched: bool,
}

struct Batch<'s, S> {
    base: &'s S,
    size: usize,
}

impl<S: Stage> Stage for Batch<'_, S> {
    type Value = Lane<S::Value>;

    fn ty(&self, lane: &Self::Value) -> TensorType {
        let ty = self.base.ty(&lane.value);
        ty.with_shape(&ty.shape[usize::from(lane.batched)..])
    }

    fn primitive(&self, op: &dyn Primitive, args: &[&Self::Value], at: Location) -> Result<Values<Self::Value>> {
        let (values, batched): (SmallVec<[_; 4]>, SmallVec<[bool; 4]>) =
            args.iter().map(|arg| (&arg.value, arg.batched)).unzip();
        if !batched.contains(&true) {
            return Ok(self
                .base
                .primitive(op, &values, at)?
                .into_iter()
                .map(|value| Lane { value, batched: false })
                .collect());
        }
        let scope = Scope::new(self.base, at);
        let values: Vals = values.into_iter().map(|value| scope.val(value.clone())).collect();
        let results = op.batch(&Lanes { values: &values, batched: &batched, size: self.size });
        Ok(results.into_iter().map(|result| Lane { value: scope.get(result), batched: true }).collect())
    }

    fn nested(&self, op: &Nested, args: &[&Self::Value], at: Location) -> Result<Values<Self::Value>> {
        let given: Vec<bool> = args.iter().map(|arg| arg.batched).collect();
        let (op, inputs, outputs) = match op.form {
            _ if !given.contains(&true) => (op.clone(), given, Vec::new()),
            Form::Cond if given[0] => return self.both_branches(op, args, at),
            Form::While { carries } => self.while_loop(op, carries, given, at)?,
            Form::CustomVjp { outputs, inputs, batch_axes } => {
                let every = vec![true; outputs + inputs];
                let marks = with_first_marked(given, every.len());
                let rule =
                    self.graph(op.body(), &[&marks[every.len()..], &every[..outputs]].concat(), &every[outputs..], at)?;
                (Form::CustomVjp { outputs, inputs, batch_axes: batch_axes + 1 }.with([rule]), marks, every)
            }
            Form::CustomJvp { outputs, inputs } => {
                let marks = with_first_marked(given, outputs);
                let rule_inputs = [&marks, &marks[outputs..outputs + inputs]].concat();
                let rule = self.graph(op.body(), &rule_inputs, &marks[..outputs], at)?;
                (op.form.with([rule]), marks, vec![true; outputs])
            }
            Form::LinearSolve { unknowns } => {
                let marks = with_first_marked(given, unknowns);
                let bodies: Result<Vec<_>> =
                    op.bodies.iter().map(|body| self.graph(body, &marks, &marks[..unknowns], at)).collect();
                (op.form.with(bodies?), marks, vec![true; unknowns])
            }
            form => {
                let (inputs, outputs) = Mark::Batch.through(op, given);
                let operands = &inputs[usize::from(form == Form::Cond)..];
                let bodies: Result<Vec<_>> =
                    op.bodies.iter().map(|body| self.graph(body, operands, &outputs, at)).collect();
                (form.with(bodies?), inputs, outputs)
            }
        };
        // A scan's sequences keep the axis of the steps first.
        let (sequences, stacks) = match op.form {
            Form::Scan(scan) => (scan.carries..scan.constants(), scan.carries..outputs.len()),
            _ => (0..0, 0..0),
        };
        let swap = |value: S::Value, swap: bool| {
            if swap { self.base.compute(&[&value], at, |_, x| x[0].move_axis(0, 1)) } else { value }
        };
        let operand = |k: usize| swap(self.value(args[k], inputs[k], at), inputs[k] && sequences.contains(&k));
        let results = self.base.nested(&op, &refs(&Vec::from_iter((0..args.len()).map(operand))), at)?;
        let lane = |(k, value)| {
            let batched = outputs.get(k) == Some(&true);
            Lane { value: swap(value, batched && stacks.contains(&k)), batched }
        };
        Ok(results.into_iter().enumerate().map(lane).collect())
    }
}

impl<S: Stage> Batch<'_, S> {
    /// A lane's value, repeated if it should be `batched` and is not.
    fn value(&self, lane: &Lane<S::Value>, batched: bool, at: Location) -> S::Value {
        match batched && !lane.batched {
            true => self.base.compute(&[&lane.value], at, |_, x| x[0].repeat(self.size)),
            false => lane.value.clone(),
        }
    }

    fn run(
        &self,
        graph: &Graph,
        values: Vec<S::Value>,
        inputs: &[bool],
        outputs: &[bool],
        at: Location,
    ) -> Result<Vec<S::Value>> {
        let results =
            replay(graph, self, values.into_iter().zip(inputs).map(|(value, &batched)| Lane { value, batched }))?;
        Ok(results.iter().zip(outputs).map(|(result, &batched)| self.value(result, batched, at)).collect())
    }

    /// `graph` with a batch axis on the marked inputs and outputs.
    fn graph(&self, graph: &Graph, inputs: &[bool], outputs: &[bool], at: Location) -> Result<Graph> {
        let size = self.size;
        let widen = |(ty, &batched): (TensorType, &bool)| match batched {
            true => TensorType { shape: shape::join(&[&[size], &ty.shape]), ..ty },
            false => ty,
        };
        let types = graph.input_types().into_iter().zip(inputs).map(widen);
        Graph::build(types, |base, values| Batch { base, size }.run(graph, values.to_vec(), inputs, outputs, at))
    }

    /// Each element may take its own branch, so both run, each unless no element takes it.
    fn both_branches(&self, op: &Nested, args: &[&Lane<S::Value>], at: Location) -> Result<Values<Lane<S::Value>>> {
        let mask = &args[0].value;
        let operands = &args[1..];
        let batched = Vec::from_iter(operands.iter().map(|arg| arg.batched));
        let every = vec![true; op.body().outputs().len()];
        let branch = |body: &Graph, takes: S::Value| {
            let run = self.graph(body, &batched, &every, at)?;
            let skip = Graph::build(run.input_types(), |builder, _| {
                Ok(run.output_types().iter().map(|ty| builder.zeros(ty, at)).collect())
            })?;
            let mut values = vec![self.base.compute(&[&takes], at, |_, x| x[0].reduce(Reduction::Max, &[0]))];
            values.extend(operands.iter().map(|arg| match arg.batched && self.size > 0 {
                true => self.base.compute(&[&takes, &arg.value], at, |_, x| with_stand_ins(x[0], x[1])),
                false => arg.value.clone(),
            }));
            self.base.nested(&Form::Cond.with([run, skip]), &refs(&values), at)
        };
        let others = self.base.compute(&[mask], at, |_, x| x[0].unary(Unary::Not));
        let pairs = branch(&op.bodies[0], mask.clone())?.into_iter().zip(branch(&op.bodies[1], others)?);
        let merge = |(yes, no)| self.base.compute(&[mask, &yes, &no], at, |_, x| x[0].choose(x[1], x[2]));
        Ok(pairs.map(merge).map(|value| Lane { value, batched: true }).collect())
    }

    /// If elements may stop at different steps, the loop runs while any goes on, and the others stay as they are.
    fn while_loop(
        &self,
        op: &Nested,
        carries: usize,
        given: Vec<bool>,
        at: Location,
    ) -> Result<(Nested, Vec<bool>, Vec<bool>)> {
        let (mut inputs, mut outputs) = Mark::Batch.through(op, given);
        let uneven = Mark::Batch.outputs(&op.bodies[0], &inputs)[0];
        if uneven {
            inputs[..carries].fill(true);
            outputs.fill(true);
        }
        let mut test = self.graph(&op.bodies[0], &inputs, &[uneven], at)?;
        let step = if uneven {
            // An element that has stopped still takes the step, perhaps with an index that has run off the end.
            let step = self.graph(&checked_only_if(&op.bodies[1])?, &[&inputs[..], &[true]].concat(), &outputs, at)?;
            let step = Graph::build(test.input_types(), |builder, state| {
                let going = replay(&test.extract(test.inputs(), test.outputs()), builder, state.to_vec())?[0];
                let pairs = replay(&step, builder, [state, &[going]].concat())?.into_iter().zip(state);
                Ok(pairs
                    .map(|(new, old)| builder.compute(&[&going, &new, old], at, |_, x| x[0].choose(x[1], x[2])))
                    .collect())
            })?;
            test = Graph::build(test.input_types(), |builder, state| {
                let going = replay(&test, builder, state.to_vec())?[0];
                Ok(vec![builder.compute(&[&going], at, |_, x| x[0].reduce(Reduction::Max, &[0]))])
            })?;
            step
        } else {
            self.graph(&op.bodies[1], &inputs, &outputs, at)?
        };
        Ok((op.form.with([test, step]), inputs, outputs))
    }
}

fn with_first_marked(mut marks: Vec<bool>, count: usize) -> Vec<bool> {
    marks[..count].fill(true);
    marks
}

/// `x`, with an element that `takes` a branch in place of each that does not. The branch then sees only values that are
/// meant for it, so it neither loops for ever nor gives the gradient a NaN.
fn with_stand_ins<'e>(takes: Val<'e>, x: Val<'e>) -> Val<'e> {
    let first = takes.apply(&ArgReduce { kind: Reduction::Max, axis: 0 }, &[]);
    let shape = x.shape();
    let stand_in = x.apply(&StopGradient, &[]).apply(&DynamicSlice { axis: 0, len: 1 }, &[first]);
    takes.choose(x, stand_in.reshape(&shape[1..]).repeat(shape[0]))
}
