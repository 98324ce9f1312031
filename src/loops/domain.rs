//! Where the functions of `math::quick` have a value. Elsewhere their NaN is right, so the exact function is not asked:
//! data with many missing values runs as fast as any other.

use super::Lane;

pub(crate) fn number(x: Lane) -> Lane {
    x.eq(x)
}

pub(crate) fn finite(x: Lane) -> Lane {
    x.abs().lt(x.float(f64::INFINITY))
}

pub(crate) fn within_one(x: Lane) -> Lane {
    x.abs().le(x.like(1))
}

pub(crate) fn from_one(x: Lane) -> Lane {
    x.like(1).le(x)
}

pub(crate) fn numbers<'b>(a: Lane<'b>, b: Lane<'b>) -> Lane<'b> {
    number(a).and(number(b))
}

pub(crate) fn divisible<'b>(a: Lane<'b>, b: Lane<'b>) -> Lane<'b> {
    finite(a).and(b.like(0).lt(b.abs()))
}

/// `1^NaN` and `NaN^0` are 1, and a power of minus infinity needs no whole exponent.
pub(crate) fn has_power<'b>(base: Lane<'b>, exponent: Lane<'b>) -> Lane<'b> {
    let is_whole = super::real!(floor(x))(&[exponent]).eq(exponent);
    let takes_fractions = base.like(0).le(base).or(base.eq(base.float(f64::NEG_INFINITY)));
    let is_one = base.eq(base.like(1)).or(exponent.eq(exponent.like(0)));
    is_whole.and(number(base)).or(takes_fractions.and(number(exponent))).or(is_one)
}
