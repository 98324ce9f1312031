//! IDX files, the format of MNIST.

use std::io::Read;
use std::path::Path;

use super::array::{self, Header};
use super::files::bad_data;
use super::input::read_claimed;
use crate::base::{DType, Dims, Result, TensorType};
use crate::data::Dataset;
use crate::tensor::Tensor;

/// The array in an IDX file, plain or gzipped.
pub fn read_idx(path: impl AsRef<Path>) -> Result<Tensor> {
    array::read_whole(path.as_ref(), header)
}

/// The slices along axis 0 of the array in an IDX file, plain or gzipped, read as they are needed.
pub fn idx(path: impl AsRef<Path>) -> Dataset<Tensor> {
    array::rows("idx", path.as_ref(), header)
}

fn header(reader: &mut dyn Read) -> Result<Header> {
    let magic = read_claimed(&mut *reader, 4)?;
    let dtype = match magic[..3] {
        [0, 0, 0x08] => DType::U8,
        [0, 0, 0x09] => DType::I8,
        [0, 0, 0x0b] => DType::I16,
        [0, 0, 0x0c] => DType::I32,
        [0, 0, 0x0d] => DType::F32,
        [0, 0, 0x0e] => DType::F64,
        _ => return Err(bad_data(format!("not an IDX file: it starts with the bytes {magic:02x?}"))),
    };
    let sizes = read_claimed(reader, 4 * usize::from(magic[3]))?;
    let shape: Dims = sizes.as_chunks().0.iter().map(|&size| u32::from_be_bytes(size) as usize).collect();
    Ok(Header { ty: TensorType::new(dtype, &shape), big_endian: true, column_major: false, bytes: 4 + sizes.len() })
}
