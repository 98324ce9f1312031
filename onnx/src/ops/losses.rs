//! Losses.

use tracewright::prelude::*;

use crate::call::{Call, stashed};

super::table! { |n|
    "NegativeLogLikelihoodLoss" 2 [ignore_index reduction] => likelihood_loss(n, &stashed(n.x())),
    "SoftmaxCrossEntropyLoss" 2 [ignore_index reduction] => vec![likelihood_loss(n, &stashed(n.x()).log_softmax(1)), n.x().log_softmax(1)],
}

fn likelihood_loss(n: &Call, log_probabilities: &Tensor) -> Tensor {
    let labels = n.input(1).cast(DType::I64);
    let counted = labels.ne(n.int("ignore_index", i64::MIN));
    let labels = counted.select(&labels, 0);
    let picked = log_probabilities.take_along_axis(&labels.expand_dims(1), 1).squeeze(1);
    let weights = counted.select(n.optional(2).map_or(picked.ones_like(), |weights| stashed(weights).i(&labels)), 0);
    let losses = counted.select(-picked * &weights, 0);
    match n.text("reduction", "mean") {
        "none" => losses,
        "sum" => losses.sum(..),
        _ => losses.sum(..) / weights.sum(..),
    }
    .cast(n.x().dtype())
}
