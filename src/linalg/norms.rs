//! The sizes of matrices.

use crate::base::OrRaise;
use crate::ops::matrix_size;
use crate::tensor::Tensor;

/// Which norm [`Tensor::matrix_norm`] gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MatrixNorm {
    /// The root of the sum of the squared magnitudes.
    Frobenius,
    /// The sum of the singular values.
    Nuclear,
    /// The greatest singular value: the 2-norm.
    Spectral,
    /// The greatest sum of magnitudes in a column.
    One,
    /// The greatest sum of magnitudes in a row.
    Infinity,
}

impl Tensor {
    /// The `norm` of each matrix of the last two axes. That of an empty one is 0.
    #[track_caller]
    pub fn matrix_norm(&self, norm: MatrixNorm) -> Tensor {
        let is_empty = matrix_size("matrix_norm", self.ty()).or_raise().contains(&0);
        let a = self.widened();
        let size = match if is_empty { MatrixNorm::Frobenius } else { norm } {
            MatrixNorm::Frobenius => a.norm([-2, -1]),
            MatrixNorm::Nuclear => a.svdvals().sum(-1),
            MatrixNorm::Spectral => a.svdvals().take(0, -1),
            MatrixNorm::One => a.abs().sum(-2).max(-1),
            MatrixNorm::Infinity => a.abs().sum(-1).max(-1),
        };
        size.cast(self.dtype().real())
    }
}
