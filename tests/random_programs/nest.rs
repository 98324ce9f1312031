//! Making the steps that hold blocks: control flow and transforms.

use tracewright::prelude::*;

use crate::draw::Type;
use crate::generate::{Generator, Value};
use crate::inputs::weighted;
use crate::program::{Action, Block, Form, Plain, Scope, Step};
use crate::row::{Mark, Row};

const LONGEST_SCAN: usize = 17;

/// A step that is not yet run.
struct Draft {
    operands: Vec<Value>,
    blocks: Vec<Block>,
    /// What the blocks gave.
    results: Vec<Value>,
}

impl Generator {
    pub fn add_nested(&mut self) -> Option<()> {
        let forms = Form::ALL.map(|form| match form {
            // Reverse mode does not pass through a loop of unknown length.
            Form::Cond | Form::Scan | Form::Vjp => (form, 3),
            Form::Checkpoint => (form, if self.is_in_reverse_mode { 4 } else { 1 }),
            _ => (form, 2),
        });
        let form = weighted(&mut self.rng, &forms);
        let Draft { operands, blocks, results } = match form {
            Form::Cond => self.draft_cond(),
            Form::While => self.draft_while(),
            Form::Scan => self.draft_scan(),
            Form::Vmap => self.draft_vmap(),
            Form::Checkpoint => self.draft_checkpoint(),
            Form::Grad | Form::Vjp | Form::Jvp => self.draft_derivative(form),
        }?;
        let is_exact = !form.differentiates() && operands.iter().chain(&results).all(|value| value.is_exact);
        let operands = operands.iter().map(|operand| operand.var).collect();
        let mut step = Step { results: Vec::new(), action: Action::Nested(form, blocks), operands };
        let inputs = self.inputs.iter().map(|input| (input.var, input.value.clone()));
        let values = inputs.chain(self.scope.iter().map(|value| (value.var, value.sample.clone()))).collect();
        for sample in catch(|| step.run(&Plain, &Scope { values, ..Scope::default() })).ok()? {
            self.is_worth_keeping(&sample).then_some(())?;
            step.results.push(self.define(sample, is_exact).var);
        }
        self.steps.push(step);
        Some(())
    }

    /// A block on parameters like `arguments`. Its first results are like `wanted`, and `more` others follow.
    fn block(&mut self, arguments: &[Value], wanted: &[Value], more: usize) -> (Block, Vec<Value>) {
        let (outer_scope, outer_steps) = (self.scope.clone(), std::mem::take(&mut self.steps));
        let parameters = arguments.iter().map(|value| self.define(value.sample.clone(), value.is_exact).var).collect();
        self.depth += 1;
        let steps = weighted(&mut self.rng, &[(0, 3), (1, 4), (2, 3), (4, 2)]);
        self.extend(steps);
        // XLA gives a result of control flow one layout for all its sources, which a transposed square puts to the test.
        let shape = self.scope[self.scope.len() - 1].sample.shape().to_vec();
        if shape.len() > 1 && self.rng.u8(..3) == 0 {
            let transposes = |row: &Row| row.is(Mark::Transposing);
            self.attempt(2, |generator| generator.add_op(&transposes, &|view| view.sample.shape() == shape));
        }
        let mut results: Vec<Value> = (0..more).filter_map(|_| self.pick(|_| true)).collect();
        for (position, like) in wanted.iter().enumerate() {
            let ty = Type::of(&like.sample);
            let fits = |value: &Value| Type::of(&value.sample) == ty && (value.is_exact || !like.is_exact);
            if position > 0 || !self.scope.last().is_some_and(fits) {
                self.attempt(12, |generator| generator.add_op(&|_| true, &fits));
            }
            results.insert(position, self.value_of(&ty, like.is_exact));
        }
        self.depth -= 1;
        self.scope = outer_scope;
        let steps = std::mem::replace(&mut self.steps, outer_steps);
        (Block { parameters, steps, results: results.iter().map(|result| result.var).collect() }, results)
    }

    /// One or two values that pass `test`.
    fn some(&mut self, test: impl Fn(&Value) -> bool) -> Option<Vec<Value>> {
        let first = self.pick(&test)?;
        let second = self.rng.bool().then(|| self.pick(|value| test(value) && value.var != first.var));
        Some(second.flatten().into_iter().chain([first]).collect())
    }

    /// A carry that is taken to be exact must stay so, which leaves its loop few ops. So only some are.
    fn carries(&mut self, carries: &[Value]) -> Vec<Value> {
        let may_round = self.rng.bool();
        let loosened = |carry: &Value| {
            let is_exact = carry.is_exact && !(may_round && carry.sample.dtype().is_float());
            Value { is_exact, ..carry.clone() }
        };
        carries.iter().map(loosened).collect()
    }

    fn draft_cond(&mut self) -> Option<Draft> {
        let count = self.rng.usize(1..3);
        let (first, mut results) = self.block(&[], &[], count);
        let (second, others) = self.block(&[], &results, 0);
        results.extend(others);
        let predicate = self.value_of(&Type::new(DType::Bool, &[]), true);
        Some(Draft { operands: vec![predicate], blocks: vec![first, second], results })
    }

    fn draft_while(&mut self) -> Option<Draft> {
        let initial = self.some(|_| true)?;
        let carries = self.carries(&initial);
        let count = self.value_of(&Type::new(DType::I32, &[]), true);
        let turn = Value { sample: Tensor::from(0), ..count.clone() };
        let (block, results) = self.block(&[&[turn], &carries[..]].concat(), &carries, 0);
        Some(Draft { operands: [vec![count], initial].concat(), blocks: vec![block], results })
    }

    /// The sequence's entries are like a carry, so that they meet in the block.
    fn draft_scan(&mut self) -> Option<Draft> {
        let is_short = |value: &Value| value.sample.shape().first().is_some_and(|&len| len <= LONGEST_SCAN);
        let (mut operands, sequence) = match self.pick(is_short).filter(|_| self.rng.bool()) {
            Some(sequence) => (vec![self.value_of(&Type::of(&entry(&sequence).sample), false)], sequence),
            None => {
                let initial = self.some(|_| true)?;
                let mut ty = Type::of(&initial[initial.len() - 1].sample);
                ty.shape.insert(0, weighted(&mut self.rng, &[(0, 1), (1, 2), (2, 5), (3, 5)]));
                (initial, self.value_of(&ty, false))
            }
        };
        let carries = self.carries(&operands);
        let stacked = self.rng.usize(..3);
        let (block, results) = self.block(&[&carries[..], &[entry(&sequence)]].concat(), &carries, stacked);
        operands.push(sequence);
        Some(Draft { operands, blocks: vec![block], results })
    }

    fn draft_vmap(&mut self) -> Option<Draft> {
        let lanes = self.pick(|value| value.sample.rank() > 0)?.sample.dim(0);
        let mut operands = self.some(|value| value.sample.shape().first() == Some(&lanes))?;
        if self.rng.u8(..3) == 0 {
            // Each lane then has its own branch, count of turns or index.
            let dtype = if self.rng.bool() { DType::Bool } else { DType::I32 };
            operands.insert(0, self.value_of(&Type::new(dtype, &[lanes]), true));
        }
        let whole = self.most_elements;
        self.most_elements /= lanes.max(1);
        let (block, results) = self.block(&operands.iter().map(entry).collect::<Vec<_>>(), &[], 1);
        self.most_elements = whole;
        Some(Draft { operands, blocks: vec![block], results })
    }

    fn draft_checkpoint(&mut self) -> Option<Draft> {
        let operands = self.some(|_| true)?;
        let (block, results) = self.block(&operands, &[], 1);
        Some(Draft { operands, blocks: vec![block], results })
    }

    fn draft_derivative(&mut self, form: Form) -> Option<Draft> {
        let mut operands = self.some(|value| value.sample.dtype().is_float())?;
        let was_in_reverse_mode = self.is_in_reverse_mode;
        self.is_in_reverse_mode |= form != Form::Jvp;
        let (block, results) = self.block(&operands, &[], 1);
        self.is_in_reverse_mode = was_in_reverse_mode;
        results[0].sample.dtype().is_float().then_some(())?;
        let directions = match form {
            Form::Vjp => results.clone(),
            Form::Jvp => operands.clone(),
            _ => Vec::new(),
        };
        for direction in directions {
            let ty = Type::of(&direction.sample);
            operands.push(if self.rng.bool() { self.input(&ty) } else { self.value_of(&ty, false) });
        }
        Some(Draft { operands, blocks: vec![block], results })
    }
}

/// Like one entry along the first axis of `value`.
fn entry(value: &Value) -> Value {
    let x = &value.sample;
    let sample = if x.dim(0) == 0 { Tensor::ones(&x.shape()[1..], x.dtype()) } else { x.i(0) };
    Value { sample, ..value.clone() }
}
