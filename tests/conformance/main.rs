//! Tests against outside files, in the folder that `TRACEWRIGHT_TEST_DATA` names.

mod export;
#[path = "../shared/native.rs"]
mod native;
#[path = "../shared/outside.rs"]
mod outside;
mod readers;
#[cfg(feature = "safetensors")]
mod safetensors_files;

use outside::test_data;
