//! The gamma function's relatives, for positive arguments.

use super::only_if;
use crate::kernels::math::exponential::log_of_normal;
use crate::kernels::math::fits;
use crate::kernels::math::real::Real;

/// Up to 4, a Chebyshev fit to what is left without the zeros at 1 and 2. From there on, one to Stirling's series.
#[inline(always)]
pub(crate) fn lgamma<T: Real>(x: T) -> T {
    let one = T::of(1.0);
    let two = T::of(2.0);
    let log = log_of_normal(x);
    // Below 1 it is `lgamma(x + 1) - log(x)`.
    let is_small = x.below(one);
    let is_near = x.below(T::of(4.0));
    let past_one = T::select(is_small, x, x - one);
    let past_two = T::select(is_small, x - one, x - two);
    let t = T::select(is_near, past_two, one) / T::select(is_near, past_two + T::of(4.0), x);
    let (fit, series) = match T::IS_SINGLE {
        true => (t.polynomial(fits::LGAMMA_SINGLE), (t * t).polynomial(fits::STIRLING_SINGLE)),
        false => (t.polynomial(fits::LGAMMA_DOUBLE), (t * t).polynomial(fits::STIRLING_DOUBLE)),
    };
    let near = (past_one * past_two).mul_add(fit, T::of(0.0) - T::select(is_small, log, T::of(0.0)));
    let far = (x - T::of(0.5)).mul_add(log - one, t.mul_add(series, T::of(fits::STIRLING_OFFSET)));
    only_if(is_ordinary(x), T::select(is_near, near, far))
}

/// Ten steps of the recurrence as one fraction, and then the asymptotic series. It is computed in `f64`, since the
/// terms cancel near its zero.
#[inline(always)]
pub(crate) fn digamma<T: Real>(x: T) -> T {
    T::narrow(wide_digamma(x.widen()))
}

#[inline(always)]
fn wide_digamma<T: Real>(x: T) -> T {
    const STEPS: usize = 10;
    let mut numerator = T::of(1.0);
    let mut denominator = x;
    let mut step = 1;
    while step < STEPS {
        let next = x + T::of(step as f64);
        numerator = numerator.mul_add(next, denominator);
        denominator = denominator * next;
        step += 1;
    }
    let far = x + T::of(STEPS as f64);
    let inverse = T::of(1.0) / far;
    let square = inverse * inverse;
    let series = square.polynomial(fits::DIGAMMA);
    let result = log_of_normal(far) - square.mul_add(series, T::of(0.5) * inverse) - numerator / denominator;
    only_if(is_ordinary(x), result)
}

#[inline(always)]
fn is_ordinary<T: Real>(x: T) -> T::Mask {
    T::of(1e-30).below(x) & x.below(T::of(1e30))
}
