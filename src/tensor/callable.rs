//! One trace of a function, ready to be called in any mode.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use once_cell::sync::OnceCell;

use super::execute::{self, Tensors};
use super::turned::TurnedOperands;
use super::{Argument, Level, Lowered, Mode, Promotions, Recording, Tensor, pending};
use crate::base::{Result, catch};
use crate::compile::{Counters, Donation, Event, Program, Route, guard};
use crate::ir::{Form, Graph, Stage};

pub(crate) struct CallOptions {
    /// For each argument, whether callers give it up.
    pub donations: Vec<Donation>,
    /// Whether calls run op by op until the program has compiled on another thread.
    pub background: bool,
    pub route: Route,
    pub counters: Arc<Counters>,
}

pub(crate) struct Callable(Arc<Shared>);

struct Shared {
    /// As recorded. An enclosing trace takes this, so that it decides for itself which scalars are parameters.
    open: Recording,
    /// With the scalars that have never changed written in.
    closed: Recording,
    options: CallOptions,
    program: OnceCell<Arc<Program>>,
    /// The program for callers whose operands are transposed as the first caller's were, if any of those was.
    turned: Option<(TurnedOperands, OnceCell<Arc<Program>>)>,
    started: AtomicBool,
    /// The background compile has ended, well or not.
    ended: AtomicBool,
}

impl Callable {
    /// `args` are the first arguments of the first call.
    pub fn new(recording: Recording, args: &[&Tensor], promotions: &mut Promotions, options: CallOptions) -> Self {
        let closed = promotions.close(&recording);
        let first_capture = closed.graph.inputs().len() - closed.captures.len();
        let operands = args.iter().copied().enumerate().chain((first_capture..).zip(&closed.captures));
        let turned =
            TurnedOperands::among(&closed.graph, operands, &options.donations).map(|turned| (turned, OnceCell::new()));
        let (program, started, ended) = Default::default();
        Self(Arc::new(Shared { open: recording, closed, options, program, turned, started, ended }))
    }

    #[inline]
    #[track_caller]
    pub fn call(&self, args: &mut [Argument]) -> Result<Tensors> {
        let this = &*self.0;
        let mode = Mode::current();
        // A call that was put off would fail only after its `&mut` arguments had been replaced.
        let cannot_wait = || this.options.donations.contains(&Donation::UnlessFailed);
        if mode.depth > 0 || (mode.lazy && !cannot_wait()) {
            let Recording { graph, captures } = if mode.recording || mode.lazy { &this.open } else { &this.closed };
            let call = Form::Call.with([graph.clone()]);
            let results =
                Level::innermost().nested(&call, &operands(args, captures), std::panic::Location::caller())?;
            return Ok(results.into_iter().collect());
        }
        let Recording { graph, captures } = &this.closed;
        if args.iter().any(|arg| arg.tensor().computed().is_none()) {
            args.iter().try_for_each(|arg| arg.tensor().check_open())?;
            pending::compute(&operands(args, captures))?;
        }
        if execute::interprets(mode)? || (this.options.background && self.is_compiling()) {
            this.options.counters.count(Event::Execution);
            return execute::interpret(graph, &operands(args, captures));
        }
        if let Some((turned, program)) = &this.turned
            && let Some(mut operands) = turned.unturn(args, captures)
        {
            return execute::program(
                this.turned_program(turned, program)?,
                &mut operands,
                &[],
                true,
                &this.options.counters,
            );
        }
        execute::program(this.program()?, args, captures, true, &this.options.counters)
    }

    /// Compiles now what the first call would.
    pub fn compile(&self) -> Result<()> {
        self.0.compile()
    }

    pub fn lower(&self) -> Result<Lowered> {
        Lowered::new(&self.0.closed, &self.0.options)
    }

    /// As it was recorded.
    pub fn graph(&self) -> &Graph {
        &self.0.open.graph
    }

    /// Whether it used a tensor of an enclosing trace, which makes it good for this one call only.
    pub fn captures_traced(&self) -> bool {
        self.0.open.captures.iter().any(Tensor::is_traced)
    }

    /// Starts the background compile if need be. If that fails, the next call compiles for itself and reports why.
    fn is_compiling(&self) -> bool {
        if !self.0.ended.load(Ordering::Acquire) && !self.0.started.swap(true, Ordering::AcqRel) {
            guard::note_compile(self.0.options.counters.name());
            let shared = self.0.clone();
            let compile = move || {
                drop(shared.compile());
                shared.ended.store(true, Ordering::Release);
            };
            crate::runtime::outlast_plugin_loads();
            // The call that starts the compile never waits for it.
            let spawned = thread::Builder::new().name("tracewright-compile".into()).spawn(compile).is_ok();
            self.0.ended.fetch_or(!spawned, Ordering::AcqRel);
            return spawned;
        }
        !self.0.ended.load(Ordering::Acquire)
    }
}

impl Shared {
    #[inline]
    fn program(&self) -> Result<&Program> {
        let CallOptions { donations, route, counters, .. } = &self.options;
        self.program
            .get_or_try_init(|| Program::cached(&self.closed.graph, donations, *route, counters))
            .map(Arc::as_ref)
    }

    fn turned_program<'a>(&self, turned: &TurnedOperands, program: &'a OnceCell<Arc<Program>>) -> Result<&'a Program> {
        let CallOptions { donations, route, counters, .. } = &self.options;
        let build = || {
            let (graph, donations) = turned.rewrite(&self.closed.graph, donations)?;
            Program::cached(&graph, &donations, *route, counters)
        };
        program.get_or_try_init(build).map(Arc::as_ref)
    }

    fn compile(&self) -> Result<()> {
        let program = || match &self.turned {
            Some((turned, program)) => self.turned_program(turned, program),
            None => self.program(),
        };
        catch(|| program()?.compile(&self.options.counters))??;
        self.ended.store(true, Ordering::Release);
        Ok(())
    }
}

fn operands<'a>(args: &'a [Argument], captures: &'a [Tensor]) -> Vec<&'a Tensor> {
    args.iter().map(Argument::tensor).chain(captures).collect()
}
