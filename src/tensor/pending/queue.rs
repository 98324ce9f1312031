//! The ops of one thread that have not run, and the tensors that they take and make.

use std::collections::hash_map::Entry;
use std::hash::{Hash, Hasher};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use rustc_hash::{FxHashMap, FxHasher};
use smallvec::SmallVec;

use super::cuts::Cuts;
use super::readout::{Debt, Demand, Readout};
use super::trie::{Arrival, LinkId, Trie};
use crate::base::{Array, Location, Result, TensorType};
use crate::ir::{Builder, Graph, Interpreter, Op, Stage, refs};
use crate::ops::{Id, Ids};
use crate::tensor::Tensor;
use crate::tensor::bind::AnyOp;
use crate::tensor::handle::Inner;

/// How many ops name a place in the user's program.
const PLACE_OPS: usize = 16;
/// How many steps a preview may take.
const PREVIEW_STEPS: usize = 32;
/// How many source lines of reads are remembered.
const REMEMBERED_READS: usize = 64;

#[derive(Default)]
pub(super) struct Queue {
    /// The waiting ops, in order.
    path: Vec<LinkId>,
    /// How many ops they stand for.
    weight: usize,
    values: Vec<Value>,
    /// The inputs by address, which holding them keeps from being reused.
    input_ids: FxHashMap<usize, Id>,
    trie: Trie,
    cuts: Cuts,
    debt: Debt,
    /// Where the tensors were made whose reads have left ops waiting, since the queue was last empty.
    passing_reads: Vec<Location>,
    /// Those that came twice. They are in loops, where what a read leaves would pile up and never be the same program.
    looping_reads: Vec<Location>,
}

pub(super) enum Value {
    Input(Tensor),
    /// With the link that makes it, and its position among that link's results.
    Result(Weak<Inner>, LinkId, u32),
}

pub(super) enum Operand<'a> {
    Computed(&'a Tensor),
    Waiting(Id),
}

/// An op that a read did not need, with the ids that its operands and results had then.
struct Leftover {
    op: Op,
    args: Ids,
    at: Location,
    first_result: Id,
}

impl Queue {
    /// Adds an op. `result` gives the handle that waits for each of its results, in order.
    #[inline]
    pub fn push<'a>(
        &mut self,
        op: AnyOp,
        operands: impl Iterator<Item = Operand<'a>>,
        at: Location,
        mut result: impl FnMut(&TensorType, Id) -> Weak<Inner>,
    ) -> Result<()> {
        let known = self.values.len();
        let mut arrival = Arrival { op, args: Ids::new(), at, new_inputs: SmallVec::new() };
        for operand in operands {
            arrival.args.push(match operand {
                Operand::Waiting(id) => id,
                Operand::Computed(tensor) => match self.input_ids.entry(Arc::as_ptr(&tensor.0).addr()) {
                    Entry::Occupied(entry) => *entry.get(),
                    Entry::Vacant(entry) => {
                        arrival.new_inputs.push(tensor.ty());
                        self.values.push(Value::Input(tensor.clone()));
                        *entry.insert(Id(self.values.len() as u32 - 1))
                    }
                },
            });
        }
        let arg_types =
            |trie: &Trie| arrival.args.iter().map(|arg| self.values[arg.index()].ty(trie).clone()).collect();
        let link = self.trie.follow(self.path.last().copied(), &arrival, arg_types).inspect_err(|_| {
            self.values.truncate(known);
            self.input_ids.retain(|_, id| id.index() < known);
        })?;
        self.path.push(link);
        self.weight += self.trie[link].weight;
        for (position, ty) in self.trie[link].results.iter().enumerate() {
            let handle = result(ty, Id(self.values.len() as u32));
            self.values.push(Value::Result(handle, link, position as u32));
        }
        Ok(())
    }

    #[inline]
    pub fn should_cut(&mut self) -> bool {
        self.cuts.is_due(self.weight, || {
            let mut place = FxHasher::default();
            for link in self.path.iter().rev().take(PLACE_OPS).map(|&link| &self.trie[link]) {
                (link.op.name(), &link.results, link.at.line(), link.at.column()).hash(&mut place);
            }
            place.finish()
        })
    }

    pub fn compute_all(&mut self) -> Result<()> {
        if self.is_abandoned() {
            self.clear();
            return Ok(());
        }
        self.run(&self.demands(Demand::Wanted))
    }

    /// Computes everything, or if that fails, what is `wanted`.
    pub fn compute_together(&mut self, wanted: &[Id]) -> Result<()> {
        self.compute_all().or_else(|_| if wanted.is_empty() { Ok(()) } else { self.compute_only(wanted) })
    }

    /// Computes what is `wanted`, and in a loop that would leave ever more behind, everything.
    pub fn compute(&mut self, wanted: &[Id]) -> Result<()> {
        let Value::Result(_, link, _) = self.values[wanted[0].index()] else { unreachable!("an input is not pending") };
        let read = self.trie[link].at;
        let is_among = |reads: &[Location]| reads.iter().any(|&other| std::ptr::eq(other, read));
        if is_among(&self.looping_reads) {
            return self.compute_together(wanted);
        }
        if is_among(&self.passing_reads) {
            remember(&mut self.looping_reads, read);
            return self.compute_together(wanted);
        }
        let mut passing_reads = std::mem::take(&mut self.passing_reads);
        let outcome = self.compute_only(wanted);
        if !self.path.is_empty() {
            remember(&mut passing_reads, read);
            self.passing_reads = passing_reads;
        }
        outcome
    }

    /// The value, if a few steps that give no floats make it from inputs on the host.
    pub fn preview(&self, id: Id) -> Option<Array> {
        self.preview_within(id, &mut { PREVIEW_STEPS })
    }

    pub fn clear_if_abandoned(&mut self) {
        if self.is_abandoned() {
            self.clear();
        }
    }

    fn is_abandoned(&self) -> bool {
        !self.values.iter().rev().any(Value::is_held)
    }

    fn clear(&mut self) {
        self.path.clear();
        self.weight = 0;
        self.values.clear();
        self.input_ids.clear();
        self.passing_reads.clear();
        self.cuts.restart();
        if self.trie.is_full() {
            self.trie = Trie::default();
        }
    }

    /// For each value, `held` if a tensor waits for it.
    fn demands(&self, held: Demand) -> SmallVec<[Demand; 64]> {
        self.values.iter().map(|value| if value.is_held() { held } else { Demand::None }).collect()
    }

    fn compute_only(&mut self, wanted: &[Id]) -> Result<()> {
        let mut demands = self.demands(Demand::Held);
        wanted.iter().for_each(|id| demands[id.index()] = Demand::Wanted);
        self.run(&demands)
    }

    /// A failure leaves the queue as it was.
    fn run(&mut self, demands: &[Demand]) -> Result<()> {
        let last = *self.path.last().expect("something is wanted");
        let position = match self.trie[last].readouts.iter().position(|readout| readout.answers(demands)) {
            Some(position) => position,
            None => self.trie.add_readout(last, Readout::new(&self.graph()?, demands)),
        };
        let readout = &mut self.trie[last].readouts[position];
        let results = readout.run(&mut self.values, &mut self.debt)?;
        for (id, result) in readout.outputs.iter().zip(results) {
            let value = &mut self.values[id.index()];
            *value = Value::Input(match value.tensor() {
                Some(tensor) => {
                    tensor.waiting().expect("only this queue computes it").fulfil(result);
                    tensor
                }
                None => result,
            });
        }
        if readout.leftovers.is_empty() {
            self.clear();
            return Ok(());
        }
        let leftover = |&(step, first_result): &(usize, Id)| {
            let link = &self.trie[self.path[step]];
            Leftover { op: link.op.clone(), args: link.args.clone(), at: link.at, first_result }
        };
        let leftovers = self.trie[last].readouts[position].leftovers.iter().map(leftover).collect();
        self.start_again_with(leftovers);
        Ok(())
    }

    fn start_again_with(&mut self, leftovers: Vec<Leftover>) {
        let old = std::mem::take(&mut self.values);
        self.clear();
        let mut new_ids = vec![Id(0); old.len()];
        for Leftover { op, args, at, first_result } in leftovers {
            let operand = |arg: &Id| match &old[arg.index()] {
                Value::Input(tensor) => Operand::Computed(tensor),
                Value::Result(..) => Operand::Waiting(new_ids[arg.index()]),
            };
            let operands: SmallVec<[Operand; 4]> = args.iter().map(operand).collect();
            let mut old_id = first_result.index();
            let moved = self.push(AnyOp::from(&op), operands.into_iter(), at, |_, id| {
                let tensor = old[old_id].tensor();
                new_ids[old_id] = id;
                old_id += 1;
                let Some(tensor) = tensor else { return Weak::new() };
                tensor.waiting().expect("only this queue computes it").id.store(id.0, Relaxed);
                Arc::downgrade(&tensor.0)
            });
            moved.expect("the op was accepted before");
        }
    }

    /// All the waiting ops, with the ids that their values have here.
    fn graph(&self) -> Result<Graph> {
        let builder = Builder::default();
        for link in self.path.iter().map(|&link| &self.trie[link]) {
            builder.inputs(link.new_inputs.iter().cloned());
            builder.push(link.op.clone(), link.args.clone(), link.at)?;
        }
        Ok(builder.finish([]))
    }

    fn preview_within(&self, id: Id, steps_left: &mut usize) -> Option<Array> {
        let link = match &self.values[id.index()] {
            Value::Input(tensor) => return tensor.as_host().cloned(),
            &Value::Result(_, link, _) => &self.trie[link],
        };
        *steps_left = steps_left.checked_sub(1)?;
        if link.op.nested().is_some() || !matches!(&link.results[..], [result] if !result.dtype.is_inexact()) {
            return None;
        }
        let args = link.args.iter().map(|&arg| self.preview_within(arg, steps_left)).collect::<Option<Vec<Array>>>()?;
        Interpreter::default().apply(&link.op, &refs(&args), link.at).ok()?.pop()
    }
}

impl Value {
    fn ty<'a>(&'a self, trie: &'a Trie) -> &'a TensorType {
        match self {
            Self::Input(tensor) => tensor.ty(),
            &Self::Result(_, link, position) => &trie[link].results[position as usize],
        }
    }

    #[inline]
    fn is_held(&self) -> bool {
        matches!(self, Self::Result(handle, ..) if handle.strong_count() > 0)
    }

    /// The tensor that waits for it.
    fn tensor(&self) -> Option<Tensor> {
        if let Self::Result(handle, ..) = self { handle.upgrade().map(Tensor) } else { None }
    }
}

fn remember(reads: &mut Vec<Location>, read: Location) {
    reads.truncate(REMEMBERED_READS - 1);
    reads.insert(0, read);
}
