//! The right-hand sides of a linear system.

use crate::base::shape;
use crate::tensor::Tensor;
use crate::tensor::methods::check::{self, refuse, require};
use crate::tensor::methods::operand::stretch;

pub(super) struct System {
    op: &'static str,
    /// The right-hand sides as matrices, widened, with all the batch axes.
    pub columns: Tensor,
    given: Tensor,
}

impl System {
    /// `a` is a stack of matrices.
    #[track_caller]
    pub fn new(op: &'static str, a: &Tensor, b: &Tensor) -> Self {
        let rows = a.dim(-2);
        check::same_dtype(op, a, b);
        let columns = if b.rank() == 1 { b.expand_dims(-1) } else { b.clone() };
        let (batch, matrix) = columns.shape().split_at(columns.rank().saturating_sub(2));
        require!(
            matrix.first() == Some(&rows), "{op}: cannot solve {} for {}, which needs {rows} rows", a.ty(), b.ty();
            "pass one vector, or matrices of columns; make a stack of vectors columns with `expand_dims(-1)`"
        );
        let Some(batch) = shape::broadcast(&a.shape()[..a.rank() - 2], batch) else {
            refuse!("{op}: the batch axes of {} and {} do not broadcast", a.ty(), b.ty());
        };
        let columns = stretch(op, &columns.widened(), &shape::join(&[&batch, matrix])).into_owned();
        Self { op, columns, given: b.clone() }
    }

    /// Other matrices, widened, with the same batch axes.
    #[track_caller]
    pub fn batched(&self, x: &Tensor) -> Tensor {
        let batch = &self.columns.shape()[..self.columns.rank() - 2];
        stretch(self.op, &x.widened(), &shape::join(&[batch, &x.shape()[x.rank() - 2..]])).into_owned()
    }

    /// The solutions `x`, in the form that the right-hand sides were given in.
    #[track_caller]
    pub fn answer(&self, x: Tensor) -> Tensor {
        if self.given.rank() == 1 { x.squeeze(-1) } else { x }.cast(self.given.dtype())
    }
}
