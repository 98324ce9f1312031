//! Scalar functions, for the bodies of elementwise kernels and of compiled loops.

mod error_function;
pub(crate) mod exact;
mod exponential;
pub(crate) mod fits;
mod gates;
mod integer;
pub(crate) mod quick;
mod real;

pub(crate) use error_function::{erf, erfc};
pub(crate) use exponential::{exp, expm1, log, log1p, tanh, weight};
pub(crate) use gates::{
    GELU_CUBIC, GELU_LINEAR, GELU_SATURATED, LOGISTIC_SATURATED, gelu, gelu_slope, logistic, silu, silu_slope,
};
pub(crate) use integer::{Word, int_abs, int_div, int_pow, int_rem, int_sign, shift_left, shift_right, threefry};
pub(crate) use real::Real;

use super::number::Number;

macro_rules! methods {
    ($($name:ident)*) => {$(
        #[inline(always)]
        pub(crate) fn $name<T: Real>(x: T) -> T {
            x.$name()
        }
    )*};
}

methods!(sqrt floor ceil round);

#[inline(always)]
pub(crate) fn rsqrt<T: Real>(x: T) -> T {
    T::of(1.0) / x.sqrt()
}

/// -1 or 1, but NaN and the zeros stay as they are.
#[inline(always)]
pub(crate) fn sign<T: Real>(x: T) -> T {
    T::select(T::of(0.0).below(x.abs()), T::of(1.0).signed_like(x), x)
}

/// NaN propagates, and +0 is above -0.
#[inline(always)]
pub(crate) fn maximum<T: Number>(a: T, b: T) -> T {
    a.greater(b)
}

/// NaN propagates, and -0 is below +0.
#[inline(always)]
pub(crate) fn minimum<T: Number>(a: T, b: T) -> T {
    a.lesser(b)
}
