//! Exponentials and logarithms, for every argument.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use super::real::{Real, taylor};

/// ln 2 in two parts. In `f32` the first is so short that its product with an exponent is exact.
#[inline(always)]
fn ln_2<T: Real>() -> [f64; 2] {
    if T::IS_SINGLE { [0.693359375, -2.1219444e-4] } else { [LN_2, 2.3190468138462996e-17] }
}

/// `shifted` and `r` with `x = n ln 2 + r`, where the low bits of `shifted` hold `n + bias`.
#[inline(always)]
fn reduce<T: Real>(x: T, bias: f64) -> (T, T) {
    let shifted = x.mul_add(T::of(LOG2_E), T::of(T::ROUNDER + bias));
    let n = shifted - T::of(T::ROUNDER + bias);
    let [high, low] = ln_2::<T>();
    (shifted, n.mul_add(T::of(-low), n.mul_add(T::of(-high), x)))
}

/// `(exp(r) - 1 - r) / r²` for a reduced `r`. The `f32` polynomial is from Cephes.
#[inline(always)]
pub(super) fn exp_tail<T: Real>(r: T) -> T {
    match T::IS_SINGLE {
        true => r.polynomial([1.98756915e-4, 1.3981999507e-3, 8.3334519073e-3, 4.1665795894e-2, 0.16666665459, 0.5]),
        false => r.polynomial(const { taylor::<12>(2, 1) }),
    }
}

/// `2^(n + bias - BIAS)` and `q`, with `exp(x) = 2^n * (1 + q)`.
#[inline(always)]
fn split_exp<T: Real>(x: T, bias: f64) -> (T, T) {
    let (shifted, r) = reduce(x, bias);
    (shifted.bits_left(T::MANTISSA_BITS), exp_tail(r).mul_add(r * r, r))
}

#[inline(always)]
pub(crate) fn exp<T: Real>(x: T) -> T {
    let vanishes = x.below(T::of(T::either(-104.0, -746.0)));
    // Computing an underflow is slow on some CPUs, and masks make it common.
    let x = if T::IS_SINGLE { x.at_most(89.0) } else { T::select(vanishes, T::of(0.0), x.at_most(710.0)) };
    let (shifted, r) = reduce(x, 2.0 * T::BIAS);
    let q = exp_tail(r).mul_add(r * r, r);
    // Two factors reach both the subnormals and infinity.
    let half = shifted.bits_right(1);
    let first = half.bits_left(T::MANTISSA_BITS);
    let second = shifted.bits_sub(half).bits_left(T::MANTISSA_BITS);
    T::select(vanishes, T::of(0.0), q.mul_add(first, first) * second)
}

/// `exp(x)` for `x <= 0`. In `f32` it is good to 2 ulp and gives 0 instead of a subnormal, in half the instructions.
#[inline(always)]
pub(crate) fn weight<T: Real>(x: T) -> T {
    if !T::IS_SINGLE {
        return exp(x);
    }
    let (shifted, r) = reduce(x.at_least(-88.0), T::BIAS);
    r.polynomial([8.290315e-3, 4.189793e-2, 0.16667636, 0.4999915, 0.9999997, 1.0])
        * shifted.bits_left(T::MANTISSA_BITS)
}

/// For `f32`, two factors of `2^x`, where `x` rounds to -127 (which gives 0) up to 128 (which gives infinity).
#[inline(always)]
pub(super) fn split_exp2<T: Real>(x: T) -> (T, T) {
    let shifted = x + T::of(T::ROUNDER + T::BIAS);
    let f = x - (shifted - T::of(T::ROUNDER + T::BIAS));
    let fraction = f.polynomial([1.3264727e-3, 9.671513e-3, 5.5507336e-2, 0.24022242, LN_2 - 1.8e-7, 1.0]);
    (fraction, shifted.bits_left(T::MANTISSA_BITS))
}

#[inline(always)]
pub(crate) fn expm1<T: Real>(x: T) -> T {
    // Halved, since the greatest power of two that is needed is not a float.
    let (half, q) = split_exp(x.at_least(T::either(-20.0, -40.0)).at_most(T::either(89.0, 710.0)), T::BIAS - 1.0);
    T::select(x.abs().below(T::of(T::either(1e-8, 1e-17))), x, T::of(2.0) * q.mul_add(half, half - T::of(0.5)))
}

#[inline(always)]
pub(crate) fn tanh<T: Real>(x: T) -> T {
    let (scale, q) = split_exp(T::of(2.0) * x.abs().at_most(T::either(10.0, 20.0)), T::BIAS);
    let grown = q.mul_add(scale, scale - T::of(1.0));
    (grown / (grown + T::of(2.0))).signed_like(x)
}

/// `n` and `f` with `x = 2^n * (1 + f)`, and `1 + f` between the square roots of a half and of 2. `x` is positive and normal.
#[inline(always)]
pub(super) fn split_log<T: Real>(x: T) -> (T, T) {
    let one = T::of(1.0);
    let biased = x.bits_add(one.bits_sub(T::of(FRAC_1_SQRT_2))).bits_right(T::MANTISSA_BITS);
    let mantissa = x.bits_sub(biased.bits_left(T::MANTISSA_BITS)).bits_add(one);
    (biased.bits_xor(T::of(T::ROUNDER)) - T::of(T::ROUNDER + T::BIAS), mantissa - one)
}

/// `(2 atanh(s) - 2s) / s³` in `f64`, from `s²`. With `s = f / (2 + f)`, `2 atanh(s)` is `log(1 + f)`.
#[inline(always)]
pub(super) fn atanh_tail<T: Real, const TERMS: usize>(square: T) -> T {
    square.polynomial(
        const {
            let mut coefficients = [0.0; TERMS];
            let mut index = 0;
            while index < TERMS {
                coefficients[index] = 2.0 / (2 * (TERMS - index) + 1) as f64;
                index += 1;
            }
            coefficients
        },
    )
}

/// `n ln 2 + log(1 + f)`. The `f32` polynomial is from Cephes.
#[inline(always)]
fn log_of_parts<T: Real>(n: T, f: T) -> T {
    let [high, low] = ln_2::<T>();
    let rest = if T::IS_SINGLE {
        #[rustfmt::skip]
        let tail = f.polynomial([
            7.0376836292e-2, -1.151461031e-1, 1.167699874e-1, -1.2420140846e-1, 1.4249322787e-1, -1.6668057665e-1,
            2.0000714765e-1, -2.4999993993e-1, 3.3333331174e-1, -0.5,
        ]);
        tail.mul_add(f * f, n * T::of(low))
    } else {
        let s = f / (T::of(2.0) + f);
        s.mul_add((s * s).mul_add(atanh_tail::<T, 10>(s * s), -f), n * T::of(low))
    };
    n.mul_add(T::of(high), f + rest)
}

#[inline(always)]
pub(crate) fn log<T: Real>(x: T) -> T {
    let is_subnormal = x.below(T::of(T::either(f32::MIN_POSITIVE as f64, f64::MIN_POSITIVE)));
    let (n, f) = split_log(T::select(is_subnormal, x * T::of((1u64 << 54) as f64), x));
    with_limits_of_log(x, log_of_parts(n - T::select(is_subnormal, T::of(54.0), T::of(0.0)), f))
}

/// For an `x` that is positive, finite and not subnormal.
#[inline(always)]
pub(super) fn log_of_normal<T: Real>(x: T) -> T {
    let (n, f) = split_log(x);
    log_of_parts(n, f)
}

/// The logarithm of `x`, given what it is if that is positive and finite.
#[inline(always)]
fn with_limits_of_log<T: Real>(x: T, ordinary: T) -> T {
    let not_positive = T::select(x.equals(T::of(0.0)), T::of(f64::NEG_INFINITY), T::of(f64::NAN));
    T::select(T::of(0.0).below(x), T::select(x.below(T::of(f64::INFINITY)), ordinary, x), not_positive)
}

#[inline(always)]
pub(crate) fn log1p<T: Real>(x: T) -> T {
    let one = T::of(1.0);
    let sum = one + x;
    // What rounding the sum lost, to first order. The sum is never subnormal.
    let lost = (x - (sum - one)) / sum;
    T::select(sum.equals(one), x, with_limits_of_log(sum, log_of_normal(sum) + lost))
}
