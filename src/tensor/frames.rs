//! The open traces and derivatives of a thread, and the tensors that belong to them.

use std::rc::Rc;
use std::sync::{Arc, OnceLock};

use once_cell::sync::OnceCell;

use super::handle::State;
use super::recording::{Reads, Recorder};
use super::watching::Watcher;
use super::{Mode, Tensor, mode};
use crate::base::{Array, Error, ErrorKind, Location, OrRaise, Result, TensorType, raise};
use crate::ir::{Graph, MAX_NESTING};
use crate::ops::Id;
use crate::transforms::{Derivative, Dual, Tape};

pub(super) struct Frame {
    identity: Arc<Identity>,
    pub kind: Kind,
}

/// The part of a frame that its tensors hold, on any thread.
struct Identity {
    /// How many frames are around this one.
    depth: usize,
    failed_read: OnceLock<Error>,
}

pub(super) enum Kind {
    Record(Recorder),
    Watch(Watcher),
    Forward,
    Reverse(Tape<Tensor>),
}

/// What a tensor is to the frame that made it.
pub(super) struct Tracer {
    frame: Arc<Identity>,
    made_at: Location,
    role: Role,
    /// What a read of a node gave.
    read: OnceCell<Tensor>,
}

/// A primal is a tensor of the frames further out.
pub(super) enum Role {
    Node(Id),
    Forward { primal: Tensor, tangent: Derivative<Tensor> },
    Reverse { primal: Tensor, tangent: Id },
}

impl Tracer {
    fn is_open(&self) -> bool {
        mode::frame(self.frame.depth).is_some_and(|frame| Arc::ptr_eq(&frame.identity, &self.frame))
    }

    /// Fails unless the frame is open on this thread.
    pub fn check_open(&self, ty: &TensorType) -> Result<()> {
        if self.is_open() {
            return Ok(());
        }
        let message = format!(
            "a traced {ty} was used after its trace ended, or on another thread; it was made at {}",
            self.made_at
        );
        Err(Error::new(ErrorKind::Trace, message)
            .help("return it from the traced function instead of storing it elsewhere"))
    }

    /// The tensor that has this one's value. A recorded one has none, unless its trace can be split for a read `at` a line.
    pub fn value(&self, ty: &TensorType, at: Option<Location>) -> Result<&Tensor> {
        self.check_open(ty)?;
        match &self.role {
            Role::Forward { primal, .. } | Role::Reverse { primal, .. } => Ok(primal),
            &Role::Node(id) => {
                let Some(at) = at else {
                    let message =
                        format!("cannot read a traced {ty} here: it has no value until the compiled function runs");
                    return Err(
                        Error::new(ErrorKind::Trace, message).help("return it, or pass it to `debug::host_call`")
                    );
                };
                self.read.get_or_try_init(|| self.split(id, ty, at).map(Tensor::from_array))
            }
        }
    }

    fn split(&self, id: Id, ty: &TensorType, at: Location) -> Result<Array> {
        let frame = mode::frame(self.frame.depth).expect("the frame is open");
        let Kind::Record(recorder) = &frame.kind else { unreachable!("only a recorder makes nodes") };
        match &recorder.reads {
            // A piece that failed has left no values to go on from.
            Reads::Split(_) if let Some(error) = frame.failed_read() => Err(error.clone()),
            Reads::Split(splitter) => splitter.read(recorder, id, ty, at),
            Reads::Refused(within) => {
                let message = format!("cannot read a traced {ty} in {within}, which is recorded as one program");
                let help = "branch with `cond` or `select`, loop with `scan` or `while_loop`, look with `debug::print`, or \
                            return the tensor and read it outside";
                Err(Error::new(ErrorKind::Trace, message).help(help))
            }
        }
    }
}

impl Frame {
    #[track_caller]
    pub fn new(kind: Kind) -> Rc<Self> {
        let depth = usize::from(Mode::current().depth);
        if depth >= MAX_NESTING {
            let error = Error::new(
                ErrorKind::Trace,
                format!("traces and transforms nest deeper than the limit of {MAX_NESTING}"),
            );
            raise(error.help("write deep recursion with `scan` or `while_loop`"));
        }
        Rc::new(Self { identity: Arc::new(Identity { depth, failed_read: OnceLock::new() }), kind })
    }

    /// The first read that failed for want of a value that this frame traces.
    pub fn failed_read(&self) -> Option<&Error> {
        self.identity.failed_read.get()
    }

    pub fn tensor(&self, ty: TensorType, role: Role, made_at: Location) -> Tensor {
        Tensor::new(ty, State::Traced(Tracer { frame: self.identity.clone(), made_at, role, read: OnceCell::new() }))
    }

    /// What `tensor` is to this frame, if this frame made it.
    pub fn role<'t>(&self, tensor: &'t Tensor) -> Option<&'t Role> {
        match &tensor.0.state {
            State::Traced(tracer) if Arc::ptr_eq(&tracer.frame, &self.identity) => Some(&tracer.role),
            _ => None,
        }
    }

    pub fn forward_dual(&self, tensor: &Tensor) -> Dual<Tensor, Derivative<Tensor>> {
        match self.role(tensor) {
            Some(Role::Forward { primal, tangent }) => Dual { primal: primal.clone(), tangent: Some(tangent.clone()) },
            _ => Dual::constant(tensor.clone()),
        }
    }

    pub fn reverse_dual(&self, tensor: &Tensor) -> Dual<Tensor, Id> {
        match self.role(tensor) {
            Some(Role::Reverse { primal, tangent }) => Dual { primal: primal.clone(), tangent: Some(*tangent) },
            _ => Dual::constant(tensor.clone()),
        }
    }

    pub fn forward_tensor(&self, Dual { primal, tangent }: Dual<Tensor, Derivative<Tensor>>, at: Location) -> Tensor {
        let Some(tangent) = tangent else { return primal };
        self.tensor(primal.ty().clone(), Role::Forward { primal, tangent }, at)
    }

    pub fn reverse_tensor(&self, Dual { primal, tangent }: Dual<Tensor, Id>, at: Location) -> Tensor {
        let Some(tangent) = tangent else { return primal };
        self.tensor(primal.ty().clone(), Role::Reverse { primal, tangent }, at)
    }
}

impl Tensor {
    /// Notes that reading this tensor failed. If it is traced, the code that goes on from the error is not the code that
    /// would have run on a value, so its trace must fail, with those open inside it.
    #[cold]
    pub(super) fn note_failed_read(&self, error: &Error) {
        let State::Traced(tracer) = &self.0.state else { return };
        if let Role::Forward { primal, .. } | Role::Reverse { primal, .. } = &tracer.role {
            primal.note_failed_read(error);
            if tracer.is_open() {
                return;
            }
        }
        let outermost = if tracer.is_open() { tracer.frame.depth } else { 0 };
        for frame in
            (outermost..).map_while(mode::frame).map(|frame| frame.identity.clone()).chain([tracer.frame.clone()])
        {
            frame.failed_read.get_or_init(|| error.clone());
        }
    }

    /// This tensor without the derivatives that it carries.
    pub(super) fn primal(&self) -> &Self {
        match &self.0.state {
            State::Traced(Tracer { role: Role::Forward { primal, .. } | Role::Reverse { primal, .. }, .. }) => {
                primal.primal()
            }
            _ => self,
        }
    }

    /// Fails if this tensor has escaped from its frame.
    pub(super) fn check_open(&self) -> Result<()> {
        if let State::Traced(tracer) = &self.0.state { tracer.check_open(self.ty()) } else { Ok(()) }
    }
}

/// Runs `body` on tensors that carry tangents, and gives its results with theirs.
#[track_caller]
pub(crate) fn with_tangents(
    inputs: Vec<Dual<Tensor, Derivative<Tensor>>>,
    body: impl FnOnce(Vec<Tensor>) -> Vec<Tensor>,
) -> Vec<Dual<Tensor, Derivative<Tensor>>> {
    let frame = Frame::new(Kind::Forward);
    let at = std::panic::Location::caller();
    let inputs = inputs.into_iter().map(|input| frame.forward_tensor(input, at)).collect();
    let outputs: Vec<_> =
        mode::within(frame.clone(), false, || body(inputs)).iter().map(|y| frame.forward_dual(y)).collect();
    outputs.iter().try_for_each(|output| output.primal.check_open()).or_raise();
    outputs
}

/// A forward pass, ready to be transposed.
#[derive(Clone)]
pub(crate) struct Taped {
    /// From the tangents of the float inputs to those of the `active` outputs.
    pub linear: Graph,
    pub residuals: Vec<Tensor>,
    pub active: Vec<bool>,
}

/// Runs `body`, and tapes how its results depend on the float `inputs`.
#[track_caller]
pub(crate) fn with_tape(inputs: Vec<Tensor>, body: impl FnOnce(Vec<Tensor>) -> Vec<Tensor>) -> (Vec<Tensor>, Taped) {
    let frame = Frame::new(Kind::Reverse(Tape::new()));
    let at = std::panic::Location::caller();
    let Kind::Reverse(tape) = &frame.kind else { unreachable!("made above") };
    let seeded =
        |primal: Tensor| Dual { tangent: primal.dtype().is_inexact().then(|| tape.seed(primal.ty().clone())), primal };
    let inputs = inputs.into_iter().map(|input| frame.reverse_tensor(seeded(input), at)).collect();
    let outputs = mode::within(frame.clone(), false, || body(inputs));
    let (primals, tangents): (Vec<_>, Vec<_>) =
        outputs.iter().map(|y| frame.reverse_dual(y)).map(|y| (y.primal, y.tangent)).unzip();
    primals.iter().try_for_each(Tensor::check_open).or_raise();
    let (linear, residuals) = tape.finish(tangents.iter().flatten().copied().collect());
    (primals, Taped { linear, residuals, active: tangents.iter().map(Option::is_some).collect() })
}
