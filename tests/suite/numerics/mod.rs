//! Complex numbers, Fourier transforms and linear algebra.

mod complex;
mod factors;
mod fourier;
mod solving;

use tracewright::prelude::*;

use crate::compare::{as_real, assert_all_close};
use crate::recorded::{Function, in_every_mode, recorded};

fn recorded_complex(name: &str) -> Tensor {
    let parts = recorded(name).reshape([-1, 2]);
    Tensor::complex(parts.i((.., 0)), parts.i((.., 1)))
}

/// In every mode, the results of `f` must be those recorded under the `names`, after a `prefix`.
#[track_caller]
fn assert_as_recorded(f: Function, inputs: Vec<Tensor>, prefix: &str, names: &str, tolerance: f64) {
    for (mode, results) in in_every_mode(f, &inputs, &inputs.map_tensors(|x| x * 0.5)) {
        assert_eq!(results.len(), names.split_whitespace().count());
        for (result, name) in results.iter().zip(names.split_whitespace()) {
            let found = as_real(result).flatten().cast(DType::F64);
            assert_all_close(
                &format!("{mode} {prefix}{name}"),
                &[found],
                &[recorded(&format!("{prefix}{name}"))],
                tolerance,
            );
        }
    }
}

/// Normal numbers of any inexact dtype.
fn random(seed: u64, shape: &[usize], dtype: DType) -> Tensor {
    let [real, imag] = Key::new(seed).split().map(|key| key.normal(shape, DType::F64));
    if dtype.is_complex() { Tensor::complex(real, imag) } else { real }.cast(dtype)
}

/// `f` eagerly, which is on our kernels, and as StableHLO if the process has those turned off.
fn eager_and_traced(f: fn(&Tensor) -> Vec<Tensor>, x: &Tensor) -> [Vec<Tensor>; 2] {
    [f(x), jit(move |x: Tensor| f(&x)).call(x.clone())]
}

#[track_caller]
fn assert_near(what: &str, found: &Tensor, expected: &Tensor, tolerance: f64) {
    assert_all_close(what, std::slice::from_ref(found), &[expected.broadcast_to(found.shape())], tolerance);
}
