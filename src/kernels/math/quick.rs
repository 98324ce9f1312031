//! Functions that vectorise by giving up on rare arguments, with a NaN. `retried!` then asks the exact function.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2};

use super::{elementary, polynomial, taylor};
use crate::base::DType;
use crate::kernels::number::Float;

#[inline(always)]
pub(crate) fn sin<T: Float>(x: T) -> T {
    if x == T::ZERO { x } else { sine_after_quarters(x, T::ZERO) }
}

#[inline(always)]
pub(crate) fn cos<T: Float>(x: T) -> T {
    sine_after_quarters(x, T::ONE)
}

/// `sin(x + quarters * pi / 2)`, for as long as three floats' worth of pi reduce `x` accurately.
#[inline(always)]
fn sine_after_quarters<T: Float>(x: T, quarters: T) -> T {
    let is_single = const { matches!(T::DTYPE, DType::F32) };
    let (limit, second, third) = match is_single {
        true => (1e5, -4.371139e-8, -1.7151245e-15),
        false => (1e9, 6.123233995736766e-17, -1.4973849048591698e-33),
    };
    let n = super::round(x * T::from_f64(FRAC_2_PI));
    let r = n.mul_add(T::from_f64(-FRAC_PI_2), x);
    let r = n.mul_add(T::from_f64(-third), n.mul_add(T::from_f64(-second), r));
    let (square, z) = (r * r, -(r * r));
    let (odd, even) = match is_single {
        true => (polynomial(z, const { taylor::<4>(3, 2) }), polynomial(z, const { taylor::<5>(2, 2) })),
        false => (polynomial(z, const { taylor::<8>(3, 2) }), polynomial(z, const { taylor::<8>(2, 2) })),
    };
    let (sine, cosine) = ((-odd).mul_add(r * square, r), even.mul_add(z, T::ONE));
    let turns = (n + quarters) * T::from_f64(0.25);
    let (part, half) = (turns - super::floor(turns), T::from_f64(0.5));
    let magnitude = if (part == T::ZERO) | (part == half) { sine } else { cosine };
    let result = if part < half { magnitude } else { -magnitude };
    if x.abs() <= T::from_f64(limit) { result } else { T::from_f64(f64::NAN) }
}

/// For `f32`, by a logarithm in `f64`. A power of `f64` would need a longer one, and is not tried.
#[inline(always)]
pub(crate) fn pow<T: Float>(base: T, exponent: T) -> T {
    if const { !matches!(T::DTYPE, DType::F32) } {
        return super::pow(base, exponent);
    }
    let (base, exponent) = (base.to_f32(), exponent.to_f32());
    let magnitude = elementary::exp(f64::from(exponent) * elementary::log(f64::from(base.abs()))) as f32;
    let of_negative = if (0.5 * exponent).floor() == 0.5 * exponent { magnitude } else { -magnitude };
    let of_negative = if exponent.floor() == exponent { of_negative } else { f32::NAN };
    T::from_f32(if base.is_sign_negative() { of_negative } else { magnitude })
}
