//! The regularised incomplete beta function.

use super::densities::{beta_slope, log_beta_density};
use super::operands;
use super::precision::log_less_linear;
use super::stirling::{log_factorial, log_rising_power};
use super::tail::{Tail, log_integral, log_series};
use crate::tensor::Tensor;
use crate::tensor::methods::Operand;

/// The terms of the binomial series that matter up to a half.
const TERMS: usize = 52;

impl Tensor {
    /// The regularised incomplete beta function `I_x(self, b)`: the probability that a beta variable of concentrations
    /// `self` and `b` is at most `x`. For a small upper tail, use `b.betainc(self, 1 - x)`.
    ///
    /// It is NaN if `x` is outside 0 to 1, or a concentration is negative, or both are 0, or both are infinite. Where
    /// `x` is 0 or 1 and the slope in it is infinite, the gradient is 0.
    ///
    /// ```
    /// use tracewright::prelude::*;
    ///
    /// assert_eq!(Tensor::from(2f32).betainc(1, 0.5).item::<f32>()?, 0.25);
    /// # Ok::<(), tracewright::Error>(())
    /// ```
    #[track_caller]
    pub fn betainc(&self, b: impl Operand, x: impl Operand) -> Tensor {
        let (a, [b, x]) = operands("betainc", self, [b.value(), x.value()]);
        let all_at_zero = a.eq(0) | b.isinf();
        let all_at_one = b.eq(0) | a.isinf();
        let is_defined = a.ge(0) & b.ge(0) & x.ge(0) & x.le(1) & !(&all_at_zero & &all_at_one);
        let is_spread = &is_defined & !(&all_at_zero | all_at_one);

        // Above a half, `1 - x` is exact.
        let is_mirrored = x.gt(0.5);
        let first = is_spread.select(is_mirrored.select(&b, &a), 1);
        let second = is_spread.select(is_mirrored.select(&a, &b), 1);
        let distance = is_spread.select(is_mirrored.select(1.0 - &x, &x), 0.5);
        let is_at_end = distance.eq(0);
        let inside = beta_tail(&first, &second, &is_at_end.select(0.5, &distance)).mass(&is_mirrored);
        // Only a concentration of 1 leaves its end with a slope that is neither 0 nor infinite.
        let from_end = first.eq(1).select(distance * second, 0);
        let spread = is_at_end.select(is_mirrored.select(1.0 - &from_end, &from_end), inside);

        let step = all_at_zero.select(x.gt(0), x.eq(1)).cast(x.dtype());
        is_spread.select(spread, is_defined.select(step, f64::NAN)).cast(self.dtype())
    }
}

/// A tail at an `x` above 0 and at most a half.
#[track_caller]
fn beta_tail(a: &Tensor, b: &Tensor, x: &Tensor) -> Tail {
    let is_near = (b * x).le(1);
    let near = log_mass_by_series(a, &is_near.select(b, 1), x);
    let far = tail_by_quadrature(a, &is_near.select(2, b), &is_near.select(0.5, x));
    Tail { log_mass: is_near.select(near, far.log_mass), is_upper: !is_near & far.is_upper }
}

/// The lower tail, for `b x` up to 1, beyond which the terms would cancel.
#[track_caller]
fn log_mass_by_series(a: &Tensor, b: &Tensor, x: &Tensor) -> Tensor {
    log_rising_power(a, b, x) - log_factorial(a) + log_series(a, TERMS, |n| (n - b) * x / n)
}

/// The tail away from the mean, integrated in the logit. With `b x` from 1, it decays at a rate of at least 1.
#[track_caller]
fn tail_by_quadrature(a: &Tensor, b: &Tensor, x: &Tensor) -> Tail {
    let total = a + b;
    let slope = beta_slope(a, b, x);
    // This is `a s - (a + b) log(1 + x expm1(s))`, with the linear terms, which cancel, gathered in `slope`.
    let exponent = |s: &Tensor| {
        let growth = s.expm1();
        let share = x * &growth;
        &slope * s + &total * (x * log_less_linear(&growth, s) - log_less_linear(&share, &share.log1p()))
    };
    let integral = log_integral(exponent, &slope, &(&total * x * (1.0 - x)));
    Tail { log_mass: log_beta_density(a, b, x) + integral, is_upper: slope.le(0) }
}
