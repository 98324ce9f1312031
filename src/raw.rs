//! The primitives as ordinary functions, with attributes that are run-time values.
//!
//! The methods of [`Tensor`] are built on these. Nothing here broadcasts or converts: shapes and dtypes must agree
//! exactly, and axes count from 0.
//!
//! ```
//! use tracewright::prelude::*;
//! use tracewright::raw::{self, Reduction};
//!
//! let x = Tensor::from_vec(vec![1, 2, 2, 1], [2, 2]);
//! assert_eq!(raw::reduce(Reduction::Max, &x, &[0]).to_vec::<i32>()?, [2, 2]);
//! # Ok::<(), tracewright::Error>(())
//! ```

mod windows;

pub use windows::{conv, conv_transpose, max_pool, sum_pool};

use crate::base::DType;
use crate::kernels::Centre;
pub use crate::kernels::Reduction;
use crate::ops;
pub use crate::ops::{Binary, Unary};
use crate::tensor::{Tensor, bind, bind_all};

/// Applies `op` to each element.
#[inline]
#[track_caller]
pub fn unary(op: Unary, x: &Tensor) -> Tensor {
    bind(&op, &[x])
}

/// Applies `op` to each pair of elements.
#[inline]
#[track_caller]
pub fn binary(op: Binary, a: &Tensor, b: &Tensor) -> Tensor {
    bind(&op, &[a, b])
}

/// `a` where `mask` is true, and `b` elsewhere.
#[track_caller]
pub fn select(mask: &Tensor, a: &Tensor, b: &Tensor) -> Tensor {
    bind(&ops::Select, &[mask, a, b])
}

/// The same values in another dtype. Floats saturate as integers, NaN becomes 0, and a complex number its real part.
#[track_caller]
pub fn convert(x: &Tensor, dtype: DType) -> Tensor {
    bind(&ops::Convert(dtype), &[x])
}

/// The same bits as another dtype of the same size.
#[track_caller]
pub fn bitcast(x: &Tensor, dtype: DType) -> Tensor {
    bind(&ops::Bitcast(dtype), &[x])
}

/// `x`, held constant by autodiff.
#[track_caller]
pub fn stop_gradient(x: &Tensor) -> Tensor {
    bind(&ops::StopGradient, &[x])
}

/// Each element's index along `axis`.
#[track_caller]
pub fn iota(shape: &[usize], axis: usize, dtype: DType) -> Tensor {
    bind(&ops::Iota { dtype, shape: shape.into(), axis }, &[])
}

/// Repeats `x` to `shape`. Its axis `k`, of the same size or 1, becomes axis `axes[k]`; `axes` must increase.
#[track_caller]
pub fn broadcast(x: &Tensor, shape: &[usize], axes: &[usize]) -> Tensor {
    bind(&ops::Broadcast { shape: shape.into(), axes: axes.into() }, &[x])
}

/// The same elements, in row-major order, in another shape.
#[track_caller]
pub fn reshape(x: &Tensor, shape: &[usize]) -> Tensor {
    bind(&ops::Reshape(shape.into()), &[x])
}

/// Axis `k` of the result is axis `permutation[k]` of `x`.
#[track_caller]
pub fn transpose(x: &Tensor, permutation: &[usize]) -> Tensor {
    bind(&ops::Transpose(permutation.into()), &[x])
}

/// On each axis, every `step`th entry from `start` up to `limit`.
#[track_caller]
pub fn slice(x: &Tensor, starts: &[usize], limits: &[usize], steps: &[usize]) -> Tensor {
    bind(&ops::Slice { starts: starts.into(), limits: limits.into(), steps: steps.into() }, &[x])
}

/// Flips `axes`.
#[track_caller]
pub fn reverse(x: &Tensor, axes: &[usize]) -> Tensor {
    bind(&ops::Reverse(axes.into()), &[x])
}

/// Joins `parts` along `axis`.
#[track_caller]
pub fn concat(parts: &[&Tensor], axis: usize) -> Tensor {
    bind(&ops::Concat(axis), parts)
}

/// Puts the scalar `fill` on each axis `low` times before the entries, `high` times after, and `interior` times between
/// each two.
#[track_caller]
pub fn pad(x: &Tensor, fill: &Tensor, low: &[usize], high: &[usize], interior: &[usize]) -> Tensor {
    bind(&ops::Pad { low: low.into(), high: high.into(), interior: interior.into() }, &[x, fill])
}

/// `len` entries of `axis` from `start`, an integer scalar. A negative start counts from the end, and then the run is
/// moved to fit.
#[track_caller]
pub fn dynamic_slice(x: &Tensor, start: &Tensor, len: usize, axis: usize) -> Tensor {
    bind(&ops::DynamicSlice { axis, len }, &[x, start])
}

/// `x` with `update` in place of the entries that [`dynamic_slice`] would give.
#[track_caller]
pub fn dynamic_update_slice(x: &Tensor, update: &Tensor, start: &Tensor, axis: usize) -> Tensor {
    bind(&ops::UpdateSlice { axis }, &[x, update, start])
}

/// From `x` of shape `[B.., I.., S..]` and `indices` of shape `[B.., N.., k]`, where `B..` are `batch_axes` axes and
/// `I..` are `k`, gives `[B.., N.., S..]`. A negative index counts from the end, and then every index is clamped.
#[track_caller]
pub fn gather(x: &Tensor, indices: &Tensor, batch_axes: usize) -> Tensor {
    bind(&ops::Gather { batch: batch_axes }, &[x, indices])
}

/// `x` with `updates` combined into the places that [`gather`] would read, or written over them.
#[track_caller]
pub fn scatter(
    x: &Tensor,
    indices: &Tensor,
    updates: &Tensor,
    batch_axes: usize,
    combine: Option<Reduction>,
) -> Tensor {
    bind(&ops::Scatter { batch: batch_axes, combine }, &[x, indices, updates])
}

/// Combines the elements along `axes`, which are removed. On `bool`, `Max` is "any" and `Min` is "all".
#[track_caller]
pub fn reduce(kind: Reduction, x: &Tensor, axes: &[usize]) -> Tensor {
    let mut axes = crate::base::Dims::from_slice(axes);
    axes.sort_unstable();
    bind(&ops::Reduce { kind, axes }, &[x])
}

/// The first position along `axis` of the `Max` or `Min`, or of a NaN, as `I64`.
#[track_caller]
pub fn arg_reduce(kind: Reduction, x: &Tensor, axis: usize) -> Tensor {
    bind(&ops::ArgReduce { kind, axis }, &[x])
}

/// The running reduction along `axis`, from its end if `reverse`.
#[track_caller]
pub fn cumulative(kind: Reduction, x: &Tensor, axis: usize, reverse: bool) -> Tensor {
    bind(&ops::Cumulative { kind, axis, reverse }, &[x])
}

/// The first `count` positions of a stable sort along the last axis, as `I64`. NaN is greatest.
#[track_caller]
pub fn argsort(x: &Tensor, descending: bool, count: usize) -> Tensor {
    bind(&ops::ArgSort { descending, count }, &[x])
}

/// `[B.., M, K]` times `[B.., K, N]`.
#[track_caller]
pub fn matmul(a: &Tensor, b: &Tensor) -> Tensor {
    bind(&ops::MatMul, &[a, b])
}

/// Softmax over the last axis.
#[track_caller]
pub fn softmax(x: &Tensor) -> Tensor {
    by_rows(&ops::Softmax { log: false }, x)
}

/// The logarithm of softmax over the last axis.
#[track_caller]
pub fn log_softmax(x: &Tensor) -> Tensor {
    by_rows(&ops::Softmax { log: true }, x)
}

/// `(x - mean) / sqrt(variance + epsilon)` over the last axis.
#[track_caller]
pub fn normalize(x: &Tensor, epsilon: f64) -> Tensor {
    by_rows(&ops::Normalize::new(Centre::Mean, epsilon), x)
}

/// `x / sqrt(mean(x²) + epsilon)` over the last axis.
#[track_caller]
pub(crate) fn normalize_about_zero(x: &Tensor, epsilon: f64) -> Tensor {
    by_rows(&ops::Normalize::new(Centre::Zero, epsilon), x)
}

/// 16-bit floats are computed in `f32`.
#[track_caller]
fn by_rows(op: &dyn ops::Primitive, x: &Tensor) -> Tensor {
    if x.dtype().is_half() { convert(&bind(op, &[&convert(x, DType::F32)]), x.dtype()) } else { bind(op, &[x]) }
}

/// The lower Cholesky factors of `[B.., n, n]`, of which only the lower triangles are read. Where a matrix is not
/// positive definite, that triangle is NaN.
#[track_caller]
pub fn cholesky(a: &Tensor) -> Tensor {
    bind(&ops::Cholesky { is_averaged: false }, &[a])
}

/// From `a` of `[B.., n, n]` and `b` of `[B.., n, k]`, the `x` with `a x = b`. It reads only the `lower` triangle of `a`
/// or else the upper one, and with `unit_diagonal` takes the diagonal as 1.
#[track_caller]
pub fn triangular_solve(a: &Tensor, b: &Tensor, lower: bool, unit_diagonal: bool) -> Tensor {
    bind(&ops::TriangularSolve { lower, unit_diagonal }, &[a, b])
}

/// Factors `[B.., n, n]` with partial pivoting. The first result holds the upper factor, and below it the lower one,
/// whose diagonal is 1. The second, `I64`, says which row of `a` each row of their product is.
#[track_caller]
pub fn lu(a: &Tensor) -> (Tensor, Tensor) {
    pair(&ops::Lu, a)
}

/// Applies an op with two results.
#[track_caller]
pub(crate) fn pair(op: &dyn ops::Primitive, x: &Tensor) -> (Tensor, Tensor) {
    let mut results = bind_all(op, &[x]);
    (results.swap_remove(0), results.swap_remove(0))
}
