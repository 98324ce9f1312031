//! The numbers that fill the workloads' inputs.

/// Values in `[-scale, scale]` that any language can reproduce.
pub fn fill(tag: usize, scale: f64, shape: &[usize]) -> Vec<f32> {
    let value = |i: usize| (((i * i % 65521 * 31 + i * 37 + tag * 101) % 2003) as f64 - 1001.0) / 1001.0 * scale;
    (0..shape.iter().product()).map(|i| value(i) as f32).collect()
}
