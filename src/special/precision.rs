//! Small pieces of `F64` arithmetic that keep the digits which the obvious formula loses.

use crate::base::DType;
use crate::tensor::Tensor;

/// Clears all but 26 significant bits of an `F64`.
pub(super) const LEADING_BITS: u64 = u64::MAX << 27;

/// `x` cut short, so that the product of two such numbers is exact, fused or not. It has no gradient.
#[track_caller]
pub(super) fn leading_part(x: &Tensor) -> Tensor {
    (x.stop_gradient().bitcast(DType::U64) & LEADING_BITS).bitcast(DType::F64)
}

/// `c[0] x + c[1] x² + ...` for the `coefficients` `c`.
#[track_caller]
pub(super) fn power_series(x: &Tensor, coefficients: &[f64]) -> Tensor {
    let (last, earlier) = coefficients.split_last().expect("a series has a term");
    let mut sum = x * *last;
    for coefficient in earlier.iter().rev() {
        sum = (sum + *coefficient) * x;
    }
    sum
}

/// `2 atanh(w) - 2w`, to full relative precision while `|w|` is below `reach`. With `w = u / (2 + u)`, `2 atanh(w)` is
/// `log(1 + u)`, and `2w` is `u - uw`.
#[track_caller]
pub(super) fn atanh_remainder(w: &Tensor, reach: f64) -> Tensor {
    let terms = (f64::EPSILON.ln() / (2.0 * reach.ln())).floor() as u32;
    let coefficients: Vec<f64> = (1..=terms).map(|term| 2.0 / f64::from(2 * term + 1)).collect();
    power_series(&w.square(), &coefficients) * w
}

/// `log(1 + u) - u`, given that logarithm.
#[track_caller]
pub(crate) fn log_less_linear(u: &Tensor, log: &Tensor) -> Tensor {
    const REACH: f64 = 0.05;
    let w = u / (u + 2.0);
    w.abs().lt(REACH).select(atanh_remainder(&w, REACH) - u * &w, log - u)
}
