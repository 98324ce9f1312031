//! Branches and loops.
//!
//! ONNX lets shapes differ between branches and between steps, which one program cannot. So each op first tries to be a branch
//! or a loop of the program, and otherwise is plain Rust, which reads its conditions.

use std::cell::RefCell;

use tracewright::prelude::*;
use tracewright::{Error, Result};

use crate::call::{Call, from_front, read, single};
use crate::graph::Graph;
use crate::run::Value;
use crate::{ensure, invalid};

/// Up to this many steps are written out, which keeps their counter known.
const UNROLLED_STEPS: i64 = 4;

super::table! { |n|
    "If" 1 [else_branch then_branch] => branch(n)?,
    "Loop" 0 [body] => Loop::new(n)?.run()?,
    "Scan" 1 [body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions] => scan_op(n)?,
}

/// Runs subgraphs in closures that cannot fail, and keeps the first error.
struct Attempt<'a> {
    call: &'a Call<'a>,
    failure: RefCell<Option<Error>>,
}

impl<'a> Attempt<'a> {
    fn of<R>(call: &'a Call<'a>, body: impl FnOnce(&Self) -> R) -> Result<R> {
        let attempt = Self { call, failure: RefCell::default() };
        let outcome = catch(|| body(&attempt));
        attempt.failure.into_inner().map_or(outcome, Err)
    }

    /// The outputs, or after a failure none.
    fn run(&self, graph: &Graph, args: impl IntoIterator<Item = Value>) -> Vec<Tensor> {
        let outcome = self.call.scope.run(graph, args.into_iter().collect()).and_then(|values| tensors(&values));
        outcome.unwrap_or_else(|error| {
            self.failure.borrow_mut().get_or_insert(error);
            Vec::new()
        })
    }
}

fn tensors(values: &[Value]) -> Result<Vec<Tensor>> {
    values.iter().map(|value| value.tensor().cloned()).collect()
}

fn values(tensors: Vec<Tensor>) -> Vec<Value> {
    tensors.into_iter().map(Value::Tensor).collect()
}

fn is_true(condition: &Value) -> Result<bool> {
    single("the condition", &read(condition)?)
}

fn branch(n: &Call) -> Result<Vec<Value>> {
    let [yes, no] = [n.graph("then_branch")?, n.graph("else_branch")?];
    if !n.value(0)?.is_known()
        && let Ok(results) = Attempt::of(n, |both| cond(&n.x().reshape(()), || both.run(yes, []), || both.run(no, [])))
    {
        return Ok(values(results));
    }
    n.scope.run(if is_true(n.value(0)?)? { yes } else { no }, Vec::new())
}

/// Its body takes the step's number, the condition and the carries. It gives the condition, the carries, and entries to stack.
struct Loop<'a> {
    call: &'a Call<'a>,
    body: &'a Graph,
    limit: Option<&'a Value>,
    condition: Option<&'a Value>,
    carries: Vec<Value>,
}

impl<'a> Loop<'a> {
    fn new(call: &'a Call<'a>) -> Result<Self> {
        let body = call.graph("body")?;
        let carries: Vec<Value> =
            (2..call.args.len()).map(|position| call.value(position).cloned()).collect::<Result<_>>()?;
        ensure!(body.outputs.len() > carries.len(), "its body gives too few outputs for {} carries", carries.len());
        let [limit, condition] = [0, 1].map(|position| call.value(position).ok());
        ensure!(limit.or(condition).is_some(), "it has neither a count nor a condition, and would never end");
        Ok(Self { call, body, limit, condition, carries })
    }

    fn run(&self) -> Result<Vec<Value>> {
        let known_limit = self
            .limit
            .filter(|limit| limit.is_known())
            .map(|limit| single("the count", &read::<i64>(limit)?))
            .transpose()?;
        let has_stacks = self.body.outputs.len() > 1 + self.carries.len();
        let whole = match known_limit {
            Some(..=UNROLLED_STEPS) => None,
            // With a condition, the count may be only a bound, and a huge one.
            Some(count) if count <= i32::MAX.into() && self.never_breaks()? => self.as_scan(count as usize).ok(),
            _ if !has_stacks => self.as_while().ok(),
            _ => None,
        };
        whole.map_or_else(|| self.step_by_step(), |results| Ok(values(results)))
    }

    /// Whether the condition is absent, or is true and only passed on.
    fn never_breaks(&self) -> Result<bool> {
        let Some(condition) = self.condition else { return Ok(true) };
        let mut last = &self.body.outputs[0];
        for copy in self.body.nodes.iter().rev().filter(|node| matches!(node.op.name, "Identity" | "Cast")) {
            last = copy.inputs.first().filter(|_| copy.outputs.contains(last)).unwrap_or(last);
        }
        let is_passed_on = Some(last) == self.body.inputs.get(1) || Some(last) == self.call.inputs.get(1);
        Ok(is_passed_on && condition.is_known() && is_true(condition)?)
    }

    /// The condition, the carries and the entries after one step of a loop that is still going.
    fn step(&self, attempt: &Attempt, number: &Tensor, carries: Vec<Tensor>) -> (Tensor, Vec<Tensor>, Vec<Tensor>) {
        let first = [Value::Tensor(number.clone()), Value::Known(Tensor::from(true))];
        let mut results = attempt.run(self.body, first.into_iter().chain(values(carries.clone()))).into_iter();
        let Some(goes_on) = results.next() else { return (Tensor::from(false), carries, Vec::new()) };
        let goes_on = if self.condition.is_some() { goes_on.reshape(()) } else { Tensor::from(true) };
        (goes_on, results.by_ref().take(carries.len()).collect(), results.collect())
    }

    fn as_scan(&self, count: usize) -> Result<Vec<Tensor>> {
        let start = tensors(&self.carries)?;
        Attempt::of(self.call, |attempt| {
            let step = |carries, number: &Tensor| {
                let (_, carries, entries) = self.step(attempt, number, carries);
                (carries, entries)
            };
            scan(step, start, &Tensor::arange(count, DType::I64)).tensors()
        })
    }

    fn as_while(&self) -> Result<Vec<Tensor>> {
        let limit = self.limit.map(Value::tensor).transpose()?;
        let condition = self.condition.map_or(Ok(Tensor::from(true)), |condition| condition.tensor().cloned())?;
        let start = tensors(&self.carries)?;
        Attempt::of(self.call, |attempt| {
            let goes_on = |(number, condition, _): &(Tensor, Tensor, _)| {
                limit.map_or(condition.clone(), |limit| condition & number.lt(limit.reshape(())))
            };
            let step = |(number, _, carries): (Tensor, _, _)| {
                let (condition, carries, _) = self.step(attempt, &number, carries);
                (number + 1, condition, carries)
            };
            while_loop(goes_on, step, (Tensor::from(0i64), condition.reshape(()), start)).2
        })
    }

    fn step_by_step(&self) -> Result<Vec<Value>> {
        let limit = self.limit.map_or(Ok(i64::MAX), |limit| single("the count", &read(limit)?))?;
        let mut goes_on = self.condition.map_or(Ok(true), is_true)?;
        let mut carries = self.carries.clone();
        let mut stacks = vec![Vec::new(); self.body.outputs.len() - 1 - carries.len()];
        let mut number = 0;
        while goes_on && number < limit {
            let first = [Tensor::from(number), Tensor::from(true)].map(Value::Known);
            let mut results = self.call.scope.run(self.body, first.into_iter().chain(carries).collect())?;
            for (stack, entry) in stacks.iter_mut().zip(tensors(&results.split_off(1 + self.carries.len()))?) {
                stack.push(entry);
            }
            carries = results.split_off(1);
            goes_on = self.condition.is_none() || is_true(&results[0])?;
            number += 1;
        }
        let stacks = match number {
            // Only tracing the body can tell the types of its entries.
            0 if !stacks.is_empty() => self.as_scan(0)?.split_off(carries.len()),
            _ => stacks.iter().map(|stack| Tensor::stack(stack, 0)).collect(),
        };
        Ok([carries, values(stacks)].concat())
    }
}

fn scan_op(n: &Call) -> Result<Vec<Tensor>> {
    let body = n.graph("body")?;
    let mut start = Vec::from_iter(n.tensors()?.into_iter().cloned());
    let carries =
        start.len().checked_sub(n.count("num_scan_inputs", 0)?).ok_or_else(|| invalid!("it has too few inputs"))?;
    ensure!(body.outputs.len() >= carries, "its body gives too few outputs for {carries} carries");
    let setting =
        |name: &str, position: usize| n.ints(name).and_then(|values| values.get(position)).map_or(0, |&value| value);
    let oriented = |x: Tensor, name: &str, position: usize| if setting(name, position) == 0 { x } else { x.flip(0) };
    let sequence = |(position, x): (usize, Tensor)| {
        oriented(x.moveaxis(setting("scan_input_axes", position), 0), "scan_input_directions", position)
    };
    let sequences = Vec::from_iter(start.drain(carries..).enumerate().map(sequence));
    let (mut results, stacks) = Attempt::of(n, |attempt| {
        let step = |state: Vec<Tensor>, entries: &Vec<Tensor>| {
            let mut state = attempt.run(body, values([state, entries.clone()].concat()));
            let entries = state.split_off(carries.min(state.len()));
            (state, entries)
        };
        scan(step, start, &sequences)
    })?;
    for (position, stack) in stacks.into_iter().enumerate() {
        let axis = from_front(setting("scan_output_axes", position), stack.rank())?;
        results.push(oriented(stack, "scan_output_directions", position).moveaxis(0, axis));
    }
    Ok(results)
}
