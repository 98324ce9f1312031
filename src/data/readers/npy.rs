//! NumPy's .npy files.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use py_literal::Value;

use super::array::{self, Header};
use super::files::{bad_data, in_file};
use super::input::read_claimed;
use crate::base::{Array, DType, Dims, Result, TensorType, misuse};
use crate::data::Dataset;
use crate::kernels;
use crate::tensor::Tensor;

const MAGIC: &[u8] = b"\x93NUMPY";

/// NumPy's own limit.
const MAX_HEADER_BYTES: usize = 10_000;

#[rustfmt::skip]
const TYPE_CODES: [(&str, DType); 14] = [
    ("b1", DType::Bool),
    ("i1", DType::I8), ("i2", DType::I16), ("i4", DType::I32), ("i8", DType::I64),
    ("u1", DType::U8), ("u2", DType::U16), ("u4", DType::U32), ("u8", DType::U64),
    ("f2", DType::F16), ("f4", DType::F32), ("f8", DType::F64),
    ("c8", DType::C64), ("c16", DType::C128),
];

/// The array in a .npy file, plain or gzipped, in either byte order and either memory order.
///
/// Strings, dates and structured elements are an error.
pub fn read_npy(path: impl AsRef<Path>) -> Result<Tensor> {
    array::read_whole(path.as_ref(), header)
}

/// The slices along axis 0 of the array in a .npy file, read as they are needed. A file in Fortran order is read whole.
pub fn npy(path: impl AsRef<Path>) -> Dataset<Tensor> {
    array::rows("npy", path.as_ref(), header)
}

/// Writes a tensor as a .npy file. NumPy has no `BF16`, so that is an error.
pub fn write_npy(path: impl AsRef<Path>, tensor: &Tensor) -> Result<()> {
    let path = path.as_ref();
    in_file(path, || Encoded::new(tensor)?.write(&mut File::create(path)?))
}

/// A tensor that is known to be writable.
pub(super) struct Encoded {
    header: Vec<u8>,
    pub array: Array,
}

impl Encoded {
    pub fn new(tensor: &Tensor) -> Result<Self> {
        let Some((code, _)) = TYPE_CODES.iter().find(|(_, dtype)| *dtype == tensor.dtype()) else {
            return Err(misuse!("NumPy has no {}", tensor.dtype()).help("`cast` it to f32"));
        };
        let order = if cfg!(target_endian = "big") { '>' } else { '<' };
        let shape: String = tensor.shape().iter().map(|size| format!("{size}, ")).collect();
        let text = format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({shape})}}");
        // Spaces and a line ending bring the data to a multiple of 64 bytes.
        let before_text = MAGIC.len() + 4;
        let width = (before_text + text.len() + 1).next_multiple_of(64) - before_text - 1;
        let text = format!("{text:width$}\n");
        let header = [MAGIC, &[1, 0], &(text.len() as u16).to_le_bytes(), text.as_bytes()].concat();
        Ok(Self { header, array: tensor.to_array()? })
    }

    pub fn write(&self, out: &mut impl Write) -> Result<()> {
        out.write_all(&self.header)?;
        Ok(out.write_all(kernels::contiguous(&self.array).bytes())?)
    }
}

fn header(reader: &mut dyn Read) -> Result<Header> {
    any_header(reader)?
}

/// The inner error is for a sound header whose elements no tensor can hold.
pub(super) fn any_header(reader: &mut dyn Read) -> Result<Result<Header>> {
    let start = read_claimed(&mut *reader, MAGIC.len() + 2)?;
    let len_bytes = match start.strip_prefix(MAGIC) {
        Some([1, _]) => 2,
        Some([2 | 3, _]) => 4,
        Some(version) => return Err(bad_data(format!("version {} of the .npy format is not known", version[0]))),
        None if start.starts_with(b"PK") => {
            return Err(bad_data("not a .npy file, but an archive").help("use `read_npz`"));
        }
        None => return Err(bad_data("not a .npy file")),
    };
    let len = read_claimed(&mut *reader, len_bytes)?.iter().rfold(0, |len, &byte| len << 8 | usize::from(byte));
    if len > MAX_HEADER_BYTES {
        return Err(bad_data(format!("the header claims {len} bytes, more than the limit of {MAX_HEADER_BYTES}")));
    }
    let text = String::from_utf8_lossy(&read_claimed(reader, len)?).into_owned();
    // This also keeps deep nesting, on which it takes exponential time, from the parser.
    if text.matches(['(', '[', '{']).count() > 2 {
        return Ok(Err(bad_data("the array holds structured elements, which a tensor cannot hold")));
    }
    let Some((descr, column_major, shape)) = fields(text.trim()) else {
        return Err(bad_data(format!("the header is damaged: {:.200}", text.trim().escape_debug().to_string())));
    };
    let code = descr.trim_start_matches(['<', '>', '|', '=']);
    let Some(&(_, dtype)) = TYPE_CODES.iter().find(|(known, _)| *known == code) else {
        let error = bad_data(format!("the array holds {descr:?} elements, which a tensor cannot hold"));
        return Ok(Err(error.help("save booleans or numbers")));
    };
    let big_endian = descr.starts_with('>') || (!descr.starts_with('<') && cfg!(target_endian = "big"));
    let bytes = start.len() + len_bytes + len;
    Ok(Ok(Header { ty: TensorType::new(dtype, &shape), big_endian, column_major, bytes }))
}

fn fields(text: &str) -> Option<(String, bool, Dims)> {
    // Python 2 wrote sizes as `2L`. No key or type has that letter.
    let dict: Value = text.replace('L', "").parse().ok()?;
    let field =
        |name: &str| Some(&dict.as_dict()?.iter().find(|(key, _)| key.as_string().is_some_and(|key| key == name))?.1);
    let shape = field("shape")?.as_tuple()?.iter().map(|size| usize::try_from(size.as_integer()?).ok());
    Some((field("descr")?.as_string()?.clone(), field("fortran_order")?.as_boolean()?, shape.collect::<Option<_>>()?))
}
