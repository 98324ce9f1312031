//! Ordinary Rust under `#[trace]`: a training step that skips non-finite gradients, and a solver that loops until it
//! converges. The report shows where each was split, and how seldom its body ran.
//!
//!     cargo run --release --example branches

use tracewright::Result;
use tracewright::prelude::*;

/// Gives whether the step was taken.
#[trace]
fn step(w: &mut Tensor, x: &Tensor, y: &Tensor) -> Result<bool> {
    let gradient = grad(|w| (x.matmul(w) - y).square().mean(..), w);
    let is_finite = gradient.isfinite().all(..).item::<bool>()?;
    if is_finite {
        *w -= gradient * 0.1;
    }
    Ok(is_finite)
}

/// The solution of `a x = b` by conjugate gradients, and how many turns it took.
#[trace]
fn solve(a: &Tensor, b: &Tensor) -> Result<(Tensor, usize)> {
    let mut x = b.zeros_like();
    let mut residual = b.clone();
    let mut direction = b.clone();
    let mut error = residual.dot(&residual);
    let mut turns = 0;
    // Reading the comparison, and not the error itself, gives a value that repeats from call to call.
    while error.gt(1e-8).item::<bool>()? {
        let image = a.matmul(&direction);
        let length = &error / direction.dot(&image);
        x += &length * &direction;
        residual -= length * image;
        let next_error = residual.dot(&residual);
        direction = &residual + &next_error / error * direction;
        error = next_error;
        turns += 1;
    }
    Ok((x, turns))
}

fn main() -> Result<()> {
    let [inputs, weights, targets] = Key::new(0).split();
    let x = inputs.normal([256, 32], DType::F32);
    let truth = weights.normal([32], DType::F32);
    let y = x.matmul(&truth);
    let corrupt = y.at(7).set(f32::NAN);
    let mut w = truth.zeros_like();
    let mut skipped = 0;
    for batch in 0..1_000 {
        let was_taken = step(&mut w, &x, if batch % 50 == 49 { &corrupt } else { &y })?;
        skipped += usize::from(!was_taken);
    }
    println!("skipped {skipped} of 1000 steps; the largest error of a weight is {:.6}", (w - truth).abs().max(..));

    let a = x.transpose().matmul(&x) / 256.0;
    for system in 0..1_000 {
        let b = targets.fold_in(system).normal([32], DType::F32);
        let (solution, turns) = solve(&a, &b)?;
        if system % 250 == 0 {
            println!("solved in {turns} turns, with a residual of {:.6}", (a.matmul(&solution) - b).norm(..));
        }
    }
    println!("\n{}", tracewright::report());
    Ok(())
}
