//! Determinants, from LU factors.

use super::solve::Factored;
use crate::api::custom_jvp;
use crate::base::{DType, OrRaise};
use crate::ops::side;
use crate::raw;
use crate::tensor::Tensor;
use crate::tensor::methods::{Ellipsis, keep};

impl Tensor {
    /// The determinant of each matrix. Its gradient is right at singular matrices too.
    ///
    /// ```
    /// use tracewright::prelude::*;
    ///
    /// assert_eq!(Tensor::from([[1f32, 2.0], [3.0, 4.0]]).det().item::<f32>()?, -2.0);
    /// # Ok::<(), tracewright::Error>(())
    /// ```
    #[doc(alias = "determinant")]
    #[track_caller]
    pub fn det(&self) -> Tensor {
        let n = side("det", self.ty()).or_raise();
        let a = self.widened();
        // This fuses with the ops around it. With more rows, cofactors would lose digits that elimination keeps.
        if n == 2 {
            let entry = |row: usize, column: usize| a.i((Ellipsis, row, column));
            return (entry(0, 0) * entry(1, 1) - entry(0, 1) * entry(1, 0)).cast(self.dtype());
        }
        let lu = Factored::of(&a);
        // The slope is the determinant times the inverse. That product is smooth, so at a singular matrix it is taken a rounding
        // error away.
        let rule = |a: &Tensor, det: &Tensor, da: &Tensor| {
            let is_zero = lu.factors.eq(0) & Tensor::eye(n, DType::Bool);
            let size = lu.factors.triu(0).rough_magnitude().mean(keep([-2, -1]));
            let nudge = (size.eq(0).select(1, &size) * a.dtype().epsilon()).cast(a.dtype());
            let near = Factored { factors: is_zero.select(nudge, &lu.factors), rows: lu.rows.clone() };
            is_zero.any([-2, -1]).select(near.determinant(), det) * near.solve(a, da).trace()
        };
        custom_jvp(|_| lu.determinant(), rule, &a).cast(self.dtype())
    }

    /// The [`sign`](Self::sign) of each determinant and the logarithm of its magnitude, which stay in range where it does not. A
    /// singular matrix gives 0 and negative infinity.
    #[doc(alias = "logdet")]
    #[track_caller]
    pub fn slogdet(&self) -> (Tensor, Tensor) {
        side("slogdet", self.ty()).or_raise();
        let a = self.widened();
        let lu = Factored::of(&a);
        let rule = |a: &Tensor, (sign, _): &(Tensor, Tensor), da: &Tensor| {
            let growth = lu.solve(a, da).trace();
            let turn =
                if a.dtype().is_complex() { sign * Tensor::complex(0, growth.imag()) } else { sign.zeros_like() };
            (turn, growth.real())
        };
        let (sign, log) = custom_jvp(|_| lu.sign_and_log(), rule, &a);
        (sign.cast(self.dtype()), log.cast(self.dtype().real()))
    }
}

impl Factored {
    #[track_caller]
    fn of(a: &Tensor) -> Self {
        let (factors, rows) = raw::lu(&a.stop_gradient());
        Self { factors, rows }
    }

    /// The determinant of the permutation, by counting the pairs of rows that are out of order.
    #[track_caller]
    fn parity(&self) -> Tensor {
        let inversions = self.rows.expand_dims(-1).gt(self.rows.expand_dims(-2)).triu(1).sum([-2, -1]);
        (1 - (inversions & 1) * 2).cast(self.factors.dtype())
    }

    #[track_caller]
    fn sign_and_log(&self) -> (Tensor, Tensor) {
        let pivots = self.factors.diagonal(0);
        // Adding zero drops the sign of one.
        (pivots.sign().prod(-1) * self.parity() + 0, pivots.abs().log().sum(-1))
    }

    /// The plain product is exact more often, but may leave the range on its way.
    #[track_caller]
    fn determinant(&self) -> Tensor {
        let product = self.factors.diagonal(0).prod(-1) * self.parity();
        let (sign, log) = self.sign_and_log();
        (product.isfinite() & product.ne(0)).select(product, sign.scaled(&log.exp()))
    }
}
