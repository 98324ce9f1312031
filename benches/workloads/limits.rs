//! What the machine can do at best.

use std::hint::black_box;
use std::thread;

use super::timing::timed;

/// The sum over all cores of the best rate of a task, which returns how much it did.
pub fn rate<Task: FnMut() -> f64>(prepare: impl Fn() -> Task + Sync) -> f64 {
    let best = || {
        let mut task = prepare();
        (0..40).map(|_| timed(&mut task)).map(|(seconds, amount)| amount / seconds).fold(0.0, f64::max)
    };
    let cores = thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| {
        Vec::from_iter((0..cores).map(|_| scope.spawn(best))).into_iter().map(|core| core.join().unwrap()).sum()
    })
}

/// The bytes a second from main memory, as the sum of each core's best moment.
pub fn peak_bandwidth() -> f64 {
    rate(|| {
        let words = vec![1u64; 16 << 20];
        move || {
            black_box(read_lines::<8>(&words));
            size_of_val(&words[..]) as f64
        }
    })
}

/// Memory that all cores read together, far more than any cache holds.
pub struct Stream(Vec<Vec<u64>>);

impl Stream {
    const WORDS: usize = 32 << 20;

    pub fn new() -> Self {
        Self(vec![vec![1; Self::WORDS]; thread::available_parallelism().map_or(1, usize::from)])
    }

    /// The bytes a second of one pass, in as many streams for each core as are fastest.
    pub fn bandwidth(&self) -> f64 {
        let pass = |read: fn(&[u64]) -> u64| {
            timed(|| {
                thread::scope(|scope| self.0.iter().for_each(|words| drop(scope.spawn(move || black_box(read(words))))))
            })
            .0
        };
        let seconds =
            [read_lines::<1>, read_lines::<4>, read_lines::<8>].map(pass).into_iter().fold(f64::MAX, f64::min);
        (self.0.len() * Self::WORDS * size_of::<u64>()) as f64 / seconds
    }
}

/// Reads a word of each cache line.
fn read_lines<const STREAMS: usize>(words: &[u64]) -> u64 {
    let apart = words.len() / STREAMS;
    (0..apart).step_by(8).fold(0, |sum, at| (0..STREAMS).fold(sum, |sum, stream| sum + words[stream * apart + at]))
}
