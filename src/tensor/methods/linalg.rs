//! Factoring matrices and solving linear systems.

use super::check::{self, refuse, require};
use super::operand::stretch;
use crate::base::{OrRaise, shape};
use crate::ops::side;
use crate::raw;
use crate::tensor::Tensor;

impl Tensor {
    /// The lower triangular `l` with `l lᵀ = self`, for each matrix of the last two axes. A matrix is first averaged
    /// with its transpose, so its gradient is symmetric. If it is not positive definite, its factor's lower triangle
    /// is NaN.
    #[track_caller]
    pub fn cholesky(&self) -> Tensor {
        side("cholesky", self.ty()).or_raise();
        let halved = self.widened() * 0.5;
        raw::cholesky(&(&halved + halved.matrix_transpose())).cast(self.dtype())
    }

    /// Like [`solve`](Self::solve), but reads only the `lower` triangle of each matrix, or else the upper one.
    #[track_caller]
    pub fn solve_triangular(&self, b: impl AsRef<Tensor>, lower: bool) -> Tensor {
        let b = b.as_ref();
        let system = System::new("solve_triangular", self, b);
        system.answer(raw::triangular_solve(&system.batched(self), &system.columns, lower, false))
    }

    /// The `x` with `self.matmul(&x) = b`, by LU factorisation with partial pivoting. `b` is one vector, or matrices of
    /// columns whose batch axes broadcast with those of `self`. A singular matrix gives infinities or NaN.
    ///
    /// ```
    /// use tracewright::prelude::*;
    ///
    /// let a = Tensor::from_vec(vec![0f32, 2., 4., 1.], [2, 2]);
    /// assert_eq!(a.solve(&Tensor::from([6f32, 7.])).to_vec::<f32>()?, [1., 3.]);
    /// # Ok::<(), tracewright::Error>(())
    /// ```
    #[track_caller]
    pub fn solve(&self, b: impl AsRef<Tensor>) -> Tensor {
        let b = b.as_ref();
        let system = System::new("solve", self, b);
        let (factors, rows) = raw::lu(&self.widened());
        let factors = system.batched(&factors);
        let rows = system.batched(&rows.expand_dims(-1));
        let permuted = raw::gather(&system.columns.widened(), &rows, rows.rank() - 2);
        let halfway = raw::triangular_solve(&factors, &permuted, true, true);
        system.answer(raw::triangular_solve(&factors, &halfway, false, false).cast(self.dtype()))
    }
}

/// The right-hand sides of a linear system, as matrices with all the batch axes.
struct System {
    op: &'static str,
    columns: Tensor,
    is_vector: bool,
}

impl System {
    #[track_caller]
    fn new(op: &'static str, a: &Tensor, b: &Tensor) -> Self {
        let n = side(op, a.ty()).or_raise();
        check::same_dtype(op, a, b);
        let columns = if b.rank() == 1 { b.expand_dims(-1) } else { b.clone() };
        let (batch, matrix) = columns.shape().split_at(columns.rank().saturating_sub(2));
        require!(
            matrix.first() == Some(&n), "{op}: cannot solve {} for {}, which needs {n} rows", a.ty(), b.ty();
            "pass one vector, or matrices of columns; make a stack of vectors columns with `expand_dims(-1)`"
        );
        let Some(batch) = shape::broadcast(&a.shape()[..a.rank() - 2], batch) else {
            refuse!("{op}: the batch axes of {} and {} do not broadcast", a.ty(), b.ty());
        };
        Self {
            op,
            columns: stretch(op, &columns, &shape::join(&[&batch, matrix])).into_owned(),
            is_vector: b.rank() == 1,
        }
    }

    /// Other matrices with the same batch axes.
    #[track_caller]
    fn batched(&self, x: &Tensor) -> Tensor {
        let batch = &self.columns.shape()[..self.columns.rank() - 2];
        stretch(self.op, x, &shape::join(&[batch, &x.shape()[x.rank() - 2..]])).into_owned()
    }

    #[track_caller]
    fn answer(&self, x: Tensor) -> Tensor {
        if self.is_vector { x.squeeze(-1) } else { x }
    }
}
