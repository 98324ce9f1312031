//! Powers, by a logarithm with more bits than the result has. A power that is a float comes out exactly.

use std::f64::consts::{LN_2, LOG2_E};

use super::only_if;
use crate::kernels::math::exponential::{atanh_tail, exp_tail, split_log};
use crate::kernels::math::real::{Real, taylor};

/// ln 2 in two parts, the first so short that its product with an exponent is exact.
const LN_2_HIGH: f64 = f64::from_bits(LN_2.to_bits() >> 20 << 20);
const LN_2_LOW: f64 = LN_2 - LN_2_HIGH + 2.3190468138462996e-17;

#[inline(always)]
pub(crate) fn pow<T: Real>(base: T, exponent: T) -> T {
    let zero = T::of(0.0);
    let size = base.abs();
    let magnitude = if T::IS_SINGLE { T::narrow(short(size.widen(), exponent.widen())) } else { long(size, exponent) };
    let is_normal = T::of(T::either(f32::MIN_POSITIVE as f64, f64::MIN_POSITIVE)).up_to(size);
    let magnitude = only_if(is_normal & size.below(T::of(f64::INFINITY)), magnitude);
    let magnitude = T::select(size.equals(zero) & zero.below(exponent), zero, magnitude);
    let half = T::of(0.5) * exponent;
    let signed = T::select(half.floor().equals(half), magnitude, magnitude.signed_like(base));
    only_if(zero.below(T::of(1.0).signed_like(base)) | exponent.floor().equals(exponent), signed)
}

/// In `f64`, to the 35 bits that an `f32` result needs.
#[inline(always)]
fn short<T: Real>(base: T, exponent: T) -> T {
    let (n, f) = split_log(base);
    let s = f / (T::of(2.0) + f);
    let log = s * (s * s).mul_add(atanh_tail::<T, 7>(s * s), T::of(2.0));
    let binary = (exponent * log.mul_add(T::of(LOG2_E), n)).at_least(-160.0).at_most(130.0);
    let shifted = binary + T::of(T::ROUNDER + T::BIAS);
    let r = (binary - (shifted - T::of(T::ROUNDER + T::BIAS))) * T::of(LN_2);
    r.polynomial(const { taylor::<9>(1, 1) }).mul_add(r, T::of(1.0)) * shifted.bits_left(T::MANTISSA_BITS)
}

/// In pairs of `f64`: a value, and what rounding it lost.
#[inline(always)]
fn long<T: Real>(base: T, exponent: T) -> T {
    let one = T::of(1.0);
    let (n, f) = split_log(base);
    let s = f / (T::of(2.0) + f);
    let s_lost = (-s).mul_add(f, s.mul_add(T::of(-2.0), f));
    let tail = s * s * s * atanh_tail::<T, 11>(s * s);
    let (head, head_lost) = ordered_sum(n * T::of(LN_2_HIGH), s + s);
    let small = s_lost.mul_add((one - s) * s.mul_add(s, one), n.mul_add(T::of(LN_2_LOW), head_lost));
    let (log, log_lost) = ordered_sum(head, tail + small);
    let product = exponent * log;
    let product_lost = exponent.mul_add(log_lost, exponent.mul_add(log, -product));

    let shifted = product.mul_add(T::of(LOG2_E), T::of(T::ROUNDER + T::BIAS));
    let twos = shifted - T::of(T::ROUNDER + T::BIAS);
    let (r, r_lost) =
        ordered_sum(twos.mul_add(T::of(-LN_2_HIGH), product), twos.mul_add(T::of(-LN_2_LOW), product_lost));
    let (sum, sum_lost) = ordered_sum(one, r);
    let result =
        (sum + exp_tail(r).mul_add(r * r, r_lost.mul_add(sum, sum_lost))) * shifted.bits_left(T::MANTISSA_BITS);
    // The tail has only the bits of one float, and the exponent magnifies its error.
    only_if(product.abs().below(T::of(700.0)) & (exponent * tail).abs().below(T::of(0.04)), result)
}

/// `a + b` and what rounding that lost, where `a` is 0 or the larger.
#[inline(always)]
fn ordered_sum<T: Real>(a: T, b: T) -> (T, T) {
    let sum = a + b;
    (sum, b - (sum - a))
}
