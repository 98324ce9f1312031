//! Scalar functions for the bodies of elementwise kernels.

mod double;
mod elementary;
mod integer;
pub(crate) mod quick;
mod single;

pub(crate) use integer::{int_abs, int_div, int_pow, int_rem, int_sign, shift_left, shift_right, threefry};

use super::number::{Float, Number};
use crate::base::DType;

/// `gelu(x) = x * logistic(GELU_LINEAR * x + GELU_CUBIC * x^3)`, which is the tanh approximation without its
/// cancellation for negative `x`.
const GELU_LINEAR: f64 = 1.595_769_121_605_730_8;
const GELU_CUBIC: f64 = GELU_LINEAR * 0.044715;

macro_rules! by_precision {
    ($($name:ident($($x:ident),+): $single:expr, $double:expr;)*) => {$(
        #[inline(always)]
        pub(crate) fn $name<T: Float>($($x: T),+) -> T {
            if const { matches!(T::DTYPE, DType::F32) } {
                T::from_f32($single($($x.to_f32()),+))
            } else {
                T::from_f64($double($($x.to_f64()),+))
            }
        }
    )*};
}

by_precision! {
    exp(x): single::exp, elementary::exp;
    weight(x): single::weight, elementary::exp;
    gelu(x): single::gelu, double::gelu;
    gelu_slope(x): single::gelu_slope, double::gelu_slope;
    expm1(x): single::expm1, elementary::expm1;
    log(x): single::log, elementary::log;
    cbrt(x): libm::cbrtf, libm::cbrt;
    sin(x): libm::sinf, libm::sin;
    cos(x): libm::cosf, libm::cos;
    tan(x): libm::tanf, libm::tan;
    asin(x): libm::asinf, libm::asin;
    acos(x): libm::acosf, libm::acos;
    atan(x): libm::atanf, libm::atan;
    sinh(x): libm::sinhf, libm::sinh;
    cosh(x): libm::coshf, libm::cosh;
    tanh(x): single::tanh, elementary::tanh;
    asinh(x): libm::asinhf, libm::asinh;
    atanh(x): libm::atanhf, libm::atanh;
    erf(x): single::erf, elementary::erf;
    erfc(x): libm::erfcf, libm::erfc;
    erf_inv(x): single::erf_inv, double::erf_inv;
    lgamma(x): libm::lgammaf, libm::lgamma;
    floor(x): f32::floor, f64::floor;
    ceil(x): f32::ceil, f64::ceil;
    round(x): f32::round_ties_even, f64::round_ties_even;
    pow(a, b): libm::powf, f64::powf;
    atan2(a, b): libm::atan2f, libm::atan2;
    next_after(a, b): libm::nextafterf, libm::nextafter;
}

#[inline(always)]
pub(crate) fn log1p<T: Float>(x: T) -> T {
    let sum = T::ONE + x;
    // What rounding the sum lost, to first order. It is NaN just where the logarithm is not finite.
    let lost = (x - (sum - T::ONE)) / sum;
    let result = log(sum) + if lost.is_nan() { T::ZERO } else { lost };
    if sum == T::ONE { x } else { result }
}

#[inline(always)]
pub(crate) fn acosh<T: Float>(x: T) -> T {
    // libm's formula gives numbers for some negative arguments.
    T::from_f64(if x < T::ONE { f64::NAN } else { libm::acosh(x.to_f64()) })
}

#[inline(always)]
pub(crate) fn digamma<T: Float>(x: T) -> T {
    T::from_f64(double::digamma(x.to_f64()))
}

#[inline(always)]
pub(crate) fn sqrt<T: Float>(x: T) -> T {
    x.sqrt()
}

#[inline(always)]
pub(crate) fn rsqrt<T: Float>(x: T) -> T {
    T::ONE / x.sqrt()
}

#[inline(always)]
pub(crate) fn logistic<T: Float>(x: T) -> T {
    let small = exp(-x.abs());
    (if x < T::ZERO { small } else { T::ONE }) / (T::ONE + small)
}

/// Beyond this `logistic` is exactly 0 or 1, and clamping keeps an infinity from being multiplied by 0.
pub(crate) const LOGISTIC_SATURATED: f64 = 1000.0;

/// `x * logistic(x)`. At the infinities it has its limits.
#[inline(always)]
pub(crate) fn silu<T: Float>(x: T) -> T {
    at_least(x, T::from_f64(-LOGISTIC_SATURATED)) * logistic(x)
}

/// The derivative of `silu`.
#[inline(always)]
pub(crate) fn silu_slope<T: Float>(x: T) -> T {
    let x = at_most(at_least(x, T::from_f64(-LOGISTIC_SATURATED)), T::from_f64(LOGISTIC_SATURATED));
    gated_slope(x, exp(-x.abs()), x)
}

/// The derivative of `gelu`, given the exponential of minus the magnitude of its logistic's argument.
#[inline(always)]
fn gelu_slope_from<T: Float>(x: T, small: T) -> T {
    gated_slope(x, small, x * (T::from_f64(GELU_LINEAR) + T::from_f64(3.0 * GELU_CUBIC) * (x * x)))
}

/// The derivative of `x * logistic(g(x))`, for a `g` of the sign of `x`, from `exp(-|g(x)|)` and `x * g'(x)`.
#[inline(always)]
fn gated_slope<T: Float>(x: T, small: T, growth: T) -> T {
    let upper = T::ONE / (T::ONE + small);
    let lower = small * upper;
    (if x < T::ZERO { lower } else { upper }) + upper * (lower * growth)
}

/// -1 or 1, but NaN and the zeros stay as they are.
#[inline(always)]
pub(crate) fn sign<T: Float>(x: T) -> T {
    let unless_negative = if x > T::ZERO { T::ONE } else { x };
    if x < T::ZERO { -T::ONE } else { unless_negative }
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

/// Coefficients run from the highest power down.
#[inline(always)]
fn polynomial<T: Float, const N: usize>(x: T, coefficients: [f64; N]) -> T {
    let mut sum = T::from_f64(coefficients[0]);
    let mut index = 1;
    while index < N {
        sum = sum.mul_add(x, T::from_f64(coefficients[index]));
        index += 1;
    }
    sum
}

/// The reciprocals of the factorials of `first`, `first + step` and so on, last first.
const fn taylor<const N: usize>(first: usize, step: usize) -> [f64; N] {
    let mut coefficients = [0.0; N];
    let mut factorial = 1.0;
    let mut n = 1;
    let mut found = 0;
    while found < N {
        factorial *= n as f64;
        if n == first + found * step {
            found += 1;
            coefficients[N - found] = 1.0 / factorial;
        }
        n += 1;
    }
    coefficients
}

/// One instruction, which keeps a NaN in `x`.
#[inline(always)]
fn at_least<T: Float>(x: T, bound: T) -> T {
    if bound > x { bound } else { x }
}

#[inline(always)]
fn at_most<T: Float>(x: T, bound: T) -> T {
    if bound < x { bound } else { x }
}
