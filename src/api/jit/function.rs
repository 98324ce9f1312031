//! One traced function: finds or traces the programs for a call, and runs them.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::argument::{Argument, Parts};
use super::cache::{Cache, Claim, Lookup};
use super::ending::{Ending, TracedBody, donations, tensors};
use super::flight::{Cycle, Flight};
use super::history::{Description, History};
use super::signature::Signature;
use super::tree::{Tree, Walk};
use super::{recursion, rehearsal};
use crate::base::{Error, ErrorKind, OrRaise, Result, config, lock};
use crate::compile::{Counters, Event, Route, Stats, guard, log};
use crate::ir::refs;
use crate::tensor::group::TensorGroup;
use crate::tensor::splitting::{PieceMaker, Progress, SplitTrace};
use crate::tensor::{Mode, Promotions, pending};

/// This many signatures, as of a full batch and of the last one, get XLA executables, which the disk cache keeps. A
/// function with more has sizes that vary, and would stall at each.
const USUAL_SIGNATURES: usize = 2;

/// A `Jit`, or one instantiation of a `#[trace]` function. It is always called with the same types.
pub(super) struct Function {
    cache: Cache<Entry>,
    counters: Arc<Counters>,
    promotions: Arc<Mutex<Promotions>>,
    history: Mutex<History>,
    background: AtomicBool,
    /// If it must be one program, what an error about a read says that the read is in.
    whole: Mutex<Option<&'static str>>,
}

/// What is kept for one signature.
enum Entry {
    Whole(Arc<Ending>),
    Split(Tree),
}

/// Why a call is traced.
enum Occasion<'a> {
    NewSignature(Claim<'a, Entry>),
    /// It has come this far, and read a value that the tree has no branch for.
    NewValue(&'a Tree, Progress),
}

impl Function {
    pub fn new(name: &str) -> Self {
        let (promotions, history, background, whole) = Default::default();
        Self { cache: Cache::new(), counters: Counters::named(name), promotions, history, background, whole }
    }

    pub fn name(&self) -> &str {
        self.counters.name()
    }

    pub fn stats(&self) -> Stats {
        self.counters.stats()
    }

    pub fn set_cache_limit(&self, limit: usize) {
        self.cache.set_limit(limit);
    }

    pub fn compile_in_background(&self) {
        self.background.store(true, Relaxed);
    }

    pub fn keep_whole(&self, within: &'static str) {
        *lock(&self.whole) = Some(within);
    }

    /// The inner error is the body's own.
    #[track_caller]
    pub fn call<A: Argument, O: TensorGroup, E>(
        &self,
        arguments: &mut A,
        body: impl FnOnce(A::Lent<'_>) -> Result<O, E>,
    ) -> Result<Result<O, E>> {
        let is_recorded = Mode::current().recording;
        if is_recorded && let Some(within) = rehearsal::purpose() {
            return match self.whole_program(within, arguments, body)? {
                Ok(ending) => rehearsal::note(ending, arguments).map(Ok),
                Err(failure) => Ok(Err(failure)),
            };
        }
        if config()?.eager || (is_recorded && recursion::follows_a_read(&self.counters, arguments)) {
            return run_body(arguments, body, |_| Ok(()));
        }
        let entry = match self.lookup(arguments)? {
            Lookup::Hit(entry) => entry,
            Lookup::Miss(claim) => return self.first_call(claim, arguments, body),
        };
        let tree = match &*entry {
            Entry::Whole(ending) => return ending.run(arguments, Progress::default()).map(Ok),
            Entry::Split(tree) => tree,
        };
        // An enclosing trace must see the same pieces each time, whatever this function's other callers have done.
        if tree.is_abandoned() && !is_recorded {
            self.counters.count(Event::Trace);
            let compute = |results: &(O, A::Written)| pending::compute_results(&refs(&results.tensors()));
            return run_body(
                arguments,
                |arguments| Mode { lazy: true, ..Mode::current() }.scope(|| body(arguments)),
                compute,
            );
        }
        let walk = tree.walk(&tensors(arguments))?;
        match walk {
            Walk::Ends(ending, progress) => ending.run(arguments, progress).map(Ok),
            Walk::Strays(progress) => self.trace_and_run(Occasion::NewValue(tree, progress), arguments, body),
        }
    }

    /// The one program for these arguments, traced now if need be, `within` something that has no values to read.
    #[track_caller]
    pub fn whole_program<A: Argument, O: TensorGroup, E>(
        &self,
        within: &'static str,
        arguments: &mut A,
        body: impl FnOnce(A::Lent<'_>) -> Result<O, E>,
    ) -> Result<Result<Arc<Ending>, E>> {
        let claim = match self.lookup(arguments)? {
            Lookup::Miss(claim) => Some(claim),
            Lookup::Hit(entry) => match &*entry {
                Entry::Whole(ending) => return Ok(Ok(ending.clone())),
                // The trace fails at the first read, and says why.
                Entry::Split(_) => None,
            },
        };
        let started = Instant::now();
        self.counters.count(Event::Trace);
        let (trace, outcome) = TracedBody::whole(within, arguments, body);
        let traced = match outcome {
            Ok(traced) => traced,
            Err(failure) => return Ok(Err(failure)),
        };
        let piece = self.maker().make(trace.or_raise().last, donations(arguments), Route::Xla);
        let ending = Arc::new(traced.ending(piece));
        if let Some(claim) = claim {
            self.explain_trace(arguments);
            if !ending.callable().captures_traced() {
                claim.fulfil(Arc::new(Entry::Whole(ending.clone())));
            }
        }
        self.counters.spent(Event::Trace, started.elapsed());
        Ok(Ok(ending))
    }

    fn lookup(&self, arguments: &dyn Parts) -> Result<Lookup<'_, Entry>> {
        let found = self.cache.lookup(&Signature::of(arguments)).map_err(|Cycle| {
            let message =
                format!("`{}` calls itself with the same signature, so its trace would never end", self.name());
            let help = "recurse on a static argument, a shape or a value that it reads, or use `while_loop`";
            Error::new(ErrorKind::Trace, message).help(help)
        })?;
        if let Lookup::Hit(_) = found {
            self.counters.count(Event::Hit);
        }
        Ok(found)
    }

    /// Warns if new signatures cost much. One that another traced function asks for is a part of that one's cost.
    #[track_caller]
    fn first_call<A: Argument, O: TensorGroup, E>(
        &self,
        claim: Claim<'_, Entry>,
        arguments: &mut A,
        body: impl FnOnce(A::Lent<'_>) -> Result<O, E>,
    ) -> Result<Result<O, E>> {
        let is_outermost = Flight::depth() == 1;
        let spent = || [self.stats().trace_time, self.stats().compile_time].iter().sum::<Duration>();
        let before = spent();
        let outcome = self.trace_and_run(Occasion::NewSignature(claim), arguments, body)?;
        if is_outermost && outcome.is_ok() {
            let warnings = lock(&self.history).charge(self.name(), spent().saturating_sub(before), Instant::now());
            warnings.iter().for_each(|warning| log!(Warn, "{warning}"));
        }
        Ok(outcome)
    }

    #[track_caller]
    fn trace_and_run<A: Argument, O: TensorGroup, E>(
        &self,
        mut occasion: Occasion<'_>,
        arguments: &mut A,
        body: impl FnOnce(A::Lent<'_>) -> Result<O, E>,
    ) -> Result<Result<O, E>> {
        let started = Instant::now();
        self.counters.count(Event::Trace);
        let so_far = match &mut occasion {
            Occasion::NewSignature(_) => Progress::default(),
            Occasion::NewValue(_, progress) => self.explain_new_value(std::mem::take(progress)),
        };
        let whole = *lock(&self.whole);
        let (trace, outcome) = recursion::while_tracing(&self.counters, arguments, || match whole {
            Some(within) => TracedBody::whole(within, arguments, body),
            None => TracedBody::in_pieces(self.maker(), so_far, arguments, body),
        });
        if let Occasion::NewValue(tree, _) = occasion
            && (trace.is_err() || outcome.is_err())
        {
            self.note_if_abandoned(tree.waste());
        }
        let traced = match (outcome, &trace) {
            (Ok(traced), _) => traced,
            (Err(failure), Ok(SplitTrace { has_reads: true, .. })) => {
                return self.finish_failed_call(trace.or_raise(), arguments).map(|()| Err(failure));
            }
            // The body's own error comes first, as it may be what the body made of a read that failed.
            (Err(failure), _) => return Ok(Err(failure)),
        };
        let SplitTrace { progress, last, is_repeatable, has_reads, running } = trace.or_raise();
        let route = match has_reads {
            true => Route::DirectIfPossible,
            false if lock(&self.history).signatures() < USUAL_SIGNATURES => Route::Xla,
            false => Route::DirectIfNative,
        };
        let ending = Arc::new(traced.ending(self.maker().make(last, donations(arguments), route)));
        self.keep(occasion, arguments, has_reads.then_some((&progress, is_repeatable)), &ending);
        self.counters.spent(Event::Trace, started.elapsed().saturating_sub(running));
        ending.run(arguments, progress).map(Ok)
    }

    /// A body that fails on what it has read has still made its prints and checks.
    #[track_caller]
    fn finish_failed_call<A: Argument>(&self, trace: SplitTrace, arguments: &mut A) -> Result<()> {
        let SplitTrace { progress, last, .. } = trace;
        if !last.recording.graph.has_effects() && !last.recording.graph.has_checks() {
            return Ok(());
        }
        let tensors = tensors(arguments);
        let piece = self.maker().make_without_donations(last, tensors.len());
        progress.finish(&piece, &mut crate::tensor::Argument::all_shared(&tensors)).map(drop)
    }

    /// `reads` has what a trace that read values read, and whether it would do the same again.
    fn keep(&self, occasion: Occasion, arguments: &dyn Parts, reads: Option<(&Progress, bool)>, ending: &Arc<Ending>) {
        let mut forks = reads.iter().flat_map(|(progress, _)| &progress.trail);
        let is_for_this_call = ending.callable().captures_traced() || forks.any(|(fork, _)| fork.captures_traced());
        let grow = |tree: &Tree| match reads {
            _ if is_for_this_call => {}
            Some((progress, true)) => self.note_if_abandoned(tree.add(progress, ending)),
            _ => self.note_if_abandoned(tree.abandon()),
        };
        match occasion {
            Occasion::NewValue(tree, _) => grow(tree),
            Occasion::NewSignature(claim) => {
                self.explain_trace(arguments);
                let entry = match reads {
                    Some(_) => Entry::Split(Tree::default()),
                    None => Entry::Whole(ending.clone()),
                };
                if let Entry::Split(tree) = &entry {
                    grow(tree);
                }
                if !is_for_this_call {
                    claim.fulfil(Arc::new(entry));
                }
            }
        }
    }

    fn maker(&self) -> PieceMaker {
        let background = self.background.load(Relaxed);
        PieceMaker { promotions: self.promotions.clone(), counters: self.counters.clone(), background }
    }

    fn explain_trace(&self, arguments: &dyn Parts) {
        let reason = lock(&self.history).add(self.name(), Description::of(arguments));
        explain(reason);
    }

    fn explain_new_value(&self, progress: Progress) -> Progress {
        if let Some((fork, _)) = progress.trail.last() {
            explain(format!("retraced `{}`: the value read at {} is new", self.name(), fork.at));
        }
        progress
    }

    fn note_if_abandoned(&self, was_abandoned: bool) {
        if was_abandoned {
            self.counters.note("runs lazily on each call, since what it reads does not repeat".into());
        }
    }
}

fn explain(reason: String) {
    log!(Info, "{reason}");
    guard::note_trace(reason);
}

/// Runs the body itself, on a copy of the arguments, which is written back if `finish` accepts the results.
fn run_body<A: Argument, O: TensorGroup, E>(
    arguments: &mut A,
    body: impl FnOnce(A::Lent<'_>) -> Result<O, E>,
    finish: impl FnOnce(&(O, A::Written)) -> Result<()>,
) -> Result<Result<O, E>> {
    let mut copy = arguments.copy();
    let results = match body(A::lend(&mut copy)) {
        Ok(output) => (output, A::written(copy)),
        Err(failure) => return Ok(Err(failure)),
    };
    finish(&results)?;
    arguments.write_back(results.1);
    Ok(Ok(results.0))
}
