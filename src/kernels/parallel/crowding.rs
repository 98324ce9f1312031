//! Noticing that other threads want a worker's CPU.
//!
//! A worker that is displaced in the middle of a task stalls its caller for a whole time slice, where the caller alone
//! would have finished in a fraction of one. So a worker that keeps being displaced rests, for longer each time.

use std::time::{Duration, Instant};

/// Losing this much at once means that another thread had a time slice. Interrupts take far less.
const SLICE: Duration = Duration::from_micros(750);

/// Working undisturbed for this long shows that the crowd has gone.
const CALM: Duration = Duration::from_millis(20);

const FIRST_REST: Duration = Duration::from_millis(8);
const LONGEST_REST: Duration = Duration::from_millis(512);

/// One thread's record of the time that it has lost.
pub(super) struct Crowding {
    since: Instant,
    cpu_time_then: Option<Duration>,
    /// How long after `since` the last job ended, if that was too soon to have been displaced.
    last_job: Duration,
    backoff: Backoff,
}

impl Crowding {
    pub fn new() -> Self {
        Self { since: Instant::now(), cpu_time_then: cpu_time(), last_job: Duration::ZERO, backoff: Backoff::default() }
    }

    /// Forgets the time that the thread has just given away, when no job needed it.
    pub fn resume(&mut self) {
        self.backoff.undisturbed += std::mem::take(&mut self.last_job);
        self.since = Instant::now();
        self.cpu_time_then = cpu_time();
    }

    /// How long to rest after a job, if at all. The costlier clock is read at most once in a slice.
    pub fn rest_needed(&mut self) -> Option<Duration> {
        let elapsed = self.since.elapsed();
        if elapsed < SLICE {
            self.last_job = elapsed;
            return None;
        }
        let before = self.cpu_time_then?;
        self.last_job = Duration::ZERO;
        self.resume();
        self.backoff.after(elapsed, elapsed.saturating_sub(self.cpu_time_then? - before))
    }
}

#[derive(Default)]
pub(super) struct Backoff {
    /// The rest that the next displacement earns. There is none for a lone one, such as a daemon causes.
    next_rest: Option<Duration>,
    undisturbed: Duration,
}

impl Backoff {
    /// The rest that is due when `lost` of the last `elapsed` went to other threads.
    pub fn after(&mut self, elapsed: Duration, lost: Duration) -> Option<Duration> {
        if self.undisturbed >= CALM {
            self.next_rest = None;
        }
        if lost < SLICE.max(elapsed / 4) {
            self.undisturbed += elapsed;
            return None;
        }
        self.undisturbed = Duration::ZERO;
        self.next_rest.replace(self.next_rest.map_or(FIRST_REST, |rest| LONGEST_REST.min(4 * rest)))
    }
}

/// How long this thread has had a CPU.
#[cfg(target_os = "linux")]
fn cpu_time() -> Option<Duration> {
    rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime).try_into().ok()
}

#[cfg(not(target_os = "linux"))]
fn cpu_time() -> Option<Duration> {
    None
}
