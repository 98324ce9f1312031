//! One function, called from many threads.

use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use tracewright::prelude::*;
use tracewright::{ErrorKind, Result};

use super::{ones, programs};
use crate::support::{scalar, value};

/// Starts `count` threads together, and collects what they return.
fn race<R: Send>(count: usize, work: impl Fn(usize) -> R + Sync) -> Vec<R> {
    let (start, work) = (&Barrier::new(count), &work);
    let run = move |index| {
        start.wait();
        work(index)
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..count).map(|index| scope.spawn(move || run(index))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[test]
fn ten_threads_trace_and_compile_each_shape_once() {
    let f = jit(|x: Tensor| (x * 1021.0).sum(..));
    race(10, |thread| {
        for len in (0..30).map(|call| 1 + (call + thread) % 3) {
            assert_eq!(value(&f.call(ones(len) * thread)), (1021 * len * thread) as f32);
        }
    });
    let stats = f.stats();
    assert_eq!((stats.traces, programs(stats), stats.hits, stats.executions), (3, 3, 297, 300));
}

#[test]
fn a_waiting_thread_takes_over_a_failed_trace() {
    let first = AtomicBool::new(true);
    let f = jit(move |x: Tensor| {
        thread::yield_now();
        if first.swap(false, Relaxed) { x + ones(3) } else { x }
    });
    let failures = race(8, |_| f.try_call(ones(2)).is_err());
    assert_eq!((failures.iter().filter(|&&failed| failed).count(), f.stats().traces), (1, 2));
}

#[test]
fn traces_that_need_each_other_fail_instead_of_hanging() {
    static BOTH_TRACING: Barrier = Barrier::new(2);
    static HAS_WAITED: [AtomicBool; 2] = [const { AtomicBool::new(false) }; 2];
    #[trace]
    fn other(x: &Tensor, side: usize) -> Result<Tensor> {
        if !HAS_WAITED[side].swap(true, Relaxed) {
            BOTH_TRACING.wait();
        }
        other(x, 1 - side)
    }
    assert_eq!(race(2, |side| other(&scalar(1.), side).unwrap_err().kind()), [ErrorKind::Trace; 2]);
}
