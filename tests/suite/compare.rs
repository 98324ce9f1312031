//! Comparing the results of two modes.

use tracewright::prelude::*;

use crate::support::in_own_process;

/// The settings under which programs reach XLA as they were traced.
pub const PLAIN: [(&str, &str); 2] = [("TRACEWRIGHT_REWRITES", "0"), ("TRACEWRIGHT_NATIVE", "0")];

/// Runs `body` in a process with those settings, and then here, with every pass.
pub fn plain_and_optimised(body: impl Fn()) {
    if in_own_process(&PLAIN, &body).is_some() {
        body();
    }
}

/// Each complex number as its two parts.
pub fn as_real(x: &Tensor) -> Tensor {
    if x.dtype().is_complex() { Tensor::stack([x.real(), x.imag()], -1) } else { x.clone() }
}

pub fn numbers(x: &Tensor) -> Vec<f64> {
    as_real(x).cast(DType::F64).to_vec().unwrap()
}

/// Floats must agree to `tolerance`, relative above 1, with NaN equal to itself. All else must be equal.
pub fn first_difference(actual: &[Tensor], expected: &[Tensor], tolerance: f64) -> Option<String> {
    let types = |all: &[Tensor]| all.iter().map(|x| format!("{}{:?}", x.dtype(), x.shape())).collect::<Vec<_>>();
    if types(actual) != types(expected) {
        return Some(format!("the results are {:?}, not {:?}", types(actual), types(expected)));
    }
    actual.iter().zip(expected).enumerate().find_map(|(index, (actual, expected))| {
        let (actual, expected) = (&as_real(actual), &as_real(expected));
        let (a, b, same) = (numbers(actual), numbers(expected), actual.eq(expected).to_vec::<bool>().unwrap());
        let close = |a: f64, b: f64| (a.is_nan() && b.is_nan()) || (a - b).abs() / b.abs().max(1.0) <= tolerance;
        let at = (0..a.len()).find(|&at| !(same[at] || (actual.dtype().is_float() && close(a[at], b[at]))))?;
        Some(format!("{} result {index} has {:?} at {at}, not {:?}", actual.dtype(), a[at], b[at]))
    })
}

#[track_caller]
pub fn assert_all_close(what: &str, actual: &[Tensor], expected: &[Tensor], tolerance: f64) {
    assert_eq!(first_difference(actual, expected, tolerance), None, "{what}");
}
