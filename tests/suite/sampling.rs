//! Top-k and top-p filters of logits.

use tracewright::nn::{top_k_logits, top_p_logits};
use tracewright::prelude::*;

use crate::compare::numbers;
use crate::modes::{assert_in_every_mode, vector};
use crate::pytorch::{assert_as_recorded, assert_refused};

const OUT: f64 = f64::NEG_INFINITY;

#[test]
fn filters_agree_with_transformers() {
    assert_as_recorded(|values| {
        let logits = &values["sampling.logits"];
        vec![
            ("sampling.k1", top_k_logits(logits, 1)),
            ("sampling.k4", top_k_logits(logits, 4)),
            ("sampling.k8", top_k_logits(logits, 8)),
            ("sampling.k50", top_k_logits(logits, 50)),
            ("sampling.p0", top_p_logits(logits, 0.0)),
            ("sampling.p50", top_p_logits(logits, 0.5)),
            ("sampling.p90", vmap(|row| top_p_logits(row, 0.9), logits)),
            ("sampling.p99", top_p_logits(logits, 0.99)),
        ]
    });
}

#[test]
fn ties_extremes_and_gradients() {
    let filtered = || {
        let logits = vector([2.0, 0.0, 2.0, 3.0]);
        vec![
            top_k_logits(&logits.cast(DType::BF16), 2),
            top_p_logits(&vector([1.0; 4]).cast(DType::F16), 0.4),
            top_p_logits(&vector([-200.0, 0.0]), 1.0),
            top_p_logits(&vector([1.0, f32::INFINITY]), 0.9),
            top_p_logits(&vector([1.0, f32::NAN, 0.0]), 0.5).isnan(),
            grad(|logits| top_k_logits(logits, 2).maximum(-1.0).sum(..), &logits),
            grad(|logits| top_p_logits(logits, 0.1).logsumexp(..), &logits),
        ]
    };
    let expected: [&[f64]; 7] = [
        &[2.0, OUT, 2.0, 3.0],
        &[OUT, OUT, 1.0, 1.0],
        &[-200.0, 0.0],
        &[OUT, f64::INFINITY],
        &[0.0, 1.0, 0.0],
        &[1.0, 0.0, 1.0, 1.0],
        &[0.0, 0.0, 0.0, 1.0],
    ];
    assert_in_every_mode(filtered, &expected);
}

#[test]
fn draws_come_from_the_kept_classes_in_proportion() {
    let logits = vector([0.1, 0.6, 0.05, 0.25]).log().broadcast_to([4000, 4]);
    let draw = jit(|(key, logits): (Key, Tensor)| key.categorical(&top_p_logits(&top_k_logits(&logits, 3), 0.8), -1));
    let shares = numbers(&draw.call((Key::new(0), logits)).one_hot(4, DType::F32).mean(0));
    assert!(shares[0] == 0.0 && shares[2] == 0.0 && (shares[1] - 0.6 / 0.85).abs() < 0.03, "{shares:?}");
}

#[test]
fn misuse_is_refused() {
    let logits = vector([1.0, 2.0]);
    assert_refused(|| top_k_logits(&logits, 0), "top_k_logits: k must be at least 1");
    assert_refused(|| top_p_logits(&logits, 1.5), "top_p_logits: p must be from 0 to 1, not 1.5");
    assert_refused(|| top_p_logits(&logits, f64::NAN), "not NaN");
    assert_refused(|| top_k_logits(&logits.cast(DType::I32), 1), "top_k_logits: needs a float tensor");
    assert_refused(|| top_p_logits(&logits.i(0), 0.5), "at least one class, not f32[]");
    assert_refused(|| top_k_logits(&logits.i(..0), 1), "at least one class, not f32[0]");
}
