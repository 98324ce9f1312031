//! A program as data, and running it through the public API in whatever mode the caller is in.

use std::collections::{BTreeMap, BTreeSet};

use tracewright::prelude::*;

use crate::draw::Draw;
use crate::row::Row;

/// A value's number, which is unique in its program.
pub type Var = usize;

/// The most turns of a `while_loop`.
pub const MOST_TURNS: i32 = 3;

#[derive(Clone)]
pub struct Program {
    pub inputs: Vec<Input>,
    pub body: Block,
}

#[derive(Clone)]
pub struct Input {
    pub var: Var,
    pub value: Tensor,
    pub passing: Passing,
}

/// How an input reaches a compiled program.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Passing {
    /// The caller keeps it.
    Shared,
    /// The caller keeps it, and it is a view that is not row-major.
    Strided,
    /// The program may overwrite it.
    Donated,
    /// The function captures it, so a small one becomes a constant.
    Captured,
}

/// Steps that may use their parameters, and any value from the blocks around them.
#[derive(Clone)]
pub struct Block {
    pub parameters: Vec<Var>,
    pub steps: Vec<Step>,
    pub results: Vec<Var>,
}

#[derive(Clone)]
pub struct Step {
    pub results: Vec<Var>,
    pub action: Action,
    pub operands: Vec<Var>,
}

#[derive(Clone)]
pub enum Action {
    /// A row, and the seed of its settings.
    Op(&'static Row, u64),
    Nested(Form, Vec<Block>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    /// On a predicate, with two blocks.
    Cond,
    /// On a count and the carries. The block takes the turn's number and the carries.
    While,
    /// On the carries and one sequence. The block gives the carries, and then what is stacked.
    Scan,
    Vmap,
    Checkpoint,
    /// The gradients of the sum of the block's one result.
    Grad,
    /// On the arguments and a cotangent of the block's one result. It gives that result, and then the gradients.
    Vjp,
    /// On the arguments and as many tangents. It gives the block's results, and then their tangents.
    Jvp,
}

impl Form {
    pub const ALL: [Self; 8] =
        [Self::Cond, Self::While, Self::Scan, Self::Vmap, Self::Checkpoint, Self::Grad, Self::Vjp, Self::Jvp];

    pub fn differentiates(self) -> bool {
        matches!(self, Self::Grad | Self::Vjp | Self::Jvp)
    }
}

/// The values in scope.
#[derive(Clone, Default)]
pub struct Scope {
    pub values: BTreeMap<Var, Tensor>,
    pub is_differentiated: bool,
    /// Whether it is within something that is recorded as one program, so that no value can be read.
    pub is_recorded: bool,
}

/// What gives ops their meaning in a run.
pub trait Semantics {
    fn op(&self, step: &Step, row: &Row, seed: u64, scope: &Scope) -> Tensor;

    /// Sees each result of a form that differentiates.
    fn derivative(&self, x: Tensor) -> Tensor {
        x
    }

    /// Whether branches and loops of unknown length are Rust's own, where they can be.
    fn reads(&self) -> bool {
        false
    }
}

/// Ops as a user would call them.
pub struct Plain;

impl Semantics for Plain {
    fn op(&self, step: &Step, row: &Row, seed: u64, scope: &Scope) -> Tensor {
        (row.apply)(&mut Draw::new(seed), &scope.get(&step.operands))
    }
}

impl Scope {
    pub fn get(&self, vars: &[Var]) -> Vec<Tensor> {
        vars.iter().map(|var| self.values[var].clone()).collect()
    }
}

impl Program {
    pub fn input_values(&self) -> Vec<Tensor> {
        self.inputs.iter().map(|input| input.value.clone()).collect()
    }

    pub fn run(&self, semantics: &dyn Semantics, inputs: Vec<Tensor>) -> Vec<Tensor> {
        let values = self.inputs.iter().map(|input| input.var).zip(inputs).collect();
        self.body.run(semantics, &Scope { values, ..Scope::default() }, &[])
    }

    /// Without the steps and inputs that its results do not need.
    pub fn pruned(mut self) -> Self {
        let mut needed = BTreeSet::new();
        self.body.prune(&mut needed);
        self.inputs.retain(|input| needed.contains(&input.var));
        self
    }
}

impl Block {
    pub fn run(&self, semantics: &dyn Semantics, outer: &Scope, arguments: &[Tensor]) -> Vec<Tensor> {
        let mut scope = outer.clone();
        scope.values.extend(self.parameters.iter().copied().zip(arguments.iter().cloned()));
        for step in &self.steps {
            let results = step.run(semantics, &scope);
            scope.values.extend(step.results.iter().copied().zip(results));
        }
        scope.get(&self.results)
    }

    /// Its steps and those of the blocks within, each before those that it holds.
    pub fn all_steps(&self) -> Vec<&Step> {
        let inner = self.steps.iter().map(|step| (step, step.blocks().iter().flat_map(Block::all_steps)));
        inner.flat_map(|(step, inner)| std::iter::once(step).chain(inner)).collect()
    }

    fn prune(&mut self, needed: &mut BTreeSet<Var>) {
        needed.extend(&self.results);
        self.steps.reverse();
        self.steps.retain_mut(|step| {
            let is_needed = step.results.iter().any(|result| needed.contains(result));
            if is_needed {
                needed.extend(&step.operands);
                step.blocks_mut().iter_mut().for_each(|block| block.prune(needed));
            }
            is_needed
        });
        self.steps.reverse();
    }
}

impl Step {
    pub fn blocks(&self) -> &[Block] {
        if let Action::Nested(_, blocks) = &self.action { blocks } else { &[] }
    }

    pub fn blocks_mut(&mut self) -> &mut [Block] {
        if let Action::Nested(_, blocks) = &mut self.action { blocks } else { &mut [] }
    }

    pub fn run(&self, semantics: &dyn Semantics, scope: &Scope) -> Vec<Tensor> {
        match &self.action {
            Action::Op(row, seed) => vec![semantics.op(self, row, *seed, scope)],
            Action::Nested(form, blocks) => {
                let is_differentiated = scope.is_differentiated || form.differentiates();
                let is_in_rust = semantics.reads() && !scope.is_recorded && matches!(form, Form::Cond | Form::While);
                let is_recorded = scope.is_recorded || !(is_in_rust || form.differentiates());
                let inner = Scope { is_differentiated, is_recorded, ..scope.clone() };
                let call = |block: usize, arguments: &[Tensor]| blocks[block].run(semantics, &inner, arguments);
                let run = if is_in_rust { run_in_rust } else { run_nested };
                let results = run(*form, &call, scope.get(&self.operands));
                results.into_iter().map(|x| if form.differentiates() { semantics.derivative(x) } else { x }).collect()
            }
        }
    }
}

fn run_in_rust(form: Form, call: &dyn Fn(usize, &[Tensor]) -> Vec<Tensor>, mut operands: Vec<Tensor>) -> Vec<Tensor> {
    if form == Form::Cond {
        return call(if operands[0].item::<bool>().unwrap() { 0 } else { 1 }, &[]);
    }
    let turns = std::mem::replace(&mut operands[0], Tensor::from(0)).minimum(MOST_TURNS);
    while operands[0].lt(&turns).item::<bool>().unwrap() {
        operands = [vec![&operands[0] + 1], call(0, &operands)].concat();
    }
    operands.split_off(1)
}

fn run_nested(form: Form, call: &dyn Fn(usize, &[Tensor]) -> Vec<Tensor>, mut operands: Vec<Tensor>) -> Vec<Tensor> {
    let body = |arguments: &Vec<Tensor>| call(0, arguments);
    match form {
        Form::Cond => cond(&operands[0], || call(0, &[]), || call(1, &[])),
        Form::While => {
            let turns = std::mem::replace(&mut operands[0], Tensor::from(0)).minimum(MOST_TURNS);
            let turn = |state: Vec<Tensor>| [vec![&state[0] + 1], body(&state)].concat();
            while_loop(|state: &Vec<Tensor>| state[0].lt(&turns), turn, operands).split_off(1)
        }
        Form::Scan => {
            let sequence = operands.pop().expect("a scan has a sequence");
            let step = |carries: Vec<Tensor>, entry: &Tensor| {
                let mut next = body(&[&carries[..], std::slice::from_ref(entry)].concat());
                let stacked = next.split_off(carries.len());
                (next, stacked)
            };
            scan(step, operands, &sequence).tensors()
        }
        Form::Vmap => vmap(body, &operands),
        Form::Checkpoint => checkpoint(body, &operands),
        Form::Grad => grad(|arguments| body(arguments)[0].sum(..), &operands),
        Form::Vjp => {
            let cotangent = operands.split_off(operands.len() - 1);
            let (results, pullback) = vjp(body, &operands);
            [results, pullback.call(&cotangent)].concat()
        }
        Form::Jvp => {
            let tangents = operands.split_off(operands.len() / 2);
            jvp(body, &operands, &tangents).tensors()
        }
    }
}
