//! Requests whose sizes vary.

use tracewright::prelude::*;
use tracewright::{Result, bucketed};

use crate::encoder::{self, Encoder};
use crate::workloads::inputs::fill;
use crate::workloads::timing::timed;

const REQUESTS: usize = 60;
const ROUNDS: usize = 5;

/// When each size is new, and when it has come before. A request is repeated at once, so that a busy spell of the machine
/// slows both. Each round has a new function and its own sizes.
pub fn compare_cold_and_warm() {
    let model = Encoder::new(&Key::new(0));
    println!(
        "\n| {REQUESTS} sizes, ms | Eager | Lazy, cold | Traced, cold | Traced, warm | Lazy / eager | Cold / warm |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|");
    for (round, requests) in encoder::requests(ROUNDS * REQUESTS).chunks(REQUESTS).enumerate() {
        let traced = jit(|(model, ids): (Encoder, Tensor)| model.embed(&ids));
        let mut totals = [0.0; 4];
        for ids in requests {
            let eager = || timed(|| model.embed(ids)).0;
            let lazily = || timed(|| lazy(|| model.embed(ids)).wait()).0;
            let call = || timed(|| traced.call((model.clone(), ids.clone()))).0;
            let seconds = [eager(), lazily(), call(), call()];
            totals.iter_mut().zip(seconds).for_each(|(total, seconds)| *total += seconds * 1e3);
        }
        let [eager, lazy, cold, warm] = totals;
        let ratios = format!("{:.2} | {:.2}", lazy / eager, cold / warm);
        println!("| round {round} | {eager:.0} | {lazy:.0} | {cold:.0} | {warm:.0} | {ratios} |");
    }
}

/// On a device, where XLA compiles each size: one pass over sequences of new lengths, as they are and padded.
pub fn compare_buckets() -> Result<()> {
    let weight = fill(1, 0.1, &[128, 128]).to_device(devices()?.remove(0));
    let pool = || {
        jit(|(weight, x, length): (Tensor, Tensor, Tensor)| {
            let is_real = Tensor::arange(x.dim(0), DType::I64).lt(&length).expand_dims(1);
            is_real.select(x.matmul(&weight).gelu(), 0.0).sum(0) / length.cast(DType::F32)
        })
    };
    let sequences = Vec::from_iter((0..REQUESTS).map(|request| fill(2, 1.0, &[5 + 4 * request, 128])));
    println!("\n| {REQUESTS} lengths on a device, ms | Cold | Warm |\n|---|--:|--:|");
    for (name, is_padded) in [("as they are", false), ("in buckets", true)] {
        let function = pool();
        let call = |x: &Tensor, length: &Tensor| ((), function.call((weight.clone(), x.clone(), length.clone())));
        let request = |x: &Tensor| match is_padded {
            true => bucketed(call, x, 0, &[32, 64, 128, 256]).1.wait(),
            false => call(x, &Tensor::from(x.dim(0) as i64)).1.wait(),
        };
        let [(cold, first), (warm, second)] = [(); 2].map(|()| timed(|| sequences.iter().try_for_each(request)));
        first.and(second)?;
        println!("| {name} | {:.0} | {:.1} |", cold * 1e3, warm * 1e3);
    }
    Ok(())
}
