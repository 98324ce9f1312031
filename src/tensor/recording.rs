//! Recording a closure's ops as a graph.

use std::cell::RefCell;
use std::sync::Arc;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::frames::{Frame, Kind, Role};
use super::{Tensor, mode};
use crate::base::{Location, OrRaise, Result, TensorType};
use crate::ir::{Builder, Graph, Op, Stage, Values, replay};
use crate::ops::{Id, Ids};

/// A graph whose inputs are the closure's arguments, and then the tensors from outside that it used.
pub(crate) struct Recording {
    pub graph: Graph,
    pub captures: Vec<Tensor>,
}

#[derive(Default)]
pub(super) struct Recorder {
    builder: Builder,
    /// By address, which holding the tensor keeps from being reused.
    captures: RefCell<IndexMap<usize, (Tensor, Id), FxBuildHasher>>,
}

/// Records what `body` does with tensors of these types.
#[track_caller]
pub(crate) fn record(inputs: &[TensorType], body: impl FnOnce(Vec<Tensor>) -> Vec<Tensor>) -> Recording {
    try_record(inputs, body).or_raise()
}

/// As `record`, but returns the error if the body read a traced tensor, or gave one that had escaped.
#[track_caller]
pub(crate) fn try_record(inputs: &[TensorType], body: impl FnOnce(Vec<Tensor>) -> Vec<Tensor>) -> Result<Recording> {
    let frame = Frame::new(Kind::Record(Recorder::default()));
    let at = std::panic::Location::caller();
    let Kind::Record(recorder) = &frame.kind else { unreachable!("made above") };
    let inputs =
        inputs.iter().map(|ty| frame.tensor(ty.clone(), Role::Node(recorder.builder.input(ty.clone())), at)).collect();
    let outputs = mode::within(frame.clone(), true, || body(inputs));
    if let Some(error) = frame.failed_read() {
        return Err(error.clone());
    }
    let outputs = outputs.iter().map(|output| recorder.value(&frame, output)).collect::<Result<Vec<_>>>()?;
    let captures = recorder.captures.take().into_values().map(|(tensor, _)| tensor).collect();
    Ok(Recording { graph: recorder.builder.finish(outputs), captures })
}

/// What `body` does with `f32` tensors of these shapes, with its captures written into the graph.
#[cfg(test)]
pub(crate) fn graph_of(shapes: &[&[usize]], body: impl FnOnce(&[Tensor]) -> Vec<Tensor>) -> Graph {
    let types = Vec::from_iter(shapes.iter().map(|shape| TensorType::new(crate::base::DType::F32, shape)));
    super::Promotions::default().close(&record(&types, |args| body(&args))).graph
}

impl Recorder {
    pub fn push(&self, frame: &Frame, op: Op, args: &[&Tensor], at: Location) -> Result<Values<Tensor>> {
        let args = args.iter().map(|arg| self.value(frame, arg)).collect::<Result<Ids>>()?;
        let results = self.builder.push(op, args, at)?;
        Ok(results.into_iter().map(|id| frame.tensor(self.builder.ty(&id), Role::Node(id), at)).collect())
    }

    fn value(&self, frame: &Frame, tensor: &Tensor) -> Result<Id> {
        if let Some(Role::Node(id)) = frame.role(tensor) {
            return Ok(*id);
        }
        tensor.check_open()?;
        let capture = || (tensor.clone(), self.builder.input(tensor.ty().clone()));
        Ok(self.captures.borrow_mut().entry(Arc::as_ptr(&tensor.0).addr()).or_insert_with(capture).1)
    }
}

impl Recording {
    /// Whether it used a tensor of an enclosing trace, which makes it good for this one call only.
    pub fn captures_traced(&self) -> bool {
        self.captures.iter().any(Tensor::is_traced)
    }

    /// Two graphs that both take the captures of both.
    pub fn share_captures(self, other: Self) -> Result<([Graph; 2], Vec<Tensor>)> {
        let mut captures = self.captures.clone();
        captures
            .extend(other.captures.iter().filter(|capture| !self.captures.iter().any(|own| own.is(capture))).cloned());
        let widen = |Self { graph, captures: own }: Self| {
            let mut types = graph.input_types();
            types.splice(types.len() - own.len().., captures.iter().map(|capture| capture.ty().clone()));
            Graph::build(types, |builder, inputs| {
                let (args, shared) = inputs.split_at(inputs.len() - captures.len());
                let own =
                    own.iter().filter_map(|own| Some(shared[captures.iter().position(|capture| capture.is(own))?]));
                replay(&graph, builder, args.iter().copied().chain(own))
            })
        };
        Ok(([widen(self)?, widen(other)?], captures))
    }
}
