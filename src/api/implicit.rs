//! Differentiating the solution of an equation through the equation, instead of through the solver.

use std::cell::Cell;
use std::panic::Location;

use super::control::apply;
use super::jacobian::unit_vectors;
use super::like::{check_like, types_of};
use super::{custom_jvp, jvp, vjp, vmap};
use crate::base::{OrRaise, misuse, raise};
use crate::ir::{Form, replay};
use crate::ops::Underivable;
use crate::tensor::{Level, Mode, Recording, Tensor, TensorGroup, bind, record};

/// `solve(&map, b)`, which must give the `x` with `map(x) = b`, for a linear `map`.
///
/// Its derivatives, with respect to `b` and to what `map` captures, each take one more solve; the solver's own steps are
/// never differentiated. For gradients `solve` is given the transpose of `map`, so it must reach the matrix through its
/// first argument. Under a transform or in a trace, neither closure can read values.
///
/// ```
/// use tracewright::prelude::*;
///
/// let richardson = |map: &dyn Fn(&Tensor) -> Tensor, b: &Tensor| fori_loop(0..60, |_, x| &x + (b - map(&x)) * 0.3, b.clone());
/// let b = Tensor::from([1f64, 2.0]);
/// let total = |scale: &Tensor| custom_linear_solve(|x| x * scale, &b, richardson).sum(..);
/// assert!((grad(total, &Tensor::from(2f64)).item::<f64>()? + 0.75).abs() < 1e-12);
/// # Ok::<(), tracewright::Error>(())
/// ```
#[track_caller]
pub fn custom_linear_solve<X: TensorGroup>(
    map: impl Fn(&X) -> X,
    b: &X,
    solve: impl Fn(&dyn Fn(&X) -> X, &X) -> X,
) -> X {
    const OP: &str = "custom_linear_solve";
    expect_floats(OP, b);
    let types = types_of(b);
    let like_b = |what: &str, result: X| {
        check_like(&format!("{OP}: the result of {what} is not like `b`"), &result, b, &types).or_raise();
        result
    };
    let map = |x: &X| like_b("the map", map(x));
    let solve = |map: &dyn Fn(&X) -> X, b: &X| like_b("the solver", solve(map, b));
    if Mode::current().depth == 0 {
        return solve(&map, b);
    }
    let is_used = Cell::new(false);
    let transposed = |y: &X| {
        is_used.set(true);
        vjp(map, &y.map_tensors(Tensor::zeros_like)).1.call(y)
    };
    let solve_transposed = |b: &X| {
        let x = solve(&transposed, b);
        let why = "custom_linear_solve: the solver never calls the map that it is given, so it cannot solve the transposed system";
        let remedy = "reach the matrix only through the solver's first argument";
        if is_used.get() { x } else { b.map_tensors(|b| bind(&Underivable { ty: b.ty().clone(), why, remedy }, &[b])) }
    };
    let bodies: [&dyn Fn(&X) -> X; 4] = [&|b| solve(&map, b), &map, &solve_transposed, &transposed];
    let mut recordings = Vec::new();
    for body in bodies {
        recordings.push(record("`custom_linear_solve`", &types, |x| body(&b.with_tensors(x)).tensors()));
    }
    let (bodies, captures) = Recording::share_captures(recordings).or_raise();
    b.with_tensors(apply(&Form::LinearSolve { unknowns: types.len() }.with(bodies), b.tensors(), captures))
}

/// `root`, with the derivatives that keep `residual(root)` zero as what `residual` captures changes.
///
/// However `root` was found, that is not differentiated. Each derivative solves a dense system with a row for each of its
/// elements: for many, use [`custom_root_with`], or [`vmap`] if they are independent. `residual` cannot read values.
///
/// ```
/// use tracewright::prelude::*;
///
/// let square_root = |a: &Tensor| {
///     let newton = fori_loop(0..20, |_, x: Tensor| (&x + a / &x) / 2, a.clone());
///     custom_root(|x| x.square() - a, &newton)
/// };
/// assert_eq!(grad(square_root, &Tensor::from(4f64)).item::<f64>()?, 0.25);
/// # Ok::<(), tracewright::Error>(())
/// ```
#[track_caller]
pub fn custom_root<X: TensorGroup>(residual: impl FnOnce(&X) -> X, root: &X) -> X {
    custom_root_with(residual, root, solve_densely)
}

/// [`custom_root`] with a solver for the linear systems, as [`custom_linear_solve`] takes one.
#[track_caller]
pub fn custom_root_with<X: TensorGroup>(
    residual: impl FnOnce(&X) -> X,
    root: &X,
    solve: impl Fn(&dyn Fn(&X) -> X, &X) -> X,
) -> X {
    expect_floats("custom_root", root);
    if Mode::current().depth == 0 {
        return root.clone();
    }
    let types = types_of(root);
    let mut result = None;
    let Recording { graph, captures } =
        record("the residual of `custom_root`", &types, |x| result.insert(residual(&root.with_tensors(x))).tensors());
    check_like("custom_root: the residual is not like the root", &result.expect("the body ran"), root, &types)
        .or_raise();
    let root = root.map_tensors(Tensor::stop_gradient);
    if !captures.iter().any(|capture| capture.dtype().is_inexact()) {
        return root;
    }
    let at = Location::caller();
    let residual = |x: &X, parameters: &[Tensor]| {
        let results = replay(&graph, &Level::innermost(), [&x.tensors(), parameters].concat());
        x.with_tensors(results.map_err(|error| error.at(at)).or_raise())
    };
    let rule = |parameters: &Vec<Tensor>, root: &X, changes: &Vec<Tensor>| {
        let shift = jvp(|parameters| residual(root, parameters), parameters, changes).1;
        let slope = |step: &X| jvp(|x| residual(x, parameters), root, step).1;
        custom_linear_solve(slope, &shift.map_tensors(|shift| -shift), solve)
    };
    custom_jvp(|_| root, rule, &captures)
}

/// Writes `map` out as a matrix.
fn solve_densely<X: TensorGroup>(map: &dyn Fn(&X) -> X, b: &X) -> X {
    let flat = |x: &X| Tensor::concat(x.tensors().iter().map(Tensor::flatten).collect::<Vec<_>>(), 0);
    let columns = vmap(|unit| flat(&map(&b.with_tensors(unit.clone()))), &unit_vectors(&b.tensors()));
    let solution = columns.matrix_transpose().solve(flat(b));
    let mut end = 0;
    b.map_tensors(|part| {
        end += part.size();
        solution.i(end - part.size()..end).reshape(part.shape())
    })
}

#[track_caller]
fn expect_floats(op: &str, unknowns: &impl TensorGroup) {
    let tensors = unknowns.tensors();
    if let Some(other) = tensors.iter().find(|tensor| !tensor.dtype().is_inexact()) {
        raise(misuse!("{op}: cannot solve for {}", other.ty()).help("convert it to a float type with `cast`"));
    }
    if tensors.is_empty() {
        raise(
            misuse!("{op}: there is no tensor to solve for").help("make a plain number a tensor with `Tensor::from`"),
        );
    }
}
