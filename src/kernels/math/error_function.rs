//! The error function and its relatives.

use super::exponential::{exp, log, log_of_normal, split_exp2, weight};
use super::fits;
use super::real::Real;

/// Below 1, a polynomial for `erf(z) / z`. Above, one for the binary logarithm of erfc in `f32`, and for
/// `erfc(z) * exp(z²)` in `f64`. Both of those are fits.
#[inline(always)]
pub(crate) fn erf<T: Real>(x: T) -> T {
    let one = T::of(1.0);
    let z = x.abs().at_most(T::either(4.0, 6.0));
    #[rustfmt::skip]
    let (near, far) = if T::IS_SINGLE {
        let near = (z * z).polynomial(fits::ERF_SINGLE);
        let (fraction, power) = split_exp2((z - one).polynomial([
            2.4048837e-4, -2.5399583e-3, 1.4153922e-2, -5.981224e-2, -1.2163758, -3.8072233, -2.6684167,
        ]));
        (near, (-fraction).mul_add(power, one))
    } else {
        let near = (z * z).polynomial(fits::ERF_DOUBLE);
        let scaled = ((z - T::of(3.0)) / (z + T::of(3.0))).polynomial([
            1.2801900862962662e-6, 2.023603179641757e-6, -8.008021319412685e-6, -1.284889451252353e-5,
            6.406182073530546e-5, 4.525472635483354e-5, -5.970623517093284e-4, 7.077464443901538e-4,
            4.269136347508256e-3, -0.024392499318273194, 0.07166583719774874, -0.15011593650078744,
            0.24560380171233195, -0.32623356004303716, 0.17900115118138996,
        ]);
        (near, (-scaled).mul_add(weight(-(z * z)), one))
    };
    T::select(z.below(one), z * near, far).signed_like(x)
}

/// By a Chebyshev fit to `(z + 3) * erfc(z) * exp(z²)`.
#[inline(always)]
pub(crate) fn erfc<T: Real>(x: T) -> T {
    let z = x.abs().at_most(T::either(10.2, 27.5));
    let sum = z + T::of(3.0);
    let t = (z - T::of(3.0)) / sum;
    let scaled = match T::IS_SINGLE {
        true => t.polynomial(fits::ERFC_SINGLE),
        false => t.polynomial(fits::ERFC_DOUBLE),
    };
    // The exponential magnifies what rounding the square lost.
    let square = z * z;
    let lost = z.mul_add(-z, square);
    let ratio = scaled / sum;
    let tail = T::select(z.equals(T::of(0.0)), T::of(1.0), ratio.mul_add(lost, ratio) * exp(-square));
    T::select(x.below(T::of(0.0)), T::of(2.0) - tail, tail)
}

/// In the variable of Giles, "Approximating the erfinv function", whose `f32` polynomials XLA also uses. In `f64` it
/// is a Chebyshev fit, and gives up with a NaN beyond 0.9998.
#[inline(always)]
pub(crate) fn erf_inv<T: Real>(x: T) -> T {
    let rest = (T::of(1.0) - x) * (T::of(1.0) + x);
    if !T::IS_SINGLE {
        /// `exp(-8)`, rounded up: the fit is for `w` up to 8.
        const LEAST_REST: f64 = 3.3547e-4;
        let w = -log_of_normal(rest);
        let ratio = (w - T::of(4.0)).polynomial(fits::ERF_INV_DOUBLE);
        return T::select(T::of(LEAST_REST).below(rest), x * ratio, T::of(f64::NAN));
    }
    let w = -log(rest);
    let central = (w - T::of(2.5)).polynomial(fits::ERF_INV_CENTRE_SINGLE);
    let tail = (w.sqrt() - T::of(3.0)).polynomial(fits::ERF_INV_TAIL_SINGLE);
    x * T::select(w.equals(T::of(f64::INFINITY)), w, T::select(w.below(T::of(5.0)), central, tail))
}
