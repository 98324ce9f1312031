//! Random programs must give the same values and gradients eagerly, compiled as they were traced, and compiled with
//! every optimisation. `TRACEWRIGHT_TEST_PROGRAMS` sets how many of each flavour to try, or a range of seeds as `70..80`.
//! A range of one seed prints its program.

mod generator;

use std::ops::Range;

use generator::Flavour;
use tracewright::prelude::*;

use crate::compare::{numbers, plain_and_optimised};

/// How many programs are compiled as one, which spreads the fixed cost of a compile.
const TOGETHER: usize = 4;

fn seeds() -> Range<u64> {
    let setting = std::env::var("TRACEWRIGHT_TEST_PROGRAMS").unwrap_or("8".into());
    let (first, end) = setting.split_once("..").unwrap_or(("0", &setting));
    first.parse().unwrap()..end.parse().unwrap()
}

/// A program's results, and the gradients of a weighted sum of them.
fn values_and_gradients(seed: u64, flavour: Flavour, operands: &Vec<Tensor>) -> [Vec<Tensor>; 2] {
    let (values, pullback) = vjp(|operands: &Vec<Tensor>| generator::run(seed, flavour, operands), operands);
    let weights =
        values.map_tensors(|y| (Tensor::arange(y.size(), DType::I32) % 5 - 1).cast(y.dtype()).reshape(y.shape()));
    [values, pullback.call(&weights)]
}

/// How far rounding may move a result: a little of its greatest element, and more if `f64` shows that it is delicate.
fn allowance(single: &[f64], double: &[f64]) -> f64 {
    let greatest = |values: &mut dyn Iterator<Item = f64>| values.filter(|value| value.is_finite()).fold(0.0, f64::max);
    let error = greatest(&mut single.iter().zip(double).map(|(a, b)| (a - b).abs()));
    1e-4 * greatest(&mut double.iter().map(|value| value.abs())).max(1.0) + 30.0 * error
}

/// The first difference between compiled results and the eager ones.
fn difference(seed: u64, flavour: Flavour, compiled: &[Vec<Tensor>; 2]) -> Option<String> {
    let operands = generator::operands(seed, flavour);
    let eager = values_and_gradients(seed, flavour, &operands);
    let precise = values_and_gradients(seed, flavour, &operands.map_tensors(|x| x.cast(DType::F64)));
    for (part, what) in ["value", "gradient"].into_iter().enumerate() {
        for (index, (actual, expected)) in compiled[part].iter().zip(&eager[part]).enumerate() {
            assert_eq!(actual.shape(), expected.shape());
            let (actual, expected) = (numbers(actual), numbers(expected));
            let allowed = allowance(&expected, &numbers(&precise[part][index]));
            let agree = |a: f64, b: f64| match flavour {
                _ if a.is_nan() && b.is_nan() => true,
                // A compiled branch or loop gives real zeros for what it did not use, and those may meet an infinity.
                Flavour::Branching if what == "gradient" && a.is_nan() => true,
                Flavour::Signed if what == "value" => a.to_bits() == b.to_bits(),
                _ => a == b || (a - b).abs() <= allowed,
            };
            if let Some(at) = (0..actual.len()).find(|&at| !agree(actual[at], expected[at])) {
                return Some(format!(
                    "seed {seed}: {what} {index} has {:?} at {at}, not {:?}",
                    actual[at], expected[at]
                ));
            }
        }
    }
    None
}

fn check(flavour: Flavour) {
    let mut failures = Vec::new();
    for seeds in Vec::from_iter(seeds()).chunks(TOGETHER) {
        let operands: Vec<_> = seeds.iter().map(|&seed| generator::operands(seed, flavour)).collect();
        let own = seeds.to_vec();
        let programs = jit(move |operands: Vec<Vec<Tensor>>| {
            own.iter()
                .zip(&operands)
                .map(|(&seed, operands)| values_and_gradients(seed, flavour, operands))
                .collect::<Vec<_>>()
        });
        if seeds.len() == 1 {
            println!("{}", programs.lower(&operands).unwrap());
        }
        let results =
            programs.try_call(operands).inspect_err(|error| failures.push(format!("seeds {seeds:?}: {error}")));
        let results = results.unwrap_or_default();
        failures.extend(seeds.iter().zip(&results).filter_map(|(&seed, results)| difference(seed, flavour, results)));
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn all_modes_agree_on_the_sign_of_zero() {
    plain_and_optimised(|| check(Flavour::Signed));
}

#[test]
fn all_modes_agree_on_nan_and_infinities() {
    plain_and_optimised(|| check(Flavour::Exact));
}

#[test]
fn all_modes_agree_through_control_flow() {
    plain_and_optimised(|| check(Flavour::Branching));
}

#[test]
fn all_modes_agree_to_rounding() {
    plain_and_optimised(|| check(Flavour::Smooth));
}
