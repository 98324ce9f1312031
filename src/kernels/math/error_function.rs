//! The error function and its relatives.

use std::f64::consts::FRAC_2_SQRT_PI;

use super::exponential::{exp, log, log_of_normal, split_exp2, weight};
use super::real::Real;

/// Below 1, a polynomial for `erf(z) / z`. Above, one for the binary logarithm of erfc in `f32`, and for
/// `erfc(z) * exp(z²)` in `f64`. The first in `f32` is from Cephes, and the others are fits.
#[inline(always)]
pub(crate) fn erf<T: Real>(x: T) -> T {
    let one = T::of(1.0);
    let z = x.abs().at_most(T::either(4.0, 6.0));
    #[rustfmt::skip]
    let (near, far) = if T::IS_SINGLE {
        let near = (z * z).polynomial([
            7.853861353e-5, -8.010193625e-4, 5.188327686e-3, -2.685381194e-2, 1.128358515e-1, -3.761262582e-1,
            FRAC_2_SQRT_PI,
        ]);
        let (fraction, power) = split_exp2((z - one).polynomial([
            2.4048837e-4, -2.5399583e-3, 1.4153922e-2, -5.981224e-2, -1.2163758, -3.8072233, -2.6684167,
        ]));
        (near, (-fraction).mul_add(power, one))
    } else {
        let near = (z * z).polynomial([
            -7.795898827002142e-10, 1.3720064546777686e-8, -1.6208483801871705e-7, 1.6447424703317362e-6,
            -1.492473690741966e-5, 1.2055294904839707e-4, -8.548325975389692e-4, 5.2239776071164225e-3,
            -0.02686617064323777, 0.11283791670945006, -0.37612638903183543, FRAC_2_SQRT_PI,
        ]);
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
    #[rustfmt::skip]
    let scaled = match T::IS_SINGLE {
        true => t.polynomial([
            -3.33824523e-4, -4.9907124e-4, 3.07808344e-3, -1.21696444e-3, -2.68366764e-2, 0.119527222, -0.310466608,
            0.590228425, -0.883394461, 1.07400691,
        ]),
        false => t.polynomial([
            -1.6264297830467866e-9, -6.421561420477452e-9, 2.49104231279171e-9, 4.8920275880392766e-8,
            4.014040714241591e-8, -2.3331470746830066e-7, -4.025735997562877e-7, 9.99581291027978e-7,
            2.7624151327076425e-6, -4.749811089571144e-6, -1.7469531163649673e-5, 3.0398395857214974e-5,
            1.0756125978404707e-4, -2.767778985118868e-4, -5.483096613882773e-4, 3.0340620078960485e-3,
            -1.2124166295302537e-3, -0.02682723462493867, 0.11952776128737946, -0.31046726190055324,
            0.5902283571041005, -0.8833944531698837, 1.0740069070883398,
        ]),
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
        #[rustfmt::skip]
        let ratio = (w - T::of(4.0)).polynomial([
            1.2546814834702146e-23, -3.1689290109627696e-23, -1.7725988246174175e-21, 8.9603605917316e-21,
            8.948314970538957e-20, -9.136117431441077e-19, 6.900479856614945e-19, 3.8389932493691183e-17,
            -3.290212245228408e-16, 6.302470978189441e-16, 1.3784700550313523e-14, -1.535282489004036e-13,
            4.658897673813047e-13, 5.240342788909025e-12, -7.1763345406653e-11, 2.910001832551112e-10,
            1.8500513714237558e-9, -3.343647097797196e-8, 1.7724372561988833e-7, 4.865424583806065e-7,
            -1.5515141180515788e-5, 1.1887778911585925e-4, -2.0397201750263873e-4, -7.221059951834409e-3,
            0.2283546853376902, 1.8587791124269732,
        ]);
        return T::select(T::of(LEAST_REST).below(rest), x * ratio, T::of(f64::NAN));
    }
    let w = -log(rest);
    #[rustfmt::skip]
    let central = (w - T::of(2.5)).polynomial([
        2.81022636e-8, 3.43273939e-7, -3.5233877e-6, -4.39150654e-6, 2.1858087e-4, -1.25372503e-3, -4.17768164e-3,
        0.246640727, 1.50140941,
    ]);
    #[rustfmt::skip]
    let tail = (w.sqrt() - T::of(3.0)).polynomial([
        -2.00214257e-4, 1.00950558e-4, 1.34934322e-3, -3.67342844e-3, 5.73950773e-3, -7.6224613e-3, 9.43887047e-3,
        1.00167406, 2.83297682,
    ]);
    x * T::select(w.equals(T::of(f64::INFINITY)), w, T::select(w.below(T::of(5.0)), central, tail))
}
