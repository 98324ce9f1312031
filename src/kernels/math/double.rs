//! The `f64` special functions that libm lacks.

use std::f64::consts::{FRAC_2_SQRT_PI, PI};

use super::{GELU_CUBIC, GELU_LINEAR, at_least, elementary, gelu_slope_from};

/// The Bernoulli numbers B2, B4, ..., for the asymptotic series of the gamma function's relatives.
const BERNOULLI: [f64; 7] = [1.0 / 6.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 5.0 / 66.0, -691.0 / 2730.0, 7.0 / 6.0];

/// From here up those series are exact to rounding.
const ASYMPTOTIC: f64 = 12.0;

/// Refines the `f32` result or, past its reach, the leading term of the tail.
pub(super) fn erf_inv(x: f64) -> f64 {
    let size = x.abs();
    if size >= 1.0 || size.is_nan() {
        return if size == 1.0 { x * f64::INFINITY } else { f64::NAN };
    }
    let rest = 1.0 - size;
    let slope = |y: f64| FRAC_2_SQRT_PI * libm::exp(-y * y);
    if rest > 1e-2 {
        // One step of Halley's method triples the digits of the `f32` estimate. Normal draws mostly come this way.
        let y = f64::from(super::single::erf_inv(size as f32));
        let step = if size < 0.5 { libm::erf(y) - size } else { rest - libm::erfc(y) } / slope(y);
        return (y - step / (1.0 + y * step)).copysign(x);
    }
    let mut y = (-libm::log(rest)).sqrt();
    for _ in 0..5 {
        // The logarithm of erfc keeps its precision near 1, and is nearly a parabola.
        let tail = libm::erfc(y);
        y += libm::log(tail / rest) * tail / slope(y);
    }
    y.copysign(x)
}

/// NaN at the poles.
pub(super) fn digamma(mut x: f64) -> f64 {
    if x <= 0.0 {
        let fraction = x - libm::round(x);
        return if fraction == 0.0 { f64::NAN } else { digamma(1.0 - x) - PI / libm::tan(PI * fraction) };
    }
    let mut skipped = 0.0;
    while x < ASYMPTOTIC {
        skipped += 1.0 / x;
        x += 1.0;
    }
    let terms = BERNOULLI.iter().enumerate().rev();
    let series = terms.fold(0.0, |sum, (index, number)| (sum + number / (2 * index + 2) as f64) / (x * x));
    libm::log(x) - 0.5 / x - series - skipped
}

/// Beyond this the logistic factor of `gelu` is exactly 0 or 1.
const GELU_SATURATED: f64 = 30.0;

/// The tanh approximation of GELU. At the infinities it has its limits.
#[inline(always)]
pub(super) fn gelu(x: f64) -> f64 {
    let x = at_least(x, -GELU_SATURATED);
    x / (1.0 + elementary::exp(-x * (GELU_LINEAR + GELU_CUBIC * x * x)))
}

/// The derivative of `gelu`.
#[inline(always)]
pub(super) fn gelu_slope(x: f64) -> f64 {
    let x = x.clamp(-GELU_SATURATED, GELU_SATURATED);
    gelu_slope_from(x, elementary::exp(-(x * (GELU_LINEAR + GELU_CUBIC * x * x)).abs()))
}
