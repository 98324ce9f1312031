//! Dynamic loss scaling, which keeps `F16` gradients in range.

use crate::tensor::group::weight_mask;
use crate::tensor::methods::check::{Kind, require};
use crate::{DType, Tensor, TensorGroup};

/// The factor's bounds: at 0 or infinity, halving and doubling could never bring it back.
const LEAST: f64 = 1.0 / (1u64 << 14) as f64;
const GREATEST: f64 = (1u64 << 63) as f64;

/// A factor on the loss that keeps small `F16` gradients from rounding to 0. It halves when the gradients overflow, and
/// doubles after a run of steps in which they do not, as PyTorch's `GradScaler` does.
///
/// Its state is tensors, so a traced step compiles once, and a checkpoint stores it.
///
/// ```
/// use tracewright::optim::{LossScale, Sgd};
/// use tracewright::prelude::*;
///
/// #[trace]
/// fn step(w: &mut Tensor, sgd: &mut Sgd<Tensor>, scale: &mut LossScale) {
///     let grads = grad(|w| scale.apply(&(w - 3.0).square().sum(..)), w);
///     scale.step(w, sgd, &grads, |w, sgd, grads| sgd.step(w, grads, 0.1));
/// }
///
/// let mut w = Tensor::zeros([], DType::F16);
/// let (mut sgd, mut scale) = (Sgd::new(&w, 0.0), LossScale::new(32768.0));
/// (0..50).for_each(|_| step(&mut w, &mut sgd, &mut scale));
/// assert_eq!((sgd.steps().item::<i64>()?, scale.factor().item::<f32>()?), (48, 8192.0));
/// assert!((w.cast(DType::F32).item::<f32>()? - 3.0).abs() < 0.01);
/// # Ok::<(), tracewright::Error>(())
/// ```
#[doc(alias = "GradScaler")]
#[derive(Clone, Debug, TensorGroup)]
pub struct LossScale {
    #[group(buffer)]
    factor: Tensor,
    /// How many steps have been taken since the factor last changed.
    steady_steps: Tensor,
    growth_interval: u32,
}

impl LossScale {
    /// Starts at `factor`, for which 32768 is usual, and doubles it after 2,000 steps without an overflow. The factor
    /// stays from 2^-14 to 2^63.
    #[track_caller]
    pub fn new(factor: f64) -> Self {
        require!(
            (LEAST..=GREATEST).contains(&factor),
            "LossScale: the factor must be from 2^-14 to 2^63, not {factor}"
        );
        Self {
            factor: Tensor::full([], factor, DType::F32),
            steady_steps: Tensor::zeros([], DType::I64),
            growth_interval: 2000,
        }
    }

    /// Sets how many steps without an overflow double the factor.
    #[track_caller]
    pub fn growth_interval(self, steps: u32) -> Self {
        require!(steps > 0, "LossScale: the growth interval must be at least 1 step");
        Self { growth_interval: steps, ..self }
    }

    /// The present factor: a rank-0 `F32`.
    pub fn factor(&self) -> &Tensor {
        &self.factor
    }

    /// The loss to differentiate: `loss` times the factor, in `F32` if it is a 16-bit float.
    #[track_caller]
    pub fn apply(&self, loss: &Tensor) -> Tensor {
        Kind::Float.expect("LossScale::apply", loss);
        loss.widened() * self.factor.stop_gradient().cast(loss.dtype().widened())
    }

    /// Takes the factor off `grads`, and has `update` step the model and the optimizer with them. They are `F32` by then
    /// if they were 16-bit floats, and `update` is the place to clip them.
    ///
    /// If a gradient is not finite, all that `update` did to the two is undone. The result is a rank-0 `Bool`: whether
    /// the step was kept.
    #[track_caller]
    pub fn step<M: TensorGroup, O: TensorGroup>(
        &mut self,
        model: &mut M,
        optimizer: &mut O,
        grads: &M,
        update: impl FnOnce(&mut M, &mut O, &M),
    ) -> Tensor {
        let (grads, finite) = self.unscale(grads);
        let before = (model.clone(), optimizer.clone());
        let mut after = before.clone();
        update(&mut after.0, &mut after.1, &grads);
        (*model, *optimizer) = after.zip_map(&before, |after, before| finite.select(after, before));
        self.adjust(&finite);
        finite
    }

    /// The gradients of the plain loss, and whether all are finite.
    #[track_caller]
    fn unscale<G: TensorGroup>(&self, grads: &G) -> (G, Tensor) {
        let mut tensors = grads.tensors();
        let mut finite = Tensor::from(true);
        for (grad, _) in tensors.iter_mut().zip(weight_mask(grads)).filter(|&(_, trained)| trained) {
            *grad = grad.widened() / self.factor.cast(grad.dtype().widened());
            finite &= grad.isfinite().all(..);
        }
        (grads.with_tensors(tensors), finite)
    }

    #[track_caller]
    fn adjust(&mut self, finite: &Tensor) {
        let steady_steps = finite.select(&self.steady_steps + 1, 0);
        let grows = steady_steps.ge(self.growth_interval);
        let factor = finite.select(grows.select(&self.factor * 2.0, &self.factor), &self.factor * 0.5);
        self.factor = factor.clip(LEAST, GREATEST);
        self.steady_steps = grows.select(0, steady_steps);
    }
}
