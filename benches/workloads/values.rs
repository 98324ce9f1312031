//! The numbers that fill the workloads' inputs.

/// Whole numbers that any language can reproduce.
pub fn scrambled(tag: usize, shape: &[usize]) -> impl Iterator<Item = usize> {
    (0..shape.iter().product()).map(move |i: usize| i * i % 65521 * 31 + i * 37 + tag * 101)
}

/// Values in `[-scale, scale]`.
pub fn fill(tag: usize, scale: f64, shape: &[usize]) -> Vec<f32> {
    scrambled(tag, shape).map(|n| (((n % 2003) as f64 - 1001.0) / 1001.0 * scale) as f32).collect()
}
