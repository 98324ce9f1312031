//! Tests against outside files, in the folder that `TRACEWRIGHT_TEST_DATA` names.

mod downloads;
#[cfg(feature = "safetensors")]
mod embed;
mod export;
#[cfg(feature = "safetensors")]
mod gpt2;
#[path = "../../examples/shared/hub.rs"]
mod hub;
#[cfg(feature = "safetensors")]
mod llama;
#[path = "../shared/native.rs"]
mod native;
mod onnx;
mod readers;
#[cfg(feature = "safetensors")]
mod safetensors_files;
#[cfg(feature = "safetensors")]
#[path = "../../examples/shared/tensors.rs"]
mod tensors;

use std::path::PathBuf;

fn test_data(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("TRACEWRIGHT_TEST_DATA").expect("set TRACEWRIGHT_TEST_DATA to the data folder"))
        .join(path)
}

/// Where `scripts/record_models.py` wrote a file or a folder.
fn recorded_path(name: &str) -> PathBuf {
    PathBuf::from_iter([env!("CARGO_MANIFEST_DIR"), "tests/conformance/recorded", name])
}

fn recorded<Case: serde::de::DeserializeOwned>(model: &str) -> Case {
    serde_json::from_slice(&std::fs::read(recorded_path(&format!("{model}.json"))).unwrap()).unwrap()
}
