//! Measuring and clipping gradients as one vector.

use crate::tensor::group::weight_mask;
use crate::tensor::methods::check::require;
use crate::{DType, Tensor, TensorGroup};

/// The Euclidean norm of all trainable tensors together, without overflow or underflow on the way: a rank-0 `F32`, or
/// `F64` if any of them is.
#[track_caller]
pub fn global_norm(grads: &impl TensorGroup) -> Tensor {
    let (length, unit) = measure(grads);
    length * unit
}

/// Scales the trainable tensors by one factor, so that their [`global_norm`] is at most `max_norm`. Finite gradients
/// keep their direction, however large they are.
#[track_caller]
pub fn clip_by_global_norm<G: TensorGroup>(grads: &G, max_norm: f64) -> G {
    require!(max_norm > 0.0, "clip_by_global_norm: the norm must be positive, not {max_norm}");
    let (length, unit) = measure(grads);
    let within = (&length * &unit).le(max_norm);
    // The factor comes in two parts, since their product may be too small for a float.
    let to_units = within.select(1, unit.reciprocal());
    let to_limit = within.select(1, length.full_like(max_norm)) / within.select(1, &length);
    let mut tensors = grads.tensors();
    for (grad, _) in tensors.iter_mut().zip(weight_mask(grads)).filter(|&(_, trained)| trained) {
        *grad = with_parts_of(grad, unit.dtype()).scaled(&to_units).scaled(&to_limit).cast(grad.dtype());
    }
    grads.with_tensors(tensors)
}

/// The global norm as a number of units, and the unit. Both are finite if the gradients are.
#[track_caller]
fn measure(grads: &impl TensorGroup) -> (Tensor, Tensor) {
    let trained = grads.tensors().into_iter().zip(weight_mask(grads));
    let grads: Vec<Tensor> = trained.filter_map(|(grad, trained)| trained.then_some(grad)).collect();
    let dtype = if grads.iter().any(|grad| grad.dtype().real() == DType::F64) { DType::F64 } else { DType::F32 };
    let mut magnitudes = Tensor::zeros([], dtype);
    for grad in &grads {
        magnitudes += with_parts_of(&grad.stop_gradient(), dtype).rough_magnitude().sum(..);
    }
    let unit = magnitudes.unit_of_measure();
    let to_units = unit.reciprocal();
    let mut squares = Tensor::zeros([], dtype);
    for grad in &grads {
        squares += with_parts_of(grad, dtype).scaled(&to_units).squared_magnitude().sum(..);
    }
    (squares.root_of_squares(), unit)
}

/// `x` as the float `dtype`, or as complex numbers made of that.
#[track_caller]
fn with_parts_of(x: &Tensor, dtype: DType) -> Tensor {
    x.cast(if x.dtype().is_complex() { dtype.complex() } else { dtype })
}
