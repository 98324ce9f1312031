//! Measuring and clipping gradients as one vector.

use super::update::trainable;
use crate::nn::widened;
use crate::tensor::methods::check::require;
use crate::{DType, Tensor, TensorGroup};

/// The Euclidean norm of all trainable tensors together: a rank-0 `F32`, or `F64` if any of them is.
#[track_caller]
pub fn global_norm(grads: &impl TensorGroup) -> Tensor {
    let mut total = Tensor::zeros([], DType::F32);
    for (grad, _) in grads.tensors().iter().zip(trainable(grads)).filter(|&(_, trained)| trained) {
        let sum = widened(grad).square().sum(..);
        let dtype = if sum.dtype() == DType::F64 { DType::F64 } else { total.dtype() };
        total = total.cast(dtype) + sum.cast(dtype);
    }
    total.sqrt()
}

/// Scales the trainable tensors by one factor, so that their [`global_norm`] is at most `max_norm`.
#[track_caller]
pub fn clip_by_global_norm<G: TensorGroup>(grads: &G, max_norm: f64) -> G {
    require!(max_norm > 0.0, "clip_by_global_norm: the norm must be positive, not {max_norm}");
    let scale = 1.0 / (global_norm(grads) / max_norm).maximum(1.0);
    let mut clipped = Vec::new();
    for (grad, trained) in grads.tensors().iter().zip(trainable(grads)) {
        let wide = widened(grad);
        clipped.push(if trained { (&wide * scale.cast(wide.dtype())).cast(grad.dtype()) } else { grad.clone() });
    }
    grads.with_tensors(clipped)
}
