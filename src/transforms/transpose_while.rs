//! Taking cotangents back through a `while_loop`, in a fixed amount of memory.
//!
//! The steps are undone last first, and each needs the carries that it started from. Those are computed again from a stack
//! of checkpoints, placed by Griewank's binomial rule: with `s` free slots, `C(s + r, s)` steps can be undone while taking
//! none more than `r` times.

use super::derivative::{Derivative, DerivativeType, pack, packed_types, unpack};
use super::transpose_nested::{Backward, Cotangents};
use crate::base::{Array, DType, Location, Result, TensorType};
use crate::ir::{Builder, Graph, Nested, Stage, replay};
use crate::kernels::Reduction;
use crate::ops::{DynamicSlice, Id, UpdateSlice, Val};

/// There are as many slots as fit in this many bytes, within the two limits.
const STACK_BYTES: usize = 1 << 20;
const FEWEST_SLOTS: usize = 8;
const MOST_SLOTS: usize = 128;
/// The table of reaches ends at this `r`. A loop too long for it is still undone, with more repeats than it needs.
const REPEATS: usize = 32;

/// The cotangents of the tangents that `op`, a `TapedWhile`, takes. Those `arriving` are of these `types`.
pub(super) fn shares<S: Stage>(
    op: &Nested,
    carries: usize,
    stage: &S,
    known: Vec<S::Value>,
    arriving: Cotangents<S::Value>,
    types: &[DerivativeType],
    at: Location,
) -> Result<Cotangents<S::Value>> {
    let [linear, residuals, step] = &op.bodies[..] else { unreachable!("a taped loop has three bodies") };
    let seeds = linear.inputs().len() - residuals.outputs().len();
    let is_residual = Vec::from_iter((0..linear.inputs().len()).map(|input| input >= seeds));
    let mut carried = types.to_vec();
    let backward = Backward::of_step(linear, &is_residual, &mut carried, &[], at)?;
    let totals = Vec::from_iter(backward.shares[carried.len()..].iter().map(DerivativeType::summed));
    let share_types = [&carried[..], &totals].concat();
    let undo = Graph::build([step.input_types(), packed_types(&share_types)].concat(), |builder, inputs| {
        let (operands, shares) = inputs.split_at(step.inputs().len());
        let (cotangents, sums) = shares.split_at(packed_types(&carried).len());
        let mut shares =
            backward.run(builder, [&replay(residuals, builder, operands.to_vec())?, cotangents].concat())?;
        for (term, sum) in shares[carried.len()..].iter_mut().zip(unpack(&mut sums.iter().copied(), &totals)) {
            *term = sum.zip(*term).map(|(sum, term): (Derivative<Id>, _)| sum.plus(term, builder, at));
        }
        Ok(pack(builder, shares, &share_types, at))
    })?;

    let bytes: usize = step.output_types().iter().map(TensorType::bytes).sum();
    let slots = (STACK_BYTES / bytes.max(1)).clamp(FEWEST_SLOTS, MOST_SLOTS);
    let reversal = Reversal { step, undo: &undo, carries, slots, at };
    let known_count = known.len();
    let no_sums = vec![None; totals.len()];
    let args = [known, pack(stage, arriving.into_iter().chain(no_sums), &share_types, at)].concat();
    let graph = Graph::build(args.iter().map(|arg| stage.ty(arg)), |builder, inputs| {
        reversal.undo_all(builder, &inputs[..known_count - 1], inputs[known_count - 1], &inputs[known_count..])
    })?;
    Ok(unpack(&mut replay(&graph, stage, args)?.into_iter(), &share_types))
}

/// Writes the loops of the backward pass. A checkpoint is the number of steps taken, and then the carries after them. A
/// stack is the number of its top slot, and then each part of a checkpoint with a first axis over the slots.
struct Reversal<'a> {
    step: &'a Graph,
    /// From a step's operands and the packed shares after it, to the shares before it.
    undo: &'a Graph,
    carries: usize,
    /// Besides the one that holds the first carries.
    slots: usize,
    at: Location,
}

impl Reversal<'_> {
    /// The packed shares before the first of `count` steps, from those after the last.
    fn undo_all(&self, builder: &Builder, operands: &[Id], count: Id, shares: &[Id]) -> Result<Vec<Id>> {
        let at = self.at;
        let (init, constants) = operands.split_at(self.carries);
        let zero = builder.zeros(&TensorType::new(DType::I64, &[]), at);
        // Under `vmap`, an entry that is done goes on stepping from any slot, so each must hold carries that the loop has seen.
        let in_every_slot = |part: &Id| builder.compute(&[part], at, |_, x| x[0].repeat(self.slots + 1));
        let stack = Vec::from_iter([zero].into_iter().chain([zero].iter().chain(init).map(in_every_slot)));

        let any_left = |builder: &Builder, state: &[Id], _: &[Id]| {
            Ok(vec![builder.compute(&[&state[0]], at, |_, x| x[0].gt(0.0))])
        };
        let undo_one = |builder: &Builder, state: &[Id], constants: &[Id]| {
            let (stack, shares) = state[1..].split_at(stack.len());
            let last = builder.compute(&[&state[0]], at, |_, x| x[0] - 1.0);
            let mut stack = self.push_until(builder, stack, last, constants)?;
            let carries = &self.top(builder, &stack)[1..];
            let shares = replay(self.undo, builder, [carries, constants, shares].concat())?;
            stack[0] = builder.compute(&[&stack[0]], at, |_, x| x[0] - 1.0);
            Ok([vec![last], stack, shares].concat())
        };
        let mut done =
            builder.while_loop(&[&[count], &stack[..], shares].concat(), constants, any_left, undo_one, at)?;
        Ok(done.split_off(1 + stack.len()))
    }

    /// `stack` with more checkpoints, of which the top one is after `goal` steps.
    fn push_until(&self, builder: &Builder, stack: &[Id], goal: Id, constants: &[Id]) -> Result<Vec<Id>> {
        let at = self.at;
        let is_short = |builder: &Builder, stack: &[Id], given: &[Id]| {
            Ok(vec![builder.compute(&[&stack[1], &stack[0], &given[0]], at, |_, x| entry(x[0], x[1]).lt(x[2]))])
        };
        let push = |builder: &Builder, stack: &[Id], given: &[Id]| {
            let from = self.top(builder, stack);
            let next = builder.compute(&[&stack[0], &from[0], &given[0]], at, |_, x| self.next_stop(x[0], x[1], x[2]));
            let checkpoint = self.advance(builder, &from, next, &given[1..])?;
            let top = builder.compute(&[&stack[0]], at, |_, x| x[0] + 1.0);
            let store = |(slots, part): (&Id, &Id)| {
                builder.compute(&[slots, part, &top], at, |_, x| {
                    x[0].apply(&UpdateSlice { axis: 0 }, &[x[1].repeat(1), x[2]])
                })
            };
            Ok([top].into_iter().chain(stack[1..].iter().zip(&checkpoint).map(store)).collect())
        };
        builder.while_loop(stack, &[&[goal], constants].concat(), is_short, push, at)
    }

    /// The checkpoint after `goal` steps, from an earlier one.
    fn advance(&self, builder: &Builder, from: &[Id], goal: Id, constants: &[Id]) -> Result<Vec<Id>> {
        let at = self.at;
        let is_short = |builder: &Builder, state: &[Id], given: &[Id]| {
            Ok(vec![builder.compute(&[&state[0], &given[0]], at, |_, x| x[0].lt(x[1]))])
        };
        let step = |builder: &Builder, state: &[Id], given: &[Id]| {
            let taken = builder.compute(&[&state[0]], at, |_, x| x[0] + 1.0);
            Ok([vec![taken], replay(self.step, builder, [&state[1..], &given[1..]].concat())?].concat())
        };
        builder.while_loop(from, &[&[goal], constants].concat(), is_short, step, at)
    }

    fn top(&self, builder: &Builder, stack: &[Id]) -> Vec<Id> {
        stack[1..].iter().map(|slots| builder.compute(&[slots, &stack[0]], self.at, |_, x| entry(x[0], x[1]))).collect()
    }

    /// Where the checkpoint above the one at `from` in slot `top` goes, on the way to `goal`. With no slot free the reach
    /// is one step, so the last slot always gets the goal itself.
    fn next_stop<'e>(&self, top: Val<'e>, from: Val<'e>, goal: Val<'e>) -> Val<'e> {
        let reaches = Val::constant(top.to, self.reaches());
        let free = self.slots as f64 - top;
        let steps = goal - from + 1.0;
        let too_few = entry(reaches, free).lt(steps.repeat(REPEATS));
        let repeats = too_few.convert(DType::I64).reduce(Reduction::Sum, &[0]);
        from + (steps - entry(entry(reaches, free - 1.0), repeats)).max(1.0)
    }

    /// `C(s + r, s)` in row `s` and column `r`, up to a limit far past any loop.
    fn reaches(&self) -> Array {
        let mut table = vec![1i64; (self.slots + 1) * REPEATS];
        for cell in (REPEATS..table.len()).filter(|cell| cell % REPEATS > 0) {
            table[cell] = (table[cell - 1] + table[cell - REPEATS]).min(1 << 60);
        }
        Array::from_slice(&table, &[self.slots + 1, REPEATS])
    }
}

/// One entry of the first axis. The index is clamped.
fn entry<'e>(x: Val<'e>, index: Val<'e>) -> Val<'e> {
    x.apply(&DynamicSlice { axis: 0, len: 1 }, &[index]).reshape(&x.shape()[1..])
}
