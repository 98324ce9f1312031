//! Finds the three coefficients of a wave equation from noisy measurements, by differentiating through a spectral solver.
//! It draws the measurements, the first guess and the fit side by side, with space across and time going down.
//!
//!     cargo run --release --example spectral -- [PICTURE.png]

use std::f64::consts::TAU;

use image::{Rgb, RgbImage};
use tracewright::optim::Adam;
use tracewright::prelude::*;

const POINTS: usize = 128;
const STEPS: usize = 200;
const STEP: f64 = 0.02;

/// The Korteweg-de Vries-Burgers equation `u_t + steepening u u_x = viscosity u_xx - dispersion u_xxx` on a ring, from
/// `u = cos x`. It gives `u` after each step.
fn solve(coefficients: &Tensor) -> Tensor {
    let [steepening, viscosity, dispersion] = [0, 1, 2].map(|index| coefficients.i(index));
    let k = Tensor::rfftfreq(POINTS, 1.0 / POINTS as f64, DType::F32);
    // The linear terms act on each wavenumber alone, and are integrated exactly.
    let half_step = (Tensor::complex(-viscosity * k.square(), dispersion * k.pow(3)) * (STEP / 2.0)).exp();
    // The top third of the wavenumbers is dropped, since a square folds higher ones onto it.
    let derivative = Tensor::complex(0, k.lt(POINTS / 3).select(&k * steepening * -0.5, 0));
    let slope = |spectrum: &Tensor| spectrum.irfft(POINTS, 0).square().rfft(0) * &derivative;
    let midpoint_step = |spectrum: Tensor, _: &Tensor| {
        let middle = (&spectrum + slope(&spectrum) * (STEP / 2.0)) * &half_step;
        let next = (spectrum * &half_step + slope(&middle) * STEP) * &half_step;
        (next.clone(), next)
    };
    let start = (Tensor::arange(POINTS, DType::F32) * (TAU / POINTS as f64)).cos();
    scan(midpoint_step, start.rfft(0), &Tensor::arange(STEPS, DType::I32)).1.irfft(POINTS, 1)
}

/// The coefficients are fitted as logarithms, which keeps them positive.
#[trace]
fn fit(logs: &mut Tensor, adam: &mut Adam<Tensor>, measured: &Tensor) -> Tensor {
    let (loss, slopes) = value_and_grad(|logs| (solve(&logs.exp()) - measured).square().mean(..), logs);
    adam.step(logs, &slopes, 0.05);
    loss
}

/// Blue below zero and red above it, with two pixels for each value.
fn picture(field: &Tensor) -> anyhow::Result<RgbImage> {
    let values = field.tanh().to_vec::<f32>()?;
    let width = field.dim(1) as u32;
    Ok(RgbImage::from_fn(2 * width, 2 * field.dim(0) as u32, |x, y| {
        let value = values[(y / 2 * width + x / 2) as usize];
        Rgb([1.0 + value.min(0.0), 1.0 - value.abs(), 1.0 - value.max(0.0)].map(|share| (share * 255.0) as u8))
    }))
}

fn main() -> anyhow::Result<()> {
    let path = std::env::args().nth(1).unwrap_or("spectral.png".into());
    let truth = Tensor::from([1f32, 0.01, 0.03]);
    let measured = solve(&truth) + Key::new(0).normal([STEPS, POINTS], DType::F32) * 0.2;

    let guess = Tensor::from([0.4f32, 0.1, 0.1]);
    let mut logs = guess.log();
    let mut adam = Adam::new(&logs).betas(0.9, 0.99);
    for step in 0..=400 {
        let loss = fit(&mut logs, &mut adam, &measured);
        if step % 100 == 0 {
            println!("step {step:3}: loss {loss:.4}, coefficients {:.4}", logs.exp());
        }
    }
    picture(&Tensor::concat([measured, solve(&guess), solve(&logs.exp())], 1))?.save(&path)?;
    println!("the true coefficients are {truth:.4}; saved {path}");
    anyhow::ensure!(logs.exp().isclose(&truth, 0.1, 0.0).all(..).item::<bool>()?, "the fit missed them");
    Ok(())
}
