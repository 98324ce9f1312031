//! The Lotka-Volterra equations, solved by Dormand-Prince 5(4) with adaptive steps.

use tracewright::prelude::*;

/// The weights of the slopes in each stage.
const STAGES: [&[f64]; 6] = [
    &[0.2],
    &[3.0 / 40.0, 9.0 / 40.0],
    &[44.0 / 45.0, -56.0 / 15.0, 32.0 / 9.0],
    &[19372.0 / 6561.0, -25360.0 / 2187.0, 64448.0 / 6561.0, -212.0 / 729.0],
    &[9017.0 / 3168.0, -355.0 / 33.0, 46732.0 / 5247.0, 49.0 / 176.0, -5103.0 / 18656.0],
    &[35.0 / 384.0, 0.0, 500.0 / 1113.0, 125.0 / 192.0, -2187.0 / 6784.0, 11.0 / 84.0],
];
/// Their weights in the estimate of the error.
const ERROR: [f64; 7] =
    [71.0 / 57600.0, 0.0, -71.0 / 16695.0, 71.0 / 1920.0, -17253.0 / 339200.0, 22.0 / 525.0, -1.0 / 40.0];
const END: f64 = 20.0;

/// The time, the next step's length, and the populations.
type Progress = (Tensor, Tensor, Tensor);

pub fn integrate(rates: &Tensor) -> Tensor {
    while_loop(|progress| progress.0.lt(END), |progress| attempt(rates, progress), start()).2
}

/// Reverse mode does not pass through a loop of unknown length, so this one stops attempting instead.
pub fn integrate_by_scan(rates: &Tensor) -> Tensor {
    let step = |progress: Progress, _: &Tensor| {
        (cond(&progress.0.lt(END), || attempt(rates, progress.clone()), || progress.clone()), ())
    };
    scan(step, start(), &Tensor::arange(512, DType::I32)).0.2
}

fn start() -> Progress {
    (Tensor::from(0.0), Tensor::from(0.01), Tensor::from([2.0, 1.0]))
}

fn attempt(rates: &Tensor, (t, h, y): Progress) -> Progress {
    let h = h.minimum(END - &t);
    let mut slopes = vec![slope(rates, &y)];
    let mut new = y.clone();
    for weights in STAGES {
        new = &y + &h * mix(weights, &slopes);
        slopes.push(slope(rates, &new));
    }
    let error = (&h * mix(&ERROR, &slopes) / (1e-8 + 1e-8 * y.abs())).square().mean(..).stop_gradient().sqrt();
    let accepted = error.le(1.0);
    let growth = (0.9 * (error + 1e-12).pow(-0.2)).clip(0.2, 5.0);
    (accepted.select(&t + &h, &t), h * growth, accepted.select(new, y))
}

fn slope(rates: &Tensor, y: &Tensor) -> Tensor {
    Tensor::stack([y.i(0) * (rates.i(0) - rates.i(1) * y.i(1)), y.i(1) * (rates.i(2) * y.i(0) - rates.i(3))], 0)
}

fn mix(weights: &[f64], slopes: &[Tensor]) -> Tensor {
    let terms = weights.iter().zip(slopes).map(|(&weight, slope)| slope * weight);
    terms.reduce(|sum, term| sum + term).expect("every stage has a slope")
}
