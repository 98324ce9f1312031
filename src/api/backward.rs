//! Changing how a function's backward pass is computed.

use super::control::apply;
use super::like::{check_like, types_of};
use crate::base::OrRaise;
use crate::ir::Form;
use crate::tensor::{Mode, Recording, TensorGroup, record};

/// The `y` of `forward(x)`, which gives `(y, saved)`, with `backward(&saved, &dy)` as its rule for gradients.
///
/// `backward` is traced, so it cannot read values. Forward mode uses its transpose.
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
    let (y, saved) = forward(x);
    if Mode::current().depth == 0 {
        return y;
    }
    let (given, mut dx) = ((saved.clone(), y.clone()), None);
    let Recording { graph, captures } = record(&types_of(&given), |tensors| {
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
    let (ys, xs, saved) = (y.tensors(), x.tensors(), saved.tensors());
    let mut inputs = graph.inputs().to_vec();
    inputs[saved.len()..].rotate_left(ys.len());
    let op = Form::CustomVjp { outputs: ys.len(), inputs: xs.len() }
        .with([graph.extract_with_effects(&inputs, graph.outputs())]);
    y.with_tensors(apply(&op, [ys, xs, saved].concat(), captures))
}

/// `f(x)`, whose intermediate values are not kept for the backward pass but computed again there. This trades time for
/// memory. `f` is traced, so it cannot read values.
#[track_caller]
pub fn checkpoint<X: TensorGroup, Y: TensorGroup>(f: impl FnOnce(&X) -> Y, x: &X) -> Y {
    if Mode::current().depth == 0 {
        return f(x);
    }
    let mut y = None;
    let Recording { graph, captures } = record(&types_of(x), |tensors| y.insert(f(&x.with_tensors(tensors))).tensors());
    y.expect("the body ran").with_tensors(apply(&Form::Checkpoint.with([graph]), x.tensors(), captures))
}
