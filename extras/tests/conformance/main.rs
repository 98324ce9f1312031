//! The examples against published models, and against what other libraries computed for them.

mod downloads;
mod embed;
mod gpt2;
#[path = "../../examples/shared/hub.rs"]
mod hub;
mod llama;
#[path = "../../../tests/shared/native.rs"]
mod native;
#[path = "../../../tests/shared/outside.rs"]
mod outside;
#[path = "../../examples/shared/tensors.rs"]
mod tensors;

use std::path::PathBuf;

use outside::test_data;

/// Where `scripts/record_models.py` wrote a file or a folder.
fn recorded_path(name: &str) -> PathBuf {
    PathBuf::from_iter([env!("CARGO_MANIFEST_DIR"), "tests/conformance/recorded", name])
}

fn recorded<Case: serde::de::DeserializeOwned>(model: &str) -> Case {
    serde_json::from_slice(&std::fs::read(recorded_path(&format!("{model}.json"))).unwrap()).unwrap()
}
