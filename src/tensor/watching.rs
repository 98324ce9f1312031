//! Finding what a closure captures, while its ops go on as they would have.

use std::cell::RefCell;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::frames::{Frame, Kind};
use super::{Tensor, bind, mode};
use crate::base::{Location, OrRaise, Result};
use crate::ir::{Builder, Op};
use crate::ops::{Id, Reshape};
use crate::transforms::{chosen, differentiable_inputs};

/// Keeps a graph of the ops on traced tensors. Other tensors have no derivatives.
#[derive(Default)]
pub(super) struct Watcher {
    builder: Builder,
    /// By address, which holding the tensor keeps from being reused.
    values: RefCell<FxHashMap<usize, (Tensor, Id)>>,
    inputs: RefCell<Vec<Tensor>>,
}

/// Runs `body` on `args`, and gives the other traced tensors that its results have a derivative with respect to. A body
/// that ignores an argument and captures the same tensor is taken to mean the argument.
#[track_caller]
pub(crate) fn differentiable_captures(args: &[Tensor], body: impl FnOnce(Vec<Tensor>) -> Vec<Tensor>) -> Vec<Tensor> {
    // New handles tell a use as an argument from a use as a capture.
    let renamed = |arg: &Tensor| if arg.is_traced() { bind(&Reshape(arg.shape().into()), &[arg]) } else { arg.clone() };
    let given: Vec<Tensor> = args.iter().map(renamed).collect();
    let frame = Frame::new(Kind::Watch(Watcher::default()));
    let Kind::Watch(watcher) = &frame.kind else { unreachable!("made above") };
    let outputs: Vec<Id> =
        mode::within(frame.clone(), false, || body(given.clone())).iter().map(|output| watcher.value(output)).collect();
    let inputs = watcher.inputs.take();
    let is_used = |given: &Tensor| inputs.iter().any(|input| input.is(given));
    let is_argument =
        |input: &Tensor| args.iter().zip(&given).any(|(arg, given)| input.is(if is_used(given) { given } else { arg }));
    let is_candidate = |input: &Tensor| input.is_traced() && input.dtype().is_inexact() && !is_argument(input);
    let candidates: Vec<bool> = inputs.iter().map(is_candidate).collect();
    if !candidates.contains(&true) {
        return Vec::new();
    }
    chosen(&inputs, &differentiable_inputs(&watcher.builder.finish(outputs), &candidates).or_raise())
}

impl Watcher {
    /// Notes that `op` gave `results`.
    pub fn note(&self, op: Op, args: &[&Tensor], results: &[Tensor], at: Location) -> Result<()> {
        if results.iter().any(Tensor::is_traced) {
            let ids = self.builder.push(op, args.iter().map(|arg| self.value(arg)).collect(), at)?;
            for (result, id) in results.iter().zip(ids) {
                self.values.borrow_mut().entry(Arc::as_ptr(&result.0).addr()).or_insert((result.clone(), id));
            }
        }
        Ok(())
    }

    fn value(&self, tensor: &Tensor) -> Id {
        let input = || {
            self.inputs.borrow_mut().push(tensor.clone());
            (tensor.clone(), self.builder.input(tensor.ty().clone()))
        };
        self.values.borrow_mut().entry(Arc::as_ptr(&tensor.0).addr()).or_insert_with(input).1
    }
}
