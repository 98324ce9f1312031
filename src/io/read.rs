//! Reading safetensors files, straight into the memory of the tensors.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use safetensors::tensor::{Metadata, TensorInfo};

use super::format::{LENGTH_BYTES, MAX_HEADER_BYTES, by_name, tensor_dtype};
use crate::base::{Output, TensorType};
use crate::tensor::group::for_each_located;
use crate::{DType, Error, ErrorKind, Result, Tensor, TensorGroup, catch};

/// Reads every tensor of a safetensors file, by name.
pub fn read_safetensors(path: impl AsRef<Path>) -> Result<BTreeMap<String, Tensor>> {
    reading(path.as_ref(), Checkpoint::tensors)
}

/// Reads the text metadata of a safetensors file, and none of its tensors.
pub fn read_metadata(path: impl AsRef<Path>) -> Result<BTreeMap<String, String>> {
    reading(path.as_ref(), |checkpoint| Ok(checkpoint.header.metadata().clone().into_iter().flatten().collect()))
}

/// Reads a group that has the structure, static parts and devices of `like`, and the values in the file.
///
/// The file must hold exactly the tensors of `like`, with their dtypes and shapes. If not, the error lists every one
/// that is missing, extra or different. To load a part, or to rename or convert tensors, use [`read_safetensors`].
///
/// The one exception is an optimizer's `residuals` of 16-bit weights: if the file has none, they are zeros.
pub fn load_like<G: TensorGroup>(path: impl AsRef<Path>, like: &G) -> Result<G> {
    reading(path.as_ref(), |checkpoint| {
        let mut wanted = by_name(like)?;
        let left_out = checkpoint.left_out(like);
        wanted.retain(|name, _| !left_out.contains(name));
        checkpoint.check_holds(&wanted)?;
        let mut tensors = checkpoint.tensors()?;
        like.try_map_named(|name, like| match tensors.remove(name) {
            Some(tensor) => catch(|| tensor.placed(&like.ty().placement)),
            None => catch(|| like.zeros_like()),
        })
    })
}

fn reading<T>(path: &Path, read: impl FnOnce(Checkpoint) -> Result<T>) -> Result<T> {
    Checkpoint::open(path).and_then(read).map_err(|error| error.context(format_args!("cannot load {}", path.display())))
}

/// A file whose header is read and agrees with its length.
struct Checkpoint {
    header: Metadata,
    data: BufReader<File>,
}

impl Checkpoint {
    fn open(path: &Path) -> Result<Self> {
        let mut data = BufReader::new(File::open(path)?);
        let size = data.get_ref().metadata()?.len();
        let Some(after_length) = size.checked_sub(LENGTH_BYTES as u64) else {
            return Err(malformed(format_args!("it has only {size} bytes")));
        };
        let mut length = [0; LENGTH_BYTES];
        data.read_exact(&mut length)?;
        let length = u64::from_le_bytes(length);
        if length > after_length.min(MAX_HEADER_BYTES as u64) {
            return Err(malformed(format_args!("it claims a header of {length} bytes, and has {size} in all")));
        }
        let header: Metadata = serde_json::from_reader(data.by_ref().take(length)).map_err(malformed)?;
        let listed = header.data_len() as u64;
        let present = after_length - length;
        if listed != present {
            return Err(malformed(format_args!("its header lists {listed} bytes of tensors, but {present} follow it")));
        }
        Ok(Self { header, data })
    }

    /// The names of the optional tensors of `like`, if the file has none of them. One that has some must have all.
    fn left_out(&self, like: &impl TensorGroup) -> BTreeSet<String> {
        let mut optional = BTreeSet::new();
        for_each_located(like, |path, _| optional.extend(path.is_optional().then(|| path.to_string())));
        if optional.iter().any(|name| self.header.info(name).is_some()) { BTreeSet::new() } else { optional }
    }

    fn check_holds(&self, wanted: &BTreeMap<String, Tensor>) -> Result<()> {
        let mut stored: BTreeMap<_, _> = self.header.tensors().into_iter().collect();
        let mut faults = Vec::new();
        for (name, tensor) in wanted {
            let wanted = tensor.ty().with_dtype(tensor.dtype());
            match stored.remove(name).map(|info| tensor_type(name, info)) {
                None => faults.push(format!("`{name}` is missing")),
                Some(Err(error)) => faults.push(error.to_string()),
                Some(Ok(found)) if found != wanted => faults.push(format!("`{name}` is {found}, not {wanted}")),
                Some(Ok(_)) => {}
            }
        }
        faults.extend(stored.keys().map(|name| format!("`{name}` is extra")));
        if faults.is_empty() {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Data, format_args!("its tensors do not match the group:\n  {}", faults.join("\n  ")))
            .help("`io::read_safetensors` reads any tensors by name"))
    }

    fn tensors(mut self) -> Result<BTreeMap<String, Tensor>> {
        let mut tensors = BTreeMap::new();
        // The header is known to list the tensors back to back in this order.
        for name in self.header.offset_keys() {
            let ty = tensor_type(&name, self.header.info(&name).expect("the name is the header's own"))?;
            let mut output = Output::new(ty.dtype, &ty.shape)?;
            self.data.read_exact(output.bytes_mut())?;
            if ty.dtype == DType::Bool {
                output.bytes_mut().iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
            }
            tensors.insert(name, Tensor::from_array(output.finish()));
        }
        Ok(tensors)
    }
}

fn tensor_type(name: &str, info: &TensorInfo) -> Result<TensorType> {
    let unsupported = || Error::new(ErrorKind::Data, format_args!("`{name}` has the unsupported dtype {}", info.dtype));
    let ty = TensorType::new(tensor_dtype(info.dtype).ok_or_else(unsupported)?, &info.shape);
    ty.check_limits(&format!("`{name}`")).map_err(|error| Error::new(ErrorKind::Data, error))?;
    Ok(ty)
}

fn malformed(reason: impl Display) -> Error {
    Error::new(ErrorKind::Data, format_args!("it is not a whole safetensors file: {reason}"))
}
