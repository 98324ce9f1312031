//! Normalisation layers. 16-bit floats are computed in `F32`, and rounded once.

use super::{check_dtype, check_features, per_channel, require};
use crate::{DType, Tensor, TensorGroup, raw};

const EPS: f64 = 1e-5;

/// Gives the last axis mean 0 and variance 1, then scales and shifts it.
#[derive(Clone, Debug, TensorGroup)]
pub struct LayerNorm {
    /// `[width]`.
    pub weight: Tensor,
    /// `[width]`.
    pub bias: Tensor,
    /// Added to the variance.
    pub eps: f64,
}

impl LayerNorm {
    /// Weights of 1, a bias of 0 and an `eps` of `1e-5`.
    #[track_caller]
    pub fn new(width: usize) -> Self {
        Self { weight: Tensor::ones([width], DType::F32), bias: Tensor::zeros([width], DType::F32), eps: EPS }
    }

    /// A layer with this weight and bias, both `[width]`.
    #[track_caller]
    pub fn from_tensors(weight: Tensor, bias: Tensor, eps: f64) -> Self {
        check_parts("LayerNorm", &weight, Some(&bias), eps);
        Self { weight, bias, eps }
    }

    /// Normalises `[.., width]`.
    #[track_caller]
    pub fn forward(&self, x: &Tensor) -> Tensor {
        check_features("LayerNorm", x, &self.weight);
        (x.widened().standardize(-1, self.eps) * self.weight.widened() + self.bias.widened()).cast(x.dtype())
    }
}

/// Divides the last axis by its root mean square, then scales it.
#[derive(Clone, Debug, TensorGroup)]
pub struct RmsNorm {
    /// `[width]`.
    pub weight: Tensor,
    /// Added to the mean square.
    pub eps: f64,
}

impl RmsNorm {
    /// Weights of 1 and an `eps` of `1e-5`.
    #[track_caller]
    pub fn new(width: usize) -> Self {
        Self { weight: Tensor::ones([width], DType::F32), eps: EPS }
    }

    /// A layer with this weight, `[width]`.
    #[track_caller]
    pub fn from_tensors(weight: Tensor, eps: f64) -> Self {
        check_parts("RmsNorm", &weight, None, eps);
        Self { weight, eps }
    }

    /// Normalises `[.., width]`.
    #[track_caller]
    pub fn forward(&self, x: &Tensor) -> Tensor {
        check_features("RmsNorm", x, &self.weight);
        (raw::normalize_about_zero(&x.widened(), self.eps) * self.weight.widened()).cast(x.dtype())
    }
}

/// Normalises each example over groups of channels and all positions, then scales and shifts each channel.
#[derive(Clone, Debug, TensorGroup)]
pub struct GroupNorm {
    /// `[channels]`.
    pub weight: Tensor,
    /// `[channels]`.
    pub bias: Tensor,
    /// Added to the variance.
    pub eps: f64,
    groups: usize,
    channels_last: bool,
}

impl GroupNorm {
    /// Weights of 1, a bias of 0 and an `eps` of `1e-5`, for `[batch, channels, space..]`.
    #[track_caller]
    pub fn new(groups: usize, channels: usize) -> Self {
        let LayerNorm { weight, bias, eps } = LayerNorm::new(channels);
        Self::from_tensors(groups, weight, bias, eps)
    }

    /// A layer with this weight and bias, both `[channels]`.
    #[track_caller]
    pub fn from_tensors(groups: usize, weight: Tensor, bias: Tensor, eps: f64) -> Self {
        check_parts("GroupNorm", &weight, Some(&bias), eps);
        let channels = weight.dim(0);
        require!(
            groups > 0 && channels.is_multiple_of(groups),
            "GroupNorm: {groups} groups must divide the {channels} channels"
        );
        Self { weight, bias, eps, groups, channels_last: false }
    }

    /// Whether inputs are `[batch, space.., channels]` instead.
    pub fn channels_last(self, channels_last: bool) -> Self {
        Self { channels_last, ..self }
    }

    /// Normalises a batch.
    #[track_caller]
    pub fn forward(&self, x: &Tensor) -> Tensor {
        let axis = channel_axis("GroupNorm", x, &self.weight, self.channels_last);
        let channels_first = x.widened().swapaxes(1, axis);
        let group_size = x.shape()[1..].iter().product::<usize>() / self.groups;
        let grouped = channels_first.reshape([x.dim(0), self.groups, group_size]);
        let normal = grouped.standardize(-1, self.eps).reshape(channels_first.shape()).swapaxes(1, axis);
        let rank = x.rank();
        let scaled = normal * per_channel(&self.weight.widened(), axis, rank);
        (scaled + per_channel(&self.bias.widened(), axis, rank)).cast(x.dtype())
    }
}

/// Normalises each channel over the batch and all positions, then scales and shifts it.
///
/// [`train`](Self::train) changes the running statistics, which are buffers that optimizers leave alone. Under
/// [`value_and_grad`](crate::value_and_grad), train a clone and return it beside the loss:
///
/// ```
/// use tracewright::{nn::BatchNorm, optim::Sgd, prelude::*};
///
/// let x = Key::new(0).normal([8, 3], DType::F32) + 5.0;
/// let norm = BatchNorm::new(3);
/// let loss = |norm: &BatchNorm| {
///     let mut norm = norm.clone();
///     (norm.train(&x).abs().mean(..), norm)
/// };
/// let ((_, mut norm), grads) = value_and_grad(loss, &norm);
/// Sgd::new(&norm, 0.0).step(&mut norm, &grads, 0.1);
/// assert!(norm.running_mean.min(..).item::<f32>()? > 0.3);
/// # Ok::<(), tracewright::Error>(())
/// ```
#[derive(Clone, Debug, TensorGroup)]
pub struct BatchNorm {
    /// `[channels]`.
    pub weight: Tensor,
    /// `[channels]`.
    pub bias: Tensor,
    /// A moving average of the batches' means.
    #[group(buffer)]
    pub running_mean: Tensor,
    /// A moving average of the batches' unbiased variances.
    #[group(buffer)]
    pub running_var: Tensor,
    /// The share of a new batch in the moving averages.
    pub momentum: f64,
    /// Added to the variance.
    pub eps: f64,
    channels_last: bool,
}

impl BatchNorm {
    /// Weights of 1, a bias of 0, a `momentum` of 0.1 and an `eps` of `1e-5`, for `[batch, channels, space..]`.
    #[track_caller]
    pub fn new(channels: usize) -> Self {
        let LayerNorm { weight, bias, eps } = LayerNorm::new(channels);
        let running_mean = bias.clone();
        let running_var = weight.clone();
        Self::from_tensors(weight, bias, running_mean, running_var, eps)
    }

    /// A layer with these tensors, all `[channels]`, and a `momentum` of 0.1. Statistics of 16 bits become `F32`.
    #[track_caller]
    pub fn from_tensors(weight: Tensor, bias: Tensor, running_mean: Tensor, running_var: Tensor, eps: f64) -> Self {
        check_parts("BatchNorm", &weight, Some(&bias), eps);
        for (name, statistic) in [("mean", &running_mean), ("variance", &running_var)] {
            require!(
                statistic.dtype().is_float() && statistic.shape() == weight.shape(),
                "BatchNorm: the running {name} must be a float of shape {:?}, as the weight is, not {}",
                weight.shape(),
                statistic.ty()
            );
        }
        let running_mean = running_mean.widened();
        let running_var = running_var.widened();
        Self { weight, bias, running_mean, running_var, momentum: 0.1, eps, channels_last: false }
    }

    /// Whether inputs are `[batch, space.., channels]` instead.
    pub fn channels_last(self, channels_last: bool) -> Self {
        Self { channels_last, ..self }
    }

    /// Normalises by the batch's own statistics, and moves the running ones towards them.
    #[track_caller]
    pub fn train(&mut self, x: &Tensor) -> Tensor {
        let axis = channel_axis("BatchNorm", x, &self.weight, self.channels_last);
        let pooled: Vec<usize> = (0..x.rank()).filter(|&other| other != axis).collect();
        let count = pooled.iter().map(|&other| x.shape()[other] as f64).product::<f64>();
        require!(
            count > 1.0,
            "BatchNorm: training takes more than one value for each channel, but the input is {}",
            x.ty()
        );
        let wide = x.widened();
        let mean = wide.mean(&pooled[..]);
        let variance = wide.var(&pooled[..]);
        let unbiased = &variance * (count / (count - 1.0));
        for (running, batch) in [(&mut self.running_mean, &mean), (&mut self.running_var, &unbiased)] {
            let moved = running.cast(batch.dtype()) * (1.0 - self.momentum) + batch.stop_gradient() * self.momentum;
            *running = moved.cast(running.dtype());
        }
        self.normalise(&wide, axis, &mean, &variance).cast(x.dtype())
    }

    /// Normalises by the running statistics, for evaluation.
    #[track_caller]
    pub fn eval(&self, x: &Tensor) -> Tensor {
        let axis = channel_axis("BatchNorm", x, &self.weight, self.channels_last);
        let wide = x.widened();
        let mean = self.running_mean.cast(wide.dtype());
        let variance = self.running_var.cast(wide.dtype());
        self.normalise(&wide, axis, &mean, &variance).cast(x.dtype())
    }

    #[track_caller]
    fn normalise(&self, x: &Tensor, axis: usize, mean: &Tensor, variance: &Tensor) -> Tensor {
        let rank = x.rank();
        let scale = (variance + self.eps).rsqrt() * self.weight.widened();
        let scaled = (x - per_channel(mean, axis, rank)) * per_channel(&scale, axis, rank);
        scaled + per_channel(&self.bias.widened(), axis, rank)
    }
}

/// Refuses what a norm cannot be made of.
#[track_caller]
fn check_parts(layer: &str, weight: &Tensor, bias: Option<&Tensor>, eps: f64) {
    require!(
        weight.dtype().is_float() && weight.rank() == 1,
        "{layer}: the weight must be a float vector, not {}",
        weight.ty()
    );
    if let Some(bias) = bias {
        require!(
            bias.shape() == weight.shape() && bias.dtype() == weight.dtype(),
            "{layer}: the bias must be {}, as the weight is, not {}",
            weight.ty(),
            bias.ty()
        );
    }
    require!((0.0..f64::INFINITY).contains(&eps), "{layer}: eps must be finite and at least 0, not {eps}");
}

/// The axis of `x` that holds channels, once `x` is known to suit a layer with this weight.
#[track_caller]
fn channel_axis(layer: &str, x: &Tensor, weight: &Tensor, channels_last: bool) -> usize {
    let rank = x.rank();
    let channels = weight.dim(0);
    let axis = if channels_last { rank.max(2) - 1 } else { 1 };
    let layout = || if channels_last { format!("[batch, .., {channels}]") } else { format!("[batch, {channels}, ..]") };
    require!(x.shape().get(axis) == Some(&channels), "{layer}: the input must be {}, not {}", layout(), x.ty());
    check_dtype(layer, x, weight);
    axis
}
