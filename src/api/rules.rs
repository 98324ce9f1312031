//! Changing how a function's derivatives are computed.

use std::panic::Location;

use super::control::apply;
use super::like::{check_like, types_of};
use crate::base::OrRaise;
use crate::ir::{Form, Graph, Stage, refs, replay};
use crate::ops::Underivable;
use crate::tensor::{Mode, Recording, Tensor, TensorGroup, differentiable_captures, record};

/// The `y` of `forward(x)`, which gives `(y, saved)`, with `backward(&saved, &dy)` as its rule for gradients.
///
/// `backward` is traced, so it cannot read values. Forward mode uses its transpose. The rule covers only `x`, so a
/// derivative of `y` with respect to something that `forward` captures is an error.
///
/// ```
/// use tracewright::prelude::*;
///
/// let clipped = |x: &Tensor| custom_vjp(|x| (x.clone(), ()), |_, dy| dy.clip(-1.0, 1.0), x);
/// assert_eq!(grad(|x| clipped(x) * 5.0, &Tensor::from(2f32)).item::<f32>()?, 1.0);
/// # Ok::<(), tracewright::Error>(())
/// ```
#[track_caller]
pub fn custom_vjp<X: TensorGroup, Y: TensorGroup, Saved: TensorGroup>(
    forward: impl FnOnce(&X) -> (Y, Saved),
    backward: impl FnOnce(&Saved, &Y) -> X,
    x: &X,
) -> Y {
    if Mode::current().depth == 0 {
        return forward(x).0;
    }
    let mut results = None;
    let uncovered =
        differentiable_captures(&x.tensors(), |args| results.insert(forward(&x.with_tensors(args))).0.tensors());
    let (y, saved) = results.expect("the body ran");
    let given = (saved.clone(), y.clone());
    let mut dx = None;
    let Recording { graph, captures } = record("the backward rule of `custom_vjp`", &types_of(&given), |tensors| {
        let (saved, dy) = given.with_tensors(tensors);
        dx.insert(backward(&saved, &dy)).tensors()
    });
    check_like(
        "custom_vjp: the backward rule's result is not like the argument",
        &dx.expect("the body ran"),
        x,
        &types_of(x),
    )
    .or_raise();
    let ys = y.tensors();
    let xs = x.tensors();
    let saved = saved.tensors();
    let mut types = graph.input_types();
    types[saved.len()..].rotate_left(ys.len());
    let at = Location::caller();
    let rule = Graph::build([types_of(&uncovered), types].concat(), |builder, inputs| {
        let (captured, inputs) = inputs.split_at(uncovered.len());
        let mut args = inputs.to_vec();
        args[saved.len()..].rotate_right(ys.len());
        let mut shares = replay(&graph, builder, args)?;
        // Whether a capture needs a gradient may be known only later, if this is in a trace.
        for capture in captured {
            let why =
                "custom_vjp: the forward function captures a value that needs a gradient, and the rule gives it none";
            let remedy =
                "pass the value in `x` and give its gradient in the rule, or hold it constant with `stop_gradient`";
            let refusal = Underivable { ty: builder.ty(capture), why, remedy };
            // It takes the capture too, so that a second derivative is refused as well.
            let operands = [&inputs[inputs.len() - ys.len()..], &[*capture]].concat();
            shares.extend(builder.primitive(&refusal, &refs(&operands), at)?);
        }
        Ok(shares)
    });
    let form = Form::CustomVjp { outputs: ys.len(), inputs: xs.len() + uncovered.len(), batch_axes: 0 };
    y.with_tensors(apply(
        &form.with([rule.or_raise().pruned()]),
        [ys, xs, uncovered.clone(), uncovered, saved].concat(),
        captures,
    ))
}

/// `y = f(x)`, with `rule(x, y, dx)` as its tangent in the direction `dx`.
///
/// The rule must be linear in `dx`. Reverse mode uses its transpose, and higher derivatives differentiate it; `f` is never
/// differentiated. The rule is traced, so it cannot read values. It covers only `x`, so a derivative of `y` with respect to
/// something that `f` captures is an error.
///
/// ```
/// use tracewright::prelude::*;
///
/// let softplus = |x: &Tensor| custom_jvp(|x| x.exp().log1p(), |x, _, dx| dx * x.sigmoid(), x);
/// assert_eq!(grad(softplus, &Tensor::from(100f32)).item::<f32>()?, 1.0);
/// # Ok::<(), tracewright::Error>(())
/// ```
#[track_caller]
pub fn custom_jvp<X: TensorGroup, Y: TensorGroup>(
    f: impl FnOnce(&X) -> Y,
    rule: impl FnOnce(&X, &Y, &X) -> Y,
    x: &X,
) -> Y {
    if Mode::current().depth == 0 {
        return f(x);
    }
    let mut y = None;
    let uncovered = differentiable_captures(&x.tensors(), |args| {
        y.insert(f(&x.with_tensors(args.iter().map(Tensor::stop_gradient)))).tensors()
    });
    let y = y.expect("the body ran");
    let given = (y.clone(), x.clone(), x.clone());
    let mut dy = None;
    let Recording { graph, captures } = record("the rule of `custom_jvp`", &types_of(&given), |tensors| {
        let (y, x, dx) = given.with_tensors(tensors);
        dy.insert(rule(&x, &y, &dx)).tensors()
    });
    let dy = dy.expect("the body ran");
    check_like("custom_jvp: the rule's result is not like the function's", &dy, &y, &types_of(&y)).or_raise();

    let outputs = y.tensors().len();
    let covered = x.tensors().len();
    let inputs = covered + uncovered.len();
    let operands = [y.tensors(), x.tensors(), uncovered, captures].concat();
    let types = [types_of(&operands), types_of(&operands[outputs..outputs + inputs].to_vec())].concat();
    let at = Location::caller();
    let rule = Graph::build(types, |builder, args| {
        let (values, tangents) = args.split_at(operands.len());
        let (dx, unruled) = tangents.split_at(covered);
        let mut dy = replay(&graph, builder, [&values[..outputs + covered], dx, &values[outputs + inputs..]].concat())?;
        for tangent in dy.iter_mut().filter(|tangent| !unruled.is_empty() && builder.ty(tangent).dtype.is_inexact()) {
            let why = "custom_jvp: the function captures a value that needs a derivative, and the rule gives it none";
            let remedy = "pass the value in `x` and cover it in the rule, or hold it constant with `stop_gradient`";
            let refusal =
                builder.primitive(&Underivable { ty: builder.ty(tangent), why, remedy }, &refs(unruled), at)?;
            *tangent = builder.compute(&[tangent, &refusal[0]], at, |_, terms| terms[0] + terms[1]);
        }
        Ok(dy)
    });
    y.with_tensors(apply(&Form::CustomJvp { outputs, inputs }.with([rule.or_raise().pruned()]), operands, Vec::new()))
}

/// `f(x)`, whose intermediate values are not kept for the backward pass but computed again there. This trades time for
/// memory. `f` is traced, so it cannot read values.
#[track_caller]
pub fn checkpoint<X: TensorGroup, Y: TensorGroup>(f: impl FnOnce(&X) -> Y, x: &X) -> Y {
    if Mode::current().depth == 0 {
        return f(x);
    }
    let mut y = None;
    let Recording { graph, captures } =
        record("`checkpoint`", &types_of(x), |tensors| y.insert(f(&x.with_tensors(tensors))).tensors());
    y.expect("the body ran").with_tensors(apply(&Form::Checkpoint.with([graph]), x.tensors(), captures))
}
