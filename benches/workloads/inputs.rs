//! The workloads' inputs, as `race/common.py` defines them.

use tracewright::prelude::*;

pub fn fill(tag: usize, scale: f64, shape: &[usize]) -> Tensor {
    Tensor::from_vec(super::values::fill(tag, scale, shape), shape)
}

pub fn fill_f64(tag: usize, scale: f64, shape: &[usize]) -> Tensor {
    fill(tag, scale, shape).cast(DType::F64)
}

pub fn indices(tag: usize, below: usize, shape: &[usize]) -> Tensor {
    Tensor::from_vec(super::values::scrambled(tag, shape).map(|n| (n % below) as i32).collect(), shape)
}

/// Up to a million values in `[0, 1)` without ties, which each side would break in its own way.
pub fn distinct(tag: usize, shape: &[usize]) -> Tensor {
    // Cubing permutes the residues of a prime that is 2 modulo 3.
    const PRIME: usize = 1_000_037;
    let residues = (0..shape.iter().product()).map(|i: usize| (i * 7919 + tag) % PRIME);
    Tensor::from_vec(residues.map(|i| ((i * i % PRIME * i % PRIME) as f64 / PRIME as f64) as f32).collect(), shape)
}

pub fn random_key() -> Tensor {
    Key::new(7).tensor().clone()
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
