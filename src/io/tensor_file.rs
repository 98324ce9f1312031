//! One safetensors file, whose tensors are read straight into their memory.

use std::fmt::Display;
use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use safetensors::tensor::{Metadata, TensorInfo};

use super::float8;
use super::format::{LENGTH_BYTES, MAX_HEADER_BYTES, tensor_dtype};
use crate::base::{Output, TensorType};
use crate::{DType, Error, ErrorKind, Result, Tensor};

/// A file whose header is read and agrees with its length.
pub(super) struct TensorFile {
    pub header: Metadata,
    file: File,
    /// Where its first tensor starts.
    data_start: u64,
}

impl TensorFile {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path)?;
        let size = file.metadata()?.len();
        let Some(after_length) = size.checked_sub(LENGTH_BYTES as u64) else {
            return Err(malformed(format_args!("it has only {size} bytes")));
        };
        let mut length = [0; LENGTH_BYTES];
        (&file).read_exact(&mut length)?;
        let length = u64::from_le_bytes(length);
        if length > after_length.min(MAX_HEADER_BYTES as u64) {
            return Err(malformed(format_args!("it claims a header of {length} bytes, and has {size} in all")));
        }
        let header: Metadata = serde_json::from_reader(BufReader::new((&file).take(length))).map_err(malformed)?;
        let listed = header.data_len() as u64;
        let present = after_length - length;
        if listed != present {
            return Err(malformed(format_args!("its header lists {listed} bytes of tensors, but {present} follow it")));
        }
        Ok(Self { header, file, data_start: size - present })
    }

    /// What the tensor of this name, which the header must have, is read as.
    pub fn ty(&self, name: &str) -> Result<TensorType> {
        let TensorInfo { dtype, shape, .. } = self.info(name);
        let unsupported = || {
            Error::new(ErrorKind::Data, format_args!("`{name}` has the unsupported dtype {dtype}"))
                .help("`io::read_safetensors_where` reads the other tensors")
        };
        let widened = || float8::Format::of(*dtype).map(|_| DType::BF16);
        let ty = TensorType::new(tensor_dtype(*dtype).or_else(widened).ok_or_else(unsupported)?, shape);
        ty.check_limits(&format!("`{name}`")).map_err(|error| Error::new(ErrorKind::Data, error))?;
        Ok(ty)
    }

    pub fn read(&self, name: &str) -> Result<Tensor> {
        let ty = self.ty(name)?;
        let info = self.info(name);
        let (start, end) = info.data_offsets;
        let mut output = Output::new(ty.dtype, &ty.shape)?;
        let bytes = output.bytes_mut();
        (&self.file).seek(SeekFrom::Start(self.data_start + start as u64))?;
        (&self.file).read_exact(&mut bytes[..end - start])?;
        if let Some(format) = float8::Format::of(info.dtype) {
            format.widen_in_place(bytes);
        } else if ty.dtype == DType::Bool {
            bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
        Ok(Tensor::from_array(output.finish()))
    }

    fn info(&self, name: &str) -> &TensorInfo {
        self.header.info(name).expect("the name is the header's own")
    }
}

fn malformed(reason: impl Display) -> Error {
    Error::new(ErrorKind::Data, format_args!("it is not a whole safetensors file: {reason}"))
}
