//! The logistic function, and the activations that are gated by it.

use std::f64::consts::LOG2_E;

use super::exponential::{exp, split_exp2};
use super::real::Real;

/// `gelu(x) = x * logistic(GELU_LINEAR * x + GELU_CUBIC * x^3)`, which is the tanh approximation without its
/// cancellation for negative `x`.
pub(crate) const GELU_LINEAR: f64 = 1.595_769_121_605_730_8;
pub(crate) const GELU_CUBIC: f64 = GELU_LINEAR * 0.044715;

/// Beyond these a gate is exactly 0 or 1, and clamping keeps an infinity from being multiplied by 0.
pub(crate) const LOGISTIC_SATURATED: f64 = 1000.0;
pub(crate) const GELU_SATURATED: f64 = 30.0;

#[inline(always)]
pub(crate) fn logistic<T: Real>(x: T) -> T {
    let small = exp(-x.abs());
    T::select(x.below(T::of(0.0)), small, T::of(1.0)) / (T::of(1.0) + small)
}

/// `x * logistic(x)`. At the infinities it has its limits.
#[inline(always)]
pub(crate) fn silu<T: Real>(x: T) -> T {
    x.at_least(-LOGISTIC_SATURATED) * logistic(x)
}

/// The derivative of `silu`.
#[inline(always)]
pub(crate) fn silu_slope<T: Real>(x: T) -> T {
    let x = x.at_least(-LOGISTIC_SATURATED).at_most(LOGISTIC_SATURATED);
    gated_slope(x, exp(-x.abs()), x)
}

/// The argument of GELU's logistic, times `scale`. In `f32`, minus its binary form rounds to 128 at -10.06, and to 127
/// at -10.03.
#[inline(always)]
fn gelu_argument<T: Real>(x: T, scale: f64) -> T {
    x * (x * x).mul_add(T::of(scale * GELU_CUBIC), T::of(scale * GELU_LINEAR))
}

/// The tanh approximation of GELU. At the infinities it has its limits.
#[inline(always)]
pub(crate) fn gelu<T: Real>(x: T) -> T {
    let x = x.at_least(-T::either(10.06, GELU_SATURATED));
    if !T::IS_SINGLE {
        return x / (T::of(1.0) + exp(gelu_argument(x, -1.0)));
    }
    let (fraction, power) = split_exp2(gelu_argument(x, -LOG2_E).at_least(-100.0));
    x / fraction.mul_add(power, T::of(1.0))
}

/// The derivative of `gelu`.
#[inline(always)]
pub(crate) fn gelu_slope<T: Real>(x: T) -> T {
    let limit = T::either(10.03, GELU_SATURATED);
    let x = x.at_least(-limit).at_most(limit);
    let small = if T::IS_SINGLE {
        let (fraction, power) = split_exp2(gelu_argument(x.abs(), -LOG2_E));
        fraction * power
    } else {
        exp(gelu_argument(x.abs(), -1.0))
    };
    gated_slope(x, small, x * (x * x).mul_add(T::of(3.0 * GELU_CUBIC), T::of(GELU_LINEAR)))
}

/// The derivative of `x * logistic(g(x))`, for a `g` of the sign of `x`, from `exp(-|g(x)|)` and `x * g'(x)`.
#[inline(always)]
fn gated_slope<T: Real>(x: T, small: T, growth: T) -> T {
    let upper = T::of(1.0) / (T::of(1.0) + small);
    let lower = small * upper;
    upper.mul_add(lower * growth, T::select(x.below(T::of(0.0)), lower, upper))
}
