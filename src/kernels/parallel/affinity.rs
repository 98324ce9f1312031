//! Which CPUs the pool's workers use: those of the whole process, but for the one that their caller is on.
//!
//! Linux tends to wake a thread on its waker's CPU, above all in a virtual machine, whose idle CPUs look busy. The two
//! then take turns for tens of milliseconds while another CPU stays idle. Any failure here only costs speed.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{fs, thread};

use rustix::thread::{CpuSet, Pid, gettid, sched_getaffinity, sched_getcpu, sched_setaffinity};

use crate::base::lock;

/// With more workers than this, moving them all costs more than one of them sharing a CPU.
const MAX_WORKERS: usize = 7;

/// How many threads the process can run at once, whatever this thread is pinned to.
pub(super) fn available_threads() -> usize {
    let count = || thread::available_parallelism().map_or(1, usize::from);
    let Some(cpus) = process_cpus().filter(|cpus| sched_getaffinity(None).is_ok_and(|own| own != *cpus)) else {
        return count();
    };
    // The standard library knows the quotas of containers, but counts the CPUs of the thread that asks.
    let unpinned = thread::Builder::new().spawn(move || {
        _ = sched_setaffinity(None, &cpus);
        count()
    });
    unpinned.ok().and_then(|thread| thread.join().ok()).unwrap_or_else(count)
}

/// The CPUs that any thread of the process may use. Linux keeps no such set for a process itself.
fn process_cpus() -> Option<CpuSet> {
    let mut all = sched_getaffinity(None).ok()?;
    let threads = fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    let ids = threads.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
    for cpus in ids.filter_map(|id| sched_getaffinity(Some(id)).ok()) {
        (0..CpuSet::MAX_CPU).filter(|&cpu| cpus.is_set(cpu)).for_each(|cpu| all.set(cpu));
    }
    Some(all)
}

pub(super) struct Affinity {
    /// What workers start with, instead of the CPUs of the caller that happens to start them.
    process_cpus: Option<CpuSet>,
    workers: Mutex<Vec<Enrolled>>,
    /// One more than the CPU that the workers avoid, or 0.
    avoided: AtomicUsize,
}

struct Enrolled {
    id: Pid,
    allowed: CpuSet,
    /// What the worker was last given. If it has something else, it was moved from outside, and is allowed only that.
    given: CpuSet,
}

impl Default for Affinity {
    fn default() -> Self {
        Self { process_cpus: process_cpus(), workers: Mutex::default(), avoided: AtomicUsize::new(0) }
    }
}

impl Affinity {
    /// Counts this thread among the workers.
    pub fn enrol(&self) {
        let Some(cpus) = self.process_cpus else { return };
        _ = sched_setaffinity(None, &cpus);
        lock(&self.workers).push(Enrolled { id: gettid(), allowed: cpus, given: cpus });
        // No caller is on this CPU, so the next one moves every worker.
        self.avoided.store(usize::MAX, Relaxed);
    }

    /// Keeps the workers off the CPU that this thread is on.
    pub fn make_room(&self) {
        self.avoid(Some(sched_getcpu()));
    }

    /// Lets the workers use all their CPUs.
    pub fn release(&self) {
        self.avoid(None);
    }

    fn avoid(&self, cpu: Option<usize>) {
        let code = cpu.map_or(0, |cpu| cpu + 1);
        // A worker that holds the lock may have been displaced, and is not worth waiting for.
        if self.avoided.load(Relaxed) != code
            && let Ok(mut workers) = self.workers.try_lock()
        {
            self.avoided.store(code, Relaxed);
            if workers.len() <= MAX_WORKERS {
                workers.iter_mut().for_each(|worker| worker.avoid(cpu));
            }
        }
    }
}

impl Enrolled {
    fn avoid(&mut self, cpu: Option<usize>) {
        if let Ok(current) = sched_getaffinity(Some(self.id))
            && current != self.given
        {
            self.allowed = current;
            self.given = current;
        }
        let mut others = self.allowed;
        cpu.filter(|&cpu| cpu < CpuSet::MAX_CPU).into_iter().for_each(|cpu| others.unset(cpu));
        if sched_setaffinity(Some(self.id), &others).is_ok() {
            self.given = others;
        }
    }
}
