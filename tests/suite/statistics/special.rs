//! The normal, gamma and beta distribution functions.

use tracewright::prelude::*;

use super::{assert_derivative, assert_refused, assert_relative, in_every_mode, recorded};
use crate::compare::numbers;

/// The derivative of an elementwise `f`, by reverse mode.
fn slope(f: impl Fn(&Tensor) -> Tensor, x: &Tensor) -> Tensor {
    grad(|x| f(x).sum(..), x)
}

/// The columns of a table of points.
fn columns<const M: usize, const N: usize>(points: [[f64; N]; M]) -> [Tensor; N] {
    Tensor::from(points).unstack(1).try_into().unwrap()
}

#[track_caller]
fn assert_as_recorded(f: super::Function, inputs: &[&str], results: &[&str], tolerance: f64) {
    let inputs: Vec<Tensor> = inputs.iter().map(|name| recorded(name)).collect();
    for (mode, found) in in_every_mode(f, &inputs, &inputs.map_tensors(|x| x.flip(0))) {
        for (found, name) in found.iter().zip(results) {
            assert_relative(&format!("{mode} {name}"), found, &recorded(name), tolerance);
        }
    }
}

#[test]
fn the_normal_functions_give_what_scipy_gives() {
    let f: super::Function = |x| vec![x[0].ndtr(), x[0].log_ndtr(), x[1].ndtri()];
    assert_as_recorded(f, &["normal.x", "normal.p"], &["ndtr", "log_ndtr", "ndtri"], 3e-13);
}

#[test]
fn the_gamma_functions_give_what_scipy_gives() {
    let f: super::Function = |x| vec![x[0].gammainc(&x[1]), x[0].gammaincc(&x[1])];
    assert_as_recorded(f, &["gamma.a", "gamma.x"], &["gammainc", "gammaincc"], 1e-12);
}

#[test]
fn the_beta_function_gives_what_scipy_gives() {
    assert_as_recorded(|x| vec![x[0].betainc(&x[1], &x[2])], &["beta.a", "beta.b", "beta.x"], &["betainc"], 1e-11);
}

#[test]
fn narrow_floats_are_rounded_once() {
    for dtype in [DType::F32, DType::F16, DType::BF16] {
        let results = |x: &Tensor| [x.ndtr(), x.log_ndtr(), x.ndtri(), x.gammaincc(0.3), x.betainc(1e5, 1e-5)];
        let x = Tensor::from([0.125, 0.75]);
        for (narrow, wide) in results(&x.cast(dtype)).iter().zip(results(&x)) {
            assert_eq!((narrow.dtype(), numbers(narrow)), (dtype, numbers(&wide.cast(dtype))));
        }
    }
}

#[test]
fn the_normal_functions_have_two_derivatives() {
    let x = Tensor::from([-30.0, -20.0, -3.0, -0.1, 0.7, 2.0]);
    let far = Tensor::from([-1e4, -20.0, -3.0, 0.0, 2.0, 30.0]);
    let p = Tensor::from([1e-100, 1e-9, 0.02, 0.4, 0.99]);
    assert_derivative(Tensor::ndtr, &x, &x.full_like(1e-6), 1e-6);
    assert_derivative(|x| slope(Tensor::ndtr, x), &x, &x.full_like(1e-6), 1e-6);
    assert_derivative(Tensor::log_ndtr, &far, &x.full_like(1e-5), 1e-6);
    assert_derivative(|x| slope(Tensor::log_ndtr, x), &far, &x.full_like(1e-5), 1e-6);
    assert_derivative(Tensor::ndtri, &p, &(&p * 1e-6), 1e-6);
    assert_derivative(|p| slope(Tensor::ndtri, p), &p, &(&p * 1e-6), 1e-6);
    let extremes = Tensor::from([-1e200, -50.0, 50.0, f64::INFINITY]);
    assert_eq!(numbers(&slope(Tensor::ndtr, &extremes)), [0.0; 4]);
    assert_relative("log_ndtr", &slope(Tensor::log_ndtr, &extremes), &Tensor::from([1e200, 50.02, 0.0, 0.0]), 1e-6);
}

#[test]
fn the_gamma_functions_have_two_derivatives() {
    // Some are where one method hands over to another.
    let [a, x] =
        columns([[1e-8, 0.1], [0.5, 1.0], [1.0, 3.0], [10.0, 10.0], [4.0, 0.9], [3.0, 200.0], [1e8, 1.0001e8]]);
    let step = |x: &Tensor| x.minimum(x.sqrt()) * 1e-4;
    // A power of two is added to 1e8 without rounding.
    let [da, dx] = [&a, &x].map(|x| step(x).log2().floor().exp2());
    assert_derivative(|a| a.gammaincc(&x), &a, &da, 1e-6);
    assert_derivative(|x| a.gammaincc(x), &x, &dx, 1e-6);
    // At the tiny concentration, the slope changes by less than it is rounded.
    assert_derivative(|a| slope(|a| a.gammaincc(&x), a).i(1..), &a, &da, 1e-5);
    assert_derivative(|x| slope(|a| a.gammainc(x), &a), &x, &dx, 1e-5);
}

#[test]
fn the_beta_function_has_two_derivatives() {
    let points = [[1e-3, 3e-3, 0.3], [0.5, 2.0, 0.5], [2.0, 3.0, 0.1], [10.0, 1.0, 0.7], [3e4, 1e4, 0.74]];
    // Each of three copies moves one argument.
    let step = (Tensor::from(points) * Tensor::eye(3, DType::F64).expand_dims(1) * 1e-6).reshape([-1, 3]);
    let points = Tensor::from(points).tile([3, 1]);
    let f = |points: &Tensor| points.i((.., 0)).betainc(points.i((.., 1)), points.i((.., 2)));
    assert_derivative(f, &points, &step, 1e-5);
    assert_derivative(|points| slope(f, points), &points, &step, 1e-4);
}

#[test]
fn gradients_are_finite_at_extremes_and_ends() {
    let sizes = Tensor::from([1e-100, 1e-8, 1.0, 1e8, 1e100]);
    let a = sizes.reshape([5, 1, 1]);
    let b = sizes.reshape([5, 1]);
    let x = Tensor::from([0.0, 1e-100, 0.5, 1.0]);
    let total = |(a, b, x): &(Tensor, Tensor, Tensor)| a.betainc(b, x).sum(..) + a.gammainc(b * x).sum(..);
    for gradient in grad(total, &(a, b, x)).tensors() {
        assert!(gradient.isfinite().all(..).item::<bool>().unwrap(), "{gradient}");
    }
    let a = Tensor::from([0.5, 1.0, 2.0]);
    assert_eq!(numbers(&slope(|x| a.gammainc(x), &a.zeros_like())), [0.0, 1.0, 0.0]);
    assert_eq!(numbers(&slope(|x| a.betainc(3, x), &a.zeros_like())), [0.0, 3.0, 0.0]);
    assert_eq!(numbers(&slope(|x| Tensor::from(3.0).betainc(&a, x), &a.ones_like())), [0.0, 3.0, 0.0]);
}

#[test]
fn no_nan_is_made_on_the_way() {
    let x = Tensor::from([0.0, 1e-300, 0.5, 1.0]);
    let trips =
        || [x.ndtri().ndtr(), x.ndtri().log_ndtr().exp(), x.ones_like().betainc(1, &x), (&x + 1).gammainc(0) + &x];
    for found in tracewright::debug::check_nans(trips).unwrap() {
        assert_relative("a round trip", &found, &x, 1e-12);
    }
}

#[test]
fn bad_arguments_are_refused() {
    let x = Tensor::from([0.5f32, 0.6]);
    let whole = Tensor::from(1);
    assert_refused(|| whole.ndtr(), "ndtr: needs a float tensor");
    assert_refused(|| whole.log_ndtr(), "log_ndtr: needs a float tensor");
    assert_refused(|| whole.ndtri(), "ndtri: needs a float tensor");
    assert_refused(|| whole.gammainc(2), "gammainc: needs a float tensor");
    assert_refused(|| x.gammaincc(x.cast(DType::F64)), "gammaincc: f32[2] and f64[2] have different dtypes");
    assert_refused(|| x.betainc(1, Tensor::zeros([3], DType::F32)), "betainc: cannot broadcast f32[2] and f32[3]");
}
