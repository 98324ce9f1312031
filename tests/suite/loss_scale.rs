//! Dynamic loss scaling.

use tracewright::io;
use tracewright::optim::{Adam, LossScale, Sgd};
use tracewright::prelude::*;

use crate::compare::{assert_all_close, numbers};
use crate::pytorch::{assert_near, assert_refused};
use crate::support::{scalar, value};

type Run = (Tensor, Adam<Tensor>, LossScale);

fn start(scale: LossScale) -> Run {
    let weight = Tensor::from([1f32, 2.0]).cast(DType::F16);
    (weight.clone(), Adam::adamw(&weight, 0.1), scale)
}

/// A step on a loss whose gradient is `slope`.
fn step((weight, adam, scale): &mut Run, slope: &Tensor) -> Tensor {
    let grads = grad(|weight| scale.apply(&(weight.cast(DType::F32) * slope).sum(..)), weight);
    scale.step(weight, adam, &grads, |weight, adam, grads| adam.step(weight, grads, 0.01))
}

#[trace]
fn traced_step(run: &mut Run, slope: &Tensor) -> Tensor {
    step(run, slope)
}

#[test]
fn an_overflow_halves_the_factor_and_changes_nothing_else() {
    let steps = [
        (1.0, true, 1024.0),
        (100.0, false, 512.0),
        (1.0, true, 512.0),
        (1.0, true, 1024.0),
        (f32::NAN, false, 512.0),
        (100.0, true, 512.0),
    ];
    for take_step in [step, traced_step] {
        let mut run = start(LossScale::new(1024.0).growth_interval(2));
        let (mut weight, mut adam, _) = run.clone();
        for (slope, is_kept, factor) in steps {
            let before = (run.0.clone(), run.1.clone()).tensors();
            assert_eq!(take_step(&mut run, &scalar(slope)).item::<bool>().unwrap(), is_kept);
            assert_eq!(value(run.2.factor()), factor);
            let after = (run.0.clone(), run.1.clone()).tensors();
            if is_kept {
                let grads = weight.full_like(slope);
                adam.step(&mut weight, &grads, 0.01);
                assert_all_close("kept", &after, &(weight.clone(), adam.clone()).tensors(), 1e-6);
            } else {
                assert_all_close("skipped", &after, &before, 0.0);
            }
        }
    }
    assert_eq!(tracewright::stats_of(traced_step).traces, 1);
}

#[test]
fn gradients_below_the_range_of_f16_still_move_the_weight() {
    for (factor, expected) in [(1.0, 0.0), (32768.0, -1.0)] {
        let mut weight = Tensor::zeros([], DType::F16);
        let mut sgd = Sgd::new(&weight, 0.0);
        let mut scale = LossScale::new(factor);
        let grads = grad(|weight| scale.apply(&(weight.cast(DType::F32) * 1e-8)), &weight);
        scale.step(&mut weight, &mut sgd, &grads, |weight, sgd, grads| sgd.step(weight, grads, 1e8));
        assert_near("weight", &weight, &Tensor::from(expected), 1e-3);
    }
}

#[test]
fn a_checkpoint_resumes_the_count_towards_growth() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.safetensors");
    let fresh = start(LossScale::new(8.0).growth_interval(2));
    let mut run = fresh.clone();
    for slope in [f32::INFINITY, f32::INFINITY, 1.0] {
        step(&mut run, &scalar(slope));
    }
    io::save(&path, &run).unwrap();
    let mut resumed = io::load_like(&path, &fresh).unwrap();
    step(&mut resumed, &scalar(1.0));
    assert_eq!(value(resumed.2.cast_weights(DType::F16).factor()), 4.0);
}

#[test]
fn the_factor_stays_within_its_bounds() {
    for (factor, slope) in [(2f64.powi(-14), f32::NAN), (2f64.powi(63), 0.0)] {
        let mut run = start(LossScale::new(factor).growth_interval(1));
        step(&mut run, &scalar(slope));
        assert_eq!(numbers(run.2.factor()), [factor]);
    }
}

#[test]
fn misuse_is_refused() {
    assert_refused(|| LossScale::new(0.0), "the factor must be from 2^-14 to 2^63, not 0");
    assert_refused(|| LossScale::new(1.0).growth_interval(0), "at least 1 step");
    assert_refused(|| LossScale::new(1.0).apply(&Tensor::from(1)), "LossScale::apply: needs a float tensor");
}
