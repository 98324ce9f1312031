//! The matrix exponential, by scaling and squaring a Padé approximant.

use crate::api::while_loop;
use crate::base::{DType, OrRaise};
use crate::ops::side;
use crate::tensor::Tensor;
use crate::tensor::methods::keep;

/// The degree of the approximant, and the size of matrix up to which its backward error is within rounding: from Higham, "The
/// scaling and squaring method for the matrix exponential revisited".
const SINGLE: (usize, f64) = (7, 3.925_724_783_138_66);
const DOUBLE: (usize, f64) = (13, 5.371_920_351_148_152);

impl Tensor {
    /// The exponential of each matrix. One that is not finite gives NaN.
    #[doc(alias = "matrix_exp")]
    #[track_caller]
    pub fn expm(&self) -> Tensor {
        side("expm", self.ty()).or_raise();
        if self.size() == 0 {
            return self.clone();
        }
        let a = self.widened();
        let part = a.dtype().real();
        let (degree, reach) = if part == DType::F64 { DOUBLE } else { SINGLE };
        let size = growth(&a.stop_gradient());
        let halvings = size.isfinite().select((&size / reach).maximum(1).log2().ceil(), 0);
        let near = pade(&a.scaled(&(-&halvings).exp2().cast(part)), degree);
        let square = |(left, x): (Tensor, Tensor)| {
            // A matrix that is done must not overflow while others go on, even unseen: its gradient would be NaN.
            let goes_on = left.gt(0);
            let factor = goes_on.select(&x, 0);
            (left - 1, goes_on.select(factor.matmul(&factor), x))
        };
        let (_, power) = while_loop(|(left, _)| left.gt(0).any(..), square, (halvings, near));
        size.isfinite().select(power, f64::NAN).cast(self.dtype())
    }
}

/// A bound on how fast the high powers of each matrix grow, as `F64` with both axes kept. For a matrix that is far from normal,
/// it is much less than the norm, and every squaring too many would lose digits.
#[track_caller]
fn growth(a: &Tensor) -> Tensor {
    let magnitudes = a.abs().cast(DType::F64);
    let norm = magnitudes.sum(keep(-2)).max(keep(-1));
    let measured = magnitudes / norm.eq(0).select(1, &norm);
    // The 1-norm of a power of magnitudes is its greatest column sum.
    let mut sums = measured.sum(keep(-2));
    let mut roots = Vec::new();
    for power in 2..=6 {
        sums = sums.matmul(&measured);
        if power == 4 || power == 6 {
            // What has underflowed may still matter beside a huge norm.
            roots.push(sums.max(keep(-1)).maximum(f64::MIN_POSITIVE).pow(1.0 / f64::from(power)));
        }
    }
    roots[0].maximum(&roots[1]) * norm
}

/// `p(-a)⁻¹ p(a)`, for the polynomial `p` of an odd `degree` up to 13.
#[track_caller]
fn pade(a: &Tensor, degree: usize) -> Tensor {
    let mut coefficients = vec![1.0];
    for k in 0..degree {
        coefficients.push(coefficients[k] * (degree - k) as f64 / ((2 * degree - k) * (k + 1)) as f64);
    }
    let square = a.matmul(a);
    let fourth = square.matmul(&square);
    let powers = [Tensor::eye(a.dim(-1), a.dtype()), square.clone(), fourth.clone(), fourth.matmul(&square)];
    // Every other term, from this one on, as a polynomial in the square.
    let terms = |first: usize| {
        let own = Vec::from_iter(coefficients[first..].iter().step_by(2));
        let mix =
            |powers: &[Tensor], own: &[&f64]| powers.iter().zip(own).map(|(power, &&c)| power * c).sum::<Tensor>();
        let (low, high) = own.split_at(powers.len());
        if high.is_empty() { mix(&powers, low) } else { mix(&powers, low) + powers[3].matmul(mix(&powers[1..], high)) }
    };
    let even = terms(0);
    let odd = a.matmul(terms(1));
    (&even - &odd).solve(even + odd)
}
