//! What one read computes of a series of waiting ops, and the program that does it.

use std::sync::{Arc, LazyLock, Mutex};

use smallvec::SmallVec;

use super::queue::Value;
use super::small;
use crate::base::{Result, lock};
use crate::compile::{Counters, Donation, Event, Program, Route};
use crate::ir::{Graph, Node};
use crate::ops::{Constant, Id};
use crate::tensor::execute::{self, Tensors};
use crate::tensor::{Argument, Mode, Promotions, Tensor};

/// A smaller input is not worth overwriting.
const OVERWRITTEN_FROM: usize = 4 << 10;
/// For this many runs, finding another input that could be overwritten is a reason to compile again.
const SETTLING_RUNS: usize = 3;
/// A program that has run this often has paid for its compile, and for one that it replaced.
const PAYING_RUNS: usize = 16;
/// For each so many compiles that have not paid, a graph must come once more before it is compiled.
const UNPAID_PER_WAIT: usize = 32;

static COUNTERS: LazyLock<Arc<Counters>> = LazyLock::new(|| Counters::named("lazy"));
/// Shared by all threads, so that short-lived ones learn from each other.
static PROMOTIONS: LazyLock<Mutex<Promotions>> = LazyLock::new(Mutex::default);

/// What is asked of a value in a queue.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Demand {
    None,
    /// It is kept if it is computed on the way, and otherwise goes on waiting.
    Held,
    Wanted,
}

/// A thread's compiles that have not paid. It makes code that never repeats, as when shapes follow the data, run op by op.
#[derive(Default)]
pub(super) struct Debt(usize);

/// Its ids are those of the queue.
pub(super) struct Readout {
    demands: Box<[Demand]>,
    graph: Graph,
    /// In ascending order, each with whether the leftovers need it too.
    inputs: Vec<(Id, bool)>,
    pub outputs: Vec<Id>,
    /// The position of each op that goes on waiting, and its first result.
    pub leftovers: Vec<(usize, Id)>,
    runs: usize,
    specialized: Option<Specialized>,
}

/// The program for the small inputs that have never changed, and for the large ones that nothing else holds.
struct Specialized {
    program: Arc<Program>,
    constants: Vec<(Id, Constant)>,
    /// In ascending order.
    parameters: Vec<(Id, Donation)>,
    runs: usize,
}

impl Readout {
    /// `waiting` has all the ops of the queue.
    pub fn new(waiting: &Graph, demands: &[Demand]) -> Self {
        let ids = || (0..demands.len() as u32).map(Id);
        let with = |demand: Demand| Vec::from_iter(ids().filter(|id| demands[id.index()] == demand));
        let needed = waiting.needed(&[], &with(Demand::Wanted), false);
        let runs_now = |node: &Node| node.results().any(|result| needed[result.index()]);
        let made = Vec::from_iter(waiting.nodes().filter(|node| runs_now(node)).flat_map(Node::results));
        let needed_later = waiting.needed(&made, &with(Demand::Held), false);
        let is_kept = |id: &Id| needed_later[id.index()] || demands[id.index()] != Demand::None;
        let outputs = Vec::from_iter(made.into_iter().filter(is_kept));
        let inputs = Vec::from_iter(waiting.inputs().iter().copied().filter(|input| needed[input.index()]));
        let is_left = |(_, node): &(usize, &Node)| !runs_now(node) && node.results().any(|result| is_kept(&result));
        Self {
            demands: demands.into(),
            graph: waiting.extract(&inputs, &outputs),
            inputs: inputs.into_iter().map(|input| (input, needed_later[input.index()])).collect(),
            outputs,
            leftovers: waiting.nodes().enumerate().filter(is_left).map(|(step, node)| (step, node.result())).collect(),
            runs: 0,
            specialized: None,
        }
    }

    #[inline]
    pub fn answers(&self, demands: &[Demand]) -> bool {
        *self.demands == *demands
    }

    pub fn op_count(&self) -> usize {
        self.graph.op_count()
    }

    /// Gives the outputs. It overwrites an input only if it can no longer fail.
    pub fn run(&mut self, values: &mut [Value], debt: &mut Debt) -> Result<Tensors> {
        self.runs += 1;
        let is_unproven = self.specialized.is_none() && self.runs <= debt.0 / UNPAID_PER_WAIT;
        if is_unproven || execute::interprets(Mode::current())? {
            COUNTERS.count(Event::Execution);
            return execute::interpret(&self.graph, &self.input_tensors(values));
        }
        let specialized = match self.specialized.take().filter(|specialized| self.suits(specialized, values)) {
            Some(specialized) => specialized,
            None => {
                debt.0 += 1;
                self.specialize(values)?
            }
        };
        let specialized = self.specialized.insert(specialized);
        specialized.runs += 1;
        if specialized.runs == PAYING_RUNS {
            debt.0 = debt.0.saturating_sub(2);
            small::note_loop(&self.graph);
        }
        specialized.run(values)
    }

    #[inline]
    fn suits(&self, specialized: &Specialized, values: &mut [Value]) -> bool {
        let is_unchanged = |(id, constant): &(Id, Constant)| {
            input(&values[id.index()]).as_host().is_some_and(|array| constant.is(array))
        };
        if !specialized.constants.iter().all(is_unchanged) {
            return false;
        }
        let is_missed = |&(id, donation): &(Id, Donation)| donation == Donation::Never && self.is_spent(id, values);
        self.runs > SETTLING_RUNS || !specialized.parameters.iter().any(is_missed)
    }

    fn specialize(&self, values: &mut [Value]) -> Result<Specialized> {
        let (graph, written_in) = lock(&PROMOTIONS).write_in(&self.graph, &self.input_tensors(values));
        let mut constants = Vec::new();
        let mut parameters = Vec::new();
        for (&(id, _), constant) in self.inputs.iter().zip(written_in) {
            match constant {
                Some(constant) => constants.push((id, constant)),
                None if self.is_spent(id, values) => parameters.push((id, Donation::UnlessFailed)),
                None => parameters.push((id, Donation::Never)),
            }
        }
        let donations = Vec::from_iter(parameters.iter().map(|&(_, donation)| donation));
        let program = Program::cached(&graph, &donations, Route::DirectIfPossible, &COUNTERS)?;
        Ok(Specialized { program, constants, parameters, runs: 0 })
    }

    /// Whether an input is worth overwriting, and nothing will read it again.
    fn is_spent(&self, id: Id, values: &mut [Value]) -> bool {
        let Value::Input(tensor) = &mut values[id.index()] else { unreachable!("a readout's inputs are the queue's") };
        tensor.ty().bytes() >= OVERWRITTEN_FROM
            && tensor.unshared().is_some()
            && self.inputs.binary_search_by_key(&id.0, |(input, _)| input.0).is_ok_and(|found| !self.inputs[found].1)
    }

    fn input_tensors<'v>(&self, values: &'v [Value]) -> Vec<&'v Tensor> {
        self.inputs.iter().map(|(id, _)| input(&values[id.index()])).collect()
    }
}

impl Specialized {
    fn run(&self, values: &mut [Value]) -> Result<Tensors> {
        let mut args = SmallVec::<[Argument; 16]>::new();
        let mut values = values.iter_mut();
        let mut passed = 0;
        for &(id, donation) in &self.parameters {
            let Some(Value::Input(tensor)) = values.nth(id.index() - passed) else {
                unreachable!("a readout's inputs are the queue's")
            };
            passed = id.index() + 1;
            args.push(if donation == Donation::Never { Argument::Shared(tensor) } else { Argument::Donatable(tensor) });
        }
        execute::program(&self.program, &mut args, &[], false, &COUNTERS)
    }
}

#[inline]
fn input(value: &Value) -> &Tensor {
    let Value::Input(tensor) = value else { unreachable!("a readout's inputs are the queue's") };
    tensor
}
