//! Files that the Python `safetensors` library wrote.

use serde_json::{Value, json};
use tracewright::io;
use tracewright::prelude::*;

use crate::test_data;

/// A tensor as `expected.json` describes it.
fn describe(tensor: &Tensor) -> Value {
    let float = |value: f64| if value.is_finite() { json!(value) } else { json!(value.to_string().to_lowercase()) };
    let (kind, data) = match tensor.dtype() {
        DType::Bool => ("bool", json!(tensor.to_vec::<bool>().unwrap())),
        DType::U8 | DType::U16 | DType::U32 | DType::U64 => {
            ("uint", json!(tensor.cast(DType::U64).to_vec::<u64>().unwrap()))
        }
        dtype if dtype.is_integer() => ("int", json!(tensor.cast(DType::I64).to_vec::<i64>().unwrap())),
        dtype => {
            let values = tensor.cast(DType::F64).to_vec().unwrap();
            (if dtype == DType::BF16 { "bfloat" } else { "float" }, values.into_iter().map(float).collect())
        }
    };
    let dtype = if kind == "bool" { kind.into() } else { format!("{kind}{}", 8 * tensor.dtype().size()) };
    json!({ "dtype": dtype, "shape": tensor.shape(), "data": data })
}

#[test]
#[ignore = "reads TRACEWRIGHT_TEST_DATA"]
fn python_files_read_correctly_and_survive_being_saved_again() {
    let expected: Value =
        serde_json::from_slice(&std::fs::read(test_data("safetensors/expected.json")).unwrap()).unwrap();
    let folder = tempfile::tempdir().unwrap();
    for name in ["dtypes.safetensors", "no_metadata.safetensors"] {
        let (original, copy) = (test_data(&format!("safetensors/{name}")), folder.path().join(name));
        io::save_with_metadata(
            &copy,
            &io::read_safetensors(&original).unwrap(),
            &io::read_metadata(&original).unwrap(),
        )
        .unwrap();
        for path in [original, copy] {
            let tensors = io::read_safetensors(&path).unwrap();
            let described: Value = tensors.iter().map(|(name, tensor)| (name.clone(), describe(tensor))).collect();
            // As text, since -0.0 equals 0.0.
            assert_eq!(described.to_string(), expected[name]["tensors"].to_string());
            let metadata = expected[name]["metadata"].as_object().cloned().unwrap_or_default();
            assert_eq!(json!(io::read_metadata(&path).unwrap()), json!(metadata));
        }
    }
}
