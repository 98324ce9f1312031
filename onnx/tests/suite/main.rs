//! The importer, on models that the tests write.

mod bad_files;
mod control;
mod models;
#[path = "../../../tests/shared/native.rs"]
mod native;
#[path = "../shared/writer.rs"]
mod writer;

use tracewright::prelude::*;
use tracewright_onnx::Model;
use writer::{Message, model};

fn loaded(graph: Message) -> Model {
    Model::from_bytes(model(18, graph).0).unwrap()
}

/// The output `y` for the input `x`.
fn apply(model: &Model, x: &Tensor) -> Tensor {
    model.forward([("x", x)]).unwrap()["y"].clone()
}

fn numbers(x: &Tensor) -> Vec<f64> {
    x.cast(DType::F64).to_vec().unwrap()
}

/// `apply`, which must give the same eagerly, lazily and traced; and the traced program, if it is one.
#[track_caller]
fn in_every_mode(model: &Model, x: &Tensor) -> (Vec<f64>, Option<String>) {
    let eager = apply(model, x);
    let traced = jit(|(model, x): (Model, Tensor)| apply(&model, &x));
    for other in [lazy(|| apply(model, x)), traced.call((model.clone(), x.clone()))] {
        assert!(
            other.shape() == eager.shape() && other.isclose(&eager, 1e-5, 1e-6).all(..).item::<bool>().unwrap(),
            "{other} is not {eager}"
        );
    }
    let fallible = jit(|(model, x): (Model, Tensor)| model.forward([("x", x)]).ok());
    (numbers(&eager), fallible.lower(&(model.clone(), x.clone())).ok().map(|lowered| lowered.ir()))
}
