//! The common `f64` functions without branches or calls, so that loops over them vectorise. They use no integer
//! instruction that AVX2 lacks.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2, LOG2_E};

use super::{at_least, at_most, polynomial, taylor};

/// What `LN_2` lacks of ln 2.
const LN_2_REST: f64 = 2.3190468138462996e-17;

/// Adding this rounds a small float to an integer, and leaves the biased exponent of that power of two in the low bits.
const ROUNDER: f64 = 6_755_399_441_055_744.0 + BIAS as f64;
const BIAS: u64 = 1023;
const MANTISSA_BITS: u32 = 52;

/// For a whole `exponent`.
#[inline(always)]
fn power_of_two(exponent: f64) -> f64 {
    f64::from_bits((exponent + ROUNDER).to_bits() << MANTISSA_BITS)
}

/// `n` and `q` with `exp(x) = 2^n * (1 + q)`.
#[inline(always)]
fn split_exp(x: f64) -> (f64, f64) {
    let n = x.mul_add(LOG2_E, ROUNDER) - ROUNDER;
    let r = n.mul_add(-LN_2_REST, n.mul_add(-LN_2, x));
    (n, polynomial(r, const { taylor::<12>(2, 1) }).mul_add(r * r, r))
}

#[inline(always)]
pub(super) fn exp(x: f64) -> f64 {
    // Computing an underflow is slow on some CPUs, and masks make it common.
    let vanishes = x < -746.0;
    let (n, q) = split_exp(if vanishes { 0.0 } else { at_most(x, 710.0) });
    // Two factors reach both the subnormals and infinity.
    let half = n.mul_add(0.5, ROUNDER) - ROUNDER;
    let result = (q + 1.0) * power_of_two(half) * power_of_two(n - half);
    if vanishes { 0.0 } else { result }
}

#[inline(always)]
pub(super) fn expm1(x: f64) -> f64 {
    let (n, q) = split_exp(at_most(at_least(x, -40.0), 710.0));
    // Halved, since 2^1024 is not a float.
    let half = power_of_two(n - 1.0);
    if x.abs() < 1e-17 { x } else { 2.0 * q.mul_add(half, half - 0.5) }
}

#[inline(always)]
pub(super) fn tanh(x: f64) -> f64 {
    let grown = expm1(2.0 * at_most(x.abs(), 20.0));
    (grown / (grown + 2.0)).copysign(x)
}

/// By the series of `log(1 + f) = 2 atanh(f / (2 + f))`.
#[inline(always)]
pub(super) fn log(x: f64) -> f64 {
    let (normal, lift) = if x < f64::MIN_POSITIVE { (x * power_of_two(54.0), 54.0) } else { (x, 0.0) };
    let biased = normal.to_bits().wrapping_add(1f64.to_bits() - FRAC_1_SQRT_2.to_bits()) >> MANTISSA_BITS;
    let f = f64::from_bits(normal.to_bits().wrapping_sub(biased.wrapping_sub(BIAS) << MANTISSA_BITS)) - 1.0;
    let n = f64::from_bits(biased | (ROUNDER.to_bits() - BIAS)) - ROUNDER - lift;
    let s = f / (2.0 + f);
    #[rustfmt::skip]
    let tail = s * s * polynomial(s * s, [
        2.0 / 21.0, 2.0 / 19.0, 2.0 / 17.0, 2.0 / 15.0, 2.0 / 13.0, 2.0 / 11.0, 2.0 / 9.0, 2.0 / 7.0, 2.0 / 5.0, 2.0 / 3.0,
    ]);
    let result = n.mul_add(LN_2, f + s.mul_add(tail - f, n * LN_2_REST));
    let not_positive = if x == 0.0 { f64::NEG_INFINITY } else { f64::NAN };
    let positive = if x < f64::INFINITY { result } else { x };
    if x > 0.0 { positive } else { not_positive }
}

/// Chebyshev fits: below 1 to `erf(z) / z`, and above to `erfc(z) * exp(z^2)`.
#[inline(always)]
pub(super) fn erf(x: f64) -> f64 {
    let z = at_most(x.abs(), 6.0);
    #[rustfmt::skip]
    let near = z * polynomial(z * z, [
        -7.795898827002142e-10, 1.3720064546777686e-8, -1.6208483801871705e-7, 1.6447424703317362e-6,
        -1.492473690741966e-5, 1.2055294904839707e-4, -8.548325975389692e-4, 5.2239776071164225e-3,
        -0.02686617064323777, 0.11283791670945006, -0.37612638903183543, FRAC_2_SQRT_PI,
    ]);
    #[rustfmt::skip]
    let scaled = polynomial((z - 3.0) / (z + 3.0), [
        1.2801900862962662e-6, 2.023603179641757e-6, -8.008021319412685e-6, -1.284889451252353e-5, 6.406182073530546e-5,
        4.525472635483354e-5, -5.970623517093284e-4, 7.077464443901538e-4, 4.269136347508256e-3, -0.024392499318273194,
        0.07166583719774874, -0.15011593650078744, 0.24560380171233195, -0.32623356004303716, 0.17900115118138996,
    ]);
    (if z < 1.0 { near } else { (-scaled).mul_add(exp(-z * z), 1.0) }).copysign(x)
}
