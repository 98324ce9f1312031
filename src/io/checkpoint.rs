//! The tensors at a path: one safetensors file, or the shards that an index lists.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::{Component, Path};

use serde_json::Value;

use super::format::MAX_HEADER_BYTES;
use super::tensor_file::TensorFile;
use crate::base::TensorType;
use crate::{Error, ErrorKind, Result, Tensor};

pub(super) struct Checkpoint {
    files: Vec<TensorFile>,
    /// Each tensor's position in `files`.
    places: BTreeMap<String, usize>,
    pub metadata: BTreeMap<String, String>,
}

impl Checkpoint {
    pub fn open(path: &Path) -> Result<Self> {
        if path.as_os_str().as_encoded_bytes().ends_with(b".index.json") {
            return Self::open_shards(path);
        }
        let file = TensorFile::open(path)?;
        let places = file.header.offset_keys().into_iter().map(|name| (name, 0)).collect();
        let metadata = file.header.metadata().clone().into_iter().flatten().collect();
        Ok(Self { files: vec![file], places, metadata })
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.places.keys()
    }

    /// What the tensor is read as, if there is one of this name.
    pub fn ty(&self, name: &str) -> Option<Result<TensorType>> {
        self.places.get(name).map(|&place| self.files[place].ty(name))
    }

    /// Reads the tensor of this name, if there is one.
    pub fn tensor(&self, name: &str) -> Option<Result<Tensor>> {
        self.places.get(name).map(|&place| self.files[place].read(name))
    }

    /// Reads each file from its start to its end.
    pub fn tensors(&self, mut is_wanted: impl FnMut(&str) -> bool) -> Result<BTreeMap<String, Tensor>> {
        let mut tensors = BTreeMap::new();
        for (place, file) in self.files.iter().enumerate() {
            for name in file.header.offset_keys() {
                if self.places[&name] == place && is_wanted(&name) {
                    let tensor = file.read(&name)?;
                    tensors.insert(name, tensor);
                }
            }
        }
        Ok(tensors)
    }

    /// The index settles where a tensor is. One that it does not list is read too, if only one shard has it.
    fn open_shards(path: &Path) -> Result<Self> {
        let Index { shard_of, metadata } = Index::read(path)?;
        let mut files = Vec::new();
        let mut places = BTreeMap::new();
        for shard in BTreeSet::from_iter(shard_of.values()) {
            let file = TensorFile::open(&path.with_file_name(shard))
                .map_err(|error| error.context(format_args!("its shard `{shard}`")))?;
            for name in file.header.offset_keys() {
                let is_here = shard_of.get(&name).is_none_or(|listed| listed == shard);
                if is_here && places.insert(name.clone(), files.len()).is_some() {
                    return Err(bad_index(format_args!("two shards have `{name}`, and it lists neither")));
                }
            }
            files.push(file);
        }
        match shard_of.iter().find(|(name, _)| !places.contains_key(*name)) {
            Some((name, shard)) => Err(bad_index(format_args!("it lists `{name}` in `{shard}`, which lacks it"))),
            None => Ok(Self { files, places, metadata }),
        }
    }
}

struct Index {
    shard_of: BTreeMap<String, String>,
    metadata: BTreeMap<String, String>,
}

impl Index {
    fn read(path: &Path) -> Result<Self> {
        let mut text = String::new();
        File::open(path)?.take(MAX_HEADER_BYTES as u64).read_to_string(&mut text)?;
        // Some editors save a byte-order mark.
        let mut index: Value = serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(bad_index)?;
        let weight_map = index.get_mut("weight_map").ok_or_else(|| bad_index("it has no `weight_map`"))?;
        let mut shard_of: BTreeMap<String, String> = serde_json::from_value(weight_map.take()).map_err(bad_index)?;
        if shard_of.is_empty() {
            return Err(bad_index("its `weight_map` is empty"));
        }
        shard_of.values_mut().for_each(|shard| *shard = shard.trim_start_matches("./").to_owned());
        // An index comes with a downloaded model, so it may not name files outside that.
        let is_inside =
            |shard: &&String| Path::new(shard).components().all(|part| matches!(part, Component::Normal(_)));
        if let Some(shard) = shard_of.values().find(|shard| !is_inside(shard)) {
            return Err(bad_index(format_args!("its shard `{shard}` is outside its folder")));
        }
        let as_text = |(key, value): (&String, &Value)| {
            (key.clone(), value.as_str().map_or_else(|| value.to_string(), str::to_owned))
        };
        Ok(Self { shard_of, metadata: index["metadata"].as_object().into_iter().flatten().map(as_text).collect() })
    }
}

fn bad_index(reason: impl Display) -> Error {
    Error::new(ErrorKind::Data, format_args!("it is not a valid index of shards: {reason}"))
}
