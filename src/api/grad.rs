//! Derivatives of functions of groups.

use std::any::type_name;
use std::panic::Location;

use super::like::check_like;
use crate::base::{OrRaise, Result, Scalar, TensorType, misuse, raise};
use crate::tensor::group::template;
use crate::tensor::{Level, Taped, Tensor, TensorGroup, with_tangents, with_tape};
use crate::transforms::{Derivative, Dual, transpose};

/// The gradient of `f`, which gives a float scalar, at `x`. What `f` captures is held constant, and tensors of `x` that
/// are not floats get zeros. It is an error if `x` holds no float tensor.
///
/// ```
/// use tracewright::prelude::*;
///
/// let slope = grad(|x| x.square().sum(..), &Tensor::from([1f32, 2.0]));
/// assert_eq!(slope.to_vec::<f32>()?, [2.0, 4.0]);
/// # Ok::<(), tracewright::Error>(())
/// ```
#[track_caller]
pub fn grad<X: TensorGroup>(f: impl FnOnce(&X) -> Tensor, x: &X) -> X {
    value_and_grad(f, x).1
}

/// `f(x)` and its gradient. If `f` gives `(loss, aux)`, the result is `((loss, aux), gradient)`; if it gives a
/// `Result`, so does this.
#[track_caller]
pub fn value_and_grad<X: TensorGroup, O: Objective>(f: impl FnOnce(&X) -> O, x: &X) -> O::WithGradient<X> {
    let mut failure = None;
    let (value, pullback) = forward_pass("grad", |x| f(x).into_value().map_err(|error| failure = Some(error)).ok(), x);
    let Some(value) = value else { return O::finish(Err(failure.expect("there is a value or an error"))) };
    let loss = value.tensors().swap_remove(0);
    if !loss.shape().is_empty() || !loss.dtype().is_float() {
        let error = misuse!("grad: the function gives {}, but must give one float", loss.ty());
        raise(error.help("reduce it with `sum` or `mean`, or use `vjp` or `jacobian`"));
    }
    let gradient = pullback.gradient(vec![Tensor::literal(Scalar::Int(1), loss.dtype())]);
    O::finish(Ok((value, gradient)))
}

/// What a function given to [`value_and_grad`] can return: a loss, `(loss, aux)`, or a `Result` of either.
pub trait Objective: sealed::Objective {
    /// What `value_and_grad` returns.
    type WithGradient<X>;

    #[doc(hidden)]
    fn finish<X>(outcome: Result<(Self::Value, X)>) -> Self::WithGradient<X>;
}

mod sealed {
    pub trait Objective {
        /// A group whose first tensor is the loss.
        type Value: crate::tensor::TensorGroup;
        fn into_value(self) -> crate::base::Result<Self::Value>;
    }

    pub trait Loss: crate::tensor::TensorGroup {}
    impl Loss for crate::tensor::Tensor {}
    impl<Aux: crate::tensor::TensorGroup> Loss for (crate::tensor::Tensor, Aux) {}
}

macro_rules! objectives {
    ($(impl<$($Aux:ident)?> $Value:ty;)*) => {$(
        impl<$($Aux: TensorGroup)?> sealed::Objective for $Value {
            type Value = Self;
            fn into_value(self) -> Result<Self> {
                Ok(self)
            }
        }

        impl<$($Aux: TensorGroup)?> Objective for $Value {
            type WithGradient<X> = (Self, X);
            fn finish<X>(outcome: Result<(Self, X)>) -> (Self, X) {
                outcome.or_raise()
            }
        }
    )*};
}
objectives! { impl<> Tensor; impl<Aux> (Tensor, Aux); }

impl<V: sealed::Loss> sealed::Objective for Result<V> {
    type Value = V;
    fn into_value(self) -> Self {
        self
    }
}

impl<V: sealed::Loss> Objective for Result<V> {
    type WithGradient<X> = Result<(V, X)>;
    fn finish<X>(outcome: Result<(V, X)>) -> Result<(V, X)> {
        outcome
    }
}

/// `f(x)`, and the function that takes a cotangent of that back to one of `x`.
#[track_caller]
pub fn vjp<X: TensorGroup, Y: TensorGroup>(f: impl FnOnce(&X) -> Y, x: &X) -> (Y, Pullback<X, Y>) {
    forward_pass("vjp", f, x)
}

/// `vjp`, for the transform of this `name`.
#[track_caller]
pub(super) fn forward_pass<X: TensorGroup, Y: TensorGroup>(
    name: &str,
    f: impl FnOnce(&X) -> Y,
    x: &X,
) -> (Y, Pullback<X, Y>) {
    let inputs = differentiable(name, x);
    let mut y = None;
    let input_types = inputs.iter().map(|input| input.ty().clone()).collect();
    let (outputs, taped) = with_tape(inputs, |inputs| y.insert(f(&x.with_tensors(inputs))).tensors());
    let output_types = outputs.iter().map(|output| output.ty().clone()).collect();
    let y = y.expect("the body ran").with_tensors(outputs);
    let pullback = Pullback { x: template(x), y: template(&y), input_types, output_types, taped };
    (y, pullback)
}

/// The backward pass of a function, from [`vjp`]. It holds the values of the forward pass that it needs.
#[derive(Clone)]
pub struct Pullback<X, Y> {
    x: X,
    y: Y,
    input_types: Vec<TensorType>,
    output_types: Vec<TensorType>,
    pub(super) taped: Taped,
}

impl<X: TensorGroup, Y: TensorGroup> Pullback<X, Y> {
    /// The cotangent of the function's argument, given `dy`, that of its result.
    #[track_caller]
    pub fn call(&self, dy: &Y) -> X {
        check_like("vjp: the cotangent is not like the result", dy, &self.y, &self.output_types).or_raise();
        self.clone().gradient(dy.tensors())
    }

    /// From the cotangents of the first results; those of the rest are zero.
    #[track_caller]
    fn gradient(self, cotangents: Vec<Tensor>) -> X {
        let Taped { linear, residuals, active } = self.taped;
        let cotangents =
            cotangents.into_iter().zip(active).filter_map(|(cotangent, active)| active.then_some(cotangent));
        let mut shares =
            transpose(&linear, &Level::innermost(), residuals, cotangents, Location::caller()).or_raise().into_iter();
        let mut gradients = Vec::new();
        for ty in &self.input_types {
            gradients.push(
                or_zeros(if ty.dtype.is_inexact() { shares.next().flatten() } else { None }, ty).placed(&ty.placement),
            );
        }
        self.x.with_tensors(gradients)
    }
}

impl<X, Y> std::fmt::Debug for Pullback<X, Y> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Pullback({:?} -> {:?})", self.output_types, self.input_types)
    }
}

/// `f(x)`, and its derivative in the direction `dx`, by forward mode.
#[track_caller]
pub fn jvp<X: TensorGroup, Y: TensorGroup>(f: impl FnOnce(&X) -> Y, x: &X, dx: &X) -> (Y, Y) {
    let inputs = differentiable("jvp", x);
    let mut y = None;
    let types: Vec<TensorType> = inputs.iter().map(|input| input.ty().clone()).collect();
    check_like("jvp: the tangent is not like the argument", dx, x, &types).or_raise();
    let dual = |(primal, tangent): (Tensor, Tensor)| Dual {
        tangent: primal.dtype().is_inexact().then(|| Derivative::certain(tangent)),
        primal,
    };
    let outputs = with_tangents(inputs.into_iter().zip(dx.tensors()).map(dual).collect(), |inputs| {
        y.insert(f(&x.with_tensors(inputs))).tensors()
    });
    let y = y.expect("the body ran");
    let mut primals = Vec::new();
    let mut tangents = Vec::new();
    for Dual { primal, tangent } in outputs {
        tangents.push(or_zeros(tangent.map(|tangent| tangent.value), primal.ty()).placed(&primal.ty().placement));
        primals.push(primal);
    }
    (y.with_tensors(primals), y.with_tensors(tangents))
}

/// The tensors of `x`, of which some must be floats.
#[track_caller]
pub(super) fn differentiable<X: TensorGroup>(name: &str, x: &X) -> Vec<Tensor> {
    let tensors = x.tensors();
    match tensors.first() {
        _ if tensors.iter().any(|tensor| tensor.dtype().is_inexact()) => tensors,
        Some(first) => raise(
            misuse!("{name}: cannot differentiate with respect to {}", first.ty())
                .help("convert it to a float type with `cast`"),
        ),
        None => raise(
            misuse!("{name}: cannot differentiate with respect to `{}`, which holds no tensor", type_name::<X>())
                .help("a plain number is a static value; make it a tensor with `Tensor::from`"),
        ),
    }
}

#[track_caller]
fn or_zeros(tangent: Option<Tensor>, ty: &TensorType) -> Tensor {
    match tangent {
        Some(tangent) => tangent,
        None => Tensor::filled(Scalar::Int(0), ty.dtype, &ty.shape),
    }
}
