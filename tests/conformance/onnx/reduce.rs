//! ONNX's reductions, running totals and searches.

use tracewright::Keep;
use tracewright::prelude::*;

use super::case::{Node, from_front, stashed};

super::mappings! { |n|
    "ReduceSum" => reduce(n, |x, axes| x.sum(axes)),
    "ReduceProd" => reduce(n, |x, axes| x.prod(axes)),
    "ReduceL1" => reduce(n, |x, axes| x.abs().sum(axes)),
    "ReduceSumSquare" => reduce(n, |x, axes| stashed(x).square().sum(axes)),
    "ReduceMean" => reduce(n, |x, axes| floats(x).mean(axes)),
    "ReduceL2" => reduce(n, |x, axes| floats(x).norm(axes)),
    "ReduceLogSum" => reduce(n, |x, axes| floats(x).sum(axes).log()),
    "ReduceLogSumExp" => reduce(n, |x, axes| floats(x).logsumexp(axes)),
    // Over no elements ONNX gives the identity, where `max` and `min` refuse as NumPy does.
    "ReduceMax" => reduce(n, |x, axes| match x.size() {
        0 => Tensor::full(x.sum(axes).shape(), lowest(x.dtype()), x.dtype()),
        _ => x.max(axes),
    }),
    "ReduceMin" => reduce(n, |x, axes| match x.size() {
        0 => Tensor::full(x.sum(axes).shape(), Tensor::from(f64::INFINITY), x.dtype()),
        _ => x.min(axes),
    }),
    "ArgMax" => position(n, |x, axis| x.argmax(axis)),
    "ArgMin" => position(n, |x, axis| x.argmin(axis)),
    "CumSum" => running(n, 0, |x, axis| x.cumsum(axis)),
    "CumProd" => running(n, 1, |x, axis| x.cumprod(axis)),
    many "TopK" => top_k(n),
}

/// Negative infinity saturates to the least integer, but would count as true.
fn lowest(dtype: DType) -> Tensor {
    Tensor::from(if dtype == DType::Bool { 0.0 } else { f64::NEG_INFINITY })
}

fn floats(x: &Tensor) -> Tensor {
    if x.dtype().is_float() { stashed(x) } else { x.cast(DType::F64) }
}

fn reduce(n: &Node, reduction: fn(&Tensor, Keep<&[i64]>) -> Tensor) -> Tensor {
    let mut axes = n.known(1, "axes").unwrap_or_default();
    if axes.is_empty() && !n.flag("noop_with_empty_axes", false) {
        axes = (0..n.x().rank() as i64).collect();
    }
    let reduced = reduction(n.x(), keep(&axes[..])).cast(n.x().dtype());
    if n.flag("keepdims", true) { reduced } else { reduced.squeeze(axes) }
}

fn position(n: &Node, first: fn(&Tensor, usize) -> Tensor) -> Tensor {
    let (x, axis) = (n.x(), n.axis(0));
    let found = if n.flag("select_last_index", false) {
        -first(&x.flip(axis), axis) + (x.dim(axis) - 1)
    } else {
        first(x, axis)
    };
    if n.flag("keepdims", true) { found.expand_dims(axis) } else { found }
}

fn running(n: &Node, identity: i32, total: fn(&Tensor, usize) -> Tensor) -> Tensor {
    let axis = from_front(n.known(1, "axis").unwrap()[0], n.x().rank());
    let oriented = |x: &Tensor| if n.flag("reverse", false) { x.flip(axis) } else { x.clone() };
    let mut x = oriented(n.x());
    if n.flag("exclusive", false) {
        let widths: Vec<_> = (0..x.rank()).map(|other| (usize::from(other == axis), 0)).collect();
        x = x.pad(widths, identity).take(..x.dim(axis), axis);
    }
    oriented(&total(&x, axis)).cast(x.dtype())
}

fn top_k(n: &Node) -> Vec<Tensor> {
    let (x, axis, k) = (n.x(), n.axis(-1), n.known(1, "k").unwrap()[0] as usize);
    if n.flag("largest", true) {
        return <[Tensor; 2]>::from(x.top_k(k, axis)).into();
    }
    vec![x.sort(axis).take(..k, axis), x.argsort(axis).take(..k, axis)]
}
