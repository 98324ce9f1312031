//! Reaching the programs of traced functions by rehearsing calls of them, in which nothing is computed.

use std::cell::RefCell;
use std::sync::Arc;

use super::argument::Argument;
use super::ending::{Ending, tensors};
use crate::base::{OnDrop, Result, catch, misuse};
use crate::ir::refs;
use crate::tensor::{self, Lowered, Mode, Tensor, TensorGroup, record};

struct Rehearsal {
    within: &'static str,
    /// How many frames are open where its closure runs. A call further in is a part of another's trace.
    depth: u16,
    called: Vec<Rehearsed>,
}

/// A call's program, and its arguments.
struct Rehearsed(Arc<Ending>, Vec<Tensor>);

thread_local! {
    static REHEARSAL: RefCell<Option<Rehearsal>> = const { RefCell::new(None) };
}

/// Compiles ahead of time the traced functions that `calls` calls, for the arguments that it passes.
///
/// The closure is only traced: the tensors that its ops would make are never computed or allocated, and `&mut` arguments
/// are left as they are. A function that reads values cannot be compiled without them.
///
/// ```
/// use tracewright::prelude::*;
///
/// #[trace]
/// fn square(x: &Tensor) -> Tensor {
///     x.matmul(x)
/// }
///
/// tracewright::compile_for(|| square(&Tensor::zeros([64, 64], DType::F32)))?;
/// assert_no_compiles(|| square(&Tensor::ones([64, 64], DType::F32)));
/// # Ok::<(), tracewright::Error>(())
/// ```
pub fn compile_for<R>(calls: impl FnOnce() -> R) -> Result<()> {
    rehearse("`compile_for`", calls)?
        .iter()
        .try_for_each(|Rehearsed(ending, args)| ending.callable().compile(&refs(args)))
}

/// The program of the last traced function that `call` calls, to show its IR and StableHLO. The closure is only traced, as
/// in [`compile_for`].
///
/// ```
/// use tracewright::prelude::*;
///
/// #[trace]
/// fn square(x: &Tensor) -> Tensor {
///     x.matmul(x)
/// }
///
/// let x = Tensor::ones([8, 8], DType::F32);
/// assert!(tracewright::lower(|| square(&x))?.stablehlo().contains("dot_general"));
/// # Ok::<(), tracewright::Error>(())
/// ```
pub fn lower<R>(call: impl FnOnce() -> R) -> Result<Lowered> {
    rehearse("`lower`", call)?.pop().expect("a rehearsal has a call").0.callable().lower()
}

fn rehearse<R>(within: &'static str, calls: impl FnOnce() -> R) -> Result<Vec<Rehearsed>> {
    let rehearsal = Rehearsal { within, depth: Mode::current().depth + 1, called: Vec::new() };
    let mut outer = REHEARSAL.replace(Some(rehearsal));
    let _restore = OnDrop(|| REHEARSAL.set(outer.take()));
    catch(|| {
        record(within, &[], |_| {
            drop(calls());
            Vec::new()
        })
    })?;
    let Rehearsal { called, .. } = REHEARSAL.take().expect("it was set above");
    if called.is_empty() {
        let help = "call a `#[trace]` function or a `Jit` in it, outside any transform, with arguments that it accepts";
        return Err(misuse!("the closure of {within} completed no call of a traced function").help(help));
    }
    Ok(called)
}

/// What is being rehearsed, if a call made now is one of its own.
pub(super) fn purpose() -> Option<&'static str> {
    let is_own = |rehearsal: &&Rehearsal| rehearsal.depth == Mode::current().depth;
    REHEARSAL.with_borrow(|rehearsal| rehearsal.as_ref().filter(is_own).map(|rehearsal| rehearsal.within))
}

/// Notes a call, and gives stand-ins for its output.
#[track_caller]
pub(super) fn note<A: Argument, O: TensorGroup>(ending: Arc<Ending>, arguments: &A) -> Result<O> {
    let args = tensors(arguments);
    let results = ending.callable().call(&mut tensor::Argument::all_shared(&args))?;
    let output = ending.output::<A, O>(&mut results.into_iter());
    let call = Rehearsed(ending, args.into_iter().cloned().collect());
    REHEARSAL.with_borrow_mut(|rehearsal| rehearsal.as_mut().expect("it has a purpose").called.push(call));
    Ok(output)
}
