//! Losses. Each gives one value for each example, to be weighted, summed or averaged by the caller.
//!
//! None of them broadcasts: `[n, 1]` against `[n]` would compare every prediction with every target.
//! 16-bit floats are computed in `F32`, and rounded once.

use super::require;
use crate::{DType, Tensor};

/// The cross-entropy, in nats, of `logits: [.., classes]`; the result is `[..]`.
///
/// Integer targets `[..]` are class labels. A negative label marks padding and has a loss of 0; a label past the last
/// class is an error. Float targets `[.., classes]` are probabilities, such as smoothed labels,
/// and a row of zeros is padding. Padding has no gradient, whatever its logits hold.
#[track_caller]
pub fn cross_entropy(logits: &Tensor, targets: &Tensor) -> Tensor {
    if targets.dtype().is_float() {
        check_pair("cross_entropy", logits, targets);
        let log_probabilities = log_probabilities(logits, &!targets.any(-1));
        return (-weighted(&targets.widened(), &log_probabilities).sum(-1)).cast(logits.dtype());
    }
    let fit = logits.shape().split_last().is_some_and(|(_, examples)| examples == targets.shape());
    require!(
        fit && targets.dtype().is_integer(),
        "cross_entropy: logits [.., classes] take integer labels [..], not {} and {}",
        logits.ty(),
        targets.ty()
    );
    let labels = targets.checked_labels("cross_entropy", logits.dim(-1)).cast(DType::I64);
    let log_probabilities = log_probabilities(logits, &labels.lt(0));
    let loss = -log_probabilities.take_clamped(&labels.expand_dims(-1), -1).reshape(labels.shape());
    let loss = loss.cast(logits.dtype());
    // The NaN is for an exported program, which has no checks.
    labels.lt(0).select(0.0, labels.lt(logits.dim(-1)).select(loss, f64::NAN))
}

/// The widened `log_softmax` of each row, with no gradient for the rows that are `padding`.
#[track_caller]
fn log_probabilities(logits: &Tensor, padding: &Tensor) -> Tensor {
    // A zero gradient is NaN once it has been through the softmax of a row that is not finite, so it is dropped after
    // that. The two branches have one value, so a compiled program selects only on the way back.
    let logits = logits.widened();
    padding.expand_dims(-1).select(logits.stop_gradient(), &logits).log_softmax(-1)
}

/// `probability * value`, where an outcome that never happens adds nothing even if its value is not finite.
#[track_caller]
fn weighted(probability: &Tensor, value: &Tensor) -> Tensor {
    (probability.ne(0) | value.isfinite()).select(value, 0) * probability
}

/// The cross-entropy, in nats, between `sigmoid(logits)` and target probabilities, computed without overflow.
#[track_caller]
pub fn binary_cross_entropy(logits: &Tensor, targets: &Tensor) -> Tensor {
    check_pair("binary_cross_entropy", logits, targets);
    let x = logits.widened();
    let p = targets.widened();
    // `softplus(-x)` and `softplus(x)`, which share their dear part.
    let positive = x.gt(0);
    let tail = x.softplus_tail(&positive);
    let if_one = positive.select(0, -&x) + &tail;
    let if_zero = positive.select(&x, 0) + &tail;
    (weighted(&p, &if_one) + weighted(&(1.0 - &p), &if_zero)).cast(logits.dtype())
}

/// `(predictions - targets)²`.
#[track_caller]
pub fn squared_error(predictions: &Tensor, targets: &Tensor) -> Tensor {
    check_pair("squared_error", predictions, targets);
    (predictions.widened() - targets.widened()).square().cast(predictions.dtype())
}

/// `|predictions - targets|`.
#[track_caller]
pub fn absolute_error(predictions: &Tensor, targets: &Tensor) -> Tensor {
    check_pair("absolute_error", predictions, targets);
    (predictions - targets).abs()
}

/// Half the squared error while the error is within `delta`, and linear beyond.
#[track_caller]
pub fn huber_loss(predictions: &Tensor, targets: &Tensor, delta: f64) -> Tensor {
    check_pair("huber_loss", predictions, targets);
    require!(delta > 0.0, "huber_loss: delta must be positive, not {delta}");
    if delta == f64::INFINITY {
        return squared_error(predictions, targets) * 0.5;
    }
    let error = predictions.widened() - targets.widened();
    let size = error.abs();
    let within = size.le(delta);
    // The branch not taken must stay finite, or its zero gradient would be NaN.
    within.select(within.select(error, 0).square() * 0.5, (size - 0.5 * delta) * delta).cast(predictions.dtype())
}

#[track_caller]
fn check_pair(loss: &str, predictions: &Tensor, targets: &Tensor) {
    let a = predictions.ty();
    let b = targets.ty();
    require!(a.shape == b.shape, "{loss}: the predictions {a} and targets {b} differ in shape"; "`reshape` one of them");
    require!(a.dtype == b.dtype && a.dtype.is_float(), "{loss}: {a} and {b} must have one float dtype"; "`cast` them");
}
