//! Orthogonal factorisations.

use crate::base::OrRaise;
use crate::ops::{Eigh, Qr, Svd, matrix_size, side};
use crate::raw;
use crate::tensor::{Tensor, bind, bind_all};

impl Tensor {
    /// `(q, r)` with `q r = self`, for each `m` by `n` matrix: `q` has `min(m, n)` orthonormal columns, and `r` is upper
    /// triangular. The derivatives need the first `min(m, n)` columns to be independent.
    #[track_caller]
    pub fn qr(&self) -> (Tensor, Tensor) {
        matrix_size("qr", self.ty()).or_raise();
        let (q, r) = raw::pair(&Qr, &self.widened());
        (q.cast(self.dtype()), r.cast(self.dtype()))
    }

    /// The eigenvalues of each symmetric or Hermitian matrix, ascending, and its eigenvectors, as columns. A matrix is first
    /// averaged with its adjoint.
    ///
    /// ```
    /// use tracewright::prelude::*;
    ///
    /// let (values, vectors) = Tensor::from([[2f64, 1.0], [1.0, 2.0]]).eigh();
    /// assert_eq!(format!("{values:.1} {:.1}", vectors.i((.., 0))), "[1.0 3.0] [ 0.7 -0.7]");
    /// ```
    #[track_caller]
    pub fn eigh(&self) -> (Tensor, Tensor) {
        side("eigh", self.ty()).or_raise();
        let (values, vectors) = raw::pair(&Eigh { gives_vectors: true }, &self.widened());
        (values.cast(self.dtype().real()), vectors.cast(self.dtype()))
    }

    /// Only the values of [`eigh`](Self::eigh), which is quicker.
    #[track_caller]
    pub fn eigvalsh(&self) -> Tensor {
        side("eigvalsh", self.ty()).or_raise();
        bind(&Eigh { gives_vectors: false }, &[&self.widened()]).cast(self.dtype().real())
    }

    /// `(u, s, vt)` with `u diag(s) vt = self`, for each `m` by `n` matrix. There are `min(m, n)` singular values, descending,
    /// with as many orthonormal columns of `u` and rows of `vt`.
    #[track_caller]
    pub fn svd(&self) -> (Tensor, Tensor, Tensor) {
        let (tall, is_wide) = self.upright("svd");
        let [values, left, right] = &bind_all(&Svd { gives_vectors: true }, &[&tall])[..] else {
            unreachable!("it has three results")
        };
        let (u, vt) = if is_wide { (right.conj(), left.matrix_transpose()) } else { (left.clone(), right.adjoint()) };
        (u.cast(self.dtype()), values.cast(self.dtype().real()), vt.cast(self.dtype()))
    }

    /// Only the values of [`svd`](Self::svd), which is quicker.
    #[track_caller]
    pub fn svdvals(&self) -> Tensor {
        bind(&Svd { gives_vectors: false }, &[&self.upright("svdvals").0]).cast(self.dtype().real())
    }

    /// These matrices widened, and transposed if they are wide; and whether they are.
    #[track_caller]
    pub(super) fn upright(&self, op: &str) -> (Tensor, bool) {
        let [rows, columns] = matrix_size(op, self.ty()).or_raise();
        if rows < columns { (self.widened().matrix_transpose(), true) } else { (self.widened(), false) }
    }
}
