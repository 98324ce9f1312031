//! Softmax and the norms.

use tracewright::Result;
use tracewright::prelude::*;

use super::{Op, op};
use crate::call::{Call, along, stashed};

super::table! { |n|
    "Hardmax" 1 [axis] => along_axis(n, |x, axis| x.argmax(axis).one_hot(x.dim(axis), x.dtype()).moveaxis(-1, axis))?,
    "LogSoftmax" 1 [axis] => along_axis(n, |x, axis| x.log_softmax(axis))?,
    "Softmax" 1 [axis] => along_axis(n, |x, axis| x.softmax(axis))?,

    "BatchNormalization" 5 [epsilon momentum spatial training_mode] => batch_norm(n)?,
    "GroupNormalization" 3 [epsilon num_groups stash_type] => group_norm(n, n.count("num_groups", 1)?),
    "InstanceNormalization" 3 [epsilon] => group_norm(n, n.x().dim(1)),
    "LayerNormalization" 2 [axis epsilon stash_type] => layer_norm(n)?,
    "LpNormalization" 1 [axis p] => unit_vectors(n)?,
    "LRN" 1 [alpha beta bias size] => local_response(n)?,
    "MeanVarianceNormalization" 1 [axes epsilon] => mean_variance(n),
    "RMSNormalization" 2 [axis epsilon stash_type] => rms_norm(n)?,
}

/// What is found of a layer norm that is spelled as small ops.
pub(crate) const STANDARDIZE: Op =
    op!(|n| "a layer norm ending at" 1 [] => n.x().standardize(n.ints("axes").unwrap_or_default(), epsilon(n)));

/// Before opset 13, the op ran over all the axes from `axis` on.
fn along_axis(n: &Call, op: fn(&Tensor, usize) -> Tensor) -> Result<Tensor> {
    let shape = n.x().shape();
    let axis = n.axis(if n.opset >= 13 { -1 } else { 1 })?;
    if n.opset >= 13 || axis == shape.len() - 1 {
        return Ok(op(n.x(), axis));
    }
    let matrix = [&shape[..axis], &shape[axis..]].map(|sizes| sizes.iter().product::<usize>());
    Ok(op(&n.x().reshape(matrix), 1).reshape(shape))
}

fn normalized_axes(n: &Call) -> Result<Vec<usize>> {
    Ok((n.axis(-1)?..n.x().rank()).collect())
}

fn epsilon(n: &Call) -> f64 {
    n.float("epsilon", 1e-5)
}

fn layer_norm(n: &Call) -> Result<Vec<Tensor>> {
    let x = stashed(n.x());
    let axes = normalized_axes(n)?;
    let scaled = x.standardize(&axes, epsilon(n)).cast(n.x().dtype()) * n.input(1);
    let mut results = vec![n.optional(2).map_or(scaled.clone(), |bias| scaled + bias)];
    if n.outputs.len() > 1 {
        results.extend([x.mean(keep(&axes)), (x.var(keep(&axes)) + epsilon(n)).rsqrt()].map(|x| x.cast(DType::F32)));
    }
    Ok(results)
}

fn rms_norm(n: &Call) -> Result<Tensor> {
    let x = stashed(n.x());
    let scale = n.input(1);
    Ok((&x * (x.square().mean(keep(normalized_axes(n)?)) + epsilon(n)).rsqrt()).cast(scale.dtype()) * scale)
}

fn group_norm(n: &Call, groups: usize) -> Tensor {
    let x = n.x();
    let y = x.reshape((x.dim(0), groups, -1)).standardize(-1, epsilon(n));
    // Scale and bias were by group before opset 21, and are by channel since.
    let y = y.reshape((x.dim(0), n.input(1).size(), -1));
    (y * n.input(1).expand_dims(-1) + n.input(2).expand_dims(-1)).reshape(x.shape())
}

fn batch_norm(n: &Call) -> Result<Vec<Tensor>> {
    crate::ensure!(n.flag("spatial", true), "statistics for each position, and not each channel, are not supported");
    let x = stashed(n.x());
    let [scale, bias, mut mean, mut variance] = [1, 2, 3, 4].map(|position| n.input(position).cast(x.dtype()));
    let mut running = Vec::new();
    if n.flag("training_mode", false) {
        let axes = Vec::from_iter((0..x.rank()).filter(|&axis| axis != 1));
        let momentum = n.float("momentum", 0.9);
        for (kept, found) in [(&mut mean, x.mean(&axes)), (&mut variance, x.var(&axes))] {
            running.push((&*kept * momentum + &found * (1.0 - momentum)).cast(n.input(3).dtype()));
            *kept = found;
        }
    }
    let [mean, factor, bias] =
        [mean, scale * (variance + epsilon(n)).rsqrt(), bias].map(|vector| along(&vector, 1, x.rank()));
    Ok([vec![((x - mean) * factor + bias).cast(n.x().dtype())], running].concat())
}

fn mean_variance(n: &Call) -> Tensor {
    let x = stashed(n.x());
    let axes = keep(n.ints("axes").unwrap_or(&[0, 2, 3]));
    ((&x - x.mean(axes)) / (x.std(axes) + n.float("epsilon", 1e-9))).cast(n.x().dtype())
}

fn unit_vectors(n: &Call) -> Result<Tensor> {
    let axis = keep(n.axis(-1)?);
    let length = if n.int("p", 2) == 1 { n.x().abs().sum(axis) } else { n.x().norm(axis) };
    Ok(n.x() / length.eq(0).select(1, &length))
}

fn local_response(n: &Call) -> Result<Tensor> {
    let x = stashed(n.x());
    let size = n.count("size", 0)?;
    let window =
        PoolOptions::new([size, 1]).stride(1).padding(Padding::Explicit(vec![((size - 1) / 2, size / 2), (0, 0)]));
    let mean_squares =
        x.square().reshape((x.dim(0), 1, x.dim(1), -1)).avg_pool(&window.count_include_pad(true)).reshape(x.shape());
    Ok((&x / (mean_squares * n.float("alpha", 1e-4) + n.float("bias", 1.0)).pow(n.float("beta", 0.75)))
        .cast(n.x().dtype()))
}
