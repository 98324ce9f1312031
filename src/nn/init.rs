//! Random starting values for weights.
//!
//! A shape is read as `[.., inputs, outputs]`, like a [`Linear`](super::Linear) weight or a channels-last convolution
//! kernel. Leading axes multiply both fans.

use super::require;
use crate::{DType, Key, Shape, Tensor};

/// Uniform values of variance `2 / (fan_in + fan_out)`, for layers before `tanh` or `sigmoid`. Also called Xavier.
#[track_caller]
pub fn glorot_uniform(key: &Key, shape: impl Shape, dtype: DType) -> Tensor {
    let values = key.uniform_in(-1.0, 1.0, shape, dtype);
    let (fan_in, fan_out) = fans("glorot_uniform", &values);
    values * (6.0 / (fan_in + fan_out)).sqrt()
}

/// Normal values of variance `2 / fan_in`, for layers before `relu`. Also called Kaiming.
#[track_caller]
pub fn he_normal(key: &Key, shape: impl Shape, dtype: DType) -> Tensor {
    let values = key.normal(shape, dtype);
    &values * (2.0 / fans("he_normal", &values).0).sqrt()
}

/// Normal values of variance `1 / fan_in`, which keep the variance of the input.
#[track_caller]
pub fn lecun_normal(key: &Key, shape: impl Shape, dtype: DType) -> Tensor {
    let values = key.normal(shape, dtype);
    &values * (1.0 / fans("lecun_normal", &values).0).sqrt()
}

/// A uniformly drawn matrix with orthonormal rows or columns, whichever are fewer. Leading axes count as more rows.
#[track_caller]
pub fn orthogonal(key: &Key, shape: impl Shape, dtype: DType) -> Tensor {
    require!(dtype.is_float(), "orthogonal: the dtype must be a float, not {dtype}");
    let values = key.normal(shape, DType::F64);
    fans("orthogonal", &values);
    let (rows, columns) = (values.shape().iter().rev().skip(1).product::<usize>(), values.dim(-1));
    let matrix = values.reshape([rows, columns]);
    let mut wide = if rows > columns { matrix.swapaxes(0, 1) } else { matrix };
    // Orthogonalising through the Gram matrix squares the condition number; the second round repairs that.
    for _ in 0..2 {
        wide = wide.matmul(wide.swapaxes(0, 1)).cholesky().solve_triangular(&wide, true);
    }
    if rows > columns { wide.swapaxes(0, 1) } else { wide }.reshape(values.shape()).cast(dtype)
}

/// What layers start with, as in PyTorch: uniform in `±1 / sqrt(fan_in)`.
#[track_caller]
pub(super) fn layer_default(key: &Key, shape: &[usize], fan_in: usize) -> Tensor {
    key.uniform_in(-1.0, 1.0, shape, DType::F32) / (fan_in as f64).sqrt()
}

#[track_caller]
fn fans(initialiser: &str, weight: &Tensor) -> (f64, f64) {
    let shape = weight.shape();
    require!(shape.len() >= 2, "{initialiser}: the shape must be [.., inputs, outputs], not {shape:?}");
    let window: usize = shape[..shape.len() - 2].iter().product();
    ((window * weight.dim(-2)).max(1) as f64, (window * weight.dim(-1)).max(1) as f64)
}
