//! Files that hold one array after a header: reading it whole, or row by row.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use super::files::{bad_data, file_outline, in_file, read_error};
use super::input::{Compression, Input, read_claimed};
use crate::base::{DType, Dims, Output, Result, TensorType, shape};
use crate::data::Dataset;
use crate::data::piece::{Piece, stack_len};
use crate::data::stream::deferred;
use crate::data::table::Table;
use crate::kernels;
use crate::tensor::Tensor;

/// How an array is stored.
pub(super) struct Header {
    pub ty: TensorType,
    pub big_endian: bool,
    pub column_major: bool,
    /// The header's own length.
    pub bytes: usize,
}

/// Reads a format's header.
pub(super) type Format = fn(&mut dyn Read) -> Result<Header>;

/// A source whose header has been read.
pub(super) struct ArrayReader<R> {
    reader: R,
    header: Header,
    /// Whether the source is known to hold what the header claims.
    verified: bool,
}

impl<R: Read> ArrayReader<R> {
    /// `size` is that of the whole source, if it is known for certain.
    pub fn new(reader: R, size: Option<u64>, header: Header) -> Result<Self> {
        let ty = &header.ty;
        ty.check_limits("the header claims too much").map_err(bad_data)?;
        if let Some(held) = size.map(|size| size.saturating_sub(header.bytes as u64))
            && held != ty.bytes() as u64
        {
            let state = if held < ty.bytes() as u64 { "is truncated" } else { "is too long" };
            return Err(bad_data(format!(
                "the file {state}: its header claims {ty}, {} bytes, but {held} follow",
                ty.bytes()
            )));
        }
        Ok(Self { reader, header, verified: size.is_some() })
    }

    pub fn read_whole(mut self) -> Result<Tensor> {
        let tensor = self.read(&self.header.ty.shape.clone())?;
        self.finish().map(|()| tensor)
    }

    /// The next elements, in the given shape.
    fn read(&mut self, shape: &[usize]) -> Result<Tensor> {
        let Header { big_endian, column_major, ty: TensorType { dtype, .. }, .. } = self.header;
        let axes: Dims = if column_major { (0..shape.len()).rev().collect() } else { (0..shape.len()).collect() };
        let shape = shape::pick(shape, &axes);
        let unverified =
            (!self.verified).then(|| read_claimed(&mut self.reader, TensorType::new(dtype, &shape).bytes()));
        let (unverified, mut out) = (unverified.transpose()?, Output::new(dtype, &shape)?);
        match unverified {
            Some(bytes) => out.bytes_mut().copy_from_slice(&bytes),
            None => self.reader.read_exact(out.bytes_mut()).map_err(read_error)?,
        }
        if big_endian != cfg!(target_endian = "big") && dtype.size() > 1 {
            out.bytes_mut().chunks_exact_mut(dtype.real().size()).for_each(<[u8]>::reverse);
        }
        if dtype == DType::Bool {
            out.bytes_mut().iter_mut().for_each(|byte| *byte = (*byte).min(1));
        }
        Ok(Tensor::from_array(kernels::contiguous(&out.finish().permute(&axes)).into_owned()))
    }

    /// Reads past the end, which is when a decompressor checks its checksum.
    fn finish(&mut self) -> Result<()> {
        match self.reader.read(&mut [0]).map_err(read_error)? {
            0 => Ok(()),
            _ => Err(bad_data(format!(
                "the file is too long: more follows the {} that its header claims",
                self.header.ty
            ))),
        }
    }
}

fn open(path: &Path, format: Format) -> Result<ArrayReader<impl Read + Send + use<>>> {
    let mut input = Input::open(path, Compression::of)?;
    let header = format(&mut input.reader)?;
    ArrayReader::new(input.reader, input.size, header)
}

pub(super) fn read_whole(path: &Path, format: Format) -> Result<Tensor> {
    in_file(path, || open(path, format)?.read_whole())
}

/// The slices of a file's array along axis 0.
pub(super) fn rows(name: &str, path: &Path, format: Format) -> Dataset<Tensor> {
    // A pipe can be read only once, so its header must wait.
    let len = path.is_file().then(|| open(path, format).ok()?.header.ty.shape.first().copied()).flatten();
    let path: Arc<Path> = path.into();
    Dataset::new(file_outline(name, &path, len), move |pass| {
        let path = path.clone();
        deferred(move || {
            let mut array = in_file(&path, || open(&path, format))?;
            let ty = array.header.ty.clone();
            let no_rows = || bad_data(format!("{ty} has no axis to slice")).context(path.display());
            let mut left = *ty.shape.first().ok_or_else(no_rows)?;
            // In column-major order, no row is complete before the end of the file.
            let most = if array.header.column_major && ty.rank() > 1 {
                left
            } else {
                stack_len(pass.batch, ty.bytes() / left.max(1))
            };
            Ok(move |_| {
                in_file(&path, || {
                    let len = left.min(most);
                    if len == 0 {
                        return array.finish().map(|()| None);
                    }
                    left -= len;
                    let stack = array.read(&shape::resized(&ty.shape, 0, len))?;
                    Ok(Some(Piece::Stack(Table::new(stack, len)?.into_stack())))
                })
            })
        })
    })
}
