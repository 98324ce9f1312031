//! Learning-rate schedules. Each maps a count of steps taken to an `F32` factor, so they combine by multiplication.

use std::f64::consts::PI;

use crate::tensor::methods::check::require;
use crate::{DType, Tensor};

/// Rises in a line from `1 / length` at the first step to 1 at step `length`, and stays there.
#[track_caller]
pub fn warmup(steps: &Tensor, length: usize) -> Tensor {
    ((steps.cast(DType::F32) + 1.0) / length.max(1) as f64).minimum(1.0)
}

/// Falls in a line from 1 to `floor` over `length` steps, and stays there.
#[track_caller]
pub fn linear_decay(steps: &Tensor, length: usize, floor: f64) -> Tensor {
    (1.0 - periods("linear_decay", steps, length).minimum(1.0)) * (1.0 - floor) + floor
}

/// Falls along half a cosine from 1 to `floor` over `length` steps, and stays there.
#[track_caller]
pub fn cosine_decay(steps: &Tensor, length: usize, floor: f64) -> Tensor {
    ((periods("cosine_decay", steps, length).minimum(1.0) * PI).cos() + 1.0) * (0.5 * (1.0 - floor)) + floor
}

/// Starts at 1 and shrinks smoothly, by `factor` in every `length` steps.
#[track_caller]
pub fn exponential_decay(steps: &Tensor, length: usize, factor: f64) -> Tensor {
    Tensor::full([], factor, DType::F32).pow(periods("exponential_decay", steps, length))
}

/// Starts at 1 and is multiplied by `factor` after every `length` steps.
#[track_caller]
pub fn step_decay(steps: &Tensor, length: usize, factor: f64) -> Tensor {
    check_length("step_decay", length);
    // Dividing as integers keeps each drop at exactly its step.
    Tensor::full([], factor, DType::F32).pow((steps.cast(DType::I64) / length).cast(DType::F32))
}

#[track_caller]
fn periods(schedule: &str, steps: &Tensor, length: usize) -> Tensor {
    check_length(schedule, length);
    steps.cast(DType::F32) / length as f64
}

#[track_caller]
fn check_length(schedule: &str, length: usize) {
    require!(length > 0, "{schedule}: the length must be at least one step");
}
