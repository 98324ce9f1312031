//! The workloads' inputs, as `race/common.py` defines them.

use tracewright::prelude::*;

/// Values in `[-scale, scale]` that any language can reproduce.
pub fn fill(tag: usize, scale: f64, shape: &[usize]) -> Tensor {
    let value =
        |i: usize| ((((i * i % 65521 * 31 + i * 37 + tag * 101) % 2003) as f64 - 1001.0) / 1001.0 * scale) as f32;
    Tensor::from_vec((0..shape.iter().product()).map(value).collect(), shape)
}

pub fn labels(count: usize) -> Tensor {
    Tensor::from_vec((0..count as i32).map(|i| i * 7 % 10).collect(), [count])
}

/// Weight, bias, weight, bias, ... for consecutive layer sizes.
pub fn dense(sizes: &[usize]) -> Vec<Tensor> {
    let layer =
        |(k, pair): (usize, &[usize])| [fill(10 + k, (pair[0] as f64).powf(-0.5), pair), fill(20 + k, 0.1, &pair[1..])];
    sizes.windows(2).enumerate().flat_map(layer).collect()
}

/// For each block: qkv, attention output, feed-forward up, feed-forward down.
pub fn blocks(count: usize, d: usize) -> Vec<Tensor> {
    let shapes = [[d, 3 * d], [d, d], [d, 4 * d], [4 * d, d]].repeat(count);
    shapes.iter().enumerate().map(|(k, shape)| fill(30 + k, (shape[0] as f64).powf(-0.5), shape)).collect()
}
