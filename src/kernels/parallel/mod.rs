//! Splitting one kernel into tasks for the threads.

#[cfg(target_os = "linux")]
mod affinity;
mod crowding;
mod pool;
#[cfg(test)]
mod tests;

use std::marker::PhantomData;
use std::ops::Range;
use std::slice;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

#[cfg(target_os = "linux")]
use affinity::available_threads;
use pool::{Counter, Pool};

use crate::base::{OrRaise, config};

/// The least work that is worth a task, counted in cheap operations on one element: a few microseconds.
pub(crate) const GRAIN: usize = 1 << 14;

/// Runs `task` once for each index below `tasks`, on any threads. Within another task, all run on that task's thread.
pub(crate) fn for_each(tasks: usize, task: &(dyn Fn(usize) + Sync)) {
    share(tasks, &|tasks| tasks.for_each(task));
}

/// Like `for_each`, for tasks that share a thread's preparations: each thread runs `body` once, to drain its `Tasks`.
pub(crate) fn share(tasks: usize, body: &(dyn Fn(&mut Tasks) + Sync)) {
    static POOL: OnceLock<Pool> = OnceLock::new();
    #[cfg(test)]
    if super::simd::forced_level().is_some() {
        return body(&mut Tasks::all(tasks));
    }
    if tasks > 1 && threads() > 1 {
        POOL.get_or_init(|| Pool::new(threads())).run(tasks, body);
    } else {
        body(&mut Tasks::all(tasks));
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
    *THREADS.get_or_init(|| config().or_raise().threads.unwrap_or_else(available_threads))
}

#[cfg(not(target_os = "linux"))]
fn available_threads() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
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
