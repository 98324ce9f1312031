//! How safetensors names element types and tensors.

use std::collections::BTreeMap;

use safetensors::Dtype;

use crate::base::{DType, Result, ensure};
use crate::{Tensor, TensorGroup};

/// A file opens with the length of its JSON header, in this many bytes.
pub(super) const LENGTH_BYTES: usize = size_of::<u64>();

/// The longest header that the reference implementation reads.
pub(super) const MAX_HEADER_BYTES: usize = 100_000_000;

const DTYPES: [(DType, Dtype); 14] = [
    (DType::Bool, Dtype::BOOL),
    (DType::I8, Dtype::I8),
    (DType::I16, Dtype::I16),
    (DType::I32, Dtype::I32),
    (DType::I64, Dtype::I64),
    (DType::U8, Dtype::U8),
    (DType::U16, Dtype::U16),
    (DType::U32, Dtype::U32),
    (DType::U64, Dtype::U64),
    (DType::F16, Dtype::F16),
    (DType::BF16, Dtype::BF16),
    (DType::F32, Dtype::F32),
    (DType::F64, Dtype::F64),
    (DType::C64, Dtype::C64),
];

pub(super) fn stored_dtype(dtype: DType) -> Option<Dtype> {
    DTYPES.iter().find(|(ours, _)| *ours == dtype).map(|(_, theirs)| *theirs)
}

pub(super) fn tensor_dtype(stored: Dtype) -> Option<DType> {
    DTYPES.iter().find(|(_, theirs)| *theirs == stored).map(|(ours, _)| *ours)
}

/// The tensors of a group by their names in a file.
pub(super) fn by_name(group: &impl TensorGroup) -> Result<BTreeMap<String, Tensor>> {
    let mut tensors = BTreeMap::new();
    for (name, tensor) in group.named_tensors() {
        ensure!(name != "__metadata__", "safetensors reserves the name `{name}`");
        ensure!(!tensors.contains_key(&name), "two tensors have the path `{name}`");
        tensors.insert(name, tensor);
    }
    Ok(tensors)
}
