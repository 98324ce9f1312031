//! The judge and the shrinker, on faults that are planted for them.

use fastrand::Rng;
use tracewright::prelude::*;

use crate::draw::Draw;
use crate::generate::generate_up_to;
use crate::judge::{HASTY, THOROUGH, Verdict, floats, judge};
use crate::program::{Action, Block, Input, Passing, Plain, Program, Scope, Semantics, Step};
use crate::row::Row;
use crate::shrink::{op_count, shrink};
use crate::table::ROWS;

/// The verdict on `actual` as the result of these rows, each on the result of the last and then on the next input.
fn verdict(inputs: &[Tensor], rows: &[&str], actual: Tensor) -> Verdict {
    let (mut latest, mut partners) = (0, 1..inputs.len());
    let step = |(position, name): (usize, &&str)| {
        let row = ROWS.iter().find(|row| row.name() == *name).unwrap();
        let operands = [latest].into_iter().chain(partners.by_ref().take(row.operands.len() - 1)).collect();
        latest = inputs.len() + position;
        Step { results: vec![latest], action: Action::Op(row, 0), operands }
    };
    let steps = rows.iter().enumerate().map(step).collect();
    let input = |(var, value): (usize, &Tensor)| Input { var, value: value.clone(), passing: Passing::Shared };
    let body = Block { parameters: Vec::new(), steps, results: vec![latest] };
    judge(&Program { inputs: inputs.iter().enumerate().map(input).collect(), body }, &[actual], THOROUGH)
}

fn scalar_verdict(inputs: &[f32], rows: &[&str], actual: f32) -> Verdict {
    verdict(&inputs.iter().map(|&x| Tensor::from(x)).collect::<Vec<_>>(), rows, Tensor::from(actual))
}

#[test]
fn the_judge_allows_rounding() {
    let (a, b) = (0.1f32, 0.7f32);
    assert_eq!(scalar_verdict(&[a, b, -(a * b)], &["x * y", "x + y"], a.mul_add(b, -(a * b))), Verdict::Rounded);
    assert_eq!(scalar_verdict(&[0.5], &["x.tanh()"], 0.5f32.tanh().next_up().next_up().next_up()), Verdict::Rounded);
    assert_eq!(scalar_verdict(&[1e10, 1e-30], &["y / x"], 0.0), Verdict::Rounded);
    let terms: Vec<f32> = (1..500).map(|n| 1.0 / n as f32).collect();
    let in_turn = Tensor::from(terms.iter().sum::<f32>());
    assert_eq!(verdict(&[Tensor::from(terms)], &["x.sum(axes)"], in_turn), Verdict::Rounded);
}

#[test]
fn the_judge_refuses_other_arithmetic() {
    let faults = [
        scalar_verdict(&[1.0, 1.0, 1e-8], &["y - x", "x + y"], 0.0),
        scalar_verdict(&[41.0, 41.0], &["y / x"], 1f32.next_down()),
        scalar_verdict(&[0.5], &["x.tanh()"], 0.5f32.tanh() * 1.0001),
        scalar_verdict(&[0.5], &["x.exp()"], f32::NAN),
        scalar_verdict(&[0.0], &["-x"], 0.0),
        scalar_verdict(&[f32::NAN, 1.0], &["x.maximum(y)"], 1.0),
        verdict(&[Tensor::ones([70_000], DType::F32)], &["x.sum(axes)"], Tensor::from(69_999f32)),
        verdict(&[Tensor::ones([1024], DType::BF16)], &["x.sum(axes)"], Tensor::full([], 256, DType::BF16)),
        verdict(&[Tensor::from(i64::MAX)], &["x.abs()"], Tensor::from(i64::MAX - 1)),
    ];
    assert!(faults.iter().all(|verdict| matches!(verdict, Verdict::Wrong(_))), "{faults:#?}");
}

fn small_programs() -> impl Iterator<Item = Program> {
    (0..).map(|seed| generate_up_to(seed, 100))
}

#[test]
fn the_judge_notices_one_wrong_element_in_nearly_any_program() {
    let rng = &mut Rng::with_seed(0);
    let notices = |program: Program| {
        let mut results = program.run(&Plain, program.input_values());
        let result = results.iter_mut().find(|result| result.dtype().is_float() && result.size() > 0)?;
        let mut values = floats(result);
        let at = rng.usize(..values.len());
        let error = if result.dtype().size() == 2 { 0.25 } else { 1e-3 };
        values[at] = if values[at].is_finite() { values[at] + error * (values[at].abs() + 1.0) } else { 0.0 };
        *result = Tensor::from_vec(values, result.shape()).cast(result.dtype());
        Some(matches!(judge(&program, &results, HASTY), Verdict::Wrong(_)))
    };
    let noticed = small_programs().filter_map(notices).take(100).filter(|&noticed| noticed).count();
    assert!(noticed >= 92, "it noticed {noticed} of 100");
}

/// Leaves out the flips of tensors that have more than three elements.
struct Faulty;

impl Semantics for Faulty {
    fn op(&self, step: &Step, row: &Row, seed: u64, scope: &Scope) -> Tensor {
        let operands = scope.get(&step.operands);
        let is_skipped = row.name() == "x.flip(axes)" && operands[0].size() > 3;
        if is_skipped { operands[0].clone() } else { (row.apply)(&mut Draw::new(seed), &operands) }
    }
}

#[test]
fn a_fault_shrinks_to_its_op() {
    let fails = |program: &Program| {
        let actual = program.run(&Faulty, program.input_values());
        matches!(judge(program, &actual, HASTY), Verdict::Wrong(_))
    };
    let failing = small_programs().find(|program| op_count(program) > 5 && fails(program)).unwrap();
    let shrunk = shrink(vec![failing], &|programs| fails(&programs[0])).remove(0);
    assert_eq!(op_count(&shrunk), 1, "{shrunk}");
    assert!(shrunk.inputs[0].value.size() <= 9 && shrunk.to_string().contains(".flip(["), "{shrunk}");
}
