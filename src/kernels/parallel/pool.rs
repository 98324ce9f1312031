//! The worker threads, and how callers share them. A caller works on its own job, so it never waits for a worker to
//! wake, and only for the tasks that workers have begun.
//!
//! Each caller in the pool takes the place of one worker, so that together they need no more CPUs than one does. A
//! worker that is not needed, or whose CPU is crowded, naps: callers cannot wake it.

use std::any::Any;
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicUsize};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};
use std::{hint, ptr};

use super::Tasks;
use super::crowding::Crowding;
use crate::base::lock;
use crate::kernels::simd::FloatMode;

/// How long an idle worker watches for the next job before it sleeps. It bridges the recording of a lazy step.
const PATIENCE: Duration = Duration::from_micros(500);

/// How long a waiting thread keeps its CPU before it offers it to others. It bridges the gaps within a program.
const EAGERNESS: Duration = Duration::from_micros(30);

/// About one of the system's time slices, which is what a caller loses when a worker is displaced from a task.
const NAP: Duration = Duration::from_millis(2);

/// The first nap of a worker whose place a caller has taken. That caller may have only one short job.
const SHORTEST_NAP: Duration = Duration::from_micros(60);

/// The most callers that get help at once.
const MAX_SLOTS: usize = 16;

thread_local! {
    static IS_IN_TASK: Cell<bool> = const { Cell::new(false) };
}

/// A counter on a cache line of its own.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Counter(pub AtomicUsize);

#[derive(Default)]
pub(super) struct Pool {
    threads: usize,
    slots: Vec<Slot>,
    /// A bit for each slot that a caller has.
    taken: Counter,
    jobs_posted: Counter,
    napping: Counter,
    workers: OnceLock<Vec<Thread>>,
    #[cfg(target_os = "linux")]
    affinity: super::affinity::Affinity,
}

/// Where one caller posts its job.
#[derive(Default)]
struct Slot {
    /// The job, on its caller's stack, or null.
    job: AtomicPtr<Job<'static>>,
    /// How many jobs the slot has had. It does not change while `job` is set or has visitors.
    serial: AtomicUsize,
    /// Workers that may hold the pointer in `job`.
    visitors: Counter,
    /// For each thread's share of the tasks, how many are taken.
    claimed: Vec<Counter>,
}

struct Job<'a> {
    tasks: usize,
    body: &'a (dyn Fn(&mut Tasks) + Sync),
    float_mode: FloatMode,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Pool {
    /// A pool for so many threads, one caller included. The workers start with the first job.
    pub fn new(threads: usize) -> Self {
        let slot = |_| Slot { claimed: (0..threads).map(|_| Counter::default()).collect(), ..Slot::default() };
        Self { threads, slots: (0..threads.min(MAX_SLOTS)).map(slot).collect(), ..Self::default() }
    }

    pub fn run(&'static self, tasks: usize, body: &(dyn Fn(&mut Tasks) + Sync)) {
        if IS_IN_TASK.get() {
            return body(&mut Tasks::all(tasks));
        }
        let workers = self.workers.get_or_init(|| (1..self.threads).filter_map(|seat| self.spawn(seat)).collect());
        let has_room = |taken: usize| (taken.trailing_ones() as usize) < self.slots.len();
        let take_first_free = |taken: usize| has_room(taken).then(|| taken | (taken + 1));
        let Ok(others) = self.taken.0.try_update(Acquire, Relaxed, take_first_free) else {
            return body(&mut Tasks::all(tasks));
        };
        #[cfg(target_os = "linux")]
        if others == 0 && self.napping.0.load(Relaxed) == 0 {
            self.affinity.make_room();
        }
        let index = others.trailing_ones() as usize;
        let slot = &self.slots[index];
        let job = Job { tasks, body, float_mode: FloatMode::current(), panic: Mutex::new(None) };
        slot.claimed.iter().take(tasks).for_each(|claimed| claimed.0.store(0, Relaxed));
        slot.serial.store(slot.serial.load(Relaxed).wrapping_add(1), Relaxed);
        slot.job.store(ptr::from_ref(&job).cast_mut().cast(), SeqCst);
        self.jobs_posted.0.fetch_add(1, SeqCst);
        // Beside other callers, the first workers may be busy.
        let wanted = if others == 0 { tasks - 1 } else { workers.len().saturating_sub(others.count_ones() as usize) };
        workers.iter().take(wanted).for_each(Thread::unpark);
        IS_IN_TASK.set(true);
        slot.work(&job, 0);
        IS_IN_TASK.set(false);
        slot.job.store(ptr::null_mut(), SeqCst);
        while !spin_until(|| slot.visitors.0.load(SeqCst) == 0) {}
        self.taken.0.fetch_and(!(1 << index), Release);
        if let Some(payload) = job.panic.into_inner().unwrap_or_else(PoisonError::into_inner) {
            panic::resume_unwind(payload);
        }
    }

    /// A worker that cannot start is not missed: the other threads take its share.
    fn spawn(&'static self, seat: usize) -> Option<Thread> {
        let builder = thread::Builder::new().name(format!("tracewright-{seat}"));
        let serve = move || Worker { pool: self, seat, helped: [0; MAX_SLOTS], last_nap: None }.serve();
        builder.spawn(serve).ok().map(|handle| handle.thread().clone())
    }
}

impl Slot {
    /// Never unwinds: a panic is left in the job, for its caller.
    fn work(&self, job: &Job, seat: usize) {
        let claimed = &self.claimed[..self.claimed.len().min(job.tasks)];
        let mut tasks = Tasks { count: job.tasks, claimed, left: seat..seat + claimed.len() };
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| (job.body)(&mut tasks)));
        if let Err(payload) = outcome {
            lock(&job.panic).get_or_insert(payload);
        }
    }
}

struct Worker {
    pool: &'static Pool,
    /// From 1, since each job's caller has seat 0.
    seat: usize,
    /// For each slot, the serial number of the last job that this worker joined.
    helped: [usize; MAX_SLOTS],
    /// When the last nap for a caller's sake began, and its length.
    last_nap: Option<(Instant, Duration)>,
}

impl Worker {
    fn serve(mut self) {
        let pool = self.pool;
        IS_IN_TASK.set(true);
        #[cfg(target_os = "linux")]
        pool.affinity.enrol();
        let mut crowding = Crowding::new();
        let mut seen = 0;
        loop {
            let is_posted = || pool.jobs_posted.0.load(Relaxed) != seen;
            if !spin_for(EAGERNESS, is_posted) {
                while !spin_until(is_posted) {
                    thread::park();
                }
                crowding.resume();
            }
            seen = pool.jobs_posted.0.load(SeqCst);
            let rest = if self.help_all() { crowding.rest_needed() } else { Some(self.next_nap()) };
            if let Some(rest) = rest {
                self.rest(rest);
                crowding.resume();
            }
        }
    }

    /// Naps double while this worker finds its place taken again soon after each.
    fn next_nap(&mut self) -> Duration {
        let now = Instant::now();
        let last = self.last_nap.filter(|&(start, nap)| now - start < 2 * (nap + SHORTEST_NAP));
        let nap = last.map_or(SHORTEST_NAP, |(_, nap)| NAP.min(2 * nap));
        self.last_nap = Some((now, nap));
        nap
    }

    /// Joins each open job. False if there are so many callers that one has this worker's place.
    fn help_all(&mut self) -> bool {
        let mut taken = self.pool.taken.0.load(Relaxed);
        if taken.count_ones() as usize + self.seat > self.pool.threads {
            return false;
        }
        // Workers start from different jobs, so that all callers are helped alike.
        let mut from = self.seat % self.pool.slots.len();
        while taken != 0 {
            from = (if taken >> from == 0 { taken } else { taken >> from << from }).trailing_zeros() as usize;
            taken &= !(1 << from);
            self.help(from);
        }
        true
    }

    fn help(&mut self, index: usize) {
        let slot = &self.pool.slots[index];
        slot.visitors.0.fetch_add(1, SeqCst);
        // SAFETY: `run` clears the pointer and then waits for all visitors to leave before the job is dropped.
        if let Some(job) = unsafe { slot.job.load(SeqCst).as_ref() } {
            let serial = slot.serial.load(Relaxed);
            if std::mem::replace(&mut self.helped[index], serial) != serial {
                job.float_mode.adopt();
                slot.work(job, self.seat);
            }
        }
        slot.visitors.0.fetch_sub(1, SeqCst);
    }

    /// Leaves the CPU to others, but for jobs that outlast a nap: those gain even from a share of a crowded CPU.
    fn rest(&mut self, time: Duration) {
        let pool = self.pool;
        let open_job = || pool.slots.iter().find(|slot| !slot.job.load(Relaxed).is_null());
        pool.napping.0.fetch_add(1, Relaxed);
        #[cfg(target_os = "linux")]
        pool.affinity.release();
        let start = Instant::now();
        while start.elapsed() < time {
            let before = open_job().map(|slot| (slot, slot.serial.load(Relaxed)));
            thread::sleep(NAP.min(time));
            if before.is_some_and(|(slot, serial)| slot.serial.load(Relaxed) == serial) {
                self.help_all();
            }
        }
        pool.napping.0.fetch_sub(1, Relaxed);
    }
}

/// Whether `ready` came true within `PATIENCE`. Any other thread that wants this CPU gets it meanwhile.
fn spin_until(ready: impl Fn() -> bool + Copy) -> bool {
    let mut started = None;
    while !spin_for(EAGERNESS, ready) {
        if started.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
            return false;
        }
        thread::yield_now();
    }
    true
}

/// Whether `ready` came true within `time`.
fn spin_for(time: Duration, ready: impl Fn() -> bool) -> bool {
    let mut started = None;
    loop {
        for _ in 0..64 {
            if ready() {
                return true;
            }
            hint::spin_loop();
        }
        if started.get_or_insert_with(Instant::now).elapsed() > time {
            return false;
        }
    }
}
