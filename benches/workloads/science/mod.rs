//! Scientific programs in `F64`, as `race/science_jax.py` defines them.

mod likelihoods;
mod poisson;
mod runge_kutta;
mod sampler;

use tracewright::prelude::*;

use super::Workload;
use super::inputs::{fill, fill_f64, indices, random_key};
use likelihoods::{gaussian_process, kalman};
use poisson::{conjugate_gradients, laplacian};
use runge_kutta::{integrate, integrate_by_scan};
use sampler::hmc;

pub const SCIENCE: [Workload; 6] = [
    workload!("hmc", hmc_inputs(), |p, x| vec![hmc(&p[0], &x[0], &x[1], &x[2], &Key::from_tensor(&x[3]))]),
    workload!("kalman", kalman_inputs(), |p, x| value_and_grad(|p| kalman(p, &x[0]), &p.to_vec()).tensors()),
    workload!("gp", gp_inputs(), |p, x| value_and_grad(|p| gaussian_process(p, &x[0], &x[1]), &p.to_vec()).tensors()),
    workload!("rk-rev", (vec![], vec![fill_f64(1, 0.3, &[4])]), |_p, x| {
        vec![grad(|rates| integrate_by_scan(rates).square().sum(..), &(&x[0] + 1.0))]
    }),
    workload!("rk-batch", (vec![], vec![fill_f64(1, 0.3, &[256, 4])]), |_p, x| vec![vmap(integrate, &(&x[0] + 1.0))]),
    workload!("cg-stencil", (vec![], vec![fill_f64(1, 1.0, &[128, 128])]), |_p, x| {
        vec![conjugate_gradients(laplacian, &x[0])]
    }),
];

/// 64 chains, on 1000 rows of 10 features in 20 groups.
fn hmc_inputs() -> (Vec<Tensor>, Vec<Tensor>) {
    let outcomes = fill(3, 1.0, &[1000]).gt(0.0).cast(DType::F64);
    let data = vec![fill_f64(2, 1.0, &[1000, 10]), outcomes, indices(4, 20, &[1000]), random_key()];
    (vec![fill_f64(1, 0.3, &[64, 32])], data)
}

/// 500 steps, with 6 states and 3 observations.
fn kalman_inputs() -> (Vec<Tensor>, Vec<Tensor>) {
    let matrices = [fill_f64(2, 0.05, &[6, 6]), fill_f64(3, 1.0, &[3, 6])];
    let log_noises = [fill_f64(4, 1.0, &[6]), fill_f64(5, 1.0, &[3])];
    ([matrices, log_noises].concat(), vec![fill_f64(1, 2.0, &[500, 3])])
}

fn gp_inputs() -> (Vec<Tensor>, Vec<Tensor>) {
    let data = vec![fill_f64(1, 3.0, &[800, 3]), fill_f64(2, 1.0, &[800])];
    (vec![fill_f64(3, 0.3, &[3]), fill_f64(4, 0.3, &[2])], data)
}
