//! A model's tensors, taken out one by one with the shapes that its settings imply.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tracewright::io;
use tracewright::prelude::*;

pub struct Tensors {
    path: PathBuf,
    by_name: BTreeMap<String, Tensor>,
}

impl Tensors {
    /// Reads a safetensors file or an index of shards. Names lose the `prefix`, if they have it.
    pub fn read(path: &Path, prefix: &str) -> Result<Self> {
        let shorten =
            |(name, tensor): (String, Tensor)| (name.strip_prefix(prefix).unwrap_or(&name).to_owned(), tensor);
        Ok(Self { path: path.to_owned(), by_name: io::read_safetensors(path)?.into_iter().map(shorten).collect() })
    }

    /// Taking a tensor frees it as soon as it has been converted.
    pub fn take(&mut self, name: &str, shape: &[usize]) -> Result<Tensor> {
        let path = self.path.display();
        let tensor = self.by_name.remove(name).with_context(|| format!("{path} has no tensor `{name}`"))?;
        ensure!(
            tensor.shape() == shape && tensor.dtype().is_float(),
            "`{name}` in {path} is {} {:?}, but the settings imply floats {shape:?}",
            tensor.dtype(),
            tensor.shape()
        );
        Ok(tensor)
    }

    /// Refuses tensors that are left and `would_matter`, since the model would be wrong without them.
    pub fn finish(self, would_matter: impl Fn(&str) -> bool) -> Result<()> {
        let left = self.by_name.keys().find(|name| would_matter(name));
        ensure!(
            left.is_none(),
            "{} has `{}`, for which the settings have no place",
            self.path.display(),
            left.map_or("", |name| name)
        );
        Ok(())
    }
}
