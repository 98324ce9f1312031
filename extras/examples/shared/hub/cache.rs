//! One model's folder in the hub's cache. Each entry appears whole or not at all, so processes share it without locks.
//!
//! | Path | Holds |
//! |---|---|
//! | `blobs/ETAG` | a file's contents |
//! | `snapshots/COMMIT/NAME` | a relative link to a blob |
//! | `.no_exist/COMMIT/NAME` | nothing: the commit lacks this file |
//! | `refs/main` | the commit to use offline |

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::is_plain_word;

pub struct Cache {
    pub folder: PathBuf,
}

impl Cache {
    pub fn new(root: &Path, model: &str) -> Self {
        Self { folder: root.join(format!("models--{}", model.replace('/', "--"))) }
    }

    pub fn main(&self) -> Option<String> {
        let commit = fs::read_to_string(self.folder.join("refs/main")).ok()?;
        Some(commit.trim().to_owned()).filter(|commit| is_plain_word(commit))
    }

    /// Writes only what changes, so that a full cache may be read-only.
    pub fn set_main(&self, commit: &str) -> Result<()> {
        if self.main().as_deref() == Some(commit) {
            return Ok(());
        }
        write_whole(&self.folder.join("refs/main"), |file| Ok(file.write_all(commit.as_bytes())?))
    }

    pub fn file(&self, commit: &str, name: &str) -> Option<PathBuf> {
        Some(self.entry("snapshots", commit, name)).filter(|path| path.is_file())
    }

    pub fn is_absent(&self, commit: &str, name: &str) -> bool {
        self.entry(".no_exist", commit, name).is_file()
    }

    pub fn mark_absent(&self, commit: &str, name: &str) {
        // The mark only saves a request.
        let _read_only = write_whole(&self.entry(".no_exist", commit, name), |_| Ok(()));
    }

    /// Files `name` under `commit`. `download` is called unless another commit or name has the same contents.
    pub fn add(
        &self,
        commit: &str,
        name: &str,
        etag: &str,
        download: impl FnOnce(&mut File) -> Result<()>,
    ) -> Result<PathBuf> {
        let blob = self.folder.join("blobs").join(etag);
        if !blob.is_file() {
            write_whole(&blob, download)?;
        }
        let path = self.entry("snapshots", commit, name);
        let target = format!("{}blobs/{etag}", "../".repeat(name.split('/').count() + 1));
        match tempfile::Builder::new().make_in(make_parent(&path)?, |link| symlink(&target, link)) {
            Ok(link) => link.into_temp_path().persist(&path)?,
            // Some file systems have no links.
            Err(_) => write_whole(&path, |copy| Ok(io::copy(&mut File::open(&blob)?, copy).map(drop)?))?,
        }
        Ok(path)
    }

    fn entry(&self, kind: &str, commit: &str, name: &str) -> PathBuf {
        self.folder.join(kind).join(commit).join(name)
    }
}

fn write_whole(path: &Path, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let folder = make_parent(path)?;
    // A plain temporary file could be read by its owner alone.
    let partial = tempfile::Builder::new().suffix(".incomplete").make_in(folder, |path| File::create_new(path));
    let mut partial = partial.with_context(|| format!("cannot write in {}", folder.display()))?;
    write(partial.as_file_mut())?;
    partial.as_file().sync_all()?;
    partial.persist(path)?;
    Ok(())
}

fn make_parent(path: &Path) -> Result<&Path> {
    let folder = path.parent().expect("entries are inside the cache");
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    Ok(folder)
}

#[cfg(unix)]
fn symlink(target: &str, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

#[cfg(not(unix))]
fn symlink(_target: &str, _link: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
