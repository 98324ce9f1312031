//! Timing a call as the peers do.

use std::hint::black_box;
use std::time::Instant;

/// The seconds that `call` takes, and its result.
pub fn timed<R>(call: impl FnOnce() -> R) -> (f64, R) {
    let start = Instant::now();
    let result = black_box(call());
    (start.elapsed().as_secs_f64(), result)
}

/// The seconds for one call in each of 15 samples of about 30 ms, from the least to the greatest.
pub fn samples<R>(mut call: impl FnMut() -> R) -> Vec<f64> {
    let warm = (0..3).fold(0.0, |_, _| timed(&mut call).0);
    let calls = ((0.03 / warm) as u32).max(1);
    let mut sample = || timed(|| (0..calls).for_each(|_| drop(black_box(call())))).0 / f64::from(calls);
    let mut samples: Vec<f64> = (0..15).map(|_| sample()).collect();
    samples.sort_by(f64::total_cmp);
    samples
}

/// The median seconds for each of `calls`, which are told how often they have been made. They take turns, so that a busy
/// spell of the machine slows them all.
pub fn medians<R, const N: usize>(calls: [&dyn Fn(usize) -> R; N]) -> [f64; N] {
    let mut made = [0; N];
    let repeats: [u32; N] = std::array::from_fn(|mode| {
        let start = Instant::now();
        let mut seconds = 0.0;
        // Long enough for a function that reads to settle, but not for ever if it is slow.
        while made[mode] < 3 || (made[mode] < 48 && start.elapsed().as_secs_f64() < 0.5) {
            seconds = timed(|| calls[mode](made[mode])).0;
            made[mode] += 1;
        }
        ((0.02 / seconds) as u32).max(1)
    });
    let mut sample = |mode: usize| {
        let numbers = made[mode]..made[mode] + repeats[mode] as usize;
        made[mode] = numbers.end;
        timed(|| numbers.for_each(|number| drop(black_box(calls[mode](number))))).0
    };
    let rounds: Vec<[f64; N]> = (0..21).map(|_| std::array::from_fn(&mut sample)).collect();
    std::array::from_fn(|mode| {
        let mut samples = Vec::from_iter(rounds.iter().map(|round| round[mode] / f64::from(repeats[mode])));
        samples.sort_by(f64::total_cmp);
        samples[samples.len() / 2]
    })
}

/// The fields of one line of JSON for `race/race.py`.
pub fn row<R>(peer: &str, workload: &str, mut call: impl FnMut() -> R, check: impl FnOnce(&R) -> f64) -> String {
    let (first, result) = timed(&mut call);
    let (check, samples) = (check(&result), samples(call));
    let (first_ms, median_us, min_us) = (first * 1e3, samples[samples.len() / 2] * 1e6, samples[0] * 1e6);
    let times = format!(r#""first_ms": {first_ms:.3}, "median_us": {median_us:.3}, "min_us": {min_us:.3}"#);
    format!(r#""peer": "{peer}", "workload": "{workload}", {times}, "check": {check}"#)
}
