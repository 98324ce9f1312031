//! Programs as they are written with no compiler in mind: Rust loops and branches on values that they read.

#![allow(clippy::reversed_empty_ranges, reason = "a negative end counts from the end of the axis")]

use tracewright::prelude::*;

use crate::workloads::inputs::{dense, fill, labels};
use crate::workloads::models::{mlp_loss, train};
use crate::workloads::{Workload, workload};

pub const LOOPS: [Workload; 11] = [
    workload!("conjugate-gradients", (vec![], vec![fill(1, 1.0, &[200]), laplacian(200)]), |_p, x| vec![
        conjugate_gradients(&x[1], &x[0])
    ]),
    workload!("metropolis", (vec![], vec![fill(1, 1.0, &[10])]), |_p, x| vec![metropolis(&x[0])]),
    workload!("power-iteration", (vec![], vec![fill(1, 1.0, &[150, 150]).abs()]), |_p, x| vec![power_iteration(&x[0])]),
    workload!("newton", (vec![], vec![Tensor::from(1e6f32)]), |_p, x| vec![square_root(&x[0])]),
    workload!("wave", (vec![], vec![fill(1, 1.0, &[200, 300])]), |_p, x| vec![wave(&x[0])]),
    workload!("jacobi", (vec![], vec![fill(1, 1.0, &[256, 256])]), |_p, x| vec![jacobi(&x[0])]),
    workload!("logistic-map", (vec![], vec![fill(1, 0.4, &[100_000]) + 0.5]), |_p, x| vec![logistic_map(&x[0])]),
    workload!("histogram", (vec![], vec![Tensor::ones([1 << 20], DType::F32), labels(64)]), |_p, x| vec![
        running_counts(&x[0], &x[1])
    ]),
    workload!("halving", (vec![], vec![fill(1, 100.0, &[64, 64])]), |_p, x| vec![exponential(&x[0])]),
    workload!("outliers", (vec![], vec![fill(1, 1.0, &[50_000])]), |_p, x| vec![mean_of_inliers(&x[0])]),
    workload!("guarded-mlp", (dense(&[784, 256, 128, 10]), vec![fill(1, 1.0, &[128, 784]), labels(128)]), |p, x| {
        let stepped = train(p, |p| mlp_loss(p, &x[0], &x[1]));
        if holds(&stepped[0].isfinite()) { stepped } else { p.to_vec() }
    }),
];

fn value(x: &Tensor) -> f32 {
    x.item().unwrap()
}

fn holds(x: &Tensor) -> bool {
    x.item().unwrap()
}

fn laplacian(n: usize) -> Tensor {
    let identity = Tensor::eye(n, DType::F32);
    &identity * 2.01 - identity.roll(1, 0) - identity.roll(-1, 0)
}

fn conjugate_gradients(a: &Tensor, b: &Tensor) -> Tensor {
    let mut x = b.zeros_like();
    let mut residual = b.clone();
    let mut direction = b.clone();
    let mut error = residual.dot(&residual);
    while value(&error) > 1e-8 {
        let image = a.matmul(&direction);
        let step = &error / direction.dot(&image);
        x += &step * &direction;
        residual -= &step * image;
        let next_error = residual.dot(&residual);
        direction = &residual + &next_error / error * direction;
        error = next_error;
    }
    x
}

fn metropolis(start: &Tensor) -> Tensor {
    let log_density = |x: &Tensor| x.square().sum(..) * -0.5;
    let mut key = Key::new(0);
    let mut x = start.clone();
    let mut density = value(&log_density(&x));
    for _ in 0..200 {
        let [next, jump, chance] = key.split();
        key = next;
        let proposal = &x + jump.normal(x.shape(), DType::F32) * 0.5;
        let proposed = value(&log_density(&proposal));
        if value(&chance.uniform([0usize; 0], DType::F32)).ln() < proposed - density {
            x = proposal;
            density = proposed;
        }
    }
    x
}

fn power_iteration(a: &Tensor) -> Tensor {
    let mut x = Tensor::ones([a.dim(0)], DType::F32);
    for _ in 0..100 {
        let image = a.matmul(&x);
        x = &image / value(&image.norm(..));
    }
    x
}

fn square_root(a: &Tensor) -> Tensor {
    let mut x = a.clone();
    while value(&(x.square() - a).abs()) > 1.0 {
        x = (&x + a / &x) * 0.5;
    }
    x
}

fn neighbours(u: &Tensor) -> Tensor {
    u.i((..-2, 1..-1)) + u.i((2.., 1..-1)) + u.i((1..-1, ..-2)) + u.i((1..-1, 2..))
}

fn wave(start: &Tensor) -> Tensor {
    let mut previous = start.clone();
    let mut u = start.clone();
    for _ in 0..50 {
        let curvature = (neighbours(&u) - u.i((1..-1, 1..-1)) * 4.0).pad([(1, 1), (1, 1)], 0.0);
        let next = &u * 2.0 - &previous + curvature * 0.2;
        previous = std::mem::replace(&mut u, next);
        assert!(value(&u.square().sum(..)).is_finite());
    }
    u
}

fn jacobi(start: &Tensor) -> Tensor {
    let mut u = start.clone();
    loop {
        let next = u.at((1..-1, 1..-1)).set(neighbours(&u) * 0.25);
        if holds(&(&next - &u).square().mean(..).lt(5e-3)) {
            return next;
        }
        u = next;
    }
}

fn logistic_map(start: &Tensor) -> Tensor {
    let mut x = start.clone();
    for _ in 0..50 {
        x = &x * 2.9 * (1.0 - &x);
        assert!(value(&x.max(..)) < 1.0);
    }
    x
}

fn running_counts(start: &Tensor, bins: &Tensor) -> Tensor {
    let mut counts = start.clone();
    while value(&counts.i(0)) < 200.0 {
        counts = counts.at(bins).add(1.0);
    }
    counts
}

/// By scaling and squaring, which recurses on the size of `a`.
fn exponential(a: &Tensor) -> Tensor {
    if holds(&a.abs().sum(1).max(..).gt(0.5)) {
        let half = exponential(&(a * 0.5));
        let whole = half.matmul(&half);
        return &whole / whole.norm(..);
    }
    let identity = Tensor::eye(a.dim(0), DType::F32);
    (1..6).rev().fold(identity.clone(), |series, term| &identity + a.matmul(&series) / term)
}

fn mean_of_inliers(x: &Tensor) -> Tensor {
    let inliers = x.i((x - x.mean(..)).abs().lt(x.std(..)));
    inliers.square().mean(..)
}
