//! Finding a plugin on this machine.

use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::install::{self, LIBRARY};
use crate::{Error, ErrorKind, Result};

/// Where to look for XLA's CPU plugin, `xla_cpu_pjrt.so`, and whether to install it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Search {
    /// A plugin to use instead of searching.
    pub path: Option<PathBuf>,
    /// The folder to install in: [`cache_home`] unless changed.
    pub cache: Option<PathBuf>,
    /// Never install.
    pub offline: bool,
}

impl Default for Search {
    fn default() -> Self {
        Self { path: None, cache: cache_home(), offline: false }
    }
}

impl Search {
    /// The plugin that was chosen for this program: `path`, or else the one beside the executable.
    pub fn chosen(&self) -> Option<PathBuf> {
        let beside = || env::current_exe().ok().map(|path| path.with_file_name(LIBRARY)).filter(|path| path.is_file());
        self.path.clone().or_else(beside)
    }

    /// The [`chosen`](Self::chosen) plugin, or the one in the cache folder. If that is missing, it is installed there
    /// with pip or uv, which is announced on stderr. Any number of processes may do this at once, or be killed at it.
    pub fn find_or_install(&self) -> Result<PathBuf> {
        if let Some(path) = self.chosen() {
            return Ok(path);
        }
        let library = self.cache.as_deref().map(install::library_in);
        if let Some(library) = library.as_ref().filter(|library| install::is_complete(library)) {
            return Ok(library.clone());
        }
        install::check_platform()?;
        let Some(library) = library else {
            return Err(install::failure(
                "there is no cache folder, since XDG_CACHE_HOME is not set and the user has no home",
            ));
        };
        if self.offline {
            let (library, by_hand) = (library.display(), install::by_hand());
            let message = format!("the XLA plugin is not at {library}, and installing it is turned off. {by_hand}");
            return Err(Error::new(ErrorKind::NotInstalled, message));
        }
        install::install(&library)?;
        Ok(library)
    }
}

/// The user's cache folder for this project: `tracewright` in `XDG_CACHE_HOME`, or else in `~/.cache`, or on Windows in
/// `LOCALAPPDATA`.
pub fn cache_home() -> Option<PathBuf> {
    let usual = || match cfg!(windows) {
        true => absolute_variable("LOCALAPPDATA"),
        false => Some(env::home_dir().filter(|home| home.is_absolute())?.join(".cache")),
    };
    Some(absolute_variable("XDG_CACHE_HOME").or_else(usual)?.join("tracewright"))
}

/// The roots of the Python environments in use, most specific first, found without starting Python.
pub fn python_prefixes() -> Vec<PathBuf> {
    let mut prefixes: Vec<_> = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(absolute_variable).collect();
    prefixes.extend(absolute_variable("HOME").map(|home| home.join(".local")));
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&path).filter(|folder| folder.is_absolute() && folder.join("python3").exists());
    prefixes.extend(folders.filter_map(|folder| folder.parent().map(Path::to_owned)));
    prefixes.push("/usr/local".into());
    prefixes
}

/// The plugin of the first `jax-cuda13-pjrt` or `xla-cuda13-pjrt` package, or their CUDA 12 kin, that is installed
/// under one of `prefixes`.
pub fn find_cuda_plugin(prefixes: &[PathBuf]) -> Option<PathBuf> {
    let pythons = prefixes.iter().flat_map(|prefix| entries(&prefix.join("lib"), "python3"));
    let sites = pythons.flat_map(|python| ["site-packages", "dist-packages"].map(|site| python.join(site)));
    let namespaces = sites.flat_map(|site| ["jax_plugins", "xla_plugins"].map(|namespace| site.join(namespace)));
    let mut files = namespaces.flat_map(|folder| entries(&folder, "xla_cuda")).flat_map(|it| entries(&it, "xla_"));
    files.find(|file| file.extension().is_some_and(|extension| extension == "so"))
}

/// The entries of `folder` whose names start with `start`, later versions first.
pub(crate) fn entries(folder: &Path, start: &str) -> Vec<PathBuf> {
    let all = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> =
        all.filter(|entry| entry.file_name().to_string_lossy().starts_with(start)).map(|entry| entry.path()).collect();
    paths.sort_by(|a, b| b.cmp(a));
    paths
}

fn absolute_variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute())
}
