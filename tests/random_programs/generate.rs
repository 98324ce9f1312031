//! Making a program from a seed. Each step is run eagerly as it is made, so an op's own checks decide what is valid.

use std::collections::BTreeMap;

use fastrand::Rng;
use tracewright::prelude::*;

use crate::draw::{Draw, Type};
use crate::inputs::{self, Palette, weighted};
use crate::judge::floats;
use crate::program::{Action, Block, Input, Passing, Program, Step, Var};
use crate::row::{Mark, Row};
use crate::shake::is_exact;
use crate::table::ROWS;

/// Finite values stay below this, so that no product of two overflows in one mode alone.
const GREATEST: f64 = 1e15;
const MOST_AXES: usize = 5;

/// A value in scope, with what it holds in the first run of its block.
#[derive(Clone)]
pub struct Value {
    pub var: Var,
    pub sample: Tensor,
    /// Whether every mode should give the same bits. It only steers the generator: the judge does not rely on it.
    pub is_exact: bool,
}

pub struct Generator {
    pub rng: Rng,
    palette: Palette,
    /// The rows, with this program's own weights, so that ops that are rare overall meet each other in some programs.
    rows: Vec<(&'static Row, usize)>,
    /// Whether it avoids ops that round, so that its results can be compared bit for bit.
    avoids_rounding: bool,
    /// One step in this many holds blocks.
    nesting_odds: usize,
    pub most_elements: usize,
    next_var: Var,
    pub inputs: Vec<Input>,
    pub scope: Vec<Value>,
    /// The steps so far of the innermost block.
    pub steps: Vec<Step>,
    pub depth: usize,
    pub is_in_reverse_mode: bool,
}

pub fn generate(seed: u64) -> Program {
    generate_up_to(seed, usize::MAX)
}

/// A program whose first input has at most this many elements.
pub fn generate_up_to(seed: u64, elements: usize) -> Program {
    generate_from(seed, |rng| {
        let mut types = std::iter::repeat_with(|| inputs::first_type(rng));
        types.find(|ty| ty.shape.iter().product::<usize>() <= elements).unwrap()
    })
}

/// A program that grows from an input of the type that `first_type` draws.
pub fn generate_from(seed: u64, first_type: impl FnOnce(&mut Rng) -> Type) -> Program {
    let mut rng = Rng::with_seed(seed);
    let palette =
        weighted(&mut rng, &[(Palette::Whole, 3), (Palette::Special, 2), (Palette::Smooth, 3), (Palette::Wide, 2)]);
    // A long chain passes the limits on the length of a fusion and of a run of views.
    let chain = (rng.u8(..100) == 0).then(|| ["arithmetic", "views"][rng.usize(..2)]);
    let first = first_type(&mut rng);
    let mut generator = Generator {
        rows: row_weights(&mut rng, chain),
        avoids_rounding: matches!(palette, Palette::Whole | Palette::Special) && rng.u8(..3) > 0,
        nesting_odds: if chain.is_some() { 100 } else { weighted(&mut rng, &[(3, 1), (6, 2), (1000, 3)]) },
        most_elements: (3 * first.shape.iter().product::<usize>()).max(5000),
        rng,
        palette,
        next_var: 0,
        inputs: Vec::new(),
        scope: Vec::new(),
        steps: Vec::new(),
        depth: 0,
        is_in_reverse_mode: false,
    };
    generator.input(&first);
    let steps = if chain.is_some() { generator.rng.usize(60..120) } else { generator.rng.usize(2..9) };
    generator.extend(steps);
    generator.finish()
}

fn row_weights(rng: &mut Rng, only: Option<&str>) -> Vec<(&'static Row, usize)> {
    let mut families = BTreeMap::new();
    let weigh = |row: &'static Row| {
        let family = *families.entry(row.family).or_insert_with(|| weighted(rng, &[(1, 6), (4, 2), (16, 1)]));
        let is_allowed = only.is_none_or(|family| row.family == family);
        (row, usize::from(is_allowed) * family * if row.is(Mark::Common) { 4 } else { 1 })
    };
    ROWS.iter().map(weigh).collect()
}

impl Generator {
    /// The program whose results are the last values that nothing uses, and perhaps one that something does.
    fn finish(mut self) -> Program {
        let mut body = Block { parameters: Vec::new(), steps: std::mem::take(&mut self.steps), results: Vec::new() };
        let used: Vec<Var> = body.all_steps().iter().flat_map(|step| step.operands.clone()).collect();
        let made = body.steps.iter().flat_map(|step| step.results.clone());
        body.results = made.rev().filter(|var| !used.contains(var)).take(self.rng.usize(2..5)).collect();
        if body.results.is_empty() || self.rng.u8(..3) == 0 {
            body.results.push(self.scope[self.rng.usize(..self.scope.len())].var);
        }
        Program { inputs: self.inputs, body }.pruned()
    }

    pub fn define(&mut self, sample: Tensor, is_exact: bool) -> Value {
        self.next_var += 1;
        self.scope.push(Value { var: self.next_var - 1, sample, is_exact });
        self.scope[self.scope.len() - 1].clone()
    }

    /// A new input. It goes first in the scope, so that the latest value is still the one that is built on.
    pub fn input(&mut self, ty: &Type) -> Value {
        let sample = inputs::values(&mut self.rng, ty, self.palette);
        let value = self.define(sample, true);
        self.scope.rotate_right(1);
        let ways = [(Passing::Shared, 3), (Passing::Donated, 4), (Passing::Strided, 1), (Passing::Captured, 2)];
        self.inputs.push(Input {
            var: value.var,
            value: value.sample.clone(),
            passing: weighted(&mut self.rng, &ways),
        });
        value
    }

    /// A value in scope that passes `test`: mostly the latest, which makes chains.
    pub fn pick(&mut self, test: impl Fn(&Value) -> bool) -> Option<Value> {
        let mut passing: Vec<&Value> = self.scope.iter().filter(|value| test(value)).collect();
        if self.rng.u8(..4) > 0 { passing.pop().cloned() } else { self.rng.choice(passing).cloned() }
    }

    /// A value of this type: one in scope, or else a new input.
    pub fn value_of(&mut self, ty: &Type, must_be_exact: bool) -> Value {
        let found = self.pick(|value| Type::of(&value.sample) == *ty && (value.is_exact || !must_be_exact));
        found.unwrap_or_else(|| self.input(ty))
    }

    pub fn extend(&mut self, steps: usize) {
        for _ in 0..steps {
            let nests = self.depth < 3 && self.rng.usize(..self.nesting_odds + 2 * self.depth) == 0;
            if !(nests && self.attempt(4, Self::add_nested)) {
                self.attempt(40, |generator| generator.add_op(&|_| true, &|_| true));
            }
        }
    }

    /// Calls `add` until it succeeds, undoing what each failure left behind.
    pub fn attempt(&mut self, tries: usize, add: impl Fn(&mut Self) -> Option<()>) -> bool {
        (0..tries).any(|_| {
            let (scope, inputs, steps) = (self.scope.clone(), self.inputs.len(), self.steps.len());
            let is_added = add(self).is_some();
            if !is_added {
                self.scope = scope;
                self.inputs.truncate(inputs);
                self.steps.truncate(steps);
            }
            is_added
        })
    }

    /// Tries one of the `allowed` rows, and keeps the step if its result is `wanted` and worth computing with.
    pub fn add_op(&mut self, allowed: &dyn Fn(&Row) -> bool, wanted: &dyn Fn(&Value) -> bool) -> Option<()> {
        let rows: Vec<_> = self.rows.iter().copied().filter(|(row, weight)| allowed(row) && *weight > 0).collect();
        let row = (!rows.is_empty()).then(|| weighted(&mut self.rng, &rows))?;
        let is_steep = row.is(Mark::Steep);
        let mut operands = vec![self.pick(|value| value.is_exact || !is_steep)?];
        for ty in (row.partners)(&mut Draw::new(self.rng.u64(..)), &operands[0].sample) {
            let is_new = self.rng.u8(..4) == 0;
            let is_small = ty.shape.iter().product::<usize>() <= self.most_elements.max(70_000);
            operands.push(is_small.then(|| if is_new { self.input(&ty) } else { self.value_of(&ty, is_steep) })?);
        }
        let samples: Vec<Tensor> = operands.iter().map(|operand| operand.sample.clone()).collect();
        let seed = self.rng.u64(..);
        let mut draw = Draw::new(seed);
        let result = catch(|| (row.apply)(&mut draw, &samples)).ok().filter(|result| self.is_worth_keeping(result))?;
        let rounds = !is_exact(row, &draw, &samples, &result).item::<bool>().unwrap();
        if rounds && self.avoids_rounding {
            return None;
        }
        let result = self.define(result, !rounds && operands.iter().all(|operand| operand.is_exact));
        let operands = operands.iter().map(|operand| operand.var).collect();
        self.steps.push(Step { results: vec![result.var], action: Action::Op(row, seed), operands });
        wanted(&result).then_some(())
    }

    /// A result that is empty or all NaN hides what came before it, so few of those are kept.
    pub fn is_worth_keeping(&mut self, x: &Tensor) -> bool {
        if x.size() > self.most_elements || x.rank() > MOST_AXES {
            return false;
        }
        if !x.dtype().is_float() {
            return x.size() > 0 || self.rng.u8(..4) == 0;
        }
        let values = floats(x);
        let is_bounded = values.iter().all(|value| !value.is_finite() || value.abs() < GREATEST);
        is_bounded && (values.iter().any(|value| value.is_finite()) || self.rng.u8(..4) == 0)
    }
}
