//! The regularised incomplete gamma functions.

use super::densities::log_gamma_density;
use super::operands;
use super::precision::log_less_linear;
use super::stirling::log_factorial;
use super::tail::{Tail, log_integral, log_series};
use crate::api::jvp;
use crate::tensor::Tensor;
use crate::tensor::methods::Operand;
use crate::tensor::methods::operand::Value;

/// The terms of the exponential series that matter up to 1.
const TERMS: usize = 19;

impl Tensor {
    /// The regularised lower incomplete gamma function `P(self, x)`: the probability that a gamma variable of
    /// concentration `self` is at most `x`. It is NaN if either is negative, or both are 0, or both are infinite.
    ///
    /// Where `x` is 0 and the slope in it is infinite, the gradient is 0.
    ///
    /// ```
    /// use tracewright::prelude::*;
    ///
    /// let p = Tensor::from(1f64).gammainc(2f64.ln());
    /// assert!((p.item::<f64>()? - 0.5).abs() < 1e-14);
    /// # Ok::<(), tracewright::Error>(())
    /// ```
    #[doc(alias = "igamma")]
    #[track_caller]
    pub fn gammainc(&self, x: impl Operand) -> Tensor {
        self.incomplete_gamma("gammainc", x.value(), false)
    }

    /// `1 - self.gammainc(x)`, accurate where that is small.
    #[doc(alias = "igammac")]
    #[track_caller]
    pub fn gammaincc(&self, x: impl Operand) -> Tensor {
        self.incomplete_gamma("gammaincc", x.value(), true)
    }

    #[track_caller]
    fn incomplete_gamma(&self, op: &str, x: Value, upper: bool) -> Tensor {
        let (a, [x]) = operands(op, self, [x]);
        let none_below = x.eq(0) | a.isinf();
        let all_below = a.eq(0) | x.isinf();
        let is_defined = a.ge(0) & x.ge(0) & !(&none_below & &all_below);
        let is_inside = &is_defined & !(none_below | &all_below);
        let inner_x = is_inside.select(&x, 1);
        let (tail, _) = gamma_tail(&is_inside.select(&a, 1), &inner_x, &inner_x.log());
        // Only the exponential distribution leaves 0 with a slope that is neither 0 nor infinite.
        let below = all_below.select(1, (a.eq(1) & x.eq(0)).select(&x, 0));
        let limit = is_defined.select(if upper { 1.0 - below } else { below }, f64::NAN);
        is_inside.select(tail.mass(&Tensor::from(upper)), limit).cast(self.dtype())
    }
}

/// How fast the logarithm of a quantile of the gamma distribution, now at `log_x`, grows with the concentration `a`.
/// Both are finite `F64`s of one shape.
#[track_caller]
pub(crate) fn log_quantile_slope(a: &Tensor, log_x: &Tensor) -> Tensor {
    let x = log_x.exp();
    let parts = |a: &Tensor| {
        let (tail, log_width) = gamma_tail(a, &x, log_x);
        (tail.log_mass, tail.is_upper, log_width)
    };
    let ((_, is_upper, log_width), (growth, ..)) = jvp(parts, a, &a.ones_like());
    // It is about `1 / a²` for a tiny `a`, whose draw is 0. Infinity times that would be NaN.
    (is_upper.select(&growth, -&growth) * log_width.exp()).minimum(f64::MAX)
}

/// A tail at `x`, and the logarithm of its mass over the density of `log_x`. `x` may have underflowed to 0.
#[track_caller]
fn gamma_tail(a: &Tensor, x: &Tensor, log_x: &Tensor) -> (Tail, Tensor) {
    let is_near = x.le(1);
    let near = is_near.select(x, 1);
    let series = log_series(a, TERMS, |n| &near / -n);
    let near_mass = a * is_near.select(log_x, 0) - log_factorial(a) + &series;

    let far = is_near.select(1, x);
    let slope = a - &far;
    let integral = log_integral(|s| &slope * s + &far * log_less_linear(&s.expm1(), s), &slope, &far);
    let far_mass = log_gamma_density(a, &far) + &integral;

    let tail = Tail { log_mass: is_near.select(near_mass, far_mass), is_upper: !&is_near & slope.le(0) };
    (tail, is_near.select(series + near - a.log(), integral))
}
