//! One trace of a function, ready to be called in any mode.

use std::sync::Arc;

use super::compilation::Compilation;
use super::execute::{self, Tensors};
use super::turned::TurnedOperands;
use super::{Argument, Level, Lowered, Mode, Promotions, Recording, Tensor, pending};
use crate::base::Result;
use crate::compile::{Counters, Donation, Event, Route};
use crate::ir::{Form, Graph, Stage};

#[derive(Clone)]
pub(crate) struct CallOptions {
    /// For each argument, whether callers give it up.
    pub donations: Vec<Donation>,
    /// Whether calls run op by op until the program has compiled on another thread.
    pub background: bool,
    pub route: Route,
    pub counters: Arc<Counters>,
}

pub(crate) struct Callable {
    /// As recorded. An enclosing trace takes this, so that it decides for itself which scalars are parameters.
    open: Recording,
    /// With the scalars that have never changed written in.
    closed: Recording,
    plain: Arc<Compilation>,
    /// For callers whose operands are transposed as the first caller's were, if any of those was.
    turned: Option<(TurnedOperands, Arc<Compilation>)>,
}

impl Callable {
    /// `args` are the first arguments of the first call.
    pub fn new(recording: Recording, args: &[&Tensor], promotions: &mut Promotions, options: CallOptions) -> Self {
        let closed = promotions.close(&recording);
        let first_capture = closed.graph.inputs().len() - closed.captures.len();
        let operands = args.iter().copied().enumerate().chain((first_capture..).zip(&closed.captures));
        let turned = TurnedOperands::among(&closed.graph, operands, &options.donations).and_then(|turned| {
            // A graph just under the limit on ops has no room for the transposes.
            let (graph, donations) = turned.rewrite(&closed.graph, &options.donations).ok()?;
            Some((turned, Compilation::new(graph, CallOptions { donations, ..options.clone() })))
        });
        Self { plain: Compilation::new(closed.graph.clone(), options), open: recording, closed, turned }
    }

    #[inline]
    #[track_caller]
    pub fn call(&self, args: &mut [Argument]) -> Result<Tensors> {
        let CallOptions { donations, counters, .. } = &self.plain.options;
        let mode = Mode::current();
        // A call that was put off would fail only after its `&mut` arguments had been replaced.
        let cannot_wait = || donations.contains(&Donation::UnlessFailed);
        if mode.depth > 0 || (mode.lazy && !cannot_wait()) {
            let Recording { graph, captures } = if mode.recording || mode.lazy { &self.open } else { &self.closed };
            let call = Form::Call.with([graph.clone()]);
            let results =
                Level::innermost().nested(&call, &operands(args, captures), std::panic::Location::caller())?;
            return Ok(results.into_iter().collect());
        }
        let Recording { graph, captures } = &self.closed;
        if args.iter().any(|arg| arg.tensor().computed().is_none()) {
            args.iter().try_for_each(|arg| arg.tensor().check_open())?;
            pending::compute(&operands(args, captures))?;
        }
        let turned = self.turned_for(args);
        if execute::interprets(mode)? || turned.map_or(&self.plain, |(_, turned)| turned).is_in_background() {
            counters.count(Event::Execution);
            return execute::interpret(graph, &operands(args, captures));
        }
        match turned {
            Some((views, turned)) => {
                execute::program(turned.program()?, &mut views.unturn(args, captures), &[], true, counters)
            }
            None => execute::program(self.plain.program()?, args, captures, true, counters),
        }
    }

    /// Compiles now what a call with arguments like these would.
    pub fn compile(&self, args: &[&Tensor]) -> Result<()> {
        self.turned_for(&Argument::all_shared(args)).map_or(&self.plain, |(_, turned)| turned).finish()
    }

    pub fn lower(&self) -> Result<Lowered> {
        Lowered::new(&self.closed, &self.plain.options)
    }

    /// As it was recorded.
    pub fn graph(&self) -> &Graph {
        &self.open.graph
    }

    /// Whether it used a tensor of an enclosing trace, which makes it good for this one call only.
    pub fn captures_traced(&self) -> bool {
        self.open.captures.iter().any(Tensor::is_traced)
    }

    #[inline]
    fn turned_for(&self, args: &[Argument]) -> Option<&(TurnedOperands, Arc<Compilation>)> {
        self.turned.as_ref().filter(|(views, _)| views.are_among(args))
    }
}

fn operands<'a>(args: &'a [Argument], captures: &'a [Tensor]) -> Vec<&'a Tensor> {
    args.iter().map(Argument::tensor).chain(captures).collect()
}
