//! A graph that is ready to run: its code and its checks.

mod build;
mod cache;
mod direct;
mod run;
mod xla;

use std::sync::Arc;

use super::Counters;
use super::headroom::Headroom;
use crate::base::Result;
use crate::ir::Graph;
use crate::passes::checks::{EarlyChecks, Numbered};
use crate::runtime::{self, Executable};
use direct::DirectCode;
use xla::XlaCode;

pub(crate) struct Program {
    /// After the passes, with the inputs that it reads and its distinct computed outputs.
    graph: Graph,
    reads: Vec<bool>,
    /// Absent if the outputs are just the results.
    sources: Option<Vec<Source>>,
    code: Code,
    early_checks: EarlyChecks,
    /// If there are any, the last result is their status.
    late_checks: Arc<Numbered>,
    /// Whether the caller has `&mut` arguments, and so must know of a failure before it replaces them.
    writes_back: bool,
    /// Present if the program overwrites those.
    headroom: Option<Headroom>,
}

enum Code {
    /// There is nothing to compute.
    Empty,
    Xla(XlaCode),
    Direct(DirectCode),
    /// The graph is run op by op, since there is no plugin and one plan cannot run all of it.
    Interpreted,
}

/// Whether a program for the host may do without an XLA executable. Around a single `Native` node, one takes over 10 ms to
/// compile and a few microseconds to launch, and computes nothing.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Route {
    Xla,
    /// Only if XLA would have nothing else to run, so that both routes give the same bits.
    DirectIfNative,
    /// Also if it has work that is usually left to XLA, but need not be.
    DirectIfPossible,
}

/// Where an output of the traced graph comes from.
pub(crate) enum Source {
    Input(usize),
    Result(usize),
}

impl Program {
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    pub fn text(&self) -> &str {
        self.xla().map_or("", XlaCode::text)
    }

    /// For each input of the traced graph, whether `run` takes it.
    #[inline]
    pub fn reads(&self) -> &[bool] {
        &self.reads
    }

    /// Where each output of the traced graph comes from, unless they are just `run`'s results.
    #[inline]
    pub fn sources(&self) -> Option<&[Source]> {
        let status = usize::from(!self.late_checks.is_empty());
        self.sources.as_deref().map(|sources| &sources[..sources.len() - status])
    }

    pub fn executable(&self, counters: &Counters) -> Result<Option<Arc<Executable>>> {
        // This is an error where there is no plugin to ask.
        runtime::is_cpu()?;
        self.xla().map(|code| code.executable(counters)).transpose()
    }

    /// Does now what the first run would.
    pub fn compile(&self, counters: &Counters) -> Result<()> {
        match &self.code {
            Code::Empty | Code::Interpreted => Ok(()),
            Code::Xla(code) => code.compile(counters),
            Code::Direct(code) => code.plan(counters).map(drop),
        }
    }

    pub fn temporary_bytes(&self, counters: &Counters) -> Result<u64> {
        match &self.code {
            Code::Empty | Code::Interpreted => Ok(0),
            Code::Xla(code) => code.temporary_bytes(counters),
            Code::Direct(code) => Ok(code.plan(counters)?.bytes as u64),
        }
    }

    fn xla(&self) -> Option<&XlaCode> {
        if let Code::Xla(code) = &self.code { Some(code) } else { None }
    }
}
