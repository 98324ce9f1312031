//! What is part of a signature, and how many are kept.

use std::collections::BTreeMap;
use std::sync::Arc;

use tracewright::prelude::*;

use super::ones;
use crate::support::{scalar, value};

/// How many signatures there are among these arguments. Each is passed twice.
fn signatures<G: TensorGroup>(arguments: impl IntoIterator<Item = G>) -> u64 {
    let f = jit(|_: G| ());
    for argument in arguments {
        f.call(argument.clone());
        f.call(argument);
    }
    f.stats().traces
}

#[test]
fn shapes_and_dtypes_count_but_values_do_not() {
    let zeros = |shape: &[usize]| Tensor::zeros(shape, DType::F32);
    assert_eq!(signatures([ones(2), zeros(&[2])]), 1);
    assert_eq!(signatures([zeros(&[]), zeros(&[1]), zeros(&[1, 1]), zeros(&[0]), zeros(&[1]).cast(DType::I32)]), 5);
    assert_eq!(signatures([(zeros(&[2, 3]), zeros(&[])), (zeros(&[2]), zeros(&[3]))]), 2);
}

#[test]
fn static_values_of_different_types_differ() {
    #[derive(Clone, TensorGroup)]
    enum Value {
        Int(i32),
        Bool(bool),
        Float(f32),
    }
    assert_eq!(signatures([Value::Int(1), Value::Bool(true), Value::Float(1.)]), 3);
}

#[test]
fn floats_compare_by_their_bits() {
    #[derive(Clone, TensorGroup)]
    struct Marked(#[group(static)] Vec<f64>);
    #[derive(Clone, Debug, PartialEq)]
    struct Foreign(f32);
    #[derive(Clone, TensorGroup)]
    struct Wrapped(#[group(static)] Foreign);

    assert_eq!(signatures([f32::NAN, f32::NAN]), 1);
    assert_eq!(signatures([0f32, -0.]), 2);
    assert_eq!(signatures([f64::NAN, 0., -0.].map(|x| Marked(vec![x]))), 3);
    assert_eq!(signatures([f32::NAN, 1., f32::NAN].map(|x| Wrapped(Foreign(x)))), 2);
}

#[test]
fn neighbouring_parts_do_not_run_together() {
    assert_eq!(signatures([("ab", "c"), ("a", "bc")]), 2);
    assert_eq!(signatures([vec![vec![1u8], vec![]], vec![vec![], vec![1]]]), 2);
    assert_eq!(signatures([(Some(ones(1)), None), (None, Some(ones(1)))]), 2);
    assert_eq!(signatures([None, Some(None), Some(Some(()))]), 3);
    assert_eq!(signatures(["a", "b"].map(|key| BTreeMap::from([(key, ones(1))]))), 2);
}

#[test]
fn a_static_field_needs_only_equality() {
    #[derive(Clone, PartialEq)]
    enum Activation {
        Negate,
        Square,
    }
    #[derive(Clone, TensorGroup)]
    struct Layer(Tensor, #[group(static)] Activation);
    let apply = jit(|Layer(x, activation)| if activation == Activation::Negate { -x } else { x.square() });
    for _ in 0..2 {
        assert_eq!(value(&apply.call(Layer(scalar(3.), Activation::Negate))), -3.);
        assert_eq!(value(&apply.call(Layer(scalar(3.), Activation::Square))), 9.);
    }
    assert_eq!(apply.stats().traces, 2);
}

#[test]
fn a_new_function_is_never_taken_for_a_dropped_one() {
    #[trace]
    fn apply(f: &Jit<Tensor, Tensor>, x: Tensor) -> Tensor {
        f.call(x)
    }
    for addend in 1..4 {
        let add = jit(move |x: Tensor| x + addend);
        assert_eq!(value(&add.call(scalar(0.))), addend as f32);
        assert_eq!(value(&apply(&add.clone(), scalar(0.))), addend as f32);
        std::thread::spawn(move || drop(add)).join().unwrap();
    }
    let f = jit(|x: Tensor| x);
    assert_eq!(signatures([f.clone(), f, jit(|x: Tensor| x)]), 2);
}

#[test]
fn the_least_recently_used_signature_is_dropped() {
    let f = jit(|n: u8| n).cache_limit(2);
    let traced = |n| {
        let before = f.stats().traces;
        assert_eq!(f.call(n), n);
        f.stats().traces > before
    };
    assert_eq!([1, 2, 1, 3, 1, 2].map(traced), [true, true, false, true, false, true]);
    f.cache_limit(0);
    assert_eq!([2, 2].map(traced), [true, true]);
}

#[test]
fn the_cache_is_bounded_by_default() {
    #[derive(Clone, TensorGroup)]
    struct Tracked(usize, #[group(static)] Arc<()>);
    let (f, token) = (jit(|_: Tracked| ()), Arc::new(()));
    (0..1000).for_each(|n| f.call(Tracked(n, token.clone())));
    assert!(Arc::strong_count(&token) < 200, "{} are alive", Arc::strong_count(&token));
    drop(f);
    assert_eq!(Arc::strong_count(&token), 1);
}
