//! The circular functions and their inverses.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, FRAC_PI_4, SQRT_2};

use super::only_if;
use crate::kernels::math::real::{Real, taylor};

/// An angle as some quarter turns and a rest.
struct Reduced<T> {
    /// Its low bits count the quarter turns.
    quarters: T,
    /// Of the rest. It is NaN where three floats' worth of pi are too few to find that accurately.
    sine: T,
    cosine: T,
}

#[inline(always)]
fn reduce<T: Real>(x: T) -> Reduced<T> {
    let quarters = x.mul_add(T::of(FRAC_2_PI), T::of(T::ROUNDER));
    let n = quarters - T::of(T::ROUNDER);
    let r = n.mul_add(T::of(-FRAC_PI_2), x);
    let r = n.mul_add(T::of(T::either(4.371139e-8, -6.123233995736766e-17)), r);
    let r = n.mul_add(T::of(T::either(1.7151245e-15, 1.4973849048591698e-33)), r);
    let r = only_if(x.abs().up_to(T::of(T::either(1e5, 1e9))), r);
    let z = -(r * r);
    let (odd, even) = match T::IS_SINGLE {
        true => (z.polynomial(const { taylor::<4>(3, 2) }), z.polynomial(const { taylor::<5>(2, 2) })),
        false => (z.polynomial(const { taylor::<8>(3, 2) }), z.polynomial(const { taylor::<8>(2, 2) })),
    };
    Reduced { quarters, sine: odd.mul_add(r * z, r), cosine: even.mul_add(z, T::of(1.0)) }
}

#[inline(always)]
fn is_even<T: Real>(quarters: T) -> T::Mask {
    quarters.bits_and(T::of_bits(1)).bits_xor(T::of(1.0)).equals(T::of(1.0))
}

/// The sine of the rest and so many `quarters`.
#[inline(always)]
fn turned<T: Real>(angle: &Reduced<T>, quarters: T) -> T {
    let half_turns = quarters.bits_left(if T::IS_SINGLE { 30 } else { 62 });
    T::select(is_even(quarters), angle.sine, angle.cosine).signed_like(half_turns)
}

#[inline(always)]
pub(crate) fn sin<T: Real>(x: T) -> T {
    let angle = reduce(x);
    T::select(x.equals(T::of(0.0)), x, turned(&angle, angle.quarters))
}

#[inline(always)]
pub(crate) fn cos<T: Real>(x: T) -> T {
    let angle = reduce(x);
    turned(&angle, angle.quarters.bits_add(T::of_bits(1)))
}

#[inline(always)]
pub(crate) fn tan<T: Real>(x: T) -> T {
    let Reduced { quarters, sine, cosine } = reduce(x);
    let is_even = is_even(quarters);
    T::select(x.equals(T::of(0.0)), x, T::select(is_even, sine, -cosine) / T::select(is_even, cosine, sine))
}

/// By a Chebyshev fit within a sixteenth of a turn of the nearest axis or diagonal.
#[inline(always)]
pub(crate) fn atan2<T: Real>(y: T, x: T) -> T {
    let is_steep = x.abs().below(y.abs());
    let short = T::select(is_steep, x.abs(), y.abs());
    let long = T::select(is_steep, y.abs(), x.abs());
    let is_diagonal = (long * T::of(SQRT_2 - 1.0)).below(short);
    let t = T::select(is_diagonal, short - long, short) / T::select(is_diagonal, short + long, long);
    let square = t * t;
    #[rustfmt::skip]
    let tail = match T::IS_SINGLE {
        true => square.polynomial([-6.45159726e-2, 0.107436316, -0.142639464, 0.199995402, -0.333333318]),
        false => square.polynomial([
            -0.019174543572021332, 0.03922974453661223, -0.05085383488842831, 0.058581362519061465,
            -0.06664509989818045, 0.07692183087342026, -0.0909090457366906, 0.11111111015146714, -0.1428571428466518,
            0.19999999999995513, -0.3333333333333333,
        ]),
    };
    let rest = tail.mul_add(t * square, t);
    // The angle is some eighths of a turn, and the rest. Each mirroring turns the rest round.
    let is_left = T::of(1.0).signed_like(x).below(T::of(0.0));
    let eighths = T::select(is_diagonal, T::of(1.0), T::of(0.0));
    let eighths = T::select(is_steep, T::of(2.0) - eighths, eighths);
    let eighths = T::select(is_left, T::of(4.0) - eighths, eighths);
    let rest = T::select(is_steep, -rest, rest).signed_like(x);
    let rest = eighths.mul_add(T::of(T::either(-2.1855695e-8, 3.061616997868383e-17)), rest);
    only_if(long.below(T::of(T::either(1e38, 1e307))), eighths.mul_add(T::of(FRAC_PI_4), rest).signed_like(y))
}

#[inline(always)]
pub(crate) fn atan<T: Real>(x: T) -> T {
    atan2(x, T::of(1.0))
}

#[inline(always)]
pub(crate) fn asin<T: Real>(x: T) -> T {
    atan2(x, other_side(x))
}

#[inline(always)]
pub(crate) fn acos<T: Real>(x: T) -> T {
    atan2(other_side(x), x)
}

#[inline(always)]
fn other_side<T: Real>(x: T) -> T {
    x.mul_add(-x, T::of(1.0)).sqrt()
}
