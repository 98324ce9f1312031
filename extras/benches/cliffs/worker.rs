//! Timing programs in one way, in a process that has that way's settings.

use std::hint::black_box;
use std::time::{Duration, Instant};

use tracewright::Result;
use tracewright::prelude::*;

use crate::large;
use crate::program::Plain;
use crate::way::Way;

/// A program is called for this long, and at least this often.
const SPAN: Duration = Duration::from_millis(15);
const FEWEST_CALLS: usize = 3;

/// Prints the microseconds of a call of each program, one to a line.
pub fn work(way: Way, seeds: &[u64]) -> Result<()> {
    for &seed in seeds {
        let program = large::program(seed);
        let inputs = program.input_values();
        let median = if way == Way::Eager {
            // A compiled call writes out its results, and an eager one may give views. Flattening copies those, unless
            // their elements are evenly spaced.
            median_call(|| Ok(program.run(&Plain, inputs.clone()).map_tensors(Tensor::flatten)))?
        } else {
            let function = large::compiled(&program);
            median_call(|| function.try_call(inputs.clone()))?
        };
        println!("{}", median.as_secs_f64() * 1e6);
    }
    Ok(())
}

fn median_call(call: impl Fn() -> Result<Vec<Tensor>>) -> Result<Duration> {
    let timed_call = || {
        let start = Instant::now();
        black_box(call()?).wait().map(|()| start.elapsed())
    };
    // The first call compiles, and is the first to touch its memory.
    timed_call()?;
    let start = Instant::now();
    let mut times = Vec::new();
    while times.len() < FEWEST_CALLS || start.elapsed() < SPAN {
        times.push(timed_call()?);
    }
    times.sort();
    Ok(times[times.len() / 2])
}
