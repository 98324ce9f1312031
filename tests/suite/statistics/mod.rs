//! Statistics, distribution functions and draws, against what `scripts/record_statistics.py` recorded.

mod draws;
mod special;
mod summaries;

use tracewright::prelude::*;

use crate::compare::numbers;
use crate::recorded::{Function, in_every_mode, recorded};
use crate::support::message;

/// Zeros, infinities and NaN must be exact, and the rest within a relative `tolerance`.
#[track_caller]
fn assert_relative(what: &str, found: &Tensor, expected: &Tensor, tolerance: f64) {
    assert_eq!(found.size(), expected.size(), "{what}");
    for (at, (a, b)) in numbers(found).into_iter().zip(numbers(expected)).enumerate() {
        let is_close = a == b || (a / b - 1.0).abs() <= tolerance || (a.is_nan() && b.is_nan());
        assert!(is_close, "{what} has {a:e} at {at}, not {b:e}");
    }
}

/// Checks the derivative of `f` along `direction`, in forward and reverse mode, against a central difference over that step.
#[track_caller]
fn assert_derivative(f: impl Fn(&Tensor) -> Tensor, x: &Tensor, direction: &Tensor, tolerance: f64) {
    let difference = (f(&(x + direction)) - f(&(x - direction))) / 2;
    let (_, forward) = jvp(&f, x, direction);
    assert_relative("forward mode", &forward, &difference, tolerance);
    // These weights give each result an equal say.
    let weights = forward.eq(0).select(1, forward.reciprocal());
    let reverse = (vjp(&f, x).1.call(&weights) * direction).sum(..);
    assert_relative("reverse mode", &reverse, &forward.count_nonzero(..), 1e-9);
}

#[track_caller]
fn assert_refused(misuse: impl FnOnce() -> Tensor, start: &str) {
    let error = message(misuse);
    assert!(error.starts_with(start) && error.contains("help:") && error.contains("suite/statistics/"), "{error}");
}

/// `f` must fail on the values of `x`, eagerly, batched and traced.
#[track_caller]
fn assert_checked(f: fn(&Tensor) -> Tensor, x: Tensor, start: &str) {
    assert_refused(|| f(&x), start);
    assert_refused(|| vmap(f, &x.expand_dims(0)), start);
    assert_refused(|| jit(move |x: Tensor| f(&x)).call(x), start);
}
