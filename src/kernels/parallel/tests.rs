//! The pool, with more threads and callers than the machine may have CPUs.

use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use std::{panic, thread};

use super::crowding::Backoff;
use super::pool::Pool;

fn pool(threads: usize) -> &'static Pool {
    Box::leak(Box::new(Pool::new(threads)))
}

#[test]
fn every_task_of_every_caller_runs_once() {
    for (threads, callers) in [(2, 3), (5, 2), (20, 18)] {
        let pool = pool(threads);
        let call = || {
            for tasks in (2..40).cycle().take(150) {
                let runs: Vec<_> = (0..tasks).map(|_| AtomicUsize::new(0)).collect();
                pool.run(tasks, &|tasks| tasks.for_each(|task| _ = runs[task].fetch_add(1, Relaxed)));
                assert!(runs.iter().all(|runs| runs.load(Relaxed) == 1));
            }
        };
        thread::scope(|scope| (0..callers).for_each(|_| _ = scope.spawn(call)));
    }
}

#[test]
fn two_callers_are_helped_at_once() {
    let pool = pool(4);
    // Neither job can end until all four tasks have begun.
    let all_begun = Barrier::new(4);
    let call = || {
        pool.run(2, &|tasks| {
            if tasks.next().is_some() {
                all_begun.wait();
            }
        })
    };
    thread::scope(|scope| (0..2).for_each(|_| _ = scope.spawn(call)));
}

#[test]
fn a_job_within_a_task_stays_on_its_thread() {
    let pool = pool(4);
    pool.run(16, &|tasks| {
        let outer = thread::current().id();
        for _ in tasks {
            pool.run(8, &|inner| assert_eq!((thread::current().id(), inner.count()), (outer, 8)));
        }
    });
}

#[test]
fn a_panic_reaches_its_caller_and_frees_the_slot() {
    let pool = pool(2);
    for _ in 0..3 {
        let failing = || pool.run(4, &|tasks| tasks.for_each(|task| assert_ne!(task, 3)));
        assert!(panic::catch_unwind(panic::AssertUnwindSafe(failing)).is_err());
    }
    let both_begun = Barrier::new(2);
    pool.run(2, &|tasks| tasks.for_each(|_| _ = both_begun.wait()));
}

#[test]
fn rests_grow_while_a_cpu_stays_crowded_and_end_when_it_is_calm() {
    let mut backoff = Backoff::default();
    let mut rest_after = |elapsed, lost| {
        backoff.after(Duration::from_millis(elapsed), Duration::from_millis(lost)).map(|rest| rest.as_millis())
    };
    assert_eq!([(); 6].map(|()| rest_after(5, 3)), [None, Some(8), Some(32), Some(128), Some(512), Some(512)]);
    assert_eq!([rest_after(100, 3), rest_after(5, 3), rest_after(5, 3)], [None, None, Some(8)]);
}
