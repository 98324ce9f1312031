//! Writing safetensors files, one tensor at a time and atomically.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use safetensors::tensor::{Metadata, TensorInfo};

use super::format::{LENGTH_BYTES, MAX_HEADER_BYTES, by_name, stored_dtype};
use crate::base::{ensure, misuse};
use crate::{Result, Tensor, TensorGroup, catch, kernels};

/// Writes the tensors of a group to a safetensors file.
///
/// The file is written under a hidden name in the same folder, flushed to the disk and then renamed, so whatever stops
/// the program, `path` holds the old checkpoint or the new one, whole. A killed save leaves its `.NAME.*.tmp` behind.
pub fn save(path: impl AsRef<Path>, group: &impl TensorGroup) -> Result<()> {
    save_with_metadata(path, group, &BTreeMap::new())
}

/// As [`save`], with text that [`read_metadata`](super::read_metadata) gives back.
pub fn save_with_metadata(
    path: impl AsRef<Path>,
    group: &impl TensorGroup,
    metadata: &BTreeMap<String, String>,
) -> Result<()> {
    let path = path.as_ref();
    replace(path, |file| write_group(file, group, metadata))
        .map_err(|error| error.context(format_args!("cannot save {}", path.display())))
}

fn write_group(file: &File, group: &impl TensorGroup, metadata: &BTreeMap<String, String>) -> Result<()> {
    let mut tensors = Vec::from_iter(by_name(group)?);
    // With the widest elements first, every tensor is aligned for readers that map the file.
    tensors.sort_by_key(|(_, tensor)| Reverse(tensor.dtype().size()));
    let header = header(&tensors, metadata)?;
    let mut file = BufWriter::new(file);
    file.write_all(&(header.len() as u64).to_le_bytes())?;
    file.write_all(&header)?;
    for (_, tensor) in &tensors {
        let array = tensor.to_array()?;
        file.write_all(catch(|| kernels::contiguous(&array))?.bytes())?;
    }
    Ok(file.flush()?)
}

fn header(tensors: &[(String, Tensor)], metadata: &BTreeMap<String, String>) -> Result<Vec<u8>> {
    let mut end = 0usize;
    let entries = tensors.iter().map(|(name, tensor)| {
        let start = end;
        end = end.saturating_add(tensor.ty().bytes());
        let dtype = stored_dtype(tensor.dtype()).ok_or_else(|| {
            misuse!("`{name}` is {}, which safetensors cannot hold", tensor.ty())
                .help("save its `real` and `imag` parts, or use `data::write_npz`")
        })?;
        Ok((name.clone(), TensorInfo { dtype, shape: tensor.shape().to_vec(), data_offsets: (start, end) }))
    });
    let header = Metadata::new(None, entries.collect::<Result<_>>()?).map_err(|error| misuse!("{error}"))?;
    let mut json = serde_json::to_vec(&header).map_err(std::io::Error::from)?;
    // The library would write the metadata in the order of a hash map, and equal checkpoints would differ.
    if !metadata.is_empty() {
        let sorted = serde_json::to_string(metadata).map_err(std::io::Error::from)?;
        let comma = if tensors.is_empty() { "" } else { "," };
        json.splice(1..1, format!(r#""__metadata__":{sorted}{comma}"#).into_bytes());
    }
    json.resize(json.len().next_multiple_of(LENGTH_BYTES), b' ');
    ensure!(json.len() <= MAX_HEADER_BYTES, "the names and metadata are over the limit of {MAX_HEADER_BYTES} bytes");
    Ok(json)
}

/// Puts what `write` writes in the place of `path`, all at once.
fn replace(path: &Path, write: impl FnOnce(&File) -> Result<()>) -> Result<()> {
    // Following a link replaces the file that it names, as writing through it would.
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let (Some(folder), Some(name), false) = (path.parent(), path.file_name(), path.is_dir()) else {
        return Err(std::io::Error::from(std::io::ErrorKind::IsADirectory).into());
    };
    let prefix = format!(".{}.", name.display());
    // `File::create_new` gives the usual permissions, where a temporary file would be private.
    let temporary =
        tempfile::Builder::new().prefix(&prefix).suffix(".tmp").make_in(folder, |path| File::create_new(path))?;
    if let Ok(old) = fs::metadata(&path) {
        temporary.as_file().set_permissions(old.permissions())?;
    }
    write(temporary.as_file())?;
    temporary.as_file().sync_all()?;
    temporary.persist(&path).map_err(std::io::Error::from)?;
    Ok(())
}
