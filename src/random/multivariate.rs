//! Draws whose elements depend on each other: correlated normal vectors, and choices that do not repeat.

use super::Key;
use crate::base::{DType, shape};
use crate::ops::Complaint;
use crate::raw;
use crate::tensor::Tensor;
use crate::tensor::methods::Shape;
use crate::tensor::methods::check::{self, Kind, require};
use crate::tensor::methods::operand::Value;

impl Key {
    /// Normal vectors along a last axis after `shape`. `mean` has vectors on its last axis and `cov` has covariance
    /// matrices on its last two; both have `dtype`, and their other axes broadcast to `shape`.
    ///
    /// It is differentiable in both. As in [`Tensor::cholesky`], a matrix is averaged with its transpose, and gives NaN
    /// if it is not positive definite.
    #[track_caller]
    pub fn multivariate_normal(&self, mean: &Tensor, cov: &Tensor, shape: impl Shape, dtype: DType) -> Tensor {
        let op = "multivariate_normal";
        let shape = shape.sizes();
        self.expect_single(op);
        Kind::Float.expect_dtype(op, dtype);
        check::least_rank(op, mean, 1);
        let n = mean.dim(-1);
        require!(
            cov.shape().ends_with(&[n, n]), "{op}: {} is not a covariance for the mean {}", cov.ty(), mean.ty();
            "give matrices of {n} rows and {n} columns"
        );
        let vectors = shape::join(&[shape, &[n]]);
        Value::Tensor(mean).conform(op, dtype, &vectors);
        Value::Tensor(cov).conform(op, dtype, &shape::join(&[&vectors, &[n]]));
        let factor = cov.cast(DType::F64).cholesky();
        let rows = self.normal(&shape::join(&[shape, &[1, n]])[..], DType::F64);
        (mean.cast(DType::F64) + rows.matmul(factor.matrix_transpose()).squeeze(-2)).cast(dtype)
    }

    /// `count` different integers below `n`, as `I64`, in the order drawn. Each is drawn from those that are left:
    /// uniformly, or in proportion to `weights`, a float vector of length `n`.
    ///
    /// A weight that is negative or not finite, and fewer than `count` positive ones, are errors in every mode.
    ///
    /// ```
    /// use tracewright::prelude::*;
    ///
    /// let chosen = Key::new(0).choice_without_replacement(4, 2, Some(&Tensor::from([0f32, 3.0, 0.0, 1.0])));
    /// assert_eq!(chosen.sort(0).to_vec::<i64>()?, [1, 3]);
    /// # Ok::<(), tracewright::Error>(())
    /// ```
    #[doc(alias = "choice", alias = "sample")]
    #[track_caller]
    pub fn choice_without_replacement(&self, n: usize, count: usize, weights: Option<&Tensor>) -> Tensor {
        let op = "choice_without_replacement";
        require!(count <= n, "{op}: cannot choose {count} of {n}"; "ask for at most {n}, or draw with `randint` or `categorical`");
        let Some(weights) = weights else { return raw::argsort(&self.words(op, &[n]), false, count) };
        Kind::Float.expect(op, weights);
        require!(weights.shape() == [n], "{op}: needs {n} weights, not {}", weights.ty(); "give a vector, and use `vmap` for many");
        let wide = weights.stop_gradient().cast(DType::F64);
        (wide.ge(0) & wide.isfinite()).expect_all(
            op,
            weights,
            "negative or not finite",
            "give finite weights from 0 up",
        );
        // Counting what is not 0 leaves a negative weight to the check above.
        wide.count_nonzero(..).checked(count as i128..=n as i128, || Complaint::Value {
            before: format!("{op}: cannot choose {count} when the number of positive weights is "),
            after: String::new(),
            help: "ask for fewer, or give more of them a weight".into(),
        });
        // The order of log weights under Gumbel noise is that of drawing one after another.
        raw::argsort(&(wide.log() + self.gumbel_noise(op, &[n], DType::F64)), true, count)
    }
}
