//! Streams a CSV file of 200 MB and one of 2 GB into batches, and prints the time and peak memory of each.
//!
//!     cargo bench --bench streaming [-- MEGABYTES_OF_THE_LARGER]

use std::io::Write;
use std::time::Instant;

use tracewright::Result;
use tracewright::data::Csv;
use tracewright::prelude::*;

const COLUMNS: usize = 32;

fn main() -> Result<()> {
    let megabytes = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(2000);
    // A first, small run pays for loading XLA and compiling.
    stream(1)?;
    for megabytes in [megabytes / 10, megabytes] {
        let (rows, seconds) = stream(megabytes)?;
        let speed = megabytes as f64 / seconds;
        println!("{megabytes:5} MB: {rows:8} rows in {seconds:5.2} s, {speed:.0} MB/s, peak memory {}", peak_memory()?);
    }
    Ok(())
}

/// The number of rows in a file of that size, and the seconds that the pipeline takes over them.
fn stream(megabytes: usize) -> Result<(usize, f64)> {
    let mut block = String::new();
    while block.len() < 1_000_000 {
        let row: Vec<_> = (0..COLUMNS).map(|_| format!("{:.4}", fastrand::f32())).collect();
        block += &(row.join(",") + "\n");
    }
    let mut file = tempfile::NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR"))?;
    (0..megabytes).try_for_each(|_| file.write_all(block.as_bytes()))?;

    let rows = Csv::new(file.path()).header(false).tensors(0..COLUMNS, DType::F32);
    let batches = rows.prefetch(4).shuffle_buffer(10_000, 0).map(|x| x * 2.0 - 1.0).batch(256);
    let start = Instant::now();
    let count = batches.iter().map(|batch| Ok(batch?.dim(0))).sum::<Result<usize>>()?;
    assert_eq!(count, megabytes * block.lines().count());
    Ok((count, start.elapsed().as_secs_f64()))
}

/// The most memory that the process has had in use, as Linux reports it.
fn peak_memory() -> Result<String> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    Ok(status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap_or("unknown").trim().into())
}
