//! Matrix products.

use tracewright::prelude::*;

use crate::call::{Call, stashed};

super::table! { |n|
    "Det" 1 => n.x().det(),
    "Einsum" 1 [equation] => Tensor::einsum(n.text("equation", ""), n.tensors()?),
    "Gemm" 2 [alpha beta transA transB] => gemm(n),
    "MatMul" 2 => n.x().matmul(n.input(1)),
}

fn gemm(n: &Call) -> Tensor {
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
