//! Optimizers, clipping and schedules.

use tracewright::nn::{self, Linear};
use tracewright::optim::{self, Adam, Sgd};
use tracewright::prelude::*;

use crate::pytorch::{assert_as_recorded, assert_near, assert_refused, recorded};

fn recorded_model(name: &str) -> Linear {
    Linear { weight: recorded(&format!("{name}.weight")), bias: Some(recorded(&format!("{name}.bias"))) }
}

fn gradients(model: &Linear) -> Linear {
    grad(|model| nn::squared_error(&model.forward(&recorded("problem.x")), &recorded("problem.y")).mean(..), model)
}

/// Checks ten steps of each optimizer against PyTorch's: eagerly, and from one trace.
fn assert_ten_steps<O: TensorGroup>(cases: Vec<(&str, O)>, step: fn(&mut O, &mut Linear)) {
    let step_all = move |mut runs: Vec<(O, Linear)>| {
        runs.iter_mut().for_each(|(optimizer, model)| step(optimizer, model));
        runs
    };
    let start = Vec::from_iter(cases.iter().map(|(_, optimizer)| (optimizer.clone(), recorded_model("problem"))));
    let compiled = jit(step_all);
    let eager = (0..10).fold(start.clone(), |runs, _| step_all(runs));
    let traced = (0..10).fold(start, |runs, _| compiled.call(runs));
    assert_eq!(compiled.stats().traces, 1);
    for ((name, _), (_, model)) in cases.iter().cycle().zip(eager.iter().chain(&traced)) {
        for (got, expected) in model.tensors().iter().zip(recorded_model(name).tensors()) {
            assert_near(name, got, &expected, 2e-6);
        }
    }
}

#[test]
fn sgd_agrees_with_pytorch() {
    let model = recorded_model("problem");
    let cases = vec![
        ("sgd", Sgd::new(&model, 0.0)),
        ("momentum", Sgd::new(&model, 0.9).weight_decay(0.01)),
        ("nesterov", Sgd::new(&model, 0.8).nesterov(true)),
    ];
    assert_ten_steps(cases, |sgd, model| sgd.step(model, &gradients(model), 0.05));
}

#[test]
fn adam_and_adamw_agree_with_pytorch() {
    let model = recorded_model("problem");
    let cases = vec![
        ("adam", Adam::new(&model)),
        ("adam_tuned", Adam::new(&model).betas(0.5, 0.9).eps(1e-2).weight_decay(0.1)),
        ("adamw", Adam::adamw(&model, 0.1)),
        ("adamw_matrices", Adam::adamw(&model, 0.1).decay_matrices_only(true)),
    ];
    assert_ten_steps(cases, |adam, model| adam.step(model, &gradients(model), Tensor::from(0.05f32)));
}

#[test]
fn clipping_agrees_with_pytorch() {
    let cases = vec![("clipped", Sgd::new(&recorded_model("problem"), 0.0))];
    assert_ten_steps(cases, |sgd, model| sgd.step(model, &optim::clip_by_global_norm(&gradients(model), 1.0), 0.05));
}

#[test]
fn clipping_leaves_small_gradients_as_they_are() {
    let grads = (Tensor::from([3f32]), Tensor::from(4f64), Tensor::from([100]));
    assert_eq!(optim::global_norm(&grads).item::<f64>().unwrap(), 5.0);
    assert_eq!(optim::clip_by_global_norm(&grads, 6.0).1.item::<f64>().unwrap(), 4.0);
    let (a, b, count) = optim::clip_by_global_norm(&grads, 2.5);
    assert_eq!((a.item::<f32>().unwrap(), b.item::<f64>().unwrap(), count.item::<i32>().unwrap()), (1.5, 2.0, 100));
    assert_eq!(optim::clip_by_global_norm(&Tensor::from(0f32), 1.0).item::<f32>().unwrap(), 0.0);
}

#[test]
fn schedules_agree_with_pytorch() {
    assert_as_recorded(|_| {
        let steps = Tensor::arange(10, DType::I64);
        vec![
            ("schedule.warmup", optim::warmup(&steps, 4)),
            ("schedule.linear", optim::linear_decay(&steps, 6, 0.2)),
            ("schedule.cosine", optim::cosine_decay(&steps, 10, 0.1)),
            ("schedule.exponential", optim::exponential_decay(&steps, 3, 0.5)),
            ("schedule.step", optim::step_decay(&steps, 3, 0.5)),
        ]
    });
    assert_near("past the end", &optim::cosine_decay(&Tensor::from(25), 10, 0.1), &Tensor::from(0.1f32), 1e-7);
}

#[derive(Clone, TensorGroup)]
struct Mixed {
    half: Tensor,
    double: Tensor,
    #[group(buffer)]
    statistics: Vec<Tensor>,
    ids: Tensor,
}

#[test]
fn only_floats_that_are_not_buffers_are_trained_each_in_its_dtype() {
    let one = |dtype| Tensor::ones([2], dtype);
    let start = Mixed {
        half: one(DType::F16),
        double: one(DType::F64),
        statistics: vec![one(DType::F32)],
        ids: one(DType::I32),
    };
    // The square of this gradient, and Adam's eps, are both 0 in f16.
    let grads = Mixed { half: one(DType::F16) * 1e-4, ..start.clone() };
    let (mut model, mut adam) = (start.clone(), Adam::adamw(&start, 0.5));
    adam.step(&mut model, &grads, 0.25);
    for ((got, old), expected) in model.tensors().iter().zip(start.tensors()).zip([0.625, 0.625, 1.0, 1.0]) {
        assert_eq!(got.dtype(), old.dtype());
        assert_near("after a step", got, &Tensor::full([2], expected, DType::F64), 1e-7);
    }
    assert_eq!(adam.steps().item::<i64>().unwrap(), 1);
}

#[test]
fn a_refused_step_changes_nothing() {
    let pair = |second: usize| vec![Tensor::ones([2], DType::F32), Tensor::ones([second], DType::F32)];
    let (mut model, mut adam) = (pair(3), Adam::new(&pair(3)));
    assert_refused(|| adam.step(&mut model, &pair(1), 0.1), "Adam: `1` is f32[3], but its gradient is f32[1]");
    assert_refused(|| adam.step(&mut model, &vec![], 0.1), "2 parameters but 0 gradients");
    assert_refused(|| adam.step(&mut model, &pair(3), &pair(3)[0]), "must have rank 0");
    assert_refused(|| adam.step(&mut pair(1), &pair(1), 0.1), "its state was made for f32[3]");
    assert_refused(|| Adam::new(&model).betas(0.9, 1.0), "beta2 must be");
    assert_refused(|| Sgd::new(&model, 0.0).weight_decay(-1.0), "the weight decay must be");
    assert_refused(|| optim::cosine_decay(adam.steps(), 0, 0.0), "at least one step");
    assert_eq!(model[0].to_vec::<f32>().unwrap(), [1.0, 1.0]);
    assert!(adam.tensors().iter().all(|state| state.cast(DType::F32).abs().max(..).item::<f32>().unwrap() == 0.0));
}
