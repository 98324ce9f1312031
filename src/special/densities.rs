//! Log densities whose error does not grow with the parameters, in the form of Loader, "Fast and accurate computation of
//! binomial probabilities". Everything is `F64` and positive.

use super::precision::{atanh_remainder, leading_part};
use super::stirling::log_peak;
use crate::tensor::Tensor;

/// `log(x^a exp(-x) / Γ(a))`: the log density of the logarithm of a gamma variable. `x` is at least 1.
#[track_caller]
pub(super) fn log_gamma_density(a: &Tensor, x: &Tensor) -> Tensor {
    log_peak(a) + fall_from_peak(a, x, &(x - a))
}

/// `log(x^a (1 - x)^b / B(a, b))`: the log density of the logit of a beta variable. `x` is at most a half, and
/// `(a + b) x` at least 1.
#[track_caller]
pub(super) fn log_beta_density(a: &Tensor, b: &Tensor, x: &Tensor) -> Tensor {
    let total = a + b;
    let slope = beta_slope(a, b, x);
    let fall = fall_from_peak(a, &(&total * x), &-&slope) + fall_from_peak(b, &(&total * (1.0 - x)), &slope);
    log_peak(a) + log_peak(b) - log_peak(&total) + fall
}

/// `log(x^k exp(-x) / k!)`, for `k` from 0 and `x` from 1.
#[track_caller]
pub(crate) fn log_poisson_mass(k: &Tensor, x: &Tensor) -> Tensor {
    log_gamma_density(&(k + 1.0), x) - x.log()
}

/// The log probability of `k` successes in `n` trials, up to a term without `k`. `p` is as the `x` of a beta density.
#[track_caller]
pub(crate) fn log_binomial_weight(k: &Tensor, n: &Tensor, p: &Tensor) -> Tensor {
    log_beta_density(&(k + 1.0), &(n - k + 1.0), p)
}

/// `a - (a + b) x`, the slope of [`log_beta_density`] in the logit. Its terms cancel near the mean, so neither the sum
/// nor the product may be rounded first.
#[track_caller]
pub(super) fn beta_slope(a: &Tensor, b: &Tensor, x: &Tensor) -> Tensor {
    let a_is_greater = a.gt(b);
    let total_leading = leading_part(&(a + b));
    let total_rest = (a_is_greater.select(a, b) - &total_leading) + a_is_greater.select(b, a);
    let x_leading = leading_part(x);
    (a - &total_leading * &x_leading) - total_leading * (x - x_leading) - total_rest * x
}

/// `a log(x / a) - gap`, where `gap` is `x - a` to more digits than `x` may have, and `x` is at least 1.
#[track_caller]
fn fall_from_peak(a: &Tensor, x: &Tensor, gap: &Tensor) -> Tensor {
    const REACH: f64 = 1.0 / 3.0;
    let w = gap / (a + x);
    let near = a * atanh_remainder(&w, REACH) - gap * &w;
    // Dividing by a tiny `a` could overflow, and there the two logarithms do not cancel.
    let is_small = a.lt(1);
    let log_ratio = (x / is_small.select(1, a)).log() - is_small.select(a, 1).log();
    w.abs().lt(REACH).select(near, a * log_ratio - gap)
}
