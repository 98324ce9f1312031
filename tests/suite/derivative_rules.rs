//! Rules for tangents, roots and linear solves, and the choice of mode for a Jacobian.

use std::cell::Cell;

use tracewright::prelude::*;

use crate::compare::{assert_all_close, numbers};
use crate::support::message;

type Function = fn(&Tensor) -> Tensor;

/// The value, then derivatives of the first and second order in each mix of modes, eagerly and compiled.
fn derivatives(f: Function, x: &Tensor) -> Vec<Tensor> {
    let all = move |x: Tensor| {
        let total = |x: &Tensor| f(x).sin().sum(..);
        let along = |x: &Tensor| jvp(total, x, &x.ones_like()).1;
        let twice_reversed = grad(|x| grad(total, x).square().sum(..), &x);
        let batched = vmap(|x| grad(total, x), &Tensor::stack([&x, &(&x * 1.5)], 0));
        vec![f(&x), jacobian(f, &x), along(&x), grad(along, &x), hessian(total, &x), twice_reversed, batched]
    };
    [all(x.clone()), jit(all).call(x.clone())].concat()
}

#[track_caller]
fn assert_alike(f: Function, plain: Function) {
    let x = Tensor::from([0.6f64, 1.3]);
    assert_all_close("derivatives", &derivatives(f, &x), &derivatives(plain, &x), 1e-9);
}

#[test]
fn a_rule_for_tangents_may_use_the_result() {
    assert_alike(|x| custom_jvp(|x| x.stop_gradient().exp(), |_, y, dx| dx * y, x), Tensor::exp);
}

#[test]
fn a_rule_for_tangents_replaces_the_derivative() {
    let rounded = |x: &Tensor| custom_jvp(Tensor::round, |_, _, dx| dx * 3, x);
    let x = Tensor::from(1.4f32);
    assert_eq!([grad(rounded, &x), jvp(rounded, &x, &x.ones_like()).1].map(|slope| numbers(&slope)[0]), [3.0; 2]);
}

#[test]
fn a_root_is_differentiated_through_its_equation() {
    fn coupled(p: &Tensor) -> Tensor {
        let root = (p.i(0).sqrt(), p.i(1) / p.i(0).sqrt());
        let (a, b) = custom_root(|(a, b)| (a.square() - p.i(0), a * b - p.i(1)), &root);
        Tensor::stack([a, b], 0)
    }
    assert_alike(coupled, |p| Tensor::stack([p.i(0).sqrt(), p.i(1) / p.i(0).sqrt()], 0));
}

#[test]
fn an_iterative_solve_is_differentiated_through_its_matrix() {
    fn matrix(p: &Tensor) -> Tensor {
        Tensor::from([[4f64, 1.0], [-0.5, 3.0]]) + p.outer(p.sin()) * 0.2
    }
    fn relax(map: &dyn Fn(&Tensor) -> Tensor, b: &Tensor) -> Tensor {
        while_loop(|x| (b - map(x)).norm(..).gt(1e-14), |x| &x + (b - map(&x)) * 0.25, b.zeros_like())
    }
    let iterated: Function = |p| {
        let a = matrix(p);
        custom_linear_solve(|x| a.matmul(x), &p.cos(), relax)
    };
    assert_alike(iterated, |p| matrix(p).solve(p.cos()));
}

#[test]
fn what_a_rule_cannot_cover_is_an_error() {
    let x = Tensor::from(2f32);
    let captured = |c: &Tensor| custom_jvp(|x| x * c, |_, _, dx| dx.clone(), &x);
    assert!(message(|| grad(captured, &x)).contains("captures a value"));
    assert!(message(|| jvp(captured, &x, &x)).contains("captures a value"));
    let curved = |x: &Tensor| custom_jvp(Tensor::sin, |_, _, dx| dx.expand_dims(0), x);
    assert!(message(|| grad(curved, &x)).contains("not like the function's"));
    let blind = |a: &Tensor| custom_linear_solve(|x| x * a, &x, |_, b| b / a);
    assert!(message(|| grad(blind, &x)).contains("never calls the map"));
    assert!(message(|| custom_root(Tensor::clone, &Tensor::from(1))).contains("cannot solve for i32[]"));
}

#[test]
fn a_jacobian_is_taken_along_its_shorter_side() {
    // The other mode would need a unit matrix of 160 GB.
    const LONG: usize = 200_000;
    let times = Tensor::linspace(0.0, 1.0, LONG, DType::F32);
    let runs = Cell::new(0);
    let line = |p: &Tensor| {
        runs.set(runs.get() + 1);
        p.i(0) + p.i(1).square() * &times
    };
    let tall = jacobian(line, &Tensor::from([5f32, 3.0]));
    assert_all_close("tall", &[tall], &[Tensor::stack([times.ones_like(), &times * 6], 1)], 1e-6);
    assert_eq!(runs.get(), 1);
    let wide = jacobian(|x| Tensor::stack([x.sum(..), x.square().sum(..)], 0), &times);
    assert_all_close("wide", &[wide], &[Tensor::stack([times.ones_like(), &times * 2], 0)], 1e-6);
}
