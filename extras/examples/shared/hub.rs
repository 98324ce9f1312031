//! Finds a model's files in a folder, or in the Hugging Face cache that Python shares, downloading them if need be.
//!
//! The hub's own crate is not used: `hf-hub` 1.0 would add 140 crates, among them tokio and aws-lc, to every build of
//! the tests, and the light downloader of 0.5 needs headers that mirrors leave out.

#![allow(dead_code, reason = "each example uses a part")]

#[path = "hub/cache.rs"]
mod cache;
#[path = "hub/client.rs"]
mod client;
#[path = "hub/settings.rs"]
mod settings;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;

use self::cache::Cache;
use self::client::{Client, Lookup};
use self::settings::Settings;

const WEIGHTS: &str = "model.safetensors";
const INDEX: &str = "model.safetensors.index.json";

/// The files of one model. Those from the hub are all of one commit: the newest when the first is asked for.
pub struct Repository {
    name: String,
    /// `None` for a folder.
    remote: Option<Remote>,
}

impl Repository {
    /// Opens a folder, or else a model on the hub, such as `distilbert/distilgpt2`. Nothing is downloaded yet.
    pub fn open(name_or_folder: &str) -> Result<Self> {
        Self::open_with(name_or_folder, |variable| std::env::var(variable).ok())
    }

    /// As `open`, with other environment variables than the process's.
    pub fn open_with(name_or_folder: &str, environment: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let name = name_or_folder.to_owned();
        if Path::new(&name).is_dir() {
            return Ok(Self { name, remote: None });
        }
        // The cache writes a name's slash as two hyphens.
        let is_name = name.split('/').count() <= 2 && name.split('/').all(is_plain_word) && !name.contains("--");
        ensure!(is_name, "`{name}` is neither a folder nor the name of a model on the hub");
        let settings = Settings::read(environment)?;
        let remote = Remote {
            cache: Cache::new(&settings.cache, &name),
            client: Client::new(&settings, &name)?,
            commit: OnceLock::new(),
            why_offline: if settings.offline { "HF_HUB_OFFLINE is set".to_owned().into() } else { OnceLock::new() },
        };
        Ok(Self { name, remote: Some(remote) })
    }

    /// The path of a file, whose name may have a subfolder.
    pub fn file(&self, name: &str) -> Result<PathBuf> {
        self.optional_file(name)?.ok_or_else(|| self.lacks(name))
    }

    /// As `file`, but `None` if the model has no such file. Offline, that is any file that the cache lacks.
    pub fn optional_file(&self, name: &str) -> Result<Option<PathBuf>> {
        let is_inside = name.split('/').all(|part| !matches!(part, "" | "." | "..")) && !name.contains(['\\', ':']);
        ensure!(is_inside, "`{name}` is not the name of a file inside `{}`", self.name);
        match &self.remote {
            Some(remote) => remote.file(name).with_context(|| format!("cannot get {name} of `{}`", self.name)),
            None => Ok(Some(Path::new(&self.name).join(name)).filter(|path| path.is_file())),
        }
    }

    /// The path of `model.safetensors`, or else of the index of its shards, which are then all beside it.
    pub fn weights(&self) -> Result<PathBuf> {
        #[derive(Deserialize)]
        struct Index {
            weight_map: BTreeMap<String, String>,
        }

        if let Some(path) = self.optional_file(WEIGHTS)? {
            return Ok(path);
        }
        let path = self.optional_file(INDEX)?.ok_or_else(|| self.lacks(&format!("{WEIGHTS} or {INDEX}")))?;
        let index: Index = serde_json::from_str(std::fs::read_to_string(&path)?.trim_start_matches('\u{feff}'))
            .with_context(|| format!("{} is not an index of shards", path.display()))?;
        for shard in BTreeSet::from_iter(index.weight_map.values()) {
            self.file(shard.trim_start_matches("./")).with_context(|| format!("{INDEX} lists the shard {shard}"))?;
        }
        Ok(path)
    }

    fn lacks(&self, what: &str) -> anyhow::Error {
        let name = &self.name;
        let Some(remote) = &self.remote else { return anyhow!("the folder `{name}` has no {what}") };
        match (remote.why_offline.get(), remote.commit.get()) {
            (Some(why), _) => anyhow!("{} has no {what} of `{name}`, and {why}", remote.cache.folder.display()),
            (None, Some(commit)) => anyhow!("`{name}` has no {what} at commit {commit}"),
            (None, None) => anyhow!("`{name}` is not a folder, and the hub has no such model with {what}"),
        }
    }
}

/// A model on the hub, seen through the cache.
struct Remote {
    cache: Cache,
    client: Client,
    commit: OnceLock<String>,
    /// Once this is set, only the cache is asked.
    why_offline: OnceLock<String>,
}

impl Remote {
    fn file(&self, name: &str) -> Result<Option<PathBuf>> {
        if let Some(commit) = self.commit.get() {
            return self.file_at(commit, name);
        }
        if self.why_offline.get().is_some() {
            return self
                .file_at(self.pin(self.cache.main().context("it is not cached, and HF_HUB_OFFLINE is set")?), name);
        }
        let lookup = match self.client.look_up("main", name) {
            Ok(lookup) => lookup,
            Err(error) => {
                let Some(commit) = self.cache.main() else { return Err(error) };
                eprintln!("using only the files in {}: {error:#}", self.cache.folder.display());
                self.why_offline.get_or_init(|| format!("the hub could not be used: {error:#}"));
                return self.file_at(self.pin(commit), name);
            }
        };
        let Some(newest) = lookup.commit() else { return Ok(None) };
        let commit = self.pin(newest.to_owned());
        // Another thread may have chosen an older commit.
        if commit == newest { self.fetch(commit, name, &lookup) } else { self.file_at(commit, name) }
    }

    fn pin(&self, commit: String) -> &str {
        self.commit.get_or_init(|| commit)
    }

    fn file_at(&self, commit: &str, name: &str) -> Result<Option<PathBuf>> {
        let cached = self.cache.file(commit, name);
        if self.why_offline.get().is_some() {
            return Ok(cached);
        }
        if cached.is_some() {
            self.cache.set_main(commit)?;
            return Ok(cached);
        }
        if self.cache.is_absent(commit, name) {
            return Ok(None);
        }
        self.fetch(commit, name, &self.client.look_up(commit, name)?)
    }

    fn fetch(&self, commit: &str, name: &str, lookup: &Lookup) -> Result<Option<PathBuf>> {
        let named = lookup.commit().unwrap_or(commit);
        ensure!(named == commit, "the hub was asked for commit {commit}, and answered for {named}");
        let Lookup::Found { etag, size, .. } = lookup else {
            // A mirror's bare 404 may only mean that it does not carry the file.
            if lookup.commit().is_some() {
                self.cache.mark_absent(commit, name);
            }
            return Ok(None);
        };
        let path = match self.cache.file(commit, name) {
            Some(path) => path,
            None => self.cache.add(commit, name, etag, |blob| self.client.download(commit, name, *size, blob))?,
        };
        self.cache.set_main(commit)?;
        Ok(Some(path))
    }
}

/// Whether this is safe as one part of a path or a URL.
fn is_plain_word(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}
