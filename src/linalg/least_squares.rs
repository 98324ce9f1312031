//! What is left of a matrix without its negligible singular values.
//!
//! The derivatives are Golub and Pereyra's, for a constant rank. Unlike those of the vectors, they hold where values are equal.

use super::system::System;
use crate::api::custom_jvp;
use crate::base::OrRaise;
use crate::ops::matrix_size;
use crate::tensor::Tensor;
use crate::tensor::methods::check::require;

impl Tensor {
    /// The `x` that makes `self.matmul(&x) - b` least, and is itself the least of those. `b` is as for [`solve`](Self::solve).
    ///
    /// As in NumPy, singular values up to `max(m, n)` times the dtype's epsilon times the greatest count as 0.
    ///
    /// ```
    /// use tracewright::prelude::*;
    ///
    /// let line = Tensor::from([[1f64, 0.0], [1.0, 1.0], [1.0, 2.0]]).lstsq(Tensor::from([1f64, 2.0, 6.0]));
    /// assert_eq!(format!("{line:.1}"), "[0.5 2.5]");
    /// ```
    #[doc(alias = "least_squares")]
    #[track_caller]
    pub fn lstsq(&self, b: impl AsRef<Tensor>) -> Tensor {
        self.least_squares("lstsq", b.as_ref(), None)
    }

    /// [`lstsq`](Self::lstsq), with singular values up to `rtol` times the greatest as 0.
    #[doc(alias = "rcond")]
    #[track_caller]
    pub fn lstsq_rtol(&self, b: impl AsRef<Tensor>, rtol: f64) -> Tensor {
        self.least_squares("lstsq_rtol", b.as_ref(), Some(rtol))
    }

    /// The pseudo-inverse of each matrix, without the singular values that [`lstsq`](Self::lstsq) leaves out.
    #[track_caller]
    pub fn pinv(&self) -> Tensor {
        self.pinv_rtol(self.tolerance("pinv", None))
    }

    /// [`pinv`](Self::pinv), with singular values up to `rtol` times the greatest as 0.
    #[track_caller]
    pub fn pinv_rtol(&self, rtol: f64) -> Tensor {
        self.tolerance("pinv_rtol", Some(rtol));
        // For a tall matrix, no product in the rule has its long side twice.
        let (tall, is_wide) = self.upright("pinv_rtol");
        let invert = |a: &Tensor| {
            let (u, scaled_v) = inverse_factors(a, rtol);
            scaled_v.matmul(u.adjoint())
        };
        let rule = |a: &Tensor, p: &Tensor, da: &Tensor| {
            let outside = p.matmul(p.adjoint()).matmul(da.adjoint());
            let unseen = da.adjoint().matmul(p.adjoint());
            let mixed = &unseen - p.matmul(a).matmul(&unseen) - p.matmul(da) - outside.matmul(a);
            mixed.matmul(p) + outside
        };
        let inverse = custom_jvp(invert, rule, &tall).cast(self.dtype());
        if is_wide { inverse.matrix_transpose() } else { inverse }
    }

    /// For each matrix, as `I64`, the number of singular values that [`lstsq`](Self::lstsq) keeps: 0 if it is not finite.
    #[track_caller]
    pub fn matrix_rank(&self) -> Tensor {
        self.matrix_rank_rtol(self.tolerance("matrix_rank", None))
    }

    /// The number of singular values above `rtol` times the greatest.
    #[track_caller]
    pub fn matrix_rank_rtol(&self, rtol: f64) -> Tensor {
        self.tolerance("matrix_rank_rtol", Some(rtol));
        let values = self.widened().stop_gradient().svdvals();
        values.gt(cutoff(&values, rtol)).sum(-1)
    }

    #[track_caller]
    fn least_squares(&self, op: &'static str, b: &Tensor, rtol: Option<f64>) -> Tensor {
        let rtol = self.tolerance(op, rtol);
        let system = System::new(op, self, b);
        // Multiplying by the pseudo-inverse instead would leave a residual as large as its rounding errors.
        let fit = |(a, b): &(Tensor, Tensor)| {
            let (u, scaled_v) = inverse_factors(a, rtol);
            scaled_v.matmul(u.adjoint().matmul(b))
        };
        let rule = |(a, b): &(Tensor, Tensor), x: &Tensor, (da, db): &(Tensor, Tensor)| {
            let p = a.pinv_rtol(rtol);
            let unseen = da.adjoint().matmul(p.adjoint().matmul(x));
            let tilt = p.adjoint().matmul(da.adjoint().matmul(b - a.matmul(x)));
            p.matmul(db - da.matmul(x) + tilt - a.matmul(&unseen)) + unseen
        };
        system.answer(custom_jvp(fit, rule, &(self.widened(), system.columns.clone())))
    }

    /// Checks these matrices and the `given` tolerance, or else gives the usual one.
    #[track_caller]
    fn tolerance(&self, op: &str, given: Option<f64>) -> f64 {
        let [rows, columns] = matrix_size(op, self.ty()).or_raise();
        let rtol = given.unwrap_or(rows.max(columns) as f64 * self.dtype().epsilon());
        require!(rtol >= 0.0, "{op}: the tolerance must be at least 0, not {rtol}");
        rtol
    }
}

/// `u` and `v / s`, of which the product with `uᴴ` is the pseudo-inverse.
#[track_caller]
fn inverse_factors(a: &Tensor, rtol: f64) -> (Tensor, Tensor) {
    let (u, values, vt) = a.svd();
    let reciprocals = values.le(cutoff(&values, rtol)).select(f64::INFINITY, &values).reciprocal();
    (u, vt.adjoint().scaled(&reciprocals.expand_dims(-2)))
}

#[track_caller]
fn cutoff(values: &Tensor, rtol: f64) -> Tensor {
    values.take(..values.dim(-1).min(1), -1) * rtol
}
