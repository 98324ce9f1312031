//! Runs long enough to show a leak: a million calls, then 5,000 shapes. Fails if the process keeps growing. Linux only.
//!
//!     cargo run --release --example soak

use std::fs;

use tracewright::Result;
use tracewright::prelude::*;

#[trace]
fn update(state: &mut Tensor, x: &Tensor) -> Tensor {
    *state = (&*state * 0.5 + x).tanh();
    state.sum(..)
}

fn main() -> Result<()> {
    let mut config = Config::from_env()?;
    config.cache_megabytes = 0;
    config.log = tracewright::LogLevel::Off;
    // XLA then generates code for every shape, which is what holds memory mappings.
    config.native = false;
    config.install()?;

    let mut state = Tensor::zeros([16], DType::F32);
    stays_flat("calls", 1_000_000, |_| update(&mut state, &Tensor::ones([16], DType::F32)).wait())?;
    let mut state = state.to_device(devices()?[0]);
    stays_flat("calls on a device", 200_000, |_| update(&mut state, &Tensor::ones([16], DType::F32)).wait())?;
    stays_flat("shapes", 5_000, |index| {
        let x = Tensor::ones([index + 1], DType::F32);
        update(&mut x.clone(), &x).wait()
    })
}

/// Runs `step` `count` times. The first two fifths fill the caches; after that, the process may grow only a little.
fn stays_flat(name: &str, count: usize, mut step: impl FnMut(usize) -> Result<()>) -> Result<()> {
    let mut sizes = Vec::new();
    for index in 0..count {
        step(index)?;
        if (index + 1).is_multiple_of(count / 5) {
            let (megabytes, mappings) = size()?;
            println!("{:9} {name}: {megabytes} MB resident, {mappings} memory mappings", index + 1);
            sizes.push((megabytes, mappings));
        }
    }
    let (settled, last) = (sizes[1], sizes[4]);
    assert!(last.0 <= settled.0 * 11 / 10 && last.1 <= settled.1 * 11 / 10, "the process keeps growing");
    Ok(())
}

fn size() -> Result<(usize, usize)> {
    let status = fs::read_to_string("/proc/self/status")?;
    let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next()?.parse().ok());
    Ok((resident.unwrap_or(0usize) / 1024, fs::read_to_string("/proc/self/maps")?.lines().count()))
}
