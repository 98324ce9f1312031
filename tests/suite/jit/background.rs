//! Compiling ahead of time, and on another thread.

use std::time::{Duration, Instant};

use tracewright::prelude::*;

use super::{ones, programs, stats_of};
use crate::support::{in_own_process, scalar, value};

#[test]
fn calls_are_right_before_and_after_the_compile() {
    #[trace(background)]
    fn count_up(total: &mut Tensor) {
        *total = &*total + 911.0;
    }
    let (mut total, mut calls, mut compiled_calls) = (scalar(0.), 0, 0);
    let deadline = Instant::now() + Duration::from_secs(120);
    while compiled_calls < 3 {
        count_up(&mut total);
        calls += 1;
        assert_eq!(value(&total), 911. * calls as f32);
        compiled_calls += programs(stats_of("::count_up")[0]);
        assert!(Instant::now() < deadline, "the compile never finished");
        std::thread::sleep(Duration::from_millis(10));
    }
    assert_eq!(stats_of("::count_up")[0].traces, 1);
}

#[test]
fn the_process_can_end_during_a_compile() {
    in_own_process(&[], || {
        let f = jit(|x: Tensor| (0..300).fold(x, |x, _| x.sin() + x.sum(..) * 0.0)).background();
        assert!(value(&f.call(scalar(1.))) < 1.);
        assert_eq!(programs(f.stats()), 0, "the call waited for the compile");
    });
}

#[test]
fn compiling_ahead_of_time_spares_the_first_call() {
    let f = jit(|(x, n): (Tensor, i32)| x * 919.0 + n);
    f.compile_for(|| (ones(3), 1)).unwrap();
    assert_eq!((programs(f.stats()), f.stats().executions), (1, 0));
    assert_eq!(assert_no_compiles(|| f.call((ones(3), 1))).to_vec::<f32>().unwrap(), [920.; 3]);
    assert_eq!(f.stats().traces, 1);
}

#[test]
fn compiling_ahead_of_time_allocates_no_arguments() {
    let f = jit(|x: Tensor| x.sum(0));
    f.compile_for(|| Tensor::arange(1 << 20, DType::F32).expand_dims(1) * ones(1 << 20)).unwrap();
    assert_eq!(programs(f.stats()), 1);
    assert!(f.compile_for(|| scalar(1.)).is_err());
}
