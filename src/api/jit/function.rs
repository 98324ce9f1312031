//! One traced function: finds or traces the program for a call, runs it, and hands back the results.

use std::any::Any;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use smallvec::SmallVec;

use super::argument::{Access, Argument, Parts};
use super::cache::{Cache, Claim, Lookup};
use super::flight::{Cycle, Flight};
use super::history::{Description, History};
use super::signature::Signature;
use crate::base::{Error, ErrorKind, OrRaise, Result, config, lock};
use crate::compile::{Counters, Donation, Event, Stats};
use crate::tensor::group::{TensorGroup, for_each_tensor, same_statics, template};
use crate::tensor::{self, CallOptions, Callable, Promotions, Recording, Tensor, try_record};

/// A `Jit`, or one instantiation of a `#[trace]` function. It is always called with the same types.
pub(super) struct Function {
    cache: Cache<Entry>,
    counters: Arc<Counters>,
    promotions: Mutex<Promotions>,
    history: Mutex<History>,
    background: AtomicBool,
}

/// The program for one signature.
pub(super) struct Entry {
    pub callable: Callable,
    templates: Box<dyn Any + Send + Sync>,
}

/// Where the program's results go: first into the output, then into the `&mut` arguments.
struct Templates<O, W> {
    output: O,
    /// `None` if the body changed only their tensors, which can then be replaced where they are.
    written: Option<W>,
}

impl Function {
    pub fn new(name: &str, background: bool) -> Self {
        Self {
            cache: Cache::new(),
            counters: Counters::named(name),
            promotions: Mutex::default(),
            history: Mutex::default(),
            background: background.into(),
        }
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

    /// The inner error is the body's own.
    #[track_caller]
    pub fn call<A: Argument, O: TensorGroup, E>(
        &self,
        arguments: &mut A,
        body: impl FnOnce(A::Lent<'_>) -> Result<O, E>,
    ) -> Result<Result<O, E>> {
        if config()?.eager {
            let mut copy = arguments.copy();
            return Ok(body(A::lend(&mut copy)).inspect(|_| arguments.write_back(A::written(copy))));
        }
        Ok(match self.entry(arguments, body)? {
            Ok(entry) => Ok(entry.run(arguments)?),
            Err(failure) => Err(failure),
        })
    }

    /// The program for these arguments, traced now if need be.
    #[track_caller]
    pub fn entry<A: Argument, O: TensorGroup, E>(
        &self,
        arguments: &mut A,
        body: impl FnOnce(A::Lent<'_>) -> Result<O, E>,
    ) -> Result<Result<Arc<Entry>, E>> {
        let claim = match self.lookup(arguments)? {
            Lookup::Hit(entry) => return Ok(Ok(entry)),
            Lookup::Miss(claim) => claim,
        };
        let started = Instant::now();
        self.counters.count(Event::Trace);
        let (recording, templates) = match trace(arguments, body) {
            Ok(traced) => traced,
            Err(failure) => return Ok(Err(failure)),
        };
        let mut donations = Vec::new();
        arguments.access(&mut |access| {
            donations.push(match access {
                Access::Shared(_) => Donation::Never,
                Access::Owned(tensor) if tensor.has_clones() => Donation::Possible,
                Access::Owned(_) => Donation::Likely,
                Access::WrittenBack(_) => Donation::UnlessFailed,
            })
        });
        let entry = self.admit(claim, arguments, recording, Box::new(templates), donations);
        self.counters.spent(Event::Trace, started.elapsed());
        Ok(Ok(entry))
    }

    fn lookup(&self, arguments: &dyn Parts) -> Result<Lookup<'_, Entry>> {
        let found = self.cache.lookup(&Signature::of(arguments)).map_err(|Cycle| {
            let message =
                format!("`{}` calls itself with the same signature, so its trace would never end", self.name());
            Error::new(ErrorKind::Trace, message).help("recurse on a static argument or a shape, or use `while_loop`")
        })?;
        if let Lookup::Hit(_) = found {
            self.counters.count(Event::Hit);
        }
        Ok(found)
    }

    #[track_caller]
    fn admit(
        &self,
        claim: Claim<'_, Entry>,
        arguments: &dyn Parts,
        recording: Recording,
        templates: Box<dyn Any + Send + Sync>,
        donations: Vec<Donation>,
    ) -> Arc<Entry> {
        let cacheable = !recording.captures_traced();
        let outermost = Flight::depth() == 1;
        let options =
            CallOptions { donations, background: self.background.load(Relaxed), counters: self.counters.clone() };
        let callable = Callable::new(recording, &mut lock(&self.promotions), options);
        let signature = Description::of(arguments);
        let notes = lock(&self.history).add(self.name(), signature, callable.op_count(), outermost);
        let entry = Arc::new(Entry { callable, templates });
        if cacheable {
            claim.fulfil(entry.clone());
        }
        notes.log();
        entry
    }
}

/// Records the body on a copy of the arguments, so that a failure leaves the caller's as they were.
#[track_caller]
fn trace<A: Argument, O: TensorGroup, E>(
    arguments: &A,
    body: impl FnOnce(A::Lent<'_>) -> Result<O, E>,
) -> Result<(Recording, Templates<O, A::Written>), E> {
    let copy = arguments.copy();
    let mut types = Vec::new();
    for_each_tensor(&copy, |tensor| types.push(tensor.ty().clone()));
    let mut outcome = None;
    let recording = try_record(&types, |inputs| {
        let mut traced = copy.with_tensors(inputs);
        let results = body(A::lend(&mut traced)).map(|output| (output, A::written(traced)));
        let tensors = results.as_ref().map(TensorGroup::tensors).unwrap_or_default();
        outcome = Some(results.map(|results| template(&results)));
        tensors
    });
    // The body's own error comes first, as it may be what the body made of a read that failed.
    let (output, written) = outcome.expect("`try_record` runs the body")?;
    let recording = recording.or_raise();
    let written = Some(written).filter(|written| !same_statics(written, &A::written(copy)));
    Ok((recording, Templates { output, written }))
}

impl Entry {
    #[track_caller]
    fn run<A: Argument, O: TensorGroup>(&self, arguments: &mut A) -> Result<O> {
        let templates: &Templates<O, A::Written> = self.templates.downcast_ref().expect("a function has one type");
        let mut operands = SmallVec::<[tensor::Argument<'_>; 16]>::new();
        arguments.access(&mut |access| {
            operands.push(match access {
                Access::Shared(tensor) => tensor::Argument::Shared(tensor),
                Access::Owned(tensor) | Access::WrittenBack(tensor) => tensor::Argument::Donatable(tensor),
            });
        });
        let mut results = self.callable.call(&mut operands)?.into_iter();
        drop(operands);

        let mut fill = |tensor: &mut Tensor| *tensor = results.next().expect("a result for each placeholder");
        let mut output = templates.output.clone();
        output.__visit_mut(&mut fill);
        if let Some(written) = &templates.written {
            arguments.write_back(written.clone());
        }
        arguments.access(&mut |access| {
            if let Access::WrittenBack(tensor) = access {
                fill(tensor);
            }
        });
        Ok(output)
    }
}
