//! Reading checkpoints, by name or as a group.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::checkpoint::Checkpoint;
use super::format::by_name;
use crate::tensor::group::for_each_located;
use crate::{Error, ErrorKind, Result, Tensor, TensorGroup, catch};

/// Reads every tensor of a safetensors file, or of the shards of an index, by name. Floats of 8 bits become `BF16`, which
/// holds them exactly.
pub fn read_safetensors(path: impl AsRef<Path>) -> Result<BTreeMap<String, Tensor>> {
    read_safetensors_where(path, |_| true)
}

/// As [`read_safetensors`], but only the tensors whose names are wanted. The others take no memory, and may have any dtype.
pub fn read_safetensors_where(
    path: impl AsRef<Path>,
    is_wanted: impl FnMut(&str) -> bool,
) -> Result<BTreeMap<String, Tensor>> {
    reading(path.as_ref(), |checkpoint| checkpoint.tensors(is_wanted))
}

/// Reads the text metadata of a safetensors file or an index, and none of its tensors.
pub fn read_metadata(path: impl AsRef<Path>) -> Result<BTreeMap<String, String>> {
    reading(path.as_ref(), |checkpoint| Ok(checkpoint.metadata))
}

/// Reads a group that has the structure, static parts and devices of `like`, and the values in the file.
///
/// The file must hold exactly the tensors of `like`, with their dtypes and shapes. If not, the error lists every one
/// that is missing, extra or different. To load a part, or to rename or convert tensors, use [`load_with`](super::load_with).
///
/// The one exception is an optimizer's `residuals` of 16-bit weights: if the file has none, they are zeros.
pub fn load_like<G: TensorGroup>(path: impl AsRef<Path>, like: &G) -> Result<G> {
    reading(path.as_ref(), |checkpoint| {
        let mut wanted = by_name(like)?;
        let left_out = left_out(&checkpoint, like);
        wanted.retain(|name, _| !left_out.contains(name));
        check_holds(&checkpoint, &wanted)?;
        let mut tensors = checkpoint.tensors(|_| true)?;
        like.try_map_named(|name, like| match tensors.remove(name) {
            Some(tensor) => catch(|| tensor.placed(&like.ty().placement)),
            None => catch(|| like.zeros_like()),
        })
    })
}

pub(super) fn reading<T>(path: &Path, read: impl FnOnce(Checkpoint) -> Result<T>) -> Result<T> {
    Checkpoint::open(path).and_then(read).map_err(|error| error.context(format_args!("cannot load {}", path.display())))
}

/// The names of the optional tensors of `like`, if the checkpoint has none of them. One that has some must have all.
fn left_out(checkpoint: &Checkpoint, like: &impl TensorGroup) -> BTreeSet<String> {
    let mut optional = BTreeSet::new();
    for_each_located(like, |path, _| optional.extend(path.is_optional().then(|| path.to_string())));
    if checkpoint.names().any(|name| optional.contains(name)) { BTreeSet::new() } else { optional }
}

fn check_holds(checkpoint: &Checkpoint, wanted: &BTreeMap<String, Tensor>) -> Result<()> {
    let mut faults = Vec::new();
    for (name, tensor) in wanted {
        let wanted = tensor.ty().with_dtype(tensor.dtype());
        match checkpoint.ty(name) {
            None => faults.push(format!("`{name}` is missing")),
            Some(Err(error)) => faults.push(error.message().to_owned()),
            Some(Ok(found)) if found != wanted => faults.push(format!("`{name}` is {found}, not {wanted}")),
            Some(Ok(_)) => {}
        }
    }
    faults
        .extend(checkpoint.names().filter(|name| !wanted.contains_key(*name)).map(|name| format!("`{name}` is extra")));
    if faults.is_empty() {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Data, format_args!("its tensors do not match the group:\n  {}", faults.join("\n  ")))
        .help("`io::load_with` renames and converts tensors, and `io::read_safetensors` reads any by name"))
}
