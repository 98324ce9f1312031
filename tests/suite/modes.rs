//! Checking one computation against known values in every mode.

use tracewright::prelude::*;

pub fn vector<const N: usize>(values: [f32; N]) -> Tensor {
    Tensor::from(values)
}

pub fn matrix<const M: usize, const N: usize>(values: [[f32; N]; M]) -> Tensor {
    Tensor::from(values)
}

/// Runs `f` eagerly, traced and lazily, and compares the elements of each result.
#[track_caller]
pub fn assert_in_every_mode(f: impl Fn() -> Vec<Tensor> + Clone + Send + Sync + 'static, expected: &[&[f64]]) {
    let (eager, pending, traced) = (f(), lazy(&f), f.clone());
    barrier().unwrap();
    for (mode, results) in [("eager", eager), ("lazy", pending), ("traced", jit(move |()| traced()).call(()))] {
        assert_eq!(results.len(), expected.len());
        for (index, (result, expected)) in results.iter().zip(expected).enumerate() {
            let found = result.cast(DType::F64).to_vec::<f64>().unwrap();
            let close = found.len() == expected.len()
                && found.iter().zip(*expected).all(|(a, b)| (a - b).abs() <= 1e-6 * (1.0 + b.abs()));
            assert!(close, "{mode}, result {index}: {found:?} is not {expected:?}");
        }
    }
}
