//! Tests against outside files, in the folder that `TRACEWRIGHT_TEST_DATA` names.

mod downloads;
mod export;
#[cfg(feature = "safetensors")]
mod gpt2;
#[path = "../../examples/shared/hub.rs"]
mod hub;
mod onnx;
mod readers;
#[cfg(feature = "safetensors")]
mod safetensors_files;

use std::path::PathBuf;

fn test_data(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("TRACEWRIGHT_TEST_DATA").expect("set TRACEWRIGHT_TEST_DATA to the data folder"))
        .join(path)
}
