//! Answering the reads of a trace.

use std::cell::{Cell, RefCell};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::progress::Slot;
use super::{Cut, Fork, PieceMaker, Progress};
use crate::base::{Array, Error, ErrorKind, Location, Result, TensorType};
use crate::ir::refs;
use crate::ops::Id;
use crate::tensor::frames::{Frame, Kind};
use crate::tensor::handle::Inner;
use crate::tensor::recording::{Reads, Recorder};
use crate::tensor::{Mode, Tensor, mode, try_record};

thread_local! {
    static SPLITS: Cell<u64> = const { Cell::new(0) };
}

/// How many reads the traces of this thread have answered.
pub(crate) fn splits_so_far() -> u64 {
    SPLITS.get()
}

/// A trace whose pieces, all but the last, have run.
pub(crate) struct SplitTrace {
    pub progress: Progress,
    pub last: Cut,
    /// Whether a call that reads the same values could run the same pieces.
    pub is_repeatable: bool,
    /// Whether it read anything. If it is not repeatable, the trail may not show that.
    pub has_reads: bool,
    /// The time that went into compiling and running pieces.
    pub running: Duration,
}

pub(in crate::tensor) struct Splitter {
    args: Vec<Tensor>,
    maker: PieceMaker,
    /// The mode around the trace, in which its pieces run.
    outer: Mode,
    progress: RefCell<Progress>,
    /// How many forks of the trail the trace has passed. It is behind while it retraces a call that has come further.
    passed: Cell<usize>,
    weight: Cell<usize>,
    is_repeatable: Cell<bool>,
    running: Cell<Duration>,
    values: RefCell<Values>,
}

/// The trace's tensors, by their ids.
#[derive(Default)]
struct Values {
    /// Those of the piece that is being recorded.
    recent: Vec<(Id, Weak<Inner>)>,
    /// Those of earlier pieces that the body still held at the last cut, with their positions among the carried values.
    carried: FxHashMap<Id, (usize, Weak<Inner>)>,
    carried_count: usize,
}

/// Records `body` on stand-ins for `args`, and answers its reads. The `progress` is that of a call with these arguments
/// that met a new value. Its pieces do not run again, so that their effects happen once.
#[track_caller]
pub(crate) fn record_in_pieces(
    args: Vec<Tensor>,
    maker: PieceMaker,
    progress: Progress,
    body: impl FnOnce(Vec<Tensor>) -> Vec<Tensor>,
) -> Result<SplitTrace> {
    let types = Vec::from_iter(args.iter().map(|arg| arg.ty().clone()));
    let splitter = Splitter {
        args,
        maker,
        outer: Mode::current(),
        progress: progress.into(),
        passed: Cell::new(0),
        weight: Cell::new(0),
        is_repeatable: Cell::new(true),
        running: Cell::default(),
        values: RefCell::default(),
    };
    let frame = Frame::new(Kind::Record(Recorder::new(&types, Reads::Split(Box::new(splitter)))));
    let Kind::Record(recorder) = &frame.kind else { unreachable!("made above") };
    let Reads::Split(splitter) = &recorder.reads else { unreachable!("made above") };
    let outputs = recorder.run(&frame, body)?;
    if splitter.passed.get() < splitter.progress.borrow().trail.len() {
        splitter.start_over()?;
    }
    let (recording, carried) = recorder.cut(outputs);
    let values = splitter.values.take();
    let carried = carried.iter().map(|id| values.carried[id].0).collect();
    let mut released = Vec::from_iter(values.carried.values().map(|&(position, _)| position));
    released.sort_unstable();
    Ok(SplitTrace {
        progress: splitter.progress.take(),
        last: Cut { recording, carried, released },
        is_repeatable: splitter.is_repeatable.get(),
        has_reads: splitter.weight.get() > 0 || !splitter.is_repeatable.get(),
        running: splitter.running.get(),
    })
}

/// As `record_in_pieces`, but a read fails, since the body is `within` something that needs one program.
#[track_caller]
pub(crate) fn record_whole(
    within: &'static str,
    args: &[Tensor],
    body: impl FnOnce(Vec<Tensor>) -> Vec<Tensor>,
) -> Result<SplitTrace> {
    let recording = try_record(within, &Vec::from_iter(args.iter().map(|arg| arg.ty().clone())), body)?;
    let last = Cut { recording, carried: Vec::new(), released: Vec::new() };
    Ok(SplitTrace {
        progress: Progress::default(),
        last,
        is_repeatable: true,
        has_reads: false,
        running: Duration::ZERO,
    })
}

impl Splitter {
    /// Notes a result of an op, which must outlast its piece if the body still holds it then.
    #[inline]
    pub fn watch(&self, id: Id, tensor: &Tensor) {
        self.values.borrow_mut().recent.push((id, Arc::downgrade(&tensor.0)));
    }

    /// Whether the trace has read more than could be remembered. Its ops then run lazily, and are not recorded.
    #[inline]
    pub fn has_given_up(&self) -> bool {
        Fork::is_too_much(self.weight.get())
    }

    /// The value of a tensor of this trace, once it `has_given_up`.
    pub fn value(&self, id: Id) -> Tensor {
        let slot = self.slot(id).expect("the last read cut off all ops");
        self.progress.borrow().get(slot, &refs(&self.args)).clone()
    }

    /// The elements of the tensor `id`, for the line `at`.
    pub fn read(&self, recorder: &Recorder, id: Id, ty: &TensorType, at: Location) -> Result<Array> {
        if self.has_given_up() {
            return self.outside(|| self.value(id).read_at(at));
        }
        SPLITS.set(SPLITS.get() + 1);
        // The read that makes a trace give up must leave no op behind.
        let weight = self.weight.get() + Fork::weight(ty);
        let cut = (self.slot(id).is_none() || Fork::is_too_much(weight)).then(|| self.cut(recorder));
        let read = self.slot(id).expect("a tensor that is read is held");
        let value = match self.known_value(cut.as_ref(), read)? {
            Some(value) => value,
            None => {
                let piece = cut.map(|cut| self.maker.make_without_donations(cut, self.args.len()));
                self.maker.counters.note(format!("is split at {at}, where it reads a value"));
                self.pass(Arc::new(Fork { piece, read, at }))?
            }
        };
        self.passed.set(self.passed.get() + 1);
        self.weight.set(weight);
        if self.has_given_up() {
            self.is_repeatable.set(false);
        }
        Ok(value)
    }

    fn slot(&self, id: Id) -> Option<Slot> {
        if id.index() < self.args.len() {
            return Some(Slot::Argument(id.index()));
        }
        self.values.borrow().carried.get(&id).map(|&(position, _)| Slot::Carried(position))
    }

    /// Ends the piece that is being recorded. Its results are the values that the body holds.
    fn cut(&self, recorder: &Recorder) -> Cut {
        let values = &mut *self.values.borrow_mut();
        let mut held = std::mem::take(&mut values.recent);
        held.retain(|(_, handle)| handle.strong_count() > 0);
        let (recording, carried) = recorder.cut(held.iter().map(|&(id, _)| recorder.local(id)).collect());
        let carried = carried.iter().map(|id| values.carried[id].0).collect();
        let gone = values.carried.extract_if(|_, (_, handle)| handle.strong_count() == 0);
        let mut released = Vec::from_iter(gone.map(|(_, (position, _))| position));
        released.sort_unstable();
        for (id, handle) in held {
            values.carried.insert(id, (values.carried_count, handle));
            values.carried_count += 1;
        }
        Cut { recording, carried, released }
    }

    /// What the call read here before it was retraced, if it came this far.
    fn known_value(&self, cut: Option<&Cut>, read: Slot) -> Result<Option<Array>> {
        let Some((fork, value)) = self.progress.borrow().trail.get(self.passed.get()).cloned() else { return Ok(None) };
        let has_same_piece = match (&fork.piece, cut) {
            (Some(piece), Some(cut)) => piece.stands_for(cut),
            (piece, cut) => piece.is_none() && cut.is_none(),
        };
        if has_same_piece && fork.read == read {
            return Ok(Some(value));
        }
        self.start_over().map(|()| None)
    }

    /// For a body that no longer records what it did before: takes the call back to where the trace is.
    fn start_over(&self) -> Result<()> {
        self.is_repeatable.set(false);
        let mut trail = self.progress.take().trail;
        if trail.iter().filter_map(|(fork, _)| fork.piece.as_ref()).any(|piece| piece.callable.graph().has_effects()) {
            let message = format!(
                "`{}` recorded other ops than before for the same arguments and reads, and has already made this call's \
                 prints or host calls",
                self.maker.counters.name()
            );
            let help = "keep its ops from depending on a global that changes, or on the order of a `HashMap`";
            return Err(Error::new(ErrorKind::Trace, message).help(help));
        }
        trail.truncate(self.passed.get());
        trail.into_iter().try_for_each(|(fork, _)| self.pass(fork).map(drop))
    }

    fn pass(&self, fork: Arc<Fork>) -> Result<Array> {
        let started = Instant::now();
        let value = self.outside(|| self.progress.borrow_mut().pass(fork, &refs(&self.args)).cloned());
        self.running.set(self.running.get() + started.elapsed());
        value
    }

    fn outside<R>(&self, body: impl FnOnce() -> R) -> R {
        mode::back_in(self.outer, body)
    }
}
