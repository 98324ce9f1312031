//! Reverse mode through loops whose length only a run can tell.

use tracewright::prelude::*;

use crate::compare::{assert_all_close, numbers, plain_and_optimised};

fn swing(angle: &Tensor, rate: &Tensor) -> Tensor {
    angle + (angle * rate).sin() * 0.01
}

fn swung(steps: &Tensor, (angle, rate): &(Tensor, Tensor)) -> Tensor {
    let start = (steps.zeros_like(), angle.clone());
    while_loop(|(taken, _)| taken.lt(steps), |(taken, angle)| (taken + 1, swing(&angle, rate)), start).1.sum(..)
}

fn swung_by_scan(steps: usize, (angle, rate): &(Tensor, Tensor)) -> Tensor {
    fori_loop(0..steps, |_, angle| swing(&angle, rate), angle.clone()).sum(..)
}

#[test]
fn any_number_of_steps_is_undone_by_one_program() {
    plain_and_optimised(|| {
        // The larger carry leaves room for the fewest checkpoints.
        for (len, lengths) in [(2, &[0, 1, 2, 128, 129, 130, 9000][..]), (20_000, &[7, 8, 9, 10, 50])] {
            let x = (Tensor::linspace(0.1, 1.0, len, DType::F64), Tensor::from(0.7f64));
            let traced = jit(|(steps, x): (Tensor, (Tensor, Tensor))| grad(|x| swung(&steps, x), &x));
            for &steps in lengths {
                let expected = jit(move |x: (Tensor, Tensor)| grad(|x| swung_by_scan(steps, x), &x)).call(x.clone());
                let found = traced.call((Tensor::from(steps as i64), x.clone()));
                assert_all_close(&format!("{steps} steps"), &found.tensors(), &expected.tensors(), 1e-10);
            }
            assert_eq!(traced.stats().traces, 1);
        }
    });
}

#[test]
fn batched_loops_of_different_lengths_have_two_derivatives() {
    let x = (Tensor::from([0.3f64, 0.9]), Tensor::from(0.7f64));
    let curvature = |f: &dyn Fn(&(Tensor, Tensor)) -> Tensor| grad(|x| grad(f, x).1.square(), &x).tensors();
    let lengths = [0, 5, 2];
    let batched = || vmap(|steps| curvature(&|x| swung(steps, x)), &Tensor::from(lengths.map(|steps| steps as i32)));
    for found in [batched(), lazy(batched)] {
        for (entry, steps) in lengths.into_iter().enumerate() {
            let expected = curvature(&|x| swung_by_scan(steps, x));
            assert_all_close(&format!("{steps} steps"), &found.map_tensors(|x| x.i(entry)), &expected, 1e-12);
        }
    }
}

#[test]
fn an_error_that_only_ends_the_loop_adds_no_nan() {
    // The last error is the root of zero, whose slope is infinite.
    fn root(a: &Tensor) -> Tensor {
        let refine = |(x, _): (Tensor, Tensor)| {
            let next = (&x + a / &x) / 2;
            (next.clone(), (next - x).square().sqrt())
        };
        while_loop(|(_, error)| error.gt(0), refine, (a.clone(), a.ones_like())).0
    }
    let a = Tensor::from(4f64);
    for slope in [grad(root, &a), jit(|a: Tensor| grad(root, &a)).call(a.clone()), jacobian(root, &a)] {
        assert_eq!(numbers(&slope), [0.25]);
    }
}

#[test]
fn a_backward_rule_around_a_loop_has_second_derivatives() {
    fn root(a: &Tensor) -> Tensor {
        let newton = |a: &Tensor| {
            let x = while_loop(|x: &Tensor| (x.square() - a).abs().gt(1e-14), |x| (&x + a / &x) / 2, a.clone());
            (x.clone(), x)
        };
        custom_vjp(newton, |x, dy| dy / (x * 2), a)
    }
    let a = Tensor::from(4f64);
    let both = |a: Tensor| vec![grad(|a| grad(root, a), &a), hessian(root, &a)];
    for found in [both(a.clone()), jit(both).call(a)] {
        assert_all_close("curvature", &found, &vec![Tensor::from(-1f64 / 32.0); 2], 1e-10);
    }
}
