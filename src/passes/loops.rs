//! Taking work out of loops: what is unused, what is the same at every step, and products that can be made for all
//! steps at once.

use indexmap::IndexSet;

use crate::base::{DType, Location, Result, TensorType};
use crate::ir::{Builder, Form, Graph, Nested, Node, Scan, Stage, refs, replay};
use crate::ops::{Binary, Broadcast, Class, Convert, Id, MatMul, Structure, Transpose};
use crate::transforms::{batch, chosen};

/// The most bytes that a value may take for all steps together, if it was not already kept for all of them.
const STACKED_BYTES: usize = 64 << 20;

pub(super) fn run(graph: &Graph) -> Result<Graph> {
    let uses = graph.use_counts();
    graph.rewrite(|builder, node, args| {
        let Some(op) = node.op.nested() else { return Ok(None) };
        let op = op.form.with(op.bodies.iter().map(run).collect::<Result<Vec<_>>>()?);
        let used: Vec<bool> = node.results().map(|result| uses[result.index()] > 0).collect();
        let mover = Mover { builder, at: node.at };
        match op.form {
            Form::Scan(scan) => mover.without_unused(scan, op.body(), args, &used),
            Form::While { carries } => mover.without_invariants(op, carries, args.to_vec()),
            _ => mover.branches_without_unused(&op, args, &used),
        }
        .map(Some)
    })
}

/// Each method takes one kind of work out of a loop, and hands the rest to the next.
struct Mover<'b> {
    builder: &'b Builder,
    at: Location,
}

impl Mover<'_> {
    fn branches_without_unused(&self, op: &Nested, args: &[Id], used: &[bool]) -> Result<Vec<Id>> {
        let trim = |body: &Graph| body.extract_with_effects(body.inputs(), &chosen(body.outputs(), used));
        let results =
            self.builder.nested(&op.form.with(op.bodies.iter().map(trim).collect::<Vec<_>>()), &refs(args), self.at)?;
        Ok(self.spread(results.into_vec(), used, &op.body().output_types()))
    }

    fn without_unused(&self, scan: Scan, body: &Graph, args: &[Id], used: &[bool]) -> Result<Vec<Id>> {
        let mut live = used.to_vec();
        let inputs = loop {
            let needed = body.needed(&[], &chosen(body.outputs(), &live), true);
            let mut inputs: Vec<bool> = body.inputs().iter().map(|input| needed[input.index()]).collect();
            inputs.iter_mut().zip(&live[..scan.carries]).for_each(|(input, live)| *input |= live);
            if inputs[..scan.carries] == live[..scan.carries] {
                break inputs;
            }
            live[..scan.carries].copy_from_slice(&inputs[..scan.carries]);
        };
        let count = |range: std::ops::Range<usize>| inputs[range].iter().filter(|&&input| input).count();
        let trimmed =
            Scan { carries: count(0..scan.carries), sequences: count(scan.carries..scan.constants()), ..scan };
        let step = body.extract_with_effects(&chosen(body.inputs(), &inputs), &chosen(body.outputs(), &live));
        let mut types = body.output_types();
        types[scan.carries..].iter_mut().for_each(|ty| *ty = scan.stacked(ty));
        Ok(self.spread(self.without_sums(trimmed, &step, chosen(args, &inputs))?, &live, &types))
    }

    /// `results` where they are `live`, and stand-ins, which nothing reads, elsewhere.
    fn spread(&self, results: Vec<Id>, live: &[bool], types: &[TensorType]) -> Vec<Id> {
        let mut results = results.into_iter();
        live.iter()
            .zip(types)
            .filter_map(|(&live, ty)| if live { results.next() } else { Some(self.builder.zeros(ty, self.at)) })
            .collect()
    }

    /// A carry that only adds up a product at each step, as a weight's gradient does, becomes one product afterwards.
    fn without_sums(&self, scan: Scan, body: &Graph, args: Vec<Id>) -> Result<Vec<Id>> {
        let uses = body.use_counts();
        let sums: Vec<Option<[(Id, bool); 2]>> =
            (0..scan.carries).map(|carry| summed_product(scan, body, carry, &uses)).collect();
        let stays =
            |count: usize| Vec::from_iter((0..count).map(|position| sums.get(position).is_none_or(Option::is_none)));
        let inputs = stays(args.len());
        let mut outputs = chosen(body.outputs(), &stays(body.outputs().len()));
        let own_results = outputs.len();
        let factors: IndexSet<Id> = sums.iter().flatten().flatten().map(|(factor, _)| *factor).collect();
        outputs.extend(&factors);
        let rest = Scan { carries: sums.iter().filter(|sum| sum.is_none()).count(), ..scan };
        let step = body.extract_with_effects(&chosen(body.inputs(), &inputs), &outputs);
        let mut results = self.without_late_products(rest, &step, chosen(&args, &inputs))?;
        let stacks = results.split_off(own_results);
        for (carry, [(a, a_flipped), (b, b_flipped)]) in
            sums.iter().enumerate().filter_map(|(carry, sum)| Some((carry, (*sum)?)))
        {
            let [a, b] = [a, b].map(|factor| stacks[factors.get_index_of(&factor).expect("collected above")]);
            let total = self.builder.compute(&[&args[carry], &a, &b], self.at, |_, x| {
                // Both as `[steps * K, _]`.
                let [a, b] = [(x[1], !a_flipped), (x[2], b_flipped)].map(|(stack, flip)| {
                    let stack = if flip { stack.matrix_transpose() } else { stack };
                    stack.reshape(&[stack.shape()[0] * stack.shape()[1], stack.shape()[2]]).convert(x[0].dtype())
                });
                x[0] + a.matrix_transpose().matmul(b)
            });
            results.insert(carry, total);
        }
        Ok(results)
    }

    /// Results that come from products which no later step needs are made afterwards, for all steps at once.
    fn without_late_products(&self, scan: Scan, body: &Graph, args: Vec<Id>) -> Result<Vec<Id>> {
        let (carried, stacked) = body.outputs().split_at(scan.carries);
        let early = body.needed(&[], carried, true);
        let varying = body.varying(scan.constants());
        let is_late =
            |node: &&Node| node.op.class() != Class::Effect && !node.results().any(|result| early[result.index()]);
        let late: Vec<&Node> = body.nodes().filter(is_late).collect();
        let is_given = |value: &Id| varying[value.index()] && body.producer(*value).is_none_or(|node| !is_late(&node));
        let given: IndexSet<Id> =
            late.iter().flat_map(|node| &node.args).chain(stacked).copied().filter(is_given).collect();
        let values = late.iter().flat_map(|node| node.results()).chain(given.iter().copied());
        let worthwhile =
            late.iter().any(|node| is_shared_product(node, &varying)) && late.iter().all(|node| is_batchable(node));
        if !worthwhile || !values.filter(|value| varying[value.index()]).all(|value| fits(scan, body.ty(value))) {
            return self.without_early_products(scan, body, args);
        }
        let given = Vec::from_iter(given);
        let afterwards = body.extract(&[&given, &body.inputs()[scan.constants()..]].concat(), stacked);
        let step = body.extract_with_effects(body.inputs(), &[carried, &given].concat());
        let mut results = self.without_early_products(scan, &step, args.clone())?;
        let stacks = results.split_off(scan.carries);
        results.extend(self.for_all_steps(scan, &afterwards, &stacks, &args[scan.constants()..])?);
        Ok(results)
    }

    /// Products that need no carry are made beforehand, for all steps at once.
    fn without_early_products(&self, mut scan: Scan, body: &Graph, mut args: Vec<Id>) -> Result<Vec<Id>> {
        let varying = body.varying(scan.constants());
        let mut stepwise = body.marks(&body.inputs()[..scan.carries]);
        let mut products = Vec::new();
        for node in body.nodes() {
            let too_large = node.results().any(|result| varying[result.index()] && !fits(scan, body.ty(result)));
            let stays = too_large || !is_batchable(node) || node.args.iter().any(|arg| stepwise[arg.index()]);
            node.results().for_each(|result| stepwise[result.index()] = stays);
            products.extend((!stays && is_shared_product(node, &varying)).then(|| node.result()));
        }
        let beforehand = body.extract(&body.inputs()[scan.carries..], &products);
        let end = scan.constants();
        let stacks = self.for_all_steps(scan, &beforehand, &args[scan.carries..end], &args[end..])?;
        let step = body
            .extract_with_effects(&[&body.inputs()[..end], &products, &body.inputs()[end..]].concat(), body.outputs());
        args.splice(end..end, stacks);
        scan.sequences += products.len();
        self.without_invariants(Form::Scan(scan).with([step]), scan.constants(), args)
    }

    fn for_all_steps(&self, scan: Scan, step: &Graph, sequences: &[Id], constants: &[Id]) -> Result<Vec<Id>> {
        let batched = Vec::from_iter((0..step.inputs().len()).map(|input| input < sequences.len()));
        batch(step, self.builder, [sequences, constants].concat(), &batched, scan.length, self.at)
    }

    /// What the last body computes from its inputs after the first `own` is computed once, beforehand.
    fn without_invariants(&self, op: Nested, own: usize, mut args: Vec<Id>) -> Result<Vec<Id>> {
        let (body, others) = op.bodies.split_last().expect("a loop has a body");
        let mut inside = body.varying(own);
        // A loop that a branch or a zero trip count would have skipped may never end.
        for node in body.nodes() {
            let stays = node.op.nested().is_some() || node.args.iter().any(|arg| inside[arg.index()]);
            node.results().for_each(|result| inside[result.index()] |= stays);
        }
        let read =
            body.nodes().filter(|node| node.results().all(|result| inside[result.index()])).flat_map(|node| &node.args);
        let unrepeated = |&value: &Id| {
            body.producer(value)
                .filter(|node| node.op.downcast::<Broadcast>().is_some())
                .map_or(value, |node| node.args[0])
        };
        let is_computed = |&value: &Id| {
            !inside[value.index()] && body.producer(value).is_some_and(|node| node.op.class() != Class::Source)
        };
        let moved =
            Vec::from_iter(read.chain(body.outputs()).map(unrepeated).filter(is_computed).collect::<IndexSet<Id>>());
        args.extend(replay(&body.extract(&body.inputs()[own..], &moved), self.builder, args[own..].to_vec())?);
        let step = body.extract_with_effects(&[body.inputs(), &moved].concat(), body.outputs());
        let widen =
            |other: &Graph| Graph::build(step.input_types(), |builder, inputs| replay(other, builder, inputs.to_vec()));
        let bodies: Vec<Graph> = others.iter().map(widen).chain([Ok(step.clone())]).collect::<Result<_>>()?;
        Ok(self.builder.nested(&op.form.with(bodies), &refs(&args), self.at)?.into_vec())
    }
}

/// The factors, each with whether it is used transposed, if this carry is only ever `carry + a.matmul(b)`.
fn summed_product(scan: Scan, body: &Graph, carry: usize, uses: &[u32]) -> Option<[(Id, bool); 2]> {
    let before = body.inputs()[carry];
    let after = body.outputs()[carry];
    let sum =
        body.producer(after).filter(|node| node.op.downcast() == Some(&Binary::Add) && node.args.contains(&before))?;
    let added = sum.args[usize::from(sum.args[0] == before)];
    // The sum of 16-bit products may be kept in f32.
    let is_widening =
        |node: &&Node| node.op.downcast() == Some(&Convert(DType::F32)) && body.ty(node.args[0]).dtype.is_half();
    let term = body.producer(added).filter(is_widening).map_or(added, |node| node.args[0]);
    let product =
        body.producer(term).filter(|node| node.op.downcast::<MatMul>().is_some() && body.ty(term).rank() == 2)?;
    let unflipped = |factor: Id| match body.producer(factor).filter(|node| node.op.downcast::<Transpose>().is_some()) {
        Some(node) => (node.args[0], true),
        None => (factor, false),
    };
    let factors = [0, 1].map(|index| unflipped(product.args[index]));
    let is_private = [before, after, added, term].iter().all(|value| uses[value.index()] == 1);
    (is_private && scan.length > 0 && factors.iter().all(|&(factor, _)| fits(scan, body.ty(factor)))).then_some(factors)
}

/// A product of something that changes with something that does not: for all steps, it is one larger product.
fn is_shared_product(node: &Node, varying: &[bool]) -> bool {
    node.op.downcast::<MatMul>().is_some() && varying[node.args[0].index()] != varying[node.args[1].index()]
}

fn is_batchable(node: &Node) -> bool {
    node.op.nested().is_none() && !matches!(node.op.structure(), Structure::Effect | Structure::Fence)
}

fn fits(scan: Scan, entry: &TensorType) -> bool {
    entry.bytes().saturating_mul(scan.length) <= STACKED_BYTES
}
