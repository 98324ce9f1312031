//! `f32` functions without branches or calls, so that loops over them vectorise. Every `if` here is a select.

// The coefficients are written as they were published.
#![allow(clippy::excessive_precision)]

use std::f32::consts::{FRAC_1_SQRT_2, LOG2_E};

use super::{GELU_CUBIC, GELU_LINEAR, at_least, at_most, gelu_slope_from, polynomial};

/// ln 2 in two parts, the first so short that its product with an exponent is exact.
const LN_2_HIGH: f32 = 0.693359375;
const LN_2_LOW: f32 = -2.12194440e-4;

/// Adding this rounds a small float to an integer, and leaves that integer in the low bits.
const ROUNDER: f32 = 12_582_912.0;
const MANTISSA_BITS: u32 = 23;

#[inline(always)]
fn power_of_two(exponent: i32) -> f32 {
    f32::from_bits((exponent.wrapping_add(127) << MANTISSA_BITS) as u32)
}

/// `n` and `q` with `exp(x) = 2^n * (1 + q)`. The polynomial is from Cephes.
#[inline(always)]
fn split_exp(x: f32) -> (i32, f32) {
    let shifted = x.mul_add(LOG2_E, ROUNDER);
    let n = shifted - ROUNDER;
    let r = n.mul_add(-LN_2_LOW, n.mul_add(-LN_2_HIGH, x));
    let tail =
        polynomial(r, [1.9875691500e-4, 1.3981999507e-3, 8.3334519073e-3, 4.1665795894e-2, 1.6666665459e-1, 0.5]);
    (shifted.to_bits().wrapping_sub(ROUNDER.to_bits()) as i32, tail.mul_add(r * r, r))
}

#[inline(always)]
pub(super) fn exp(x: f32) -> f32 {
    let (n, q) = split_exp(at_most(x, 89.0));
    // Two factors reach both the subnormals and infinity.
    let first = power_of_two(n >> 1);
    let result = q.mul_add(first, first) * power_of_two(n - (n >> 1));
    if x < -104.0 { 0.0 } else { result }
}

/// Adding this rounds like `ROUNDER`, and leaves the biased exponent of that power of two in the low bits.
const EXPONENT_ROUNDER: f32 = ROUNDER + 127.0;

/// `exp(x)` for `x <= 0`, to 2 ulp, but 0 instead of a subnormal. It is what softmax needs, in half the instructions.
#[inline(always)]
pub(super) fn weight(x: f32) -> f32 {
    let x = at_least(x, -88.0);
    let shifted = x.mul_add(LOG2_E, EXPONENT_ROUNDER);
    let n = shifted - EXPONENT_ROUNDER;
    let r = n.mul_add(-LN_2_LOW, n.mul_add(-LN_2_HIGH, x));
    let fraction = polynomial(r, [8.290315e-3, 4.189793e-2, 0.16667636, 0.4999915, 0.9999997, 1.0]);
    fraction * f32::from_bits(shifted.to_bits() << MANTISSA_BITS)
}

/// Two factors of `2^x`, for `x` that rounds to -127 (which gives 0) up to 128 (which gives infinity).
#[inline(always)]
fn split_exp2(x: f32) -> (f32, f32) {
    let shifted = x + EXPONENT_ROUNDER;
    let f = x - (shifted - EXPONENT_ROUNDER);
    let fraction =
        polynomial(f, [1.3264727e-3, 9.671513e-3, 5.5507336e-2, 0.24022242, std::f64::consts::LN_2 - 1.8e-7, 1.0]);
    (fraction, f32::from_bits(shifted.to_bits() << MANTISSA_BITS))
}

/// The `t` with `gelu(x) = x / (1 + 2^t)`. It rounds to 128 at -10.06, and to 127 at -10.03.
#[inline(always)]
fn gelu_exponent(x: f32) -> f32 {
    const SCALE: f64 = -std::f64::consts::LOG2_E;
    x * (x * x).mul_add((SCALE * GELU_CUBIC) as f32, (SCALE * GELU_LINEAR) as f32)
}

/// The tanh approximation of GELU. At the infinities it has its limits.
#[inline(always)]
pub(super) fn gelu(x: f32) -> f32 {
    let x = at_least(x, -10.06);
    let (fraction, power) = split_exp2(at_least(gelu_exponent(x), -100.0));
    x / fraction.mul_add(power, 1.0)
}

/// The derivative of `gelu`.
#[inline(always)]
pub(super) fn gelu_slope(x: f32) -> f32 {
    let x = at_most(at_least(x, -10.03), 10.03);
    let (fraction, power) = split_exp2(gelu_exponent(x.abs()));
    gelu_slope_from(x, fraction * power)
}

#[inline(always)]
pub(super) fn expm1(x: f32) -> f32 {
    let (n, q) = split_exp(at_most(at_least(x, -20.0), 89.0));
    // Halved, since 2^128 is not a float.
    let half = power_of_two(n.wrapping_sub(1));
    if x.abs() < 1e-8 { x } else { 2.0 * q.mul_add(half, half - 0.5) }
}

#[inline(always)]
pub(super) fn tanh(x: f32) -> f32 {
    let (n, q) = split_exp(2.0 * at_most(x.abs(), 10.0));
    let scale = power_of_two(n);
    let grown = q.mul_add(scale, scale - 1.0);
    (grown / (grown + 2.0)).copysign(x)
}

/// The polynomial is from Cephes.
#[inline(always)]
pub(super) fn log(x: f32) -> f32 {
    let (normal, bias) = if x < f32::MIN_POSITIVE { (x * power_of_two(23), 23.0) } else { (x, 0.0) };
    let exponent = normal.to_bits().wrapping_sub(FRAC_1_SQRT_2.to_bits()) as i32 >> MANTISSA_BITS;
    let f = f32::from_bits(normal.to_bits().wrapping_sub((exponent << MANTISSA_BITS) as u32)) - 1.0;
    let n = exponent as f32 - bias;
    #[rustfmt::skip]
    let tail = polynomial(f, [
        7.0376836292e-2, -1.1514610310e-1, 1.1676998740e-1, -1.2420140846e-1, 1.4249322787e-1, -1.6668057665e-1,
        2.0000714765e-1, -2.4999993993e-1, 3.3333331174e-1, -0.5,
    ]);
    let result = n.mul_add(LN_2_HIGH, f + tail.mul_add(f * f, n * LN_2_LOW));
    let not_positive = if x == 0.0 { f32::NEG_INFINITY } else { f32::NAN };
    let positive = if x < f32::INFINITY { result } else { x };
    if x > 0.0 { positive } else { not_positive }
}

/// Below 1 the polynomial of Cephes; above, a minimax fit to the binary logarithm of erfc.
#[inline(always)]
pub(super) fn erf(x: f32) -> f32 {
    let z = at_most(x.abs(), 4.0);
    #[rustfmt::skip]
    let near = z * polynomial(z * z, [
        7.853861353e-5, -8.010193625e-4, 5.188327686e-3, -2.685381194e-2, 1.128358515e-1, -3.761262582e-1,
        std::f64::consts::FRAC_2_SQRT_PI,
    ]);
    let exponent = polynomial(
        z - 1.0,
        [2.4048837e-4, -2.5399583e-3, 1.4153922e-2, -5.981224e-2, -1.2163758, -3.8072233, -2.6684167],
    );
    let (fraction, power) = split_exp2(exponent);
    let far = (-fraction).mul_add(power, 1.0);
    (if z < 1.0 { near } else { far }).copysign(x)
}

/// The approximation of Giles, "Approximating the erfinv function", which XLA also uses.
#[inline(always)]
pub(super) fn erf_inv(x: f32) -> f32 {
    let w = -log((1.0 - x) * (1.0 + x));
    #[rustfmt::skip]
    let central = polynomial(w - 2.5, [
        2.81022636e-8, 3.43273939e-7, -3.5233877e-6, -4.39150654e-6, 2.1858087e-4, -1.25372503e-3, -4.17768164e-3,
        0.246640727, 1.50140941,
    ]);
    #[rustfmt::skip]
    let tail = polynomial(w.sqrt() - 3.0, [
        -2.00214257e-4, 1.00950558e-4, 1.34934322e-3, -3.67342844e-3, 5.73950773e-3, -7.6224613e-3, 9.43887047e-3,
        1.00167406, 2.83297682,
    ]);
    let ratio = if w < 5.0 { central } else { tail };
    x * if w == f32::INFINITY { w } else { ratio }
}
