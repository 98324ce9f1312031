//! Functions that vectorise by giving up on rare arguments, with a NaN. The one of that name in `exact` is then asked.

mod circular;
mod gamma;
mod hyperbolic;
mod power;

pub(crate) use circular::{acos, asin, atan, atan2, cos, sin, tan};
pub(crate) use gamma::{digamma, lgamma};
pub(crate) use hyperbolic::{acosh, asinh, atanh, cosh, sinh};
pub(crate) use power::pow;

pub(crate) use super::error_function::erf_inv;
use super::real::Real;

/// With the sign of `a`. It is exact: a quotient that was rounded up to a whole number shows in the sign of what is left.
#[inline(always)]
pub(crate) fn fmod<T: Real>(a: T, b: T) -> T {
    let quotient = (a.abs() / b.abs()).floor();
    let left = (-quotient).mul_add(b.abs(), a.abs());
    let left = T::select(left.below(T::of(0.0)), left + b.abs(), left);
    only_if(quotient.below(T::of(T::ROUNDER)), left.signed_like(a))
}

#[inline(always)]
fn only_if<T: Real>(is_right: T::Mask, result: T) -> T {
    T::select(is_right, result, T::of(f64::NAN))
}
