//! The workloads' inputs, as `race/common.py` defines them.

use tracewright::prelude::*;

pub fn fill(tag: usize, scale: f64, shape: &[usize]) -> Tensor {
    Tensor::from_vec(super::values::fill(tag, scale, shape), shape)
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
