//! Gaussian log-likelihoods, by many small factorisations and by one large one.

use tracewright::prelude::*;

const LOG_2PI: f64 = 1.8378770664093453;

pub fn kalman(p: &[Tensor], observations: &Tensor) -> Tensor {
    let motion = &p[0] + Tensor::eye(6, DType::F64) * 0.8;
    let sensor = &p[1];
    let motion_noise = p[2].exp().diag();
    let sensor_noise = p[3].exp().diag();
    let step = |(mean, covariance): (Tensor, Tensor), y: &Tensor| {
        let mean = motion.matmul(&mean);
        let covariance = motion.matmul(&covariance).matmul(motion.transpose()) + &motion_noise;
        let sensed = sensor.matmul(&covariance);
        let root = (sensed.matmul(sensor.transpose()) + &sensor_noise).cholesky();
        let gain = root.solve_triangular(&sensed, true);
        let surprise = root.solve_triangular(&(y - sensor.matmul(&mean)), true);
        let likelihood = -0.5 * (surprise.dot(&surprise) + 3.0 * LOG_2PI) - root.diagonal(0).log().sum(..);
        ((mean + gain.transpose().matmul(&surprise), covariance - gain.transpose().matmul(&gain)), likelihood)
    };
    scan(step, (Tensor::zeros([6], DType::F64), Tensor::eye(6, DType::F64)), observations).1.sum(..)
}

pub fn gaussian_process(p: &[Tensor], x: &Tensor, y: &Tensor) -> Tensor {
    let x = x / p[0].exp();
    let kernel = p[1].i(0).exp() * (-0.5 * (x.expand_dims(0) - x.expand_dims(1)).square().sum(-1)).exp();
    let root = (kernel + Tensor::eye(y.size(), DType::F64) * (0.1 * p[1].i(1).exp())).cholesky();
    let whitened = root.solve_triangular(y, true);
    -0.5 * whitened.dot(&whitened) - root.diagonal(0).log().sum(..) - 0.5 * y.size() as f64 * LOG_2PI
}
