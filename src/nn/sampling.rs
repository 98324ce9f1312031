//! Filters that leave unlikely classes out of a draw, with the semantics of `transformers`.

use super::require;
use crate::tensor::methods::check::Kind;
use crate::{DType, Tensor, keep};

/// Sets the logits below the `k`th greatest of the last axis to negative infinity. Those that tie with it stay, and a
/// `k` past the number of classes keeps all.
///
/// ```
/// use tracewright::{nn, prelude::*};
///
/// let logits = Tensor::from([[1f32, 4.0, 3.0, 2.0]]);
/// let likely = nn::top_p_logits(&nn::top_k_logits(&(logits / 0.8), 2), 0.9);
/// assert!([1, 2].contains(&Key::new(0).categorical(&likely, -1).item::<i64>()?));
/// # Ok::<(), tracewright::Error>(())
/// ```
#[track_caller]
pub fn top_k_logits(logits: &Tensor, k: usize) -> Tensor {
    let classes = count_classes("top_k_logits", logits);
    require!(k > 0, "top_k_logits: k must be at least 1"; "to keep every class, pass `usize::MAX`");
    if k >= classes {
        return logits.clone();
    }
    let (greatest, _) = logits.stop_gradient().top_k(k, -1);
    logits.lt(greatest.take(k - 1.., -1)).select(f64::NEG_INFINITY, logits)
}

/// Keeps the fewest likeliest classes of the last axis whose probabilities add up to `p` or more, and sets the other
/// logits to negative infinity. One class always stays. Of equal logits, the first are left out first.
#[doc(alias = "nucleus")]
#[track_caller]
pub fn top_p_logits(logits: &Tensor, p: f64) -> Tensor {
    let classes = count_classes("top_p_logits", logits);
    require!((0.0..=1.0).contains(&p), "top_p_logits: p must be from 0 to 1, not {p}");
    if p == 1.0 {
        return logits.clone();
    }
    let scores = logits.stop_gradient().widened();
    // Summing from the least likely class keeps small probabilities from being rounded away.
    let order = scores.argsort(-1);
    let tail = scores.take_clamped(&order, -1).softmax(-1).cumsum(-1);
    let left_out = tail.le(1.0 - p).sum(keep(-1)).minimum(classes - 1);
    // The sort is stable, so comparing with the last class to stay saves scattering a mask back.
    let edge = order.take_clamped(&left_out, -1);
    let edge_score = scores.take_clamped(&edge, -1);
    let loses_tie = scores.eq(&edge_score) & Tensor::arange(classes, DType::I64).lt(edge);
    (scores.lt(edge_score) | loses_tie).select(f64::NEG_INFINITY, logits)
}

#[track_caller]
fn count_classes(op: &str, logits: &Tensor) -> usize {
    Kind::Float.expect(op, logits);
    let classes = logits.shape().last().copied().unwrap_or(0);
    require!(classes > 0, "{op}: the logits must be [.., classes] with at least one class, not {}", logits.ty());
    classes
}
