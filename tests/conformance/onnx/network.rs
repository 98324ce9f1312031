//! ONNX's products, normalisations and losses.

use tracewright::prelude::*;

use super::case::{Node, stashed};

super::mappings! { |n|
    "MatMul" => n.x().matmul(n.input(1)),
    "Einsum" => Tensor::einsum(n.text("equation", ""), n.all_inputs()),
    "Gemm" => gemm(n),
    "Softmax" => along_axis(n, |x, axis| x.softmax(axis)),
    "LogSoftmax" => along_axis(n, |x, axis| x.log_softmax(axis)),
    many "LayerNormalization" => layer_norm(n),
    "RMSNormalization" => rms_norm(n),
    "GroupNormalization" => group_norm(n),
    "NegativeLogLikelihoodLoss" => likelihood_loss(n, &stashed(n.x())),
    many "SoftmaxCrossEntropyLoss" => vec![likelihood_loss(n, &stashed(n.x()).log_softmax(1)), n.x().log_softmax(1)],
}

fn gemm(n: &Node) -> Tensor {
    let factor = |position, flag| match stashed(n.input(position)) {
        x if n.flag(flag, false) && x.rank() > 1 => x.matrix_transpose(),
        x => x,
    };
    let scaled = |x: Tensor, name| match n.float(name, 1.0) {
        1.0 => x,
        scale if x.dtype().is_float() => x * scale,
        scale => (x.cast(DType::F64) * scale).cast(x.dtype()),
    };
    let product = scaled(factor(0, "transA").matmul(factor(1, "transB")), "alpha");
    match n.optional(2) {
        Some(bias) if n.float("beta", 1.0) != 0.0 => product + scaled(stashed(bias), "beta"),
        _ => product,
    }
    .cast(n.x().dtype())
}

/// Before opset 13, the op ran over all the axes from `axis` on.
fn along_axis(n: &Node, op: fn(&Tensor, usize) -> Tensor) -> Tensor {
    if n.case.opset >= 13 {
        return op(n.x(), n.axis(-1));
    }
    let shape = n.x().shape();
    op(&n.x().reshape((-1, shape[n.axis(1)..].iter().product::<usize>())), 1).reshape(shape)
}

fn normalized_axes(n: &Node) -> Vec<usize> {
    (n.axis(-1)..n.x().rank()).collect()
}

fn epsilon(n: &Node) -> f64 {
    n.float("epsilon", 1e-5)
}

fn layer_norm(n: &Node) -> Vec<Tensor> {
    let (x, axes) = (stashed(n.x()), normalized_axes(n));
    let mut y = x.standardize(&axes, epsilon(n)).cast(n.x().dtype()) * n.input(1);
    if let Some(bias) = n.optional(2) {
        y += bias;
    }
    vec![y, x.mean(keep(&axes)).cast(DType::F32), (x.var(keep(&axes)) + epsilon(n)).rsqrt().cast(DType::F32)]
}

fn rms_norm(n: &Node) -> Tensor {
    let (x, scale) = (stashed(n.x()), n.input(1));
    (&x * (x.square().mean(keep(normalized_axes(n))) + epsilon(n)).rsqrt()).cast(scale.dtype()) * scale
}

fn group_norm(n: &Node) -> Tensor {
    let x = n.x();
    let y = x.reshape((x.dim(0), n.int("num_groups", 1), -1)).standardize(-1, epsilon(n));
    // Scale and bias were by group before opset 21, and are by channel since.
    let y = y.reshape((x.dim(0), n.input(1).size(), -1));
    (y * n.input(1).expand_dims(-1) + n.input(2).expand_dims(-1)).reshape(x.shape())
}

fn likelihood_loss(n: &Node, log_probabilities: &Tensor) -> Tensor {
    let labels = n.input(1).cast(DType::I64);
    let counted =
        n.ints("ignore_index").map_or(Tensor::ones(labels.shape(), DType::Bool), |ignored| labels.ne(ignored[0]));
    let labels = counted.select(&labels, 0);
    let picked = log_probabilities.take_along_axis(&labels.expand_dims(1), 1).squeeze(1);
    let weights = counted.select(n.optional(2).map_or(picked.ones_like(), |weights| stashed(weights).i(&labels)), 0);
    let losses = counted.select(-picked * &weights, 0);
    match n.text("reduction", "mean") {
        "none" => losses,
        "sum" => losses.sum(..),
        _ => losses.sum(..) / weights.sum(..),
    }
    .cast(n.x().dtype())
}
