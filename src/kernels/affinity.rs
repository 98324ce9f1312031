//! Keeping the pool's workers off the CPU of the thread that they help.
//!
//! Linux tends to wake a thread on its waker's CPU, above all in a virtual machine, whose idle CPUs look busy. The two
//! then take turns for tens of milliseconds while another CPU stays idle.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rustix::thread::{Pid, gettid, sched_getaffinity, sched_getcpu, sched_setaffinity};

/// With more workers than this, moving them all costs more than one of them sharing a CPU.
const MAX_WORKERS: usize = 7;

#[derive(Default)]
pub(super) struct Affinity {
    workers: Mutex<Vec<Pid>>,
    /// One more than the CPU that the workers avoid, or 0.
    avoided: AtomicUsize,
}

impl Affinity {
    /// Counts this thread among the workers.
    pub fn enrol(&self) {
        if let Ok(mut workers) = self.workers.lock() {
            workers.push(gettid());
            self.avoided.store(0, Relaxed);
        }
    }

    /// Lets the workers use every CPU that this thread may, but the one that it is on. Failure only costs speed.
    pub fn make_room(&self) {
        let cpu = sched_getcpu();
        if self.avoided.load(Relaxed) != cpu + 1
            && let Ok(workers) = self.workers.lock()
        {
            self.avoided.store(cpu + 1, Relaxed);
            if workers.len() <= MAX_WORKERS
                && let Ok(mut others) = sched_getaffinity(None)
            {
                others.unset(cpu);
                workers.iter().for_each(|&worker| _ = sched_setaffinity(Some(worker), &others));
            }
        }
    }
}
