//! The tensors in a file.

use bytemuck::Pod;
use tracewright::{DType, Element, Result, Tensor};

use super::external::Folder;
use super::proto;
use crate::call::sizes;
use crate::{ensure, invalid};

const UINT4: i32 = 21;
const INT4: i32 = 22;

pub(crate) fn dtype_of(code: i64) -> Result<DType> {
    use DType::*;
    Ok(match code {
        1..=7 => [F32, U8, I8, U16, I16, I32, I64][code as usize - 1],
        9..=13 => [Bool, F16, F64, U32, U64][code as usize - 9],
        16 => BF16,
        8 => return Err(invalid!("strings are not supported")),
        _ => return Err(invalid!("ONNX's element type {code} is not supported")),
    })
}

/// Whether two elements share each byte. They are read as 8-bit integers.
pub(super) fn is_packed(stored: &proto::Tensor) -> bool {
    matches!(stored.dtype, UINT4 | INT4)
}

/// Nothing is allocated before the data is known to be there.
pub(super) fn tensor(stored: &proto::Tensor, folder: &mut Folder) -> Result<Tensor> {
    let dtype = if is_packed(stored) { DType::U8 } else { dtype_of(stored.dtype.into())? };
    let shape = sizes(&stored.shape)?;
    let len = shape.iter().fold(1, |len: usize, &size| len.saturating_mul(size));
    let count = if is_packed(stored) { len.div_ceil(2) } else { len };
    let flat = if stored.is_external {
        from_bytes(&folder.read(&stored.external, count.saturating_mul(dtype.size()))?, dtype)
    } else if !stored.raw.is_empty() {
        ensure!(
            stored.raw.len() == count.saturating_mul(dtype.size()),
            "it claims {dtype}{shape:?}, but has {} bytes",
            stored.raw.len()
        );
        from_bytes(&stored.raw, dtype)
    } else {
        listed(stored, dtype)
    };
    ensure!(flat.size() == count, "it claims {dtype}{shape:?}, but has {} elements", flat.size());
    Ok(match stored.dtype {
        UINT4 => halves(&flat).i(..len),
        INT4 => halves(&flat.bitcast(DType::I8)).i(..len),
        _ => flat,
    }
    .reshape(shape))
}

/// The low half of each byte, and then its high half.
fn halves(bytes: &Tensor) -> Tensor {
    (Tensor::stack([&(bytes << 4), bytes], 1) >> 4).flatten()
}

fn from_bytes(bytes: &[u8], dtype: DType) -> Tensor {
    fn words<T: Element + Pod>(bytes: &[u8]) -> Tensor {
        Tensor::from(bytemuck::pod_collect_to_vec::<u8, T>(bytes))
    }
    match dtype.size() {
        _ if dtype == DType::Bool => Tensor::from(bytes).ne(0),
        1 => Tensor::from(bytes).bitcast(dtype),
        2 => words::<u16>(bytes).bitcast(dtype),
        4 => words::<u32>(bytes).bitcast(dtype),
        _ => words::<u64>(bytes).bitcast(dtype),
    }
}

fn listed(stored: &proto::Tensor, dtype: DType) -> Tensor {
    match dtype {
        DType::F32 => Tensor::from(&stored.floats[..]),
        DType::F64 => Tensor::from(&stored.doubles[..]),
        DType::I64 => Tensor::from(&stored.longs[..]),
        DType::U32 | DType::U64 => Tensor::from(&stored.unsigned[..]).cast(dtype),
        DType::F16 | DType::BF16 => Tensor::from(&stored.words[..]).cast(DType::U16).bitcast(dtype),
        _ => Tensor::from(&stored.words[..]).cast(dtype),
    }
}
