//! Adam and AdamW.

use super::residuals::Residuals;
use super::update::{check_amount, check_fraction, learning_rate, update, zero_state};
use crate::{DType, Operand, Tensor, TensorGroup};

/// Adam, or with [`adamw`](Self::adamw) AdamW, for a model of type `M`.
#[doc(alias = "AdamW")]
#[derive(Clone, Debug, TensorGroup)]
pub struct Adam<M> {
    steps: Tensor,
    #[group(buffer)]
    mean: M,
    #[group(buffer)]
    mean_square: M,
    #[group(buffer)]
    residuals: Residuals<M>,
    betas: (f64, f64),
    eps: f64,
    weight_decay: f64,
    decoupled: bool,
    decay_matrices_only: bool,
}

impl<M: TensorGroup> Adam<M> {
    /// Adam for `params`, with betas of 0.9 and 0.999, an `eps` of `1e-8` and no weight decay.
    #[track_caller]
    pub fn new(params: &M) -> Self {
        Self {
            steps: Tensor::zeros([], DType::I64),
            mean: zero_state(params),
            mean_square: zero_state(params),
            residuals: Residuals::zeros(params),
            betas: (0.9, 0.999),
            eps: 1e-8,
            weight_decay: 0.0,
            decoupled: false,
            decay_matrices_only: false,
        }
    }

    /// AdamW for `params`: Adam, but each step also shrinks them by the learning rate times `weight_decay`.
    #[track_caller]
    pub fn adamw(params: &M, weight_decay: f64) -> Self {
        Self { decoupled: true, ..Self::new(params).weight_decay(weight_decay) }
    }

    /// Sets how much of the mean gradient and of the mean squared gradient each step keeps.
    #[track_caller]
    pub fn betas(self, beta1: f64, beta2: f64) -> Self {
        check_fraction("Adam", "beta1", beta1);
        check_fraction("Adam", "beta2", beta2);
        Self { betas: (beta1, beta2), ..self }
    }

    /// Sets what is added to the root mean square before dividing by it.
    #[track_caller]
    pub fn eps(self, eps: f64) -> Self {
        check_amount("Adam", "eps", eps);
        Self { eps, ..self }
    }

    /// Sets the weight decay. Unless this is AdamW, that multiple of each parameter is added to its gradient.
    #[track_caller]
    pub fn weight_decay(self, weight_decay: f64) -> Self {
        check_amount("Adam", "the weight decay", weight_decay);
        Self { weight_decay, ..self }
    }

    /// Whether weight decay spares tensors of rank 0 and 1, which are the biases and the scales of norms.
    pub fn decay_matrices_only(self, decay_matrices_only: bool) -> Self {
        Self { decay_matrices_only, ..self }
    }

    /// How many steps it has taken: a rank-0 `I64`, for schedules.
    pub fn steps(&self) -> &Tensor {
        &self.steps
    }

    /// Takes one step. The learning `rate` is a number or, if it changes, a rank-0 tensor.
    #[track_caller]
    pub fn step(&mut self, params: &mut M, grads: &M, rate: impl Operand) {
        let Self { betas: (beta1, beta2), eps, weight_decay, decoupled, decay_matrices_only, .. } = *self;
        let rate = learning_rate("Adam", rate, params);
        let steps = &self.steps + 1;
        // 1 - beta^steps, without the cancellation that would cost half the digits in the first steps.
        let correction = |beta: f64| -(steps.cast(rate.dtype()) * beta.ln()).expm1();
        let step_size = &rate / correction(beta1);
        let square_scale = correction(beta2).rsqrt();
        let states = [&mut self.mean, &mut self.mean_square];
        update("Adam", params, grads, &mut self.residuals, states, |mut param, mut grad, [mean, mean_square]| {
            let dtype = param.dtype();
            if weight_decay > 0.0 && !(decay_matrices_only && param.rank() < 2) {
                if decoupled {
                    param *= 1.0 - rate.cast(dtype) * weight_decay;
                } else {
                    grad += &param * weight_decay;
                }
            }
            *mean = &*mean * beta1 + &grad * (1.0 - beta1);
            // Weighing before squaring keeps the term finite wherever the state can hold it.
            *mean_square = &*mean_square * beta2 + &grad * (1.0 - beta2) * &grad;
            param - &*mean * step_size.cast(dtype) / (mean_square.sqrt() * square_scale.cast(dtype) + eps)
        });
        self.steps = steps;
    }
}
