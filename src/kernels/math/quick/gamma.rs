//! The gamma function's relatives, for positive arguments.

use super::only_if;
use crate::kernels::math::exponential::log_of_normal;
use crate::kernels::math::real::Real;

/// Half the logarithm of 2 pi, less a half.
const STIRLING_OFFSET: f64 = 0.418_938_533_204_672_7;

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
    #[rustfmt::skip]
    let (fit, series) = match T::IS_SINGLE {
        true => (
            t.polynomial([
                -6.4618513e-2, 6.35570176e-2, -6.2698592e-2, 6.09307989e-2, -8.72135494e-2, 8.29945639e-2, -0.138976685,
                0.12617001, -0.401269208, 0.422784337,
            ]),
            (t * t).polynomial([7.42721429e-4, -2.77661487e-3, 8.33333293e-2]),
        ),
        false => (
            t.polynomial([
                0.039679729381576864, -0.043639617356169086, 0.02032058562708242, -0.022809549221611214,
                0.02846291728064938, -0.032212269705912344, 0.031185317057520735, -0.03595942375674712,
                0.035706994413091185, -0.04215942394467004, 0.04164043098244878, -0.050833713066348034,
                0.04993339608551797, -0.06410726112038183, 0.06232322452959139, -0.08715639048948134,
                0.08293806015341096, -0.13897748719634181, 0.12617080324107738, -0.40126920669741545,
                0.42278433509846713,
            ]),
            (t * t).polynomial([
                0.03686739114470535, -0.018529842349409912, 5.842830219816524e-3, -1.8988790775843355e-3,
                8.413741438815142e-4, -5.952337085914222e-4, 7.936507676291937e-4, -2.7777777777176055e-3,
                0.08333333333333331,
            ]),
        ),
    };
    let near = (past_one * past_two).mul_add(fit, T::of(0.0) - T::select(is_small, log, T::of(0.0)));
    let far = (x - T::of(0.5)).mul_add(log - one, t.mul_add(series, T::of(STIRLING_OFFSET)));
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
    let series = square.polynomial([
        1.0 / 12.0,
        -691.0 / 32760.0,
        1.0 / 132.0,
        -1.0 / 240.0,
        1.0 / 252.0,
        -1.0 / 120.0,
        1.0 / 12.0,
    ]);
    let result = log_of_normal(far) - square.mul_add(series, T::of(0.5) * inverse) - numerator / denominator;
    only_if(is_ordinary(x), result)
}

#[inline(always)]
fn is_ordinary<T: Real>(x: T) -> T::Mask {
    T::of(1e-30).below(x) & x.below(T::of(1e30))
}
