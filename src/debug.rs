//! Seeing inside compiled functions, and checking their values.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::api::like::{check_like, types_of};
use crate::base::{Array, Error, ErrorKind, Result, catch, panic_text};
use crate::ir::refs;
use crate::ops::{Complaint, HostCall};
use crate::tensor::group::template;
use crate::tensor::methods::check::Kind;
use crate::tensor::{Mode, Tensor, TensorGroup, bind_all, isolated};

/// Prints `label` and the tensors of `value` to standard output each time this point is reached, also in compiled code.
/// Prints and host calls happen in the order they are written.
#[track_caller]
pub fn print(label: &str, value: &impl TensorGroup) {
    let label = label.to_owned();
    let print = move |value| match TensorGroup::named_tensors(&value).as_slice() {
        [] => println!("{label}"),
        tensors => tensors
            .iter()
            .for_each(|(path, tensor)| println!("{label}{}{path}: {tensor}", if path.is_empty() { "" } else { "." })),
    };
    host_call(print, value, &());
}

/// Calls `f` on the host, with the values of `x`, each time this point is reached, also in compiled code. Its result
/// must have the structure, shapes and dtypes of `like`. If it panics, the call that ran it fails with an error.
/// Traced functions that it calls from compiled code run op by op.
///
/// It has no derivative unless [`custom_vjp`](crate::custom_vjp) gives it one, and under `vmap` it is called for each entry.
#[track_caller]
pub fn host_call<X: TensorGroup, Y: TensorGroup>(f: impl Fn(X) -> Y + Send + Sync + 'static, x: &X, like: &Y) -> Y {
    let input = template(x);
    let output = template(like);
    let types = types_of(like);
    let call = HostCall::new(types.clone(), move |args: &[Array]| {
        let x = input.with_tensors(args.iter().cloned().map(Tensor::from_array));
        let panicked = |payload: Box<_>| {
            Error::new(ErrorKind::Execution, format!("host_call: the closure panicked: {}", panic_text(&*payload)))
        };
        let y = catch_unwind(AssertUnwindSafe(|| isolated(|| f(x)))).map_err(panicked)?;
        check_like("host_call: the closure's result is not like `like`", &y, &output, &types)?;
        y.tensors().iter().map(Tensor::to_array).collect()
    });
    like.with_tensors(bind_all(&call, &refs(&x.tensors())))
}

/// Fails with `message` unless every element of `predicate`, a `Bool` tensor, is true.
///
/// Eagerly it fails at once, and in a traced function the call fails, leaving `&mut` arguments as they were. In
/// [`lazy`](crate::lazy) it reads the predicate. It is silent in a branch that is not taken, also under `vmap`.
///
/// ```
/// use tracewright::prelude::*;
///
/// let root = jit(|x: Tensor| {
///     tracewright::debug::assert(&x.ge(0.0), "x has a negative entry");
///     x.sqrt()
/// });
/// let error = root.try_call(Tensor::from([4f32, -1.0])).unwrap_err();
/// assert!(error.to_string().starts_with("assertion failed: x has a negative entry"));
/// ```
#[track_caller]
pub fn assert(predicate: &Tensor, message: impl Display) {
    Kind::Bool.expect("assert", predicate);
    predicate.checked(1..=1, || Complaint::Assertion(message.to_string()));
}

/// Runs `f`, with traced functions run op by op, and fails at the first op that makes a NaN from operands that have none.
/// The error names the op and its source line. `TRACEWRIGHT_CHECK_NANS` does this for a whole program.
///
/// ```
/// use tracewright::prelude::*;
///
/// let f = jit(|x: Tensor| (x - 2.0).log().sum(..));
/// let error = tracewright::debug::check_nans(|| f.call(Tensor::from([1f32, 3.0]))).unwrap_err();
/// assert!(error.to_string().starts_with("log: made a NaN"));
/// ```
pub fn check_nans<R>(f: impl FnOnce() -> R) -> Result<R> {
    catch(|| Mode { check_nans: true, ..Mode::current() }.scope(f))
}
