//! A trace in progress, which other callers with the same signature wait for.

use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, ThreadId};

use crate::base::lock;

pub(super) struct Flight {
    tracer: ThreadId,
    landed: OnceLock<()>,
}

/// The wait would never end, because the trace itself depends on the caller.
pub(super) struct Cycle;

/// Which thread waits for which trace.
static WAITING: Mutex<Vec<(ThreadId, Arc<Flight>)>> = Mutex::new(Vec::new());

impl Flight {
    /// A trace by this thread.
    pub fn start() -> Arc<Self> {
        Arc::new(Self { tracer: thread::current().id(), landed: OnceLock::new() })
    }

    /// Wakes the waiters, whether or not the trace succeeded.
    pub fn land(&self) {
        self.landed.get_or_init(|| ());
    }

    pub fn wait(self: &Arc<Self>) -> Result<(), Cycle> {
        let me = thread::current().id();
        let mut waiting = lock(&WAITING);
        let awaited_by = |flight: &&Arc<Self>| waiting.iter().find(|(thread, _)| *thread == flight.tracer);
        let chain = std::iter::successors(Some(self), |flight| awaited_by(flight).map(|(_, next)| next));
        if chain.take_while(|flight| flight.landed.get().is_none()).any(|flight| flight.tracer == me) {
            return Err(Cycle);
        }
        waiting.push((me, self.clone()));
        drop(waiting);
        self.landed.wait();
        lock(&WAITING).retain(|(thread, _)| *thread != me);
        Ok(())
    }
}
