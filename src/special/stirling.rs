//! Combinations of `lgamma` whose large terms cancel, from Stirling's series. All arguments are positive.

use std::f64::consts::TAU;

use super::precision::power_series;
use crate::api::scan;
use crate::base::DType;
use crate::tensor::Tensor;

/// The coefficients of `1/z`, `1/z³` and so on in `lgamma(z) - (z - 1/2) log z + z - log(2π) / 2`.
const SERIES: [f64; 7] =
    [1.0 / 12.0, -1.0 / 360.0, 1.0 / 1260.0, -1.0 / 1680.0, 1.0 / 1188.0, -691.0 / 360_360.0, 1.0 / 156.0];

/// From here on, those terms give every digit.
const LARGE: usize = 10;

/// `a log a - a - lgamma(a)`: the greatest log density of the logarithm of a gamma variable.
#[track_caller]
pub(super) fn log_peak(a: &Tensor) -> Tensor {
    let is_large = a.ge(LARGE);
    let raised = is_large.select(a, a + LARGE);
    let inverse = raised.reciprocal();
    let series = (power_series(&inverse.square(), &SERIES[1..]) + SERIES[0]) * &inverse;

    // The recurrence leads back down from `a + LARGE`, in ratios that keep its logarithms small.
    let small = is_large.select(1, a);
    let unit = (&small + LARGE).reciprocal();
    let mut product = (&small + 1.0) * &unit;
    for step in 2..LARGE {
        product *= (&small + step) * &unit;
    }
    let descent = (&small + 1.0) * (small * unit).log() + product.log() + LARGE;
    (raised / TAU).log() * 0.5 - series + is_large.select(0, descent)
}

/// `lgamma(1 + a)`, with an error that shrinks with `a`.
#[track_caller]
pub(super) fn log_factorial(a: &Tensor) -> Tensor {
    let one = Tensor::ones([], DType::F64);
    log_rising_power(a, &one, &one)
}

/// `lgamma(b + a) - lgamma(b) + a log x`, with an error that shrinks with `a`, also where `b` is huge and `x` tiny.
#[track_caller]
pub(super) fn log_rising_power(a: &Tensor, b: &Tensor, x: &Tensor) -> Tensor {
    let raise = |sum: Tensor, step: &Tensor| (sum + (a / (b + step)).log1p(), ());
    let (recurrence, ()) = scan(raise, a.zeros_like(), &Tensor::arange(LARGE, DType::F64));
    let raised = b + LARGE;
    let growth = (a / &raised).log1p();
    let mut sum = (&raised + a - 0.5) * &growth + a * ((&raised * x).log() - 1.0) - recurrence;
    let mut power = raised.reciprocal();
    let inverse_square = power.square();
    for (term, coefficient) in SERIES.into_iter().enumerate() {
        sum += (&growth * -((2 * term + 1) as f64)).expm1() * (&power * coefficient);
        power *= &inverse_square;
    }
    sum
}
