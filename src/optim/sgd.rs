//! Stochastic gradient descent.

use super::residuals::Residuals;
use super::update::{check_amount, check_fraction, learning_rate, update, zero_state};
use crate::{DType, Operand, Tensor, TensorGroup};

/// Gradient descent with momentum, for a model of type `M`.
#[derive(Clone, Debug, TensorGroup)]
pub struct Sgd<M> {
    steps: Tensor,
    #[group(buffer)]
    velocity: Option<M>,
    #[group(buffer)]
    residuals: Residuals<M>,
    momentum: f64,
    nesterov: bool,
    weight_decay: f64,
}

impl<M: TensorGroup> Sgd<M> {
    /// An optimizer for `params`. With a `momentum` of 0 it keeps no velocity.
    #[track_caller]
    pub fn new(params: &M, momentum: f64) -> Self {
        check_fraction("Sgd", "the momentum", momentum);
        let velocity = if momentum > 0.0 { Some(zero_state(params)) } else { None };
        Self {
            steps: Tensor::zeros([], DType::I64),
            velocity,
            residuals: Residuals::zeros(params),
            momentum,
            nesterov: false,
            weight_decay: 0.0,
        }
    }

    /// Whether to use Nesterov's momentum, which looks one step ahead.
    pub fn nesterov(self, nesterov: bool) -> Self {
        Self { nesterov, ..self }
    }

    /// Adds this multiple of each parameter to its gradient.
    #[track_caller]
    pub fn weight_decay(self, weight_decay: f64) -> Self {
        check_amount("Sgd", "the weight decay", weight_decay);
        Self { weight_decay, ..self }
    }

    /// How many steps it has taken: a rank-0 `I64`, for schedules.
    pub fn steps(&self) -> &Tensor {
        &self.steps
    }

    /// Takes one step. The learning `rate` is a number or, if it changes, a rank-0 tensor.
    #[track_caller]
    pub fn step(&mut self, params: &mut M, grads: &M, rate: impl Operand) {
        let rate = learning_rate("Sgd", rate, params);
        let Self { momentum, nesterov, weight_decay, .. } = *self;
        let decayed =
            |param: &Tensor, grad: Tensor| if weight_decay > 0.0 { grad + param * weight_decay } else { grad };
        let descend = |param: Tensor, direction: Tensor| &param - direction * rate.cast(param.dtype());
        let residuals = &mut self.residuals;
        match &mut self.velocity {
            None => update("Sgd", params, grads, residuals, [], |param, grad, []| {
                descend(param.clone(), decayed(&param, grad))
            }),
            Some(velocity) => update("Sgd", params, grads, residuals, [velocity], |param, grad, [velocity]| {
                let grad = decayed(&param, grad);
                *velocity = &*velocity * momentum + &grad;
                descend(param, if nesterov { grad + &*velocity * momentum } else { velocity.clone() })
            }),
        }
        self.steps = &self.steps + 1;
    }
}
