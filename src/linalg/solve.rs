//! Square systems, and the factors that solve them.

use super::system::System;
use crate::base::OrRaise;
use crate::ops::{Cholesky, Solve, side};
use crate::raw;
use crate::tensor::{Tensor, bind};

impl Tensor {
    /// The lower triangular `l` with `l lᴴ = self`, for each matrix of the last two axes. A matrix is first averaged
    /// with its adjoint, so its gradient is symmetric. If it is not positive definite, its factor's lower triangle
    /// is NaN.
    #[track_caller]
    pub fn cholesky(&self) -> Tensor {
        side("cholesky", self.ty()).or_raise();
        bind(&Cholesky { is_averaged: true }, &[&self.widened()]).cast(self.dtype())
    }

    /// [`solve`](Self::solve) for the matrices of which these are the [`cholesky`](Self::cholesky) factors.
    #[doc(alias = "cho_solve")]
    #[track_caller]
    pub fn cholesky_solve(&self, b: impl AsRef<Tensor>) -> Tensor {
        let system = square_system("cholesky_solve", self, b.as_ref());
        let halfway = raw::triangular_solve(&system.batched(self), &system.columns, true, false);
        system.answer(raw::triangular_solve(&system.batched(&self.adjoint()), &halfway, false, false))
    }

    /// Like [`solve`](Self::solve), but reads only the `lower` triangle of each matrix, or else the upper one.
    #[track_caller]
    pub fn solve_triangular(&self, b: impl AsRef<Tensor>, lower: bool) -> Tensor {
        let system = square_system("solve_triangular", self, b.as_ref());
        system.answer(raw::triangular_solve(&system.batched(self), &system.columns, lower, false))
    }

    /// [`solve_triangular`](Self::solve_triangular) for the transpose of that triangle, which is not copied.
    #[track_caller]
    pub fn solve_triangular_transposed(&self, b: impl AsRef<Tensor>, lower: bool) -> Tensor {
        let system = square_system("solve_triangular_transposed", self, b.as_ref());
        system.answer(raw::triangular_solve(&system.batched(self).matrix_transpose(), &system.columns, !lower, false))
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
        let system = square_system("solve", self, b.as_ref());
        let (factors, rows) = raw::lu(&self.widened().stop_gradient());
        let factored =
            Factored { factors: system.batched(&factors), rows: system.batched(&rows.expand_dims(-1)).squeeze(-1) };
        system.answer(factored.solve(&system.batched(self), &system.columns))
    }

    /// The inverse of each matrix. A singular one gives infinities or NaN. To multiply by it, [`solve`](Self::solve) is quicker
    /// and more accurate.
    #[doc(alias = "inverse")]
    #[track_caller]
    pub fn inv(&self) -> Tensor {
        self.solve(Tensor::eye(side("inv", self.ty()).or_raise(), self.dtype()))
    }
}

/// The results of [`raw::lu`], which have no derivatives.
pub(super) struct Factored {
    pub factors: Tensor,
    pub rows: Tensor,
}

impl Factored {
    /// The `x` with `a x = b`, where `a` is what was factored.
    #[track_caller]
    pub fn solve(&self, a: &Tensor, b: &Tensor) -> Tensor {
        bind(&Solve { is_transposed: false }, &[a, &self.factors, &self.rows, b])
    }
}

#[track_caller]
fn square_system(op: &'static str, a: &Tensor, b: &Tensor) -> System {
    side(op, a.ty()).or_raise();
    System::new(op, a, b)
}
