//! Answering the reads of a trace.

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::progress::Slot;
use super::{Cut, Fork, PieceMaker, Progress};
use crate::base::{Array, Error, ErrorKind, Location, Result, TensorType, catch};
use crate::ir::refs;
use crate::ops::Id;
use crate::tensor::frames::{Frame, Kind};
use crate::tensor::handle::Inner;
use crate::tensor::recording::{Reads, Recorder};
use crate::tensor::{Mode, Tensor, mode, pending, try_record};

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
    pub course: Course,
    /// The time that went into compiling and running pieces.
    pub running: Duration,
}

/// What a trace says about later calls.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Course {
    /// It read nothing.
    Straight,
    /// One that reads the same values can run the same pieces.
    Repeatable,
    /// It called a function that turned out to read. The next trace will take in that one's ops, and have other pieces.
    Provisional,
    /// It read too much, or recorded other ops than before.
    Unrepeatable,
}

pub(in crate::tensor) struct Splitter {
    args: Vec<Tensor>,
    maker: PieceMaker,
    on_first_read: Cell<Option<Box<dyn FnOnce()>>>,
    /// The mode around the trace, in which its pieces run.
    outer: Mode,
    progress: RefCell<Progress>,
    /// How many forks of the trail the trace has passed.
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
    on_first_read: Box<dyn FnOnce()>,
    body: impl FnOnce(Vec<Tensor>) -> Vec<Tensor>,
) -> Result<SplitTrace> {
    let types = Vec::from_iter(args.iter().map(|arg| arg.ty().clone()));
    let splitter = Splitter {
        args,
        maker,
        on_first_read: Some(on_first_read).into(),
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
    let at = std::panic::Location::caller();
    let splits_before = splits_so_far();
    let run = || catch_unwind(AssertUnwindSafe(|| recorder.run(&frame, at, body)));
    let (outputs, checks) = pending::holding_checks(run);
    let outputs = outputs.unwrap_or_else(|panic| {
        splitter.run_effects_before_failure(&frame, recorder);
        resume_unwind(panic)
    })?;
    if splitter.is_behind() {
        splitter.start_over()?;
    }
    let course = match splitter.passed.get() as u64 {
        _ if !splitter.is_repeatable.get() => Course::Unrepeatable,
        0 => Course::Straight,
        own if own == splits_so_far() - splits_before => Course::Repeatable,
        _ => Course::Provisional,
    };
    let last = splitter.last_cut(recorder, outputs);
    if splitter.has_given_up() {
        // The results have been made lazily, and the last piece only passes them on.
        pending::compute_results(&Vec::from_iter(last.recording.captures.iter().chain(&checks)))?;
    }
    Ok(SplitTrace { progress: splitter.progress.take(), last, course, running: splitter.running.get() })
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
    Ok(SplitTrace { progress: Progress::default(), last, course: Course::Straight, running: Duration::ZERO })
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
        self.on_first_read.take().into_iter().for_each(|notify| notify());
        let weight = self.weight.get() + Fork::weight(ty);
        // Rust code may rely on a check before the read, and a trace that gives up must leave no op behind.
        let needs_cut = self.slot(id).is_none() || recorder.has_effects_or_checks() || Fork::is_too_much(weight);
        let cut = needs_cut.then(|| self.cut(recorder));
        let read = self.slot(id).expect("a tensor that is read is held");
        let value = match self.known_value(cut.as_ref(), read)? {
            Some(value) => value,
            None => {
                let piece = cut.map(|cut| self.maker.make_without_donations(cut, &refs(&self.args)));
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

    fn last_cut(&self, recorder: &Recorder, outputs: Vec<Id>) -> Cut {
        let (recording, carried) = recorder.cut(outputs);
        let values = self.values.take();
        let carried = carried.iter().map(|id| values.carried[id].0).collect();
        let mut released = Vec::from_iter(values.carried.values().map(|&(position, _)| position));
        released.sort_unstable();
        Cut { recording, carried, released }
    }

    /// A body that panics on what it has read has still made its prints, which are often there to show why.
    fn run_effects_before_failure(&self, frame: &Frame, recorder: &Recorder) {
        let is_under_way = self.passed.get() > 0 && !self.is_behind() && frame.failed_read().is_none();
        if is_under_way && recorder.has_effects_or_checks() {
            let last = self.last_cut(recorder, Vec::new());
            // The panic is what the caller hears of.
            drop(catch(|| self.progress.take().finish_failed(last, &self.maker, &refs(&self.args))));
        }
    }

    /// Whether it retraces a call that has come further.
    fn is_behind(&self) -> bool {
        self.passed.get() < self.progress.borrow().trail.len()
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
