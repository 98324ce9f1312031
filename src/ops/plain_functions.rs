//! CHLO's functions of an `f32` or an `f64` in plain StableHLO, for exports.
//!
//! The polynomials are the kernels'. The formulas around them cannot be: those count on fused multiply-adds and on sums
//! that are not regrouped, which StableHLO does not promise, and they leave rare arguments to libm.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, PI};

use super::*;
use crate::base::DType;
use crate::kernels::math::fits;

/// From here on, `exp(-x)` is lost beside `exp(x)`.
const ONE_EXPONENTIAL: f64 = 20.0;

/// From here on, 1 is lost beside `x²`.
const HUGE: f64 = 1e9;

pub(super) fn asin(x: Val) -> Val {
    x.binary(Binary::Atan2, sqrt(one_less_square(x)))
}

pub(super) fn acos(x: Val) -> Val {
    sqrt(one_less_square(x)).binary(Binary::Atan2, x)
}

pub(super) fn atan(x: Val) -> Val {
    x.binary(Binary::Atan2, 1.0)
}

pub(super) fn sinh(x: Val) -> Val {
    let z = x.abs();
    let grown = z.unary(Unary::Expm1);
    odd(x, z.lt(ONE_EXPONENTIAL).select((grown + grown / (grown + 1.0)) * 0.5, half_exp(z)))
}

pub(super) fn cosh(x: Val) -> Val {
    let z = x.abs();
    z.lt(ONE_EXPONENTIAL).select((z.exp() + (-z).exp()) * 0.5, half_exp(z))
}

/// `exp(z) / 2`, also where `exp(z)` overflows. Taking 1 from `z` is exact there, and a product of two exponentials
/// would be merged into one by XLA.
fn half_exp(z: Val) -> Val {
    (z - 1.0).exp() * (std::f64::consts::E / 2.0)
}

pub(super) fn asinh(x: Val) -> Val {
    let z = x.abs();
    let moderate = log1p(z + z.square() / (sqrt(z.square() + 1.0) + 1.0));
    odd(x, z.lt(HUGE).select(moderate, z.log() + LN_2))
}

pub(super) fn acosh(x: Val) -> Val {
    let excess = x - 1.0;
    let moderate = log1p(excess + sqrt(excess * (x + 1.0)));
    x.ge(1.0).select(x.lt(HUGE).select(moderate, x.log() + LN_2), f64::NAN)
}

pub(super) fn atanh(x: Val) -> Val {
    let z = x.abs();
    odd(x, log1p((z + z) / (1.0 - z)) * 0.5)
}

pub(super) fn erf(x: Val) -> Val {
    let z = x.abs();
    z.lt(1.0).select(x * fit(x.square(), &fits::ERF_SINGLE, &fits::ERF_DOUBLE), odd(x, 1.0 - erfc_of_positive(z)))
}

pub(super) fn erfc(x: Val) -> Val {
    let tail = erfc_of_positive(x.abs());
    x.eq(0.0).select(x.full(1.0), x.lt(0.0).select(2.0 - tail, tail))
}

fn erfc_of_positive(z: Val) -> Val {
    let vanishes = if is_single(z) { 10.2 } else { 27.5 };
    let z = z.gt(vanishes).select(z.full(vanishes), z);
    // The exponential would magnify the rounding of `z²`, so most of that is the square of a short number, which is exact.
    let short = (z * 64.0).unary(Unary::Floor) / 64.0;
    scaled_erfc(z) * ((short - z) * (short + z)).exp() * (-short.square()).exp()
}

/// `erfc(z) * exp(z²)`.
fn scaled_erfc(z: Val) -> Val {
    fit((z - 3.0) / (z + 3.0), &fits::ERFC_SINGLE, &fits::ERFC_DOUBLE) / (z + 3.0)
}

pub(super) fn erf_inv(x: Val) -> Val {
    let w = -one_less_square(x).log();
    let finite = if is_single(x) {
        let centre = polynomial(w - 2.5, &fits::ERF_INV_CENTRE_SINGLE);
        x * w.lt(5.0).select(centre, polynomial(sqrt(w) - 3.0, &fits::ERF_INV_TAIL_SINGLE))
    } else {
        w.lt(8.0).select(x * polynomial(w - 4.0, &fits::ERF_INV_DOUBLE), odd(x, erfc_inv_of_small(1.0 - x.abs())))
    };
    x.abs().eq(1.0).select(x * f64::INFINITY, finite)
}

/// By Newton's method on the logarithm of erfc. Below 2e-4 the first guess has two digits, and each step doubles them.
fn erfc_inv_of_small(tail: Val) -> Val {
    let depth = -tail.log();
    (0..3).fold(sqrt(depth - (depth * PI).log() * 0.5), |y, _| {
        let scaled = scaled_erfc(y);
        y + (scaled.log() + (depth - y.square())) * scaled / FRAC_2_SQRT_PI
    })
}

/// By reflection below 0.
pub(super) fn lgamma(x: Val) -> Val {
    let z = x.abs();
    let direct = lgamma_of_positive(z);
    let fraction = past_nearest_integer(z).abs();
    let reflected = (PI / (fraction * PI).unary(Unary::Sin)).log() - z.log() - direct;
    x.lt(0.0).select(fraction.gt(0.0).select(reflected, f64::INFINITY), direct)
}

fn lgamma_of_positive(x: Val) -> Val {
    let log = x.log();
    // Below 1 it is `lgamma(x + 1) - log(x)`.
    let is_small = x.lt(1.0);
    let past_one = is_small.select(x, x - 1.0);
    let past_two = is_small.select(x - 1.0, x - 2.0);
    let without_zeros = fit(past_two / (past_two + 4.0), &fits::LGAMMA_SINGLE, &fits::LGAMMA_DOUBLE);
    let near = past_one * past_two * without_zeros - is_small.select(log, 0.0);
    let series = fit(1.0 / x.square(), &fits::STIRLING_SINGLE, &fits::STIRLING_DOUBLE) / x;
    x.lt(4.0).select(near, (x - 0.5) * (log - 1.0) + (series + fits::STIRLING_OFFSET))
}

/// By reflection below 0, ten steps of the recurrence, and the asymptotic series. It is NaN at the poles.
pub(super) fn digamma(x: Val) -> Val {
    let is_positive = x.gt(0.0);
    let z = is_positive.select(x, 1.0 - x);
    let inverse = 1.0 / (z + 10.0);
    let tail = inverse * (inverse * polynomial(inverse.square(), &fits::DIGAMMA) + 0.5);
    let direct = (z + 10.0).log() - (0..10).rev().fold(tail, |sum, step| sum + 1.0 / (z + f64::from(step)));
    let fraction = past_nearest_integer(x);
    let reflected = direct - PI / (fraction * PI).unary(Unary::Tan);
    is_positive.select(direct, fraction.ne(0.0).select(reflected, f64::NAN))
}

/// This is exact, unlike a product of `x` with pi.
fn past_nearest_integer(x: Val) -> Val {
    x - x.unary(Unary::Round)
}

/// An odd function of `x`, from its value at the magnitude of `x`.
fn odd<'e>(x: Val<'e>, of_magnitude: Val<'e>) -> Val<'e> {
    x.eq(0.0).select(x, x.lt(0.0).select(-of_magnitude, of_magnitude))
}

/// As a product, which does not cancel near 1.
fn one_less_square(x: Val) -> Val {
    (1.0 - x) * (x + 1.0)
}

fn fit<'e>(x: Val<'e>, single: &[f64], double: &[f64]) -> Val<'e> {
    polynomial(x, if is_single(x) { single } else { double })
}

fn polynomial<'e>(x: Val<'e>, coefficients: &[f64]) -> Val<'e> {
    coefficients[1..].iter().fold(x.full(coefficients[0]), |sum, &coefficient| sum * x + coefficient)
}

fn is_single(x: Val) -> bool {
    x.dtype() == DType::F32
}

fn sqrt(x: Val) -> Val {
    x.unary(Unary::Sqrt)
}

fn log1p(x: Val) -> Val {
    x.unary(Unary::Log1p)
}
