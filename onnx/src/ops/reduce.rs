//! Reductions, running totals and searches.

use tracewright::prelude::*;
use tracewright::{Keep, Result};

use crate::call::{Call, from_front, single, sizes, stashed};

super::table! { |n|
    "ReduceL1" 1 [axes keepdims noop_with_empty_axes] => reduce(n, |x, axes| x.abs().sum(axes))?,
    "ReduceL2" 1 [axes keepdims noop_with_empty_axes] => reduce(n, |x, axes| floats(x).norm(axes))?,
    "ReduceLogSum" 1 [axes keepdims noop_with_empty_axes] => reduce(n, |x, axes| floats(x).sum(axes).log())?,
    "ReduceLogSumExp" 1 [axes keepdims noop_with_empty_axes] => reduce(n, |x, axes| floats(x).logsumexp(axes))?,
    // Over no elements ONNX gives the identity, where `max` and `min` refuse as NumPy does.
    "ReduceMax" 1 [axes keepdims noop_with_empty_axes] => reduce(n, |x, axes| match x.size() {
        0 => Tensor::full(x.sum(axes).shape(), lowest(x.dtype()), x.dtype()),
        _ => x.max(axes),
    })?,
    "ReduceMin" 1 [axes keepdims noop_with_empty_axes] => reduce(n, |x, axes| match x.size() {
        0 => Tensor::full(x.sum(axes).shape(), Tensor::from(f64::INFINITY), x.dtype()),
        _ => x.min(axes),
    })?,
    "ReduceMean" 1 [axes keepdims noop_with_empty_axes] => reduce(n, |x, axes| floats(x).mean(axes))?,
    "ReduceProd" 1 [axes keepdims noop_with_empty_axes] => reduce(n, |x, axes| x.prod(axes))?,
    "ReduceSum" 1 [axes keepdims noop_with_empty_axes] => reduce(n, |x, axes| x.sum(axes))?,
    "ReduceSumSquare" 1 [axes keepdims noop_with_empty_axes] => reduce(n, |x, axes| stashed(x).square().sum(axes))?,
    "ArgMax" 1 [axis keepdims select_last_index] => position(n, |x, axis| x.argmax(axis))?,
    "ArgMin" 1 [axis keepdims select_last_index] => position(n, |x, axis| x.argmin(axis))?,
    "CumProd" 2 [exclusive reverse] => running(n, 1, |x, axis| x.cumprod(axis))?,
    "CumSum" 2 [exclusive reverse] => running(n, 0, |x, axis| x.cumsum(axis))?,
    "TopK" 1 [axis k largest sorted] => top_k(n)?,
}

/// Negative infinity saturates to the least integer, but would count as true.
fn lowest(dtype: DType) -> Tensor {
    Tensor::from(if dtype == DType::Bool { 0.0 } else { f64::NEG_INFINITY })
}

fn floats(x: &Tensor) -> Tensor {
    if x.dtype().is_float() { stashed(x) } else { x.cast(DType::F64) }
}

fn reduce(n: &Call, reduction: fn(&Tensor, Keep<&[i64]>) -> Tensor) -> Result<Tensor> {
    let mut axes = n.setting(1, "axes")?.unwrap_or_default();
    if axes.is_empty() && !n.flag("noop_with_empty_axes", false) {
        axes = (0..n.x().rank() as i64).collect();
    }
    let reduced = reduction(n.x(), keep(&axes[..])).cast(n.x().dtype());
    Ok(if n.flag("keepdims", true) { reduced } else { reduced.squeeze(axes) })
}

fn position(n: &Call, first: fn(&Tensor, usize) -> Tensor) -> Result<Tensor> {
    let x = n.x();
    let axis = n.axis(0)?;
    let found = if n.flag("select_last_index", false) {
        -first(&x.flip(axis), axis) + (x.dim(axis) - 1)
    } else {
        first(x, axis)
    };
    Ok(if n.flag("keepdims", true) { found.expand_dims(axis) } else { found })
}

fn running(n: &Call, identity: i32, total: fn(&Tensor, usize) -> Tensor) -> Result<Tensor> {
    let axis = from_front(single("axis", &n.required_setting(1, "axis")?)?, n.x().rank())?;
    let oriented = |x: &Tensor| if n.flag("reverse", false) { x.flip(axis) } else { x.clone() };
    let mut x = oriented(n.x());
    if n.flag("exclusive", false) {
        let widths = Vec::from_iter((0..x.rank()).map(|other| (usize::from(other == axis), 0)));
        x = x.pad(widths, identity).take(..x.dim(axis), axis);
    }
    Ok(oriented(&total(&x, axis)).cast(x.dtype()))
}

fn top_k(n: &Call) -> Result<Vec<Tensor>> {
    let x = n.x();
    let axis = n.axis(-1)?;
    let k = single("k", &sizes(&n.required_setting(1, "k")?)?)?;
    if n.flag("largest", true) {
        return Ok(x.top_k(k, axis).tensors());
    }
    Ok(vec![x.sort(axis).take(..k, axis), x.argsort(axis).take(..k, axis)])
}
