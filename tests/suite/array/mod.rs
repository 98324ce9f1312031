//! The array library. Most tests are tables of expressions and their values, which run in every mode.

#![allow(clippy::approx_constant, reason = "expected values are written as NumPy prints them")]
#![allow(clippy::reversed_empty_ranges, reason = "negative bounds count from the end")]

mod arranging;
mod behaviours;
mod elementwise;
mod misuse;
mod printing;
mod reductions;

use tracewright::prelude::*;

const INF: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

/// What the expressions of a table can name.
#[derive(Clone, TensorGroup)]
struct Inputs {
    x: Tensor,
    y: Tensor,
    /// Between 0 and 1.
    p: Tensor,
    m: Tensor,
    t: Tensor,
    /// Special values, sorted.
    s: Tensor,
    /// Numerators and denominators of every pair of signs.
    n: Tensor,
    d: Tensor,
    /// Indices into an axis of size 3.
    i: Tensor,
}

fn inputs() -> Inputs {
    Inputs {
        x: Tensor::from([[0.5f32, -1.25, 2.75], [-3.4, 1.6, 0.2]]),
        y: Tensor::from([1.5f32, -0.7, 2.2]),
        p: Tensor::from([0.1f32, 0.45, 0.8]),
        m: Tensor::from([[2f32, -1., 0.3], [0.6, 4., -2.5], [1.1, -0.9, 3.]]),
        t: Tensor::arange(12, DType::F32).reshape([2, 2, 3]),
        s: Tensor::from([-INF, -200., -0., 0., 200., INF, NAN]).cast(DType::F32),
        n: Tensor::from([7, -7, 4, -4, 0, 7]),
        d: Tensor::from([2, 2, -3, -3, 5, -7]),
        i: Tensor::from([2i64, 0, -1, 0]),
    }
}

#[derive(Clone)]
struct Case {
    text: &'static str,
    run: fn(&Inputs) -> Tensor,
    want: Tensor,
}

/// Rows of `expression => dtype [shape] [values];`, after the names of the inputs that they use.
macro_rules! cases {
    ($names:tt $($expression:expr => $dtype:ident $shape:tt [$($value:expr),*];)*) => {
        &[$($crate::array::Case {
            text: stringify!($expression),
            run: |inputs| {
                cases!(@name inputs $names);
                $expression
            },
            want: Tensor::from_vec::<f64>(vec![$(f64::from($value)),*], $shape).cast(DType::$dtype),
        }),*]
    };
    (@name $inputs:ident { $($name:ident),* }) => {
        #[allow(unused_variables)]
        let $crate::array::Inputs { $($name,)* .. } = $inputs;
    };
}
use cases;

fn values(x: &Tensor) -> Vec<f64> {
    x.cast(DType::F64).to_vec().unwrap()
}

#[track_caller]
fn assert_close(got: &Tensor, want: &Tensor, context: &str) {
    let tolerance = if want.dtype().is_float() { 2e-5 } else { 0.0 };
    let close = |(a, b): (f64, f64)| {
        a == b || (a.is_nan() && b.is_nan()) || (b.is_finite() && (a - b).abs() <= tolerance * (b.abs() + 0.05))
    };
    let same_type = (got.dtype(), got.shape()) == (want.dtype(), want.shape());
    assert!(
        same_type && values(got).into_iter().zip(values(want)).all(close),
        "{context}: got\n{got:?}\nwanted\n{want:?}"
    );
}

fn run_all(cases: &[Case], inputs: &Inputs) -> Vec<Tensor> {
    cases.iter().map(|case| (case.run)(inputs)).collect()
}

/// Checks the values eagerly, in one compiled program, and under `vmap`.
fn check_values(cases: &[Case]) {
    let owned = cases.to_vec();
    let stacked = inputs().map_tensors(|x| Tensor::stack([&x.ones_like(), x], 0));
    let modes = [
        ("eager", run_all(cases, &inputs())),
        ("traced", jit(move |inputs: Inputs| run_all(&owned, &inputs)).call(inputs())),
        ("batched", vmap(|inputs| run_all(cases, inputs), &stacked).map_tensors(|x| x.i(1))),
    ];
    for (mode, results) in modes {
        for (case, got) in cases.iter().zip(&results) {
            assert_close(got, &case.want, &format!("{mode} {}", case.text));
        }
    }
}

/// Checks the values, and each gradient in `F64` against a central difference along one direction.
fn check_smooth(cases: &[Case]) {
    check_values(cases);
    let Inputs { x, y, p, m, t, .. } = inputs();
    let point = [x, y, p, m, t].map(|x| x.cast(DType::F64));
    let uneven = |x: &Tensor| (Tensor::arange(x.size(), DType::F64) * 1.7 + x.size()).sin().reshape(x.shape());
    for case in cases {
        let loss = |point: &[Tensor; 5]| {
            let [x, y, p, m, t] = point.clone();
            let result = (case.run)(&Inputs { x, y, p, m, t, ..inputs() });
            (uneven(&result) * result).sum(..)
        };
        let step = 1e-6;
        let moved = |step: f64| loss(&point.map_tensors(|x| x + uneven(x) * step));
        let slope = grad(loss, &point).iter().fold(Tensor::from(0f64), |sum, g| sum + (g * uneven(g)).sum(..));
        assert_close(&slope, &((moved(step) - moved(-step)) / (2.0 * step)), &format!("gradient of {}", case.text));
    }
}
