//! The macros in a crate that calls tracewright `tensors`, and imports as little as it can.
#![cfg(test)]
#![forbid(unsafe_code)]
#![deny(warnings)]

#[derive(Clone, tensors::TensorGroup)]
struct Scaled {
    x: tensors::Tensor,
    #[group(static)]
    factor: f32,
}

#[tensors::trace]
fn apply(scaled: &Scaled) -> tensors::Tensor {
    &scaled.x * scaled.factor
}

#[test]
fn the_macros_follow_a_renamed_dependency() {
    let scaled = Scaled { x: tensors::Tensor::from(2f32), factor: 3.0 };
    assert_eq!(apply(&scaled).item::<f32>().unwrap(), 6.0);
}
