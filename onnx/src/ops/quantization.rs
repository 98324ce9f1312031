//! Between floats and scaled integers, and products of those.

use tracewright::Result;
use tracewright::prelude::*;

use super::window::{convolved, with_bias};
use crate::call::{Call, along, stashed};
use crate::ensure;

super::table! { |n|
    "QuantizeLinear" 2 [axis block_size output_dtype precision saturate] => quantize(n)?,
    "DequantizeLinear" 2 [axis block_size output_dtype] => dequantize(n)?,
    "DynamicQuantizeLinear" 1 => quantize_dynamically(n.x()),
    "MatMulInteger" 2 => product([n.x(), n.input(1)], [n.optional(2), n.optional(3)]),
    "QLinearMatMul" 8 => requantized(n, &product([n.x(), n.input(3)], [n.optional(2), n.optional(5)]), by_row(n.input(1)), n.input(4).clone())?,
    "ConvInteger" 2 [auto_pad dilations group kernel_shape pads strides] => convolution(n, n.input(1), [n.optional(2), n.optional(3)])?,
    "QLinearConv" 8 [auto_pad dilations group kernel_shape pads strides] => {
        let sums = with_bias(convolution(n, n.input(3), [n.optional(2), n.optional(5)])?, n.optional(8));
        requantized(n, &sums, n.input(1).clone(), along(n.input(4), 1, sums.rank()))?
    },
}

/// A scale or a zero point, for the whole tensor, each entry of an axis, or each block along it.
fn spread(n: &Call, parameter: &Tensor) -> Result<Tensor> {
    if parameter.size() == 1 {
        return Ok(parameter.reshape(()));
    }
    let axis = n.axis(1)?;
    if n.int("block_size", 0) == 0 {
        return Ok(along(parameter, axis, n.x().rank()));
    }
    Ok(parameter.repeat(n.count("block_size", 0)?.min(n.x().dim(axis)), axis).take(..n.x().dim(axis), axis))
}

/// `steps` rounded, moved by `zero`, and saturated as its dtype.
fn saturated(steps: &Tensor, zero: &Tensor) -> Result<Tensor> {
    ensure!(zero.dtype().is_integer(), "it cannot quantize to {}", zero.dtype());
    let steps = stashed(steps);
    Ok((steps.round() + zero.cast(steps.dtype())).cast(zero.dtype()))
}

fn quantize(n: &Call) -> Result<Tensor> {
    let dtype = n.dtype("output_dtype")?.unwrap_or(DType::U8);
    let zero = n.optional(2).map_or_else(|| Ok(Tensor::zeros([], dtype)), |zero| spread(n, zero))?;
    let precision = n.dtype("precision")?.unwrap_or(n.input(1).dtype());
    saturated(&(n.x().cast(precision) / spread(n, n.input(1))?.cast(precision)), &zero)
}

fn dequantize(n: &Call) -> Result<Tensor> {
    let scale = stashed(&spread(n, n.input(1))?);
    let mut steps = n.x().cast(scale.dtype());
    if let Some(zero) = n.optional(2) {
        steps -= spread(n, zero)?.cast(scale.dtype());
    }
    Ok((steps * scale).cast(n.dtype("output_dtype")?.unwrap_or(n.input(1).dtype())))
}

fn quantize_dynamically(x: &Tensor) -> Vec<Tensor> {
    let least = x.min(..).minimum(0);
    let span = x.max(..).maximum(0) - &least;
    let scale = span.eq(0).select(1, span / 255);
    let zero = (-least / &scale).clip(0, 255).round();
    vec![((x / &scale).round() + &zero).cast(DType::U8), scale, zero.cast(DType::U8)]
}

/// A left factor's parameter, which has one entry, or one for each row.
fn by_row(parameter: &Tensor) -> Tensor {
    if parameter.rank() == 1 && parameter.size() > 1 { parameter.expand_dims(1) } else { parameter.clone() }
}

/// Bytes less their zero point.
fn centred(x: &Tensor, zero: Option<Tensor>) -> Tensor {
    zero.map_or(x.cast(DType::I16), |zero| x.cast(DType::I16) - zero.cast(DType::I16))
}

/// The right factor is usually a weight, and is read as it is stored.
fn product([a, b]: [&Tensor; 2], [a_zero, b_zero]: [Option<&Tensor>; 2]) -> Tensor {
    let a = centred(a, a_zero.map(by_row));
    let sums = a.matmul_as(b, DType::I32);
    let Some(b_zero) = b_zero else { return sums };
    let rows = a.cast(DType::I32).sum(-1);
    sums - if b.rank() > 1 { rows.expand_dims(-1) } else { rows } * b_zero.cast(DType::I32)
}

fn convolution(n: &Call, kernel: &Tensor, [x_zero, kernel_zero]: [Option<&Tensor>; 2]) -> Result<Tensor> {
    let kernel = centred(kernel, kernel_zero.map(|zero| along(zero, 0, kernel.rank())));
    convolved(n, &centred(n.x(), x_zero.cloned()).cast(DType::I32), &kernel.cast(DType::I32))
}

/// The result of a `QLinear` op, from its exact `sums` and the scales of its factors.
fn requantized(n: &Call, sums: &Tensor, first: Tensor, second: Tensor) -> Result<Tensor> {
    saturated(&(sums.cast(DType::F32) * (stashed(&first) * stashed(&second) / stashed(n.input(6)))), n.input(7))
}
