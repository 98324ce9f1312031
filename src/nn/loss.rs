//! Losses. Each gives one value for each example, to be weighted, summed or averaged by the caller.
//!
//! None of them broadcasts: `[n, 1]` against `[n]` would compare every prediction with every target.

use super::require;
use crate::{DType, Tensor};

/// The cross-entropy, in nats, of `logits: [.., classes]`; the result is `[..]`.
///
/// Integer targets `[..]` are class labels. A negative label marks padding and has a loss of 0; a label past the last
/// class has a loss of NaN. Float targets `[.., classes]` are probabilities, such as smoothed labels.
#[track_caller]
pub fn cross_entropy(logits: &Tensor, targets: &Tensor) -> Tensor {
    if targets.dtype().is_float() {
        check_pair("cross_entropy", logits, targets);
        // A class that is ruled out by both a target of 0 and a logit of -inf adds nothing.
        let log_probabilities = logits.log_softmax(-1);
        let ruled_out = targets.eq(0.0) & log_probabilities.eq(f64::NEG_INFINITY);
        return -(ruled_out.select(0.0, log_probabilities) * targets).sum(-1);
    }
    let fit = logits.shape().split_last().is_some_and(|(_, examples)| examples == targets.shape());
    require!(
        fit && targets.dtype().is_integer(),
        "cross_entropy: logits [.., classes] take integer labels [..], not {} and {}",
        logits.ty(),
        targets.ty()
    );
    let labels = targets.cast(DType::I64);
    let loss = -logits.log_softmax(-1).take_along_axis(&labels.expand_dims(-1), -1).reshape(labels.shape());
    labels.lt(0).select(0.0, labels.lt(logits.dim(-1)).select(loss, f64::NAN))
}

/// The cross-entropy, in nats, between `sigmoid(logits)` and target probabilities, computed without overflow.
#[track_caller]
pub fn binary_cross_entropy(logits: &Tensor, targets: &Tensor) -> Tensor {
    check_pair("binary_cross_entropy", logits, targets);
    targets * (-logits).softplus() + (1.0 - targets) * logits.softplus()
}

/// `(predictions - targets)²`.
#[track_caller]
pub fn squared_error(predictions: &Tensor, targets: &Tensor) -> Tensor {
    check_pair("squared_error", predictions, targets);
    (predictions - targets).square()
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
    let error = predictions - targets;
    let size = error.abs();
    size.le(delta).select(error.square() * 0.5, (size - 0.5 * delta) * delta)
}

#[track_caller]
fn check_pair(loss: &str, predictions: &Tensor, targets: &Tensor) {
    let (a, b) = (predictions.ty(), targets.ty());
    require!(a.shape == b.shape, "{loss}: the predictions {a} and targets {b} differ in shape"; "`reshape` one of them");
    require!(a.dtype == b.dtype && a.dtype.is_float(), "{loss}: {a} and {b} must have one float dtype"; "`cast` them");
}
