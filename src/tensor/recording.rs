//! Recording a closure's ops as a graph.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::bind::AnyOp;
use super::frames::{Frame, Kind, Role};
use super::splitting::Splitter;
use super::{Level, Mode, Tensor, mode};
use crate::base::{Location, OrRaise, Result, TensorType};
use crate::ir::{Builder, Graph, Stage, Values, refs, replay};
use crate::ops::{Id, Ids};

/// A graph whose inputs are the closure's arguments, and then the tensors from outside that it used.
pub(crate) struct Recording {
    pub graph: Graph,
    pub captures: Vec<Tensor>,
}

/// Records one graph, or if it is `cut`, one after another. A tensor's id goes on counting from graph to graph.
pub(super) struct Recorder {
    pub reads: Reads,
    arguments: Vec<TensorType>,
    builder: Builder,
    /// How many values the earlier graphs had.
    earlier: Cell<u32>,
    /// The inputs that stand for results of earlier graphs, by the ids of those.
    carried: RefCell<IndexMap<Id, Id, FxBuildHasher>>,
    /// By address, which holding the tensor keeps from being reused.
    captures: RefCell<IndexMap<usize, (Tensor, Id), FxBuildHasher>>,
}

/// What becomes of a read of a recorded tensor.
pub(super) enum Reads {
    /// It is an error, which says that it was made in this.
    Refused(&'static str),
    Split(Box<Splitter>),
}

/// Records what `body` does with tensors of these types. It cannot read them, since it is `within` something that needs
/// one graph, such as "`vmap`".
#[track_caller]
pub(crate) fn record(
    within: &'static str,
    inputs: &[TensorType],
    body: impl FnOnce(Vec<Tensor>) -> Vec<Tensor>,
) -> Recording {
    try_record(within, inputs, body).or_raise()
}

/// As `record`, but returns the error if the body read a traced tensor, or gave one that had escaped.
#[track_caller]
pub(crate) fn try_record(
    within: &'static str,
    inputs: &[TensorType],
    body: impl FnOnce(Vec<Tensor>) -> Vec<Tensor>,
) -> Result<Recording> {
    let frame = Frame::new(Kind::Record(Recorder::new(inputs, Reads::Refused(within))));
    let Kind::Record(recorder) = &frame.kind else { unreachable!("made above") };
    Ok(recorder.cut(recorder.run(&frame, std::panic::Location::caller(), body)?).0)
}

/// What `body` does with `f32` tensors of these shapes, with its captures written into the graph.
#[cfg(test)]
pub(crate) fn graph_of(shapes: &[&[usize]], body: impl FnOnce(&[Tensor]) -> Vec<Tensor>) -> Graph {
    let types = Vec::from_iter(shapes.iter().map(|shape| TensorType::new(crate::base::DType::F32, shape)));
    super::Promotions::default().close(&record("a test", &types, |args| body(&args))).graph
}

impl Recorder {
    pub fn new(arguments: &[TensorType], reads: Reads) -> Self {
        let builder = Builder::default();
        builder.inputs(arguments.iter().cloned());
        let (earlier, carried, captures) = Default::default();
        Self { reads, arguments: arguments.to_vec(), builder, earlier, carried, captures }
    }

    /// Runs `body` in `frame`, which is this recorder's, and gives its results as values of the last graph.
    pub fn run(
        &self,
        frame: &Rc<Frame>,
        at: Location,
        body: impl FnOnce(Vec<Tensor>) -> Vec<Tensor>,
    ) -> Result<Vec<Id>> {
        let stand_in = |(ty, id): (&TensorType, u32)| frame.tensor(ty.clone(), Role::Node(Id(id)), at);
        let inputs = self.arguments.iter().zip(0..).map(stand_in).collect();
        let outputs = mode::within(frame.clone(), true, || body(inputs));
        if let Some(error) = frame.failed_read() {
            return Err(error.clone());
        }
        outputs.iter().map(|output| self.value(frame, output)).collect()
    }

    /// `outer` is the level around `frame`.
    pub fn push(
        &self,
        frame: &Frame,
        outer: Level,
        op: AnyOp,
        args: &[&Tensor],
        at: Location,
    ) -> Result<Values<Tensor>> {
        let splitter = if let Reads::Split(splitter) = &self.reads { Some(splitter) } else { None };
        if let Some(splitter) = splitter.filter(|splitter| splitter.has_given_up()) {
            let value =
                |&arg| if let Some(&Role::Node(id)) = frame.role(arg) { splitter.value(id) } else { arg.clone() };
            let args: Values<Tensor> = args.iter().map(value).collect();
            return Mode { lazy: true, ..Mode::current() }.scope(|| op.apply(&outer, &refs(&args), at));
        }
        let args = args.iter().map(|arg| self.value(frame, arg)).collect::<Result<Ids>>()?;
        let result = |local: Id| {
            let id = Id(self.earlier.get() + local.0);
            let tensor = frame.tensor(self.builder.ty(&local), Role::Node(id), at);
            splitter.inspect(|splitter| splitter.watch(id, &tensor));
            tensor
        };
        Ok(self.builder.push(op.share(), args, at)?.into_iter().map(result).collect())
    }

    pub fn has_effects_or_checks(&self) -> bool {
        self.builder.has_effects_or_checks()
    }

    /// The value in the present graph of a tensor that one of its ops made.
    pub fn local(&self, id: Id) -> Id {
        Id(id.0 - self.earlier.get())
    }

    /// Ends the present graph. Between its arguments and its captures it takes the results of earlier graphs with these ids.
    pub fn cut(&self, outputs: Vec<Id>) -> (Recording, Vec<Id>) {
        let mut graph = self.builder.finish(outputs);
        self.earlier.set(self.earlier.get() + graph.value_count() as u32);
        self.builder.inputs(self.arguments.iter().cloned());
        let (carried, carried_inputs): (Vec<Id>, Vec<Id>) = self.carried.take().into_iter().unzip();
        let (captures, captured_inputs): (Vec<Tensor>, Vec<Id>) = self.captures.take().into_values().unzip();
        if !carried.is_empty() {
            let inputs = [&graph.inputs()[..self.arguments.len()], &carried_inputs, &captured_inputs].concat();
            graph = graph.extract_with_effects(&inputs, graph.outputs());
        }
        (Recording { graph, captures }, carried)
    }

    fn value(&self, frame: &Frame, tensor: &Tensor) -> Result<Id> {
        let input = || self.builder.input(tensor.ty().clone());
        match frame.role(tensor) {
            Some(&Role::Node(id)) if id.index() < self.arguments.len() => Ok(id),
            Some(&Role::Node(id)) if id.0 >= self.earlier.get() => Ok(self.local(id)),
            Some(&Role::Node(id)) => Ok(*self.carried.borrow_mut().entry(id).or_insert_with(input)),
            _ => {
                tensor.check_open()?;
                let address = Arc::as_ptr(&tensor.0).addr();
                Ok(self.captures.borrow_mut().entry(address).or_insert_with(|| (tensor.clone(), input())).1)
            }
        }
    }
}

impl Recording {
    /// Graphs that each take the captures of all.
    pub fn share_captures(recordings: Vec<Self>) -> Result<(Vec<Graph>, Vec<Tensor>)> {
        let by_address = |capture: &Tensor| (Arc::as_ptr(&capture.0).addr(), capture.clone());
        let all = recordings.iter().flat_map(|recording| &recording.captures);
        let captures: Vec<Tensor> =
            IndexMap::<_, _, FxBuildHasher>::from_iter(all.map(by_address)).into_values().collect();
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
        Ok((recordings.into_iter().map(widen).collect::<Result<_>>()?, captures))
    }
}
