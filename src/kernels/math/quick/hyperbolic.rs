//! The hyperbolic functions and their inverses, for as long as nothing on the way overflows.

use super::only_if;
use crate::kernels::math::exponential::{exp, expm1, log1p};
use crate::kernels::math::real::Real;

/// A square of this is finite in `f32`.
const LARGEST_SQUARED: f64 = 1e18;

#[inline(always)]
pub(crate) fn sinh<T: Real>(x: T) -> T {
    // An overflow makes the quotient NaN.
    let grown = expm1(x.abs());
    (T::of(0.5) * (grown + grown / (grown + T::of(1.0)))).signed_like(x)
}

#[inline(always)]
pub(crate) fn cosh<T: Real>(x: T) -> T {
    let grown = exp(x.abs());
    only_if(grown.below(T::of(f64::INFINITY)), grown.mul_add(T::of(0.5), T::of(0.5) / grown))
}

#[inline(always)]
pub(crate) fn asinh<T: Real>(x: T) -> T {
    let z = x.abs();
    let result = log1p(z + z * z / (T::of(1.0) + z.mul_add(z, T::of(1.0)).sqrt()));
    only_if(z.below(T::of(LARGEST_SQUARED)), result.signed_like(x))
}

#[inline(always)]
pub(crate) fn acosh<T: Real>(x: T) -> T {
    let excess = x - T::of(1.0);
    let result = log1p(excess + excess.mul_add(excess, excess + excess).sqrt());
    only_if(T::of(1.0).up_to(x) & x.below(T::of(LARGEST_SQUARED)), result)
}

#[inline(always)]
pub(crate) fn atanh<T: Real>(x: T) -> T {
    let z = x.abs();
    only_if(z.up_to(T::of(1.0)), (T::of(0.5) * log1p((z + z) / (T::of(1.0) - z))).signed_like(x))
}
