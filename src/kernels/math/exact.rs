//! Functions of one number at a time, which are right for every argument.

use std::f64::consts::{FRAC_2_SQRT_PI, PI};

use super::quick;
use crate::kernels::number::Float;

macro_rules! by_precision {
    ($($name:ident($($x:ident),+): $single:expr, $double:expr;)*) => {$(
        #[inline(always)]
        pub(crate) fn $name<T: Float>($($x: T),+) -> T {
            if T::IS_SINGLE { T::from_f32($single($($x.to_f32()),+)) } else { T::of($double($($x.to_f64()),+)) }
        }
    )*};
}

by_precision! {
    cbrt(x): libm::cbrtf, libm::cbrt;
    sin(x): libm::sinf, libm::sin;
    cos(x): libm::cosf, libm::cos;
    tan(x): libm::tanf, libm::tan;
    asin(x): libm::asinf, libm::asin;
    acos(x): libm::acosf, libm::acos;
    atan(x): libm::atanf, libm::atan;
    sinh(x): libm::sinhf, libm::sinh;
    cosh(x): libm::coshf, libm::cosh;
    asinh(x): libm::asinhf, libm::asinh;
    atanh(x): libm::atanhf, libm::atanh;
    lgamma(x): libm::lgammaf, libm::lgamma;
    pow(a, b): libm::powf, f64::powf;
    fmod(a, b): libm::fmodf, libm::fmod;
    atan2(a, b): libm::atan2f, libm::atan2;
    next_after(a, b): libm::nextafterf, libm::nextafter;
}

pub(crate) fn acosh<T: Float>(x: T) -> T {
    // libm's formula gives numbers for some negative arguments.
    T::of(if x < T::ONE { f64::NAN } else { libm::acosh(x.to_f64()) })
}

/// For what `quick` leaves: the far tails, where it refines the leading term.
pub(crate) fn erf_inv<T: Float>(x: T) -> T {
    let x = x.to_f64();
    let rest = 1.0 - x.abs();
    if rest <= 0.0 || rest.is_nan() {
        return T::of(if rest == 0.0 { x * f64::INFINITY } else { f64::NAN });
    }
    let mut y = (-libm::log(rest)).sqrt();
    for _ in 0..5 {
        // The logarithm of erfc keeps its precision near 1, and is nearly a parabola.
        let tail = libm::erfc(y);
        y += libm::log(tail / rest) * tail / (FRAC_2_SQRT_PI * libm::exp(-y * y));
    }
    T::of(y.copysign(x))
}

/// NaN at the poles.
pub(crate) fn digamma<T: Float>(x: T) -> T {
    let x = x.to_f64();
    let fraction = x - libm::round(x);
    T::of(match x {
        1e20.. => libm::log(x),
        1e-20.. => quick::digamma(x),
        _ if fraction == 0.0 || fraction.is_nan() => f64::NAN,
        _ => digamma(1.0 - x) - PI / libm::tan(PI * fraction),
    })
}
