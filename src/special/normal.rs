//! The standard normal distribution function, its logarithm and its inverse.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, SQRT_2, TAU};

use super::precision::{LEADING_BITS, leading_part, power_series};
use crate::api::{custom_jvp, fori_loop};
use crate::base::DType;
use crate::tensor::Tensor;
use crate::tensor::methods::check::Kind;

/// `log(2π) / 2`.
const LOG_ROOT_TAU: f64 = 0.918_938_533_204_672_8;

impl Tensor {
    /// The probability that a standard normal variable is at most each element.
    #[doc(alias = "normal_cdf")]
    #[track_caller]
    pub fn ndtr(&self) -> Tensor {
        Kind::Float.expect("ndtr", self);
        mass_below(&self.cast(DType::F64)).cast(self.dtype())
    }

    /// The logarithm of [`ndtr`](Tensor::ndtr), accurate where that would round to 0 or 1.
    #[track_caller]
    pub fn log_ndtr(&self) -> Tensor {
        Kind::Float.expect("log_ndtr", self);
        log_mass_below(&self.cast(DType::F64)).cast(self.dtype())
    }

    /// The inverse of [`ndtr`](Tensor::ndtr): infinite at 0 and 1, and NaN beyond them.
    ///
    /// ```
    /// use tracewright::prelude::*;
    ///
    /// assert_eq!(format!("{:.2}", Tensor::from(0.975f32).ndtri()), "1.96");
    /// ```
    #[doc(alias = "probit")]
    #[track_caller]
    pub fn ndtri(&self) -> Tensor {
        Kind::Float.expect("ndtri", self);
        let rule = |_: &Tensor, x: &Tensor, dp: &Tensor| dp * (x.square() * 0.5 + LOG_ROOT_TAU).exp();
        custom_jvp(quantile, rule, &self.cast(DType::F64)).cast(self.dtype())
    }
}

#[track_caller]
fn mass_below(x: &Tensor) -> Tensor {
    const SATURATED: f64 = 40.0;
    const SCALE_LEADING: f64 = f64::from_bits(FRAC_1_SQRT_2.to_bits() & LEADING_BITS);
    /// The last term is what rounding the constant lost.
    const SCALE_REST: f64 = (FRAC_1_SQRT_2 - SCALE_LEADING) - 4.833_646_656_726_457e-17;
    let x = x.clip(-SATURATED, SATURATED);
    // The tail magnifies an error in `x / √2` by `x²`, so it is kept as an exact product and a small correction.
    let leading = leading_part(&x);
    let exact = &leading * SCALE_LEADING;
    let correction = &leading * SCALE_REST + (x - &leading) * FRAC_1_SQRT_2;
    let scaled = &exact + &correction;
    let lost = ((exact - &scaled) + correction).stop_gradient();
    ((-&scaled).erfc() + lost * FRAC_2_SQRT_PI * (-scaled.square()).exp()) * 0.5
}

#[track_caller]
fn log_mass_below(x: &Tensor) -> Tensor {
    const FAR: f64 = -20.0;
    /// The asymptotic series of the mass over `density / |x|`, in powers of `1 / x²`, after its leading 1.
    const SERIES: [f64; 9] = [-1.0, 3.0, -15.0, 105.0, -945.0, 10_395.0, -135_135.0, 2_027_025.0, -34_459_425.0];
    let is_far = x.lt(FAR);
    let far = is_far.select(x, FAR);
    let series = power_series(&far.reciprocal().square(), &SERIES).log1p();
    let asymptotic = &far * (&far * -0.5) - ((-&far).log() + LOG_ROOT_TAU - series);

    let is_positive = x.gt(0);
    let lesser = mass_below(&is_far.select(0, is_positive.select(-x, x)));
    let near = is_positive.select((-&lesser).log1p(), is_positive.select(1, &lesser).log());
    is_far.select(asymptotic, near)
}

#[track_caller]
fn quantile(p: &Tensor) -> Tensor {
    /// Below this, `2p - 1` has lost too many of the digits of `p`.
    const TAIL: f64 = 0.02;
    const NEWTON_STEPS: usize = 4;
    let lesser = p.minimum(1.0 - p);
    let is_in_tail = lesser.gt(0) & lesser.lt(TAIL);
    let target = is_in_tail.select(lesser, TAIL).log();
    let square = &target * -2.0;
    let guess = -(&square - (&square * TAU).log()).sqrt();
    // In logarithms the tail is nearly a parabola, and never underflows.
    let refine = |_: &Tensor, x: Tensor| {
        let log_mass = log_mass_below(&x);
        &x - (&log_mass - &target) * (log_mass + x.square() * 0.5 + LOG_ROOT_TAU).exp()
    };
    let lower = fori_loop(0..NEWTON_STEPS, refine, guess);
    // `2p - 1` rounds to -1 for a tiny negative `p`.
    let central = p.lt(0).select(f64::NAN, (p * 2.0 - 1.0).erfinv() * SQRT_2);
    is_in_tail.select(p.gt(0.5).select(-&lower, &lower), central)
}
