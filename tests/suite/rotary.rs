//! Rotary position embeddings.

use tracewright::nn::Rotary;
use tracewright::optim::Adam;
use tracewright::prelude::*;

use crate::compare::numbers;
use crate::pytorch::{assert_as_recorded, assert_near, assert_refused};

#[test]
fn rotations_agree_with_transformers() {
    assert_as_recorded(|values| {
        let x = &values["rotary.x"];
        let positions = values["rotary.positions"].expand_dims(1);
        let llama3 = Rotary::from_frequencies(values["rotary.llama3.frequencies"].clone());
        vec![
            ("rotary.default.y", Rotary::new(8, 100.0).apply(x, &positions)),
            ("rotary.llama3.y", llama3.apply(x, &positions)),
            ("rotary.gptj.y", Rotary::new(4, 10_000.0).interleaved().apply(x, &positions)),
        ]
    });
}

#[test]
fn the_gradient_turns_back_and_spares_the_frequencies() {
    let slopes = |model: (Rotary, Tensor)| grad(|(rotary, x)| rotary.apply(x, &Tensor::from(2)).sum(..), &model);
    let model = (Rotary::new(2, 10.0), Tensor::from([3f32, 4.0, 5.0]));
    let (sin, cos) = 2f64.sin_cos();
    for (rotary, x) in [slopes(model.clone()), jit(slopes).call(model)] {
        assert_near("x", &x, &Tensor::from([cos + sin, cos - sin, 1.0]), 1e-6);
        assert_eq!(numbers(&rotary.tensors()[0]), [0.0]);
    }
}

#[test]
fn far_positions_keep_their_angles_in_every_dtype() {
    let (fast, slow) = (70_001f64, 70_001.0 / 10f64.sqrt());
    let expected = Tensor::from([fast.cos(), slow.cos(), fast.sin(), slow.sin()]);
    for (dtype, tolerance) in [(DType::BF16, 6e-3), (DType::F16, 3e-3), (DType::F32, 3e-3), (DType::F64, 1e-10)] {
        let turn = |(rotary, x, position): (Rotary, Tensor, Tensor)| rotary.apply(&x, &position);
        let rotary = Rotary::new(4, 10.0).cast_weights(dtype);
        let inputs = (rotary, Tensor::from([1, 1, 0, 0]).cast(dtype), Tensor::from(70_001));
        for turned in [turn(inputs.clone()), jit(turn).call(inputs)] {
            assert_eq!(turned.dtype(), dtype);
            assert_near(&dtype.to_string(), &turned, &expected, tolerance);
        }
    }
}

#[test]
fn optimizers_leave_the_frequencies_alone() {
    let mut rotary = Rotary::new(4, 4.0);
    let grads = rotary.map_tensors(Tensor::ones_like);
    Adam::adamw(&rotary, 0.5).step(&mut rotary, &grads, 0.1);
    assert_eq!(numbers(&rotary.tensors()[0]), [1.0, 0.5]);
}

#[test]
fn misuse_is_refused() {
    let rotary = Rotary::new(4, 10.0);
    let x = Tensor::zeros([2, 3, 5, 4], DType::F32);
    let positions = Tensor::arange(5, DType::I32);
    assert_eq!(rotary.apply(&x.take(..0, 2), &positions.i(..0)).shape(), [2, 3, 0, 4]);
    assert_refused(|| Rotary::new(3, 10.0), "even and positive, not 3");
    assert_refused(|| Rotary::new(4, f64::NAN), "the base must be finite and positive, not NaN");
    assert_refused(|| Rotary::from_frequencies(positions.clone()), "a float vector");
    assert_refused(|| Rotary::new(6, 10.0).apply(&x, &positions), "must have size 6 or more");
    assert_refused(|| rotary.apply(&x.cast(DType::I32), &positions), "the input must be a float");
    assert_refused(|| rotary.apply(&x, &positions.cast(DType::F32)), "positions must be integers");
    assert_refused(|| rotary.apply(&x, &positions.broadcast_to([2, 5])), "i32[2, 5] must broadcast to [2, 3, 5]");
    assert_refused(|| rotary.apply(&x.take(..1, 2), &positions), "must broadcast to [2, 3, 1]");
}
