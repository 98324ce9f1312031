//! Finds the four rates of a predator-prey system from noisy counts, by differentiating through an ODE solver.
//!
//!     cargo run --release --example ode

use tracewright::optim::Adam;
use tracewright::prelude::*;

const STEPS: usize = 100;
const STEP: f64 = 0.05;

/// The Lotka-Volterra equations, for a state of `[prey, predators]`.
fn slope(rates: &Tensor, state: &Tensor) -> Tensor {
    let (prey, predators) = (state.i(0), state.i(1));
    Tensor::stack(&[&prey * (rates.i(0) - rates.i(1) * &predators), &predators * (rates.i(2) * &prey - rates.i(3))], 0)
}

/// The state after each step of fourth-order Runge-Kutta. The `scan` compiles to one loop, however long.
fn solve(rates: &Tensor) -> Tensor {
    let step = |state: Tensor, _: &Tensor| {
        let k1 = slope(rates, &state);
        let k2 = slope(rates, &(&state + &k1 * (STEP / 2.0)));
        let k3 = slope(rates, &(&state + &k2 * (STEP / 2.0)));
        let k4 = slope(rates, &(&state + &k3 * STEP));
        let next = state + (k1 + (k2 + k3) * 2.0 + k4) * (STEP / 6.0);
        (next.clone(), next)
    };
    scan(step, Tensor::from([2f32, 1.0]), &Tensor::arange(STEPS, DType::I32)).1
}

#[trace]
fn improve(rates: &mut Tensor, optimizer: &mut Adam<Tensor>, counts: &Tensor) -> Tensor {
    let (loss, gradient) = value_and_grad(|rates| (solve(rates) - counts).square().mean(..), rates);
    optimizer.step(rates, &gradient, 0.02);
    loss
}

fn main() -> tracewright::Result<()> {
    let truth = Tensor::from([1.1f32, 0.6, 0.5, 0.9]);
    let counts = solve(&truth) + Key::new(0).normal([STEPS, 2], DType::F32) * 0.02;
    let mut rates = Tensor::full([4], 0.7, DType::F32);
    let mut optimizer = Adam::new(&rates);
    for round in 1..=600 {
        let loss = improve(&mut rates, &mut optimizer, &counts);
        if round % 100 == 0 {
            println!("round {round}: loss {:.5}", loss.item::<f32>()?);
        }
    }
    println!("true rates:   {truth:.3}\nfitted rates: {rates:.3}");
    Ok(())
}
