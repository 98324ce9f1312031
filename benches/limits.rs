//! The machine's limits, and each traced workload's share of the one that binds it: `cargo bench --bench limits`.

mod workloads;

use std::hint::black_box;

use workloads::RACE;
use workloads::limits::{peak_bandwidth, rate};
use workloads::timing::samples;

/// The least that each workload must do, counted by hand: the flops of its products, or the bytes that it moves.
enum Work {
    Flops(f64),
    /// Read from main memory.
    Streamed(f64),
    /// Read or written, in a few megabytes.
    Cached(f64),
}

const WORK: [(&str, Work); 9] = [
    ("chain", Work::Cached(8.39e6)),
    ("norm", Work::Cached(8.39e6)),
    ("mlp-small", Work::Flops(0.324e6)),
    ("mlp", Work::Flops(129e6)),
    ("per-example", Work::Cached(2.53e6)),
    ("cnn", Work::Flops(382e6)),
    ("transformer", Work::Flops(5.13e9)),
    ("decode", Work::Streamed(170e6)),
    ("rnn", Work::Flops(52.4e6)),
];

fn main() {
    let flops = rate(|| multiply_add);
    let streamed = peak_bandwidth();
    let cached = rate(|| {
        let (from, mut to) = (vec![1u8; 2 << 20], vec![0u8; 2 << 20]);
        move || (0..100).map(|_| black_box(&mut to).copy_from_slice(&from)).count() as f64 * 2.0 * from.len() as f64
    });
    println!("{:.0} GFLOP/s, {:.1} GB/s from memory, {:.1} GB/s in cache", flops / 1e9, streamed / 1e9, cached / 1e9);
    for (name, work) in WORK {
        let workload = RACE.iter().find(|workload| workload.name == name).expect("a workload's name");
        let (params, data) = (workload.inputs)();
        let seconds = samples(|| (workload.traced)(&params, &data))[7];
        let (least, limit) = match work {
            Work::Flops(count) => (count / flops, "flops"),
            Work::Streamed(bytes) => (bytes / streamed, "memory"),
            Work::Cached(bytes) => (bytes / cached, "cache"),
        };
        println!("{name:12} {:3.0}% of the limit on {limit}", least / seconds * 100.0);
    }
}

/// Independent multiply-adds in registers, as wide as the machine has them. Returns the flops.
fn multiply_add() -> f64 {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx512f")]
        fn avx512() -> f64 {
            chains::<192>()
        }
        #[target_feature(enable = "avx2,fma")]
        fn avx2() -> f64 {
            chains::<96>()
        }
        if is_x86_feature_detected!("avx512f") {
            // SAFETY: the feature was detected.
            return unsafe { avx512() };
        } else if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
            // SAFETY: the features were detected.
            return unsafe { avx2() };
        }
    }
    chains::<96>()
}

#[inline(always)]
fn chains<const N: usize>() -> f64 {
    const STEPS: usize = 2_000_000;
    let (mut sums, factor) = (black_box([1f32; N]), black_box(0.5));
    for _ in 0..STEPS {
        sums.iter_mut().for_each(|sum| *sum = sum.mul_add(factor, factor));
    }
    black_box(sums);
    (2 * N * STEPS) as f64
}
