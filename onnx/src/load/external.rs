//! Tensors whose bytes are in other files. A model may come from anyone, so it can name only files in its own folder.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};

use tracewright::Result;

use super::proto::Entry;
use crate::{ensure, invalid, within};

/// How many times over a file may be read. Tied weights share their bytes, but without a bound a small file could fill memory.
const MOST_READS: u64 = 8;

pub(super) struct Folder<'a> {
    /// The model's own file, if it has one.
    model: Option<&'a Path>,
    /// How many bytes have been read from each file.
    taken: HashMap<PathBuf, u64>,
}

impl<'a> Folder<'a> {
    pub fn of(model: Option<&'a Path>) -> Self {
        Self { model, taken: HashMap::new() }
    }

    /// The `len` bytes that the `entries` of a tensor point to.
    pub fn read(&mut self, entries: &[Entry], len: usize) -> Result<Vec<u8>> {
        let entry = |key: &str| entries.iter().find(|entry| entry.key == key).map(|entry| entry.value.as_str());
        let number = |key: &str| {
            entry(key).map(|text| text.parse::<u64>().map_err(|_| invalid!("its `{key}` is {text:?}"))).transpose()
        };
        let location = entry("location").ok_or_else(|| invalid!("its external data has no location"))?;
        let offset = number("offset")?.unwrap_or(0);
        if let Some(claimed) = number("length")? {
            ensure!(claimed == len as u64, "its shape needs {len} bytes, but its external data has {claimed}");
        }
        self.part(location, offset, len).map_err(|error| within(format_args!("external data {location:?}"), &error))
    }

    fn part(&mut self, location: &str, offset: u64, len: usize) -> Result<Vec<u8>> {
        let path = self.resolve(location)?;
        let about = fs::metadata(&path)?;
        ensure!(about.is_file(), "it is not a plain file");
        ensure!(
            offset.saturating_add(len as u64) <= about.len(),
            "it is truncated: {len} bytes from {offset} are past its {}",
            about.len()
        );
        let mut file = File::open(&path)?;
        let taken = self.taken.entry(path).or_default();
        *taken += len as u64;
        ensure!(
            *taken <= about.len().saturating_mul(MOST_READS),
            "the tensors in it are over {MOST_READS} times its size"
        );
        file.seek(SeekFrom::Start(offset))?;
        let mut bytes = Vec::new();
        file.take(len as u64).read_to_end(&mut bytes)?;
        ensure!(bytes.len() == len, "it shrank while it was read");
        Ok(bytes)
    }

    fn resolve(&self, location: &str) -> Result<PathBuf> {
        let model = self.model.ok_or_else(|| invalid!("bytes have no folder to find it in: use `Model::load`"))?;
        let folder_of = |file: &Path| file.parent().unwrap_or(file).to_owned();
        let is_inside =
            Path::new(location).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        ensure!(is_inside, "it is outside the model's folder");
        let path = folder_of(model).join(location).canonicalize()?;
        // In a hub's cache both files are links, to files that lie side by side elsewhere.
        let is_beside = folder_of(&path) == folder_of(&model.canonicalize()?);
        ensure!(
            is_beside || path.starts_with(folder_of(model).canonicalize()?),
            "it is a link out of the model's folder"
        );
        Ok(path)
    }
}
