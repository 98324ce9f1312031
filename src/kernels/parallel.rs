//! A small thread pool for splitting one kernel. The caller works too, so it never waits for a worker to wake.

use std::any::Any;
use std::marker::PhantomData;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};
use std::{hint, ptr, slice};

use super::simd::FloatMode;
use crate::base::lock;

/// The least work that is worth a task, counted in cheap operations on one element: a few microseconds.
pub(crate) const GRAIN: usize = 1 << 14;

/// How long an idle worker watches for the next job before it sleeps. It bridges the recording of a lazy step.
const PATIENCE: Duration = Duration::from_micros(500);

/// Runs `task` once for each index below `tasks`, on any threads. While the pool is busy, all run on the caller's.
pub(crate) fn for_each(tasks: usize, task: &(dyn Fn(usize) + Sync)) {
    share(tasks, &|tasks| tasks.for_each(task));
}

/// Like `for_each`, for tasks that share a thread's preparations: each thread runs `body` once, to drain its `Tasks`.
pub(crate) fn share(tasks: usize, body: &(dyn Fn(&mut Tasks) + Sync)) {
    match if tasks > 1 { Pool::acquire() } else { None } {
        Some(pool) => pool.run(tasks, body),
        None => body(&mut Tasks::all(tasks)),
    }
}

/// The indices that one thread gets. It starts on its own share, so that successive kernels find their data in the
/// same core's cache, and then helps with the others.
pub(crate) struct Tasks<'a> {
    count: usize,
    /// How many of each share are taken. Empty if this thread has all the tasks.
    claimed: &'a [Counter],
    /// The shares yet to drain, modulo their number; or the tasks, if there are no shares.
    left: Range<usize>,
}

impl Tasks<'_> {
    pub fn all(count: usize) -> Self {
        Self { count, claimed: &[], left: 0..count }
    }
}

impl Iterator for Tasks<'_> {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        let shares = self.claimed.len();
        while shares > 0 && !self.left.is_empty() {
            let share = self.left.start % shares;
            let index = self.count * share / shares + self.claimed[share].0.fetch_add(1, Relaxed);
            if index < self.count * (share + 1) / shares {
                return Some(index);
            }
            self.left.start += 1;
        }
        self.left.next()
    }
}

/// Splits `0..items` into ranges that are worth a task each, where one item is `cost` units of work.
pub(crate) fn for_each_range(items: usize, cost: usize, task: &(dyn Fn(Range<usize>) + Sync)) {
    let worthwhile = (items.saturating_mul(cost) / GRAIN).min(items);
    if worthwhile > 1 {
        let size = items.div_ceil(worthwhile.min(8 * threads()));
        for_each(items.div_ceil(size), &|index| task(index * size..items.min((index + 1) * size)));
    } else if items > 0 {
        task(0..items);
    }
}

/// Splits `out` into runs of whole rows, and gives `task` each run with the index of its first row.
pub(crate) fn for_each_rows<T: Send>(out: &mut [T], width: usize, cost: usize, task: impl Fn(usize, &mut [T]) + Sync) {
    let rows = out.len().checked_div(width).unwrap_or(0);
    let out = Disjoint::new(out);
    // SAFETY: the ranges do not overlap.
    for_each_range(rows, cost, &|rows| task(rows.start, unsafe { out.slice(rows.start * width, rows.len() * width) }));
}

/// `for_each_rows` over two outputs with equally many rows, each given with its width.
pub(crate) fn for_each_row_pair<A: Send, B: Send>(
    (a, a_width): (&mut [A], usize),
    (b, b_width): (&mut [B], usize),
    cost: usize,
    task: impl Fn(usize, &mut [A], &mut [B]) + Sync,
) {
    let b = Disjoint::new(b);
    for_each_rows(a, a_width, cost, |first, a| {
        // SAFETY: these are the same rows as those of `a`, which no other task has.
        let b = unsafe { b.slice(first * b_width, a.len() / a_width * b_width) };
        task(first, a, b);
    });
}

/// The number of threads that can work on a job, the caller's included.
pub(crate) fn threads() -> usize {
    static THREADS: OnceLock<usize> = OnceLock::new();
    *THREADS.get_or_init(|| thread::available_parallelism().map_or(1, usize::from))
}

/// A mutable slice that tasks share, each touching its own elements.
pub(crate) struct Disjoint<'a, T> {
    start: *mut T,
    len: usize,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: all access is through `slice` and `start`, whose callers keep their parts apart.
unsafe impl<T: Send> Sync for Disjoint<'_, T> {}

impl<'a, T> Disjoint<'a, T> {
    pub fn new(data: &'a mut [T]) -> Self {
        Self { start: data.as_mut_ptr(), len: data.len(), borrow: PhantomData }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// For tasks whose elements are not one run.
    pub fn start(&self) -> *mut T {
        self.start
    }

    /// # Safety
    /// Nothing else may use these elements while the result lives.
    #[inline(always)]
    pub unsafe fn slice(&self, start: usize, len: usize) -> &'a mut [T] {
        assert!(start <= self.len && len <= self.len - start);
        // SAFETY: in bounds by the assertion, and exclusive by the caller's promise.
        unsafe { slice::from_raw_parts_mut(self.start.add(start), len) }
    }
}

struct Job<'a> {
    tasks: usize,
    body: &'a (dyn Fn(&mut Tasks) + Sync),
    float_mode: FloatMode,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

/// A counter on a cache line of its own.
#[derive(Default)]
#[repr(align(128))]
struct Counter(AtomicUsize);

#[derive(Default)]
struct Pool {
    busy: AtomicBool,
    /// The current job, on its caller's stack, or null.
    job: AtomicPtr<Job<'static>>,
    jobs_posted: Counter,
    /// Workers that may hold the pointer in `job`.
    visitors: Counter,
    /// For each thread's share of the tasks, how many are taken.
    claimed: Vec<Counter>,
    workers: OnceLock<Vec<Thread>>,
    #[cfg(target_os = "linux")]
    affinity: super::affinity::Affinity,
}

impl Pool {
    fn acquire() -> Option<&'static Self> {
        static POOL: OnceLock<Pool> = OnceLock::new();
        #[cfg(test)]
        if super::simd::forced_level().is_some() {
            return None;
        }
        let claimed = || (0..threads()).map(|_| Counter::default()).collect();
        let pool = POOL.get_or_init(|| Self { claimed: claimed(), ..Self::default() });
        (threads() > 1 && !pool.busy.swap(true, Acquire)).then_some(pool)
    }

    fn run(&'static self, tasks: usize, body: &(dyn Fn(&mut Tasks) + Sync)) {
        let workers = self.workers.get_or_init(|| (1..threads()).filter_map(|seat| self.spawn(seat)).collect());
        #[cfg(target_os = "linux")]
        self.affinity.make_room();
        let job = Job { tasks, body, float_mode: FloatMode::current(), panic: Mutex::new(None) };
        self.claimed.iter().for_each(|claimed| claimed.0.store(0, Relaxed));
        self.job.store(ptr::from_ref(&job).cast_mut().cast(), SeqCst);
        self.jobs_posted.0.fetch_add(1, SeqCst);
        workers.iter().take(tasks - 1).for_each(Thread::unpark);
        self.work(&job, 0);
        self.job.store(ptr::null_mut(), SeqCst);
        while !spin_until(|| self.visitors.0.load(SeqCst) == 0) {
            thread::yield_now();
        }
        self.busy.store(false, Release);
        if let Some(payload) = job.panic.into_inner().unwrap_or_else(PoisonError::into_inner) {
            panic::resume_unwind(payload);
        }
    }

    /// A worker that cannot start is not missed: the other threads take its share.
    fn spawn(&'static self, seat: usize) -> Option<Thread> {
        let builder = thread::Builder::new().name(format!("tracewright-{seat}"));
        builder.spawn(move || self.serve(seat)).ok().map(|handle| handle.thread().clone())
    }

    fn serve(&self, seat: usize) {
        #[cfg(target_os = "linux")]
        self.affinity.enrol();
        let mut seen = 0;
        loop {
            while !spin_until(|| self.jobs_posted.0.load(Relaxed) != seen) {
                thread::park();
            }
            seen = self.jobs_posted.0.load(SeqCst);
            self.visitors.0.fetch_add(1, SeqCst);
            // SAFETY: `run` clears the pointer and then waits for all visitors to leave before the job is dropped.
            if let Some(job) = unsafe { self.job.load(SeqCst).as_ref() } {
                job.float_mode.adopt();
                self.work(job, seat);
            }
            self.visitors.0.fetch_sub(1, SeqCst);
        }
    }

    fn work(&self, job: &Job, seat: usize) {
        let claimed = &self.claimed[..self.claimed.len().min(job.tasks)];
        let mut tasks = Tasks { count: job.tasks, claimed, left: seat..seat + claimed.len() };
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| (job.body)(&mut tasks)));
        if let Err(payload) = outcome {
            lock(&job.panic).get_or_insert(payload);
        }
    }
}

/// Whether `ready` came true within `PATIENCE`.
fn spin_until(ready: impl Fn() -> bool) -> bool {
    let mut started = None;
    loop {
        for _ in 0..64 {
            if ready() {
                return true;
            }
            hint::spin_loop();
        }
        if started.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
            return false;
        }
    }
}
