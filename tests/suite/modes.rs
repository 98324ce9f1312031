//! Checking one computation against known values in every mode.

use tracewright::prelude::*;

use crate::compare::numbers;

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
                && found.iter().zip(*expected).all(|(a, b)| a == b || (a - b).abs() / (1.0 + b.abs()) <= 1e-6);
            assert!(close, "{mode}, result {index}: {found:?} is not {expected:?}");
        }
    }
}

/// Checks `f` of `inputs` to a relative `tolerance`: eagerly, lazily, traced, and batched until it is large enough for
/// the native kernels. An expectation of one number stands for every element. Zeros and infinities must be exact.
#[track_caller]
pub fn assert_at_every_size(inputs: &[Tensor], f: fn(&[Tensor]) -> Vec<Tensor>, expected: &[&[f64]], tolerance: f64) {
    let (inputs, whole) = (inputs.to_vec(), move |inputs: Vec<Tensor>| f(&inputs));
    let lanes = (4096 / inputs[0].size()).max(2);
    let stacked = inputs.map_tensors(|x| Tensor::stack(vec![x; lanes], 0));
    let batched = move |stacked: Vec<Tensor>| vmap(|inputs: &Vec<Tensor>| f(inputs), &stacked);
    let pending = lazy(|| f(&inputs));
    barrier().unwrap();
    let modes = [
        ("eager", f(&inputs)),
        ("lazy", pending),
        ("traced", jit(whole).call(inputs)),
        ("batched", batched(stacked.clone())),
        ("batched and traced", jit(batched).call(stacked)),
    ];
    let close = |(a, b): (&f64, &f64)| a == b || (a / b - 1.0).abs() <= tolerance || (a.is_nan() && b.is_nan());
    for (mode, results) in modes {
        assert_eq!(results.len(), expected.len());
        for (index, (found, expected)) in results.iter().map(numbers).zip(expected).enumerate() {
            let agree = found.len() % expected.len() == 0 && found.iter().zip(expected.iter().cycle()).all(close);
            assert!(agree, "{mode}, result {index}: {:?} is not {expected:?}", &found[..found.len().min(12)]);
        }
    }
}

#[test]
fn without_kernels_only_programs_of_emitted_code_are_native() {
    crate::support::in_own_process(&[("TRACEWRIGHT_KERNELS", "0")], || {
        type Function = fn(Tensor) -> Tensor;
        let cases: [(Function, usize, bool); 7] = [
            (|x| (x * 2.0).tanh().sum(1), 256, true),
            (|x| x.standardize(-1, 1e-5).softmax(-1), 256, true),
            (|x| (x * 2.0).tanh(), 32, false),
            (|x| x.matmul(&x).tanh(), 256, false),
            (|x| x.transpose(), 256, false),
            (|x| fori_loop(0..3, |_, x| x.tanh(), x), 256, true),
            (|x| fori_loop(0..300, |_, x| x.tanh(), x), 16, false),
        ];
        for (number, (function, side, is_native)) in cases.into_iter().enumerate() {
            let x = Key::new(0).uniform([side, side], DType::F32);
            let before = stats().native_executions;
            let traced = jit(function).call(x.clone());
            assert_eq!(stats().native_executions > before, is_native, "case {number}");
            for result in [traced, lazy(|| function(x.clone()))] {
                crate::compare::assert_all_close(&format!("case {number}"), &[result], &[function(x.clone())], 1e-4);
            }
        }
    });
}
