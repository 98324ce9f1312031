//! A traced graph on its way to a program, which is made when it is first needed or in the background.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use once_cell::sync::OnceCell;

use super::CallOptions;
use crate::base::{Result, catch};
use crate::compile::{Program, guard};
use crate::ir::Graph;

pub(super) struct Compilation {
    graph: Graph,
    pub options: CallOptions,
    program: OnceCell<Arc<Program>>,
    started: AtomicBool,
    /// The background compile has ended, well or not.
    ended: AtomicBool,
}

impl Compilation {
    pub fn new(graph: Graph, options: CallOptions) -> Arc<Self> {
        let (program, started, ended) = Default::default();
        Arc::new(Self { graph, options, program, started, ended })
    }

    #[inline]
    pub fn program(&self) -> Result<&Program> {
        let CallOptions { donations, route, counters, .. } = &self.options;
        self.program.get_or_try_init(|| Program::cached(&self.graph, donations, *route, counters)).map(Arc::as_ref)
    }

    /// Compiles now what the first call would.
    pub fn finish(&self) -> Result<()> {
        catch(|| self.program()?.compile(&self.options.counters))??;
        self.ended.store(true, Ordering::Release);
        Ok(())
    }

    /// Whether calls should not wait for it yet. It starts the background compile if need be. If that fails, the next call
    /// compiles for itself and reports why.
    #[inline]
    pub fn is_in_background(self: &Arc<Self>) -> bool {
        if !self.options.background || self.ended.load(Ordering::Acquire) {
            return false;
        }
        self.started.swap(true, Ordering::AcqRel) || self.start()
    }

    /// Gives whether a thread could be started. The call that starts the compile never waits for it.
    #[cold]
    fn start(self: &Arc<Self>) -> bool {
        guard::note_compile(self.options.counters.name());
        let this = self.clone();
        let compile = move || {
            drop(this.finish());
            this.ended.store(true, Ordering::Release);
        };
        crate::runtime::outlast_plugin_loads();
        let spawned = thread::Builder::new().name("tracewright-compile".into()).spawn(compile).is_ok();
        self.ended.fetch_or(!spawned, Ordering::AcqRel);
        spawned
    }
}
