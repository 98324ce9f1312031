//! Comparing the results of two modes.

use tracewright::prelude::*;

use crate::support::in_own_process;

/// Runs `body` in a process where programs reach XLA as they were traced, and then here, with every pass.
pub fn plain_and_optimised(body: impl Fn()) {
    if in_own_process(&[("TRACEWRIGHT_REWRITES", "0"), ("TRACEWRIGHT_NATIVE", "0")], &body).is_some() {
        body();
    }
}

pub fn numbers(x: &Tensor) -> Vec<f64> {
    x.cast(DType::F64).to_vec().unwrap()
}

/// Floats must agree to `tolerance`, relative above 1, with NaN equal to itself. All else must be equal.
#[track_caller]
pub fn assert_all_close(what: &str, actual: &[Tensor], expected: &[Tensor], tolerance: f64) {
    assert_eq!(actual.len(), expected.len(), "{what}");
    for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        assert_eq!((actual.dtype(), actual.shape()), (expected.dtype(), expected.shape()), "{what}: result {index}");
        let close =
            |(a, b): (f64, f64)| a == b || (a.is_nan() && b.is_nan()) || (a - b).abs() / b.abs().max(1.0) <= tolerance;
        let whole = |x: &Tensor| x.cast(DType::I64).to_vec::<i64>().unwrap();
        let agree = match actual.dtype().is_float() {
            true => numbers(actual).into_iter().zip(numbers(expected)).all(close),
            false => whole(actual) == whole(expected),
        };
        assert!(agree, "{what}: result {index} is\n{:?}, not\n{:?}", numbers(actual), numbers(expected));
    }
}
