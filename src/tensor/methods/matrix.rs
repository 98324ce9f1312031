//! Triangles and diagonals of the matrices in the last two axes.

use super::check::{self, Kind, require};
use super::create::diagonal_numbers;
use super::index::Step;
use crate::tensor::Tensor;

impl Tensor {
    /// Zeroes what lies above the diagonal that is `offset` places above the main one.
    #[track_caller]
    pub fn tril(&self, offset: isize) -> Tensor {
        let (rows, columns) = self.matrix_size("tril");
        diagonal_numbers("tril", rows, columns).le(offset).select(self, 0)
    }

    /// Zeroes what lies below the diagonal that is `offset` places above the main one.
    #[track_caller]
    pub fn triu(&self, offset: isize) -> Tensor {
        let (rows, columns) = self.matrix_size("triu");
        diagonal_numbers("triu", rows, columns).ge(offset).select(self, 0)
    }

    /// Replaces the last two axes with their diagonal that is `offset` places above the main one.
    #[track_caller]
    pub fn diagonal(&self, offset: isize) -> Tensor {
        let (rows, columns) = self.matrix_size("diagonal");
        let (row, column) = if offset < 0 { (offset.unsigned_abs(), 0) } else { (0, offset.unsigned_abs()) };
        let flat = self.merged_last(&[self.rank() - 2, self.rank() - 1]).0;
        match rows.saturating_sub(row).min(columns.saturating_sub(column)) {
            0 => flat.take(..0, -1),
            len => {
                let first = row * columns + column;
                flat.take(Step(first..=first + (len - 1) * (columns + 1), columns as isize + 1), -1)
            }
        }
    }

    /// The sum of the main diagonal of the last two axes.
    #[track_caller]
    pub fn trace(&self) -> Tensor {
        Kind::Arithmetic.expect("trace", self);
        self.matrix_size("trace");
        self.diagonal(0).sum(-1)
    }

    /// The square matrix with this vector on its diagonal, or the diagonal of this matrix.
    #[track_caller]
    pub fn diag(&self) -> Tensor {
        require!(matches!(self.rank(), 1 | 2), "diag: needs a vector or a matrix, not {}", self.ty(); "use `diagonal` or `vmap`");
        if self.rank() == 2 {
            self.diagonal(0)
        } else {
            diagonal_numbers("diag", self.size(), self.size()).eq(0).select(self, 0)
        }
    }

    #[track_caller]
    fn matrix_size(&self, op: &str) -> (usize, usize) {
        check::least_rank(op, self, 2);
        (self.dim(-2), self.dim(-1))
    }
}
