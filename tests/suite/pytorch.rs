//! The values that `scripts/record_pytorch.py` recorded, and the comparison with them.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use tracewright::prelude::*;

use crate::compare::assert_all_close;
use crate::support::message;

type Named = Vec<(&'static str, Tensor)>;

static RECORDED: LazyLock<BTreeMap<String, Tensor>> = LazyLock::new(|| {
    tracewright::io::read_safetensors(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/suite/stored/pytorch.safetensors"))
        .unwrap()
});

pub fn recorded(name: &str) -> Tensor {
    RECORDED.get(name).unwrap_or_else(|| panic!("{name} was not recorded")).clone()
}

#[track_caller]
pub fn assert_near(what: &str, got: &Tensor, expected: &Tensor, tolerance: f64) {
    assert_all_close(what, &[got.cast(DType::F64)], &[expected.cast(DType::F64)], tolerance);
}

/// Checks that `compute` gives the recorded values that it names, eagerly and compiled.
#[track_caller]
pub fn assert_as_recorded(compute: fn(&BTreeMap<String, Tensor>) -> Named) {
    let compiled =
        jit(move |inputs: BTreeMap<String, Tensor>| Vec::from_iter(compute(&inputs).into_iter().map(|(_, got)| got)));
    for ((name, eager), traced) in compute(&RECORDED).into_iter().zip(compiled.call(RECORDED.clone())) {
        assert_near(&format!("eager {name}"), &eager, &recorded(name), 1e-5);
        assert_near(&format!("traced {name}"), &traced, &recorded(name), 1e-5);
    }
}

/// Checks that `misuse` is refused with this text, at a line of the calling file.
#[track_caller]
pub fn assert_refused<T>(misuse: impl FnOnce() -> T, text: &str) {
    let message = message(misuse);
    assert!(message.contains(text) && message.contains(std::panic::Location::caller().file()), "{message}");
}
