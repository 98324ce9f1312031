//! Optimizers, gradient clipping, loss scaling and learning-rate schedules, with PyTorch's equations.
//!
//! An optimizer is a [`TensorGroup`](crate::TensorGroup): it passes through traced functions and into checkpoints as a
//! model does. Its step count is a tensor and schedules are functions of that count, so a training loop traces once.
//! Optimizers leave `#[group(buffer)]` fields and non-float tensors alone. For 16-bit weights they keep their state in
//! `F32`, along with what rounding took off each weight, so that small steps add up.
//!
//! ```
//! use tracewright::optim::{self, Adam};
//! use tracewright::prelude::*;
//!
//! #[trace]
//! fn step(w: &mut Tensor, adam: &mut Adam<Tensor>) {
//!     let grads = grad(|w| (w - 3.0).square().sum(..), w);
//!     let rate = 0.1 * optim::warmup(adam.steps(), 10) * optim::cosine_decay(adam.steps(), 200, 0.0);
//!     adam.step(w, &optim::clip_by_global_norm(&grads, 1.0), rate);
//! }
//!
//! let mut w = Tensor::zeros([], DType::F32);
//! let mut adam = Adam::new(&w);
//! (0..200).for_each(|_| step(&mut w, &mut adam));
//! assert!((w.item::<f32>()? - 3.0).abs() < 0.01);
//! # Ok::<(), tracewright::Error>(())
//! ```

mod adam;
mod clip;
mod loss_scale;
mod residuals;
mod schedule;
mod sgd;
mod update;

pub use adam::Adam;
pub use clip::{clip_by_global_norm, global_norm};
pub use loss_scale::LossScale;
pub use schedule::{cosine_decay, exponential_decay, linear_decay, step_decay, warmup};
pub use sgd::Sgd;
