//! Dropout.

use super::require;
use crate::{Key, Tensor};

/// Zeroes each element with probability `rate`, and scales up the rest so that the mean stays. Give each call its own
/// key. A rate of 0, as for evaluation, costs nothing.
#[track_caller]
pub fn dropout(x: &Tensor, rate: f64, key: &Key) -> Tensor {
    require!((0.0..=1.0).contains(&rate), "dropout: the rate must be from 0 to 1, not {rate}");
    require!(x.dtype().is_float(), "dropout: the input must be a float, not {}", x.ty(); "`cast` it");
    match rate {
        0.0 => x.clone(),
        1.0 => x.zeros_like(),
        _ => key.bernoulli(1.0 - rate, x.shape()).select(x / (1.0 - rate), 0.0),
    }
}
