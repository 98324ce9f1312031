//! A graph that is ready to run: its executable, its host calls and its checks.

mod build;
mod cache;
mod run;

use std::sync::Arc;
use std::thread;

use once_cell::sync::OnceCell;

use super::headroom::Headroom;
use super::{Compiled, Counters, host_calls};
use crate::base::{Result, TensorType, catch};
use crate::ir::{Graph, Op};
use crate::kernels::parallel;
use crate::passes::checks::{EarlyChecks, Numbered};
use crate::runtime::Executable;

pub(crate) struct Program {
    /// After the passes, with the inputs that it reads and its distinct computed outputs.
    graph: Graph,
    reads: Vec<bool>,
    /// Absent if the outputs are just the results.
    sources: Option<Vec<Source>>,
    /// Absent if there is nothing to compute.
    compiled: Option<Arc<Compiled>>,
    /// The types of the results that are written into memory from our allocator, which follows the inputs.
    spares: Vec<TensorType>,
    /// The other inputs that it overwrites, and that are large enough for their copies to go into such memory.
    large_overwritten: Vec<usize>,
    host_ops: Vec<Op>,
    host_calls: OnceCell<host_calls::Table>,
    early_checks: EarlyChecks,
    /// If there are any, the last result is their status.
    late_checks: Arc<Numbered>,
    /// Whether the caller has `&mut` arguments, and so must know of a failure before it replaces them.
    writes_back: bool,
    /// Present if the program overwrites those.
    headroom: Option<Headroom>,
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
        self.compiled.as_ref().map_or("", |compiled| &compiled.module().text)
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

    #[inline]
    pub fn executable(&self, counters: &Counters) -> Result<Option<Arc<Executable>>> {
        let compile = || self.compiled.as_ref().map(|compiled| compiled.executable(counters)).transpose();
        if self.host_calls.get().is_some() || !self.has_native_nodes() || parallel::threads() == 1 {
            return compile();
        }
        // The loops are planned while XLA compiles. If that fails, whoever needs them tries again and reports why.
        thread::scope(|scope| {
            let planner = thread::Builder::new().spawn_scoped(scope, || drop(catch(|| self.host_calls())));
            let executable = compile();
            drop(planner.map(|planner| planner.join()));
            executable
        })
    }

    #[inline]
    fn has_native_nodes(&self) -> bool {
        self.host_ops.iter().any(|op| op.nested().is_some())
    }

    pub fn compile(&self, counters: &Counters) -> Result<()> {
        self.executable(counters)?;
        self.host_calls().map(drop)
    }

    #[inline]
    fn host_calls(&self) -> Result<Option<&host_calls::Table>> {
        (!self.host_ops.is_empty())
            .then(|| self.host_calls.get_or_try_init(|| host_calls::Table::new(&self.host_ops)))
            .transpose()
    }

    pub fn temporary_bytes(&self, counters: &Counters) -> Result<u64> {
        let native = self.host_calls()?.map_or(0, |table| table.working_bytes) as u64;
        self.executable(counters)?.map_or(Ok(0), |executable| Ok(executable.memory()?.temporary + native))
    }
}
