//! What rounding takes off 16-bit weights, kept so that steps too small to move a weight still add up.

use crate::tensor::group::{Path, Segment, Visit, VisitMut, weight_mask};
use crate::{DType, Tensor, TensorGroup};

/// For each 16-bit weight, its `F32` value less its rounded one. Other tensors have an empty residual, and a model
/// without 16-bit weights has none at all.
#[derive(Clone, Debug)]
pub(super) struct Residuals<M>(Option<M>);

impl<M: TensorGroup> Residuals<M> {
    #[track_caller]
    pub fn zeros(params: &M) -> Self {
        let mut residuals = Vec::new();
        for (param, is_weight) in params.tensors().iter().zip(weight_mask(params)) {
            residuals.push(if is_weight && param.dtype().is_half() {
                Some(param.zeros_like().widened())
            } else {
                None
            });
        }
        Self::new(params, residuals)
    }

    /// From one entry for each tensor of `params`.
    #[track_caller]
    pub fn new(params: &M, residuals: Vec<Option<Tensor>>) -> Self {
        if residuals.iter().all(Option::is_none) {
            return Self(None);
        }
        let empty = Tensor::zeros([0], DType::F32);
        Self(Some(params.with_tensors(residuals.into_iter().map(|residual| residual.unwrap_or(empty.clone())))))
    }
}

/// The value that `weight` was rounded from, which is never a 16-bit float.
#[track_caller]
pub(super) fn restore(weight: &Tensor, residual: Option<&Tensor>) -> Tensor {
    let wide = weight.widened();
    // A model that was converted after its optimizer was made has no residuals yet.
    let Some(residual) = residual.filter(|residual| weight.dtype().is_half() && residual.ty().matches(wide.ty()))
    else {
        return wide;
    };
    // A residual that would round to another value belongs to a weight that has since been replaced, or is infinite.
    let exact = &wide + residual;
    exact.cast(weight.dtype()).eq(weight).select(exact, wide)
}

/// `exact` as `dtype` and, if that is a 16-bit float, the residual.
#[track_caller]
pub(super) fn round(exact: Tensor, dtype: DType) -> (Tensor, Option<Tensor>) {
    let weight = exact.cast(dtype);
    let residual = if dtype.is_half() { Some(exact - weight.widened()) } else { None };
    (weight, residual)
}

/// A checkpoint may lack the residuals: with zeros, training goes on from exactly the weights that it holds.
impl<M: TensorGroup> TensorGroup for Residuals<M> {
    fn __visit<'a>(&'a self, path: &Path<'_>, visit: &mut Visit<'a, '_>) {
        self.0.__visit(&path.join(Segment::Optional), visit);
    }

    fn __visit_mut<'a>(&'a mut self, visit: &mut VisitMut<'a, '_>) {
        self.0.__visit_mut(visit);
    }
}
