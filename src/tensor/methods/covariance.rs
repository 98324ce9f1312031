//! How variables vary together.

use super::arguments::keep;
use super::check::{self, Kind};
use crate::tensor::Tensor;

impl Tensor {
    /// The sample covariance of each pair of rows, dividing by the number of observations less 1. As in NumPy, each row
    /// is a variable and each column an observation, and a vector gives its variance. Earlier axes are batch axes.
    ///
    /// With fewer than two observations it is NaN.
    #[doc(alias = "covariance")]
    #[track_caller]
    pub fn cov(&self) -> Tensor {
        let centred = self.centred("cov");
        (row_products(&centred) / self.dim(-1).saturating_sub(1)).cast(self.dtype())
    }

    /// Pearson's correlation of each pair of rows, which are as for [`cov`](Tensor::cov). A row without variance gives NaN.
    #[doc(alias = "correlation")]
    #[track_caller]
    pub fn corrcoef(&self) -> Tensor {
        let centred = self.centred("corrcoef");
        let products = row_products(&(&centred / centred.norm(keep(-1))));
        // Rounding can take a product of unit vectors past 1, and an empty sum has no 0 / 0 to make it NaN.
        if self.dim(-1) == 0 { products.full_like(f64::NAN) } else { products.clip(-1, 1) }.cast(self.dtype())
    }

    /// Each row less its mean, widened.
    #[track_caller]
    fn centred(&self, op: &str) -> Tensor {
        Kind::Float.expect(op, self);
        check::least_rank(op, self, 1);
        let x = self.widened();
        // The mean of equal values can round to another, but that of their differences is 0.
        let shifted = if x.dim(-1) == 0 { x } else { &x - x.take(..1, -1).stop_gradient() };
        &shifted - shifted.mean(keep(-1))
    }
}

#[track_caller]
fn row_products(x: &Tensor) -> Tensor {
    if x.rank() == 1 { x.square().sum(0) } else { x.matmul(x.matrix_transpose()) }
}
