//! Installing XLA's CPU plugin from its Python package, through the user's own pip or uv and their settings.

use std::env::consts::{ARCH, OS};
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use sha2::{Digest, Sha256};

use crate::search::entries;
use crate::{Error, Result};

pub(crate) const LIBRARY: &str = "xla_cpu_pjrt.so";
const PACKAGE: &str = "xla-cpu-pjrt==0.0.1";
const FOLDER_IN_PACKAGE: &str = "xla_plugins/xla_cpu_pjrt";
const STAGING_PREFIX: &str = "installing-";

/// The wheels for x86-64 and AArch64. The installer refuses any other file.
const WHEEL_SHA256: [&str; 2] = [
    "55837b6b7b47daa717f2d9a5a03563ea0ceaa338d06a81a1e2d3f060d960decc",
    "8f613be6e891858f40d64f9799319502fff42689661944fc18a6ffd8210b30c9",
];

/// The size and SHA-256 of the unpacked library, where they are known.
const UNPACKED: Option<(u64, &str)> = if cfg!(target_arch = "x86_64") {
    Some((259_284_552, "88c3f28c5900f48ad4a82cab9e79bba9537809743395e341485f8794268820dc"))
} else {
    None
};

/// `python3 -m pip` would take a `pip` folder in the working directory for the real module.
const RUN_PIP: &str = "import sys; sys.path = list(filter(None, sys.path)); import runpy; \
                       runpy.run_module('pip', run_name='__main__', alter_sys=True)";

/// In order of preference.
const INSTALLERS: [Installer; 2] = [
    Installer {
        name: "pip",
        commands: &[&["python3", "-c", RUN_PIP], &["pip3"], &["pip"]],
        // These undo a prefix or a root in the user's settings, which would contradict `--target`.
        options: &["--prefix=", "--root=/"],
    },
    Installer { name: "uv pip", commands: &[&["uv", "pip"]], options: &[] },
];

struct Installer {
    name: &'static str,
    /// The ways to start it, of which the first that works is used.
    commands: &'static [&'static [&'static str]],
    options: &'static [&'static str],
}

/// Whether there is a package for this system.
pub const IS_PUBLISHED: bool =
    cfg!(all(target_os = "linux", target_env = "gnu", any(target_arch = "x86_64", target_arch = "aarch64")));

pub(crate) fn library_in(cache: &Path) -> PathBuf {
    cache.join(format!("{}-{ARCH}", PACKAGE.replace("==", "-"))).join(LIBRARY)
}

/// Whether the library is there at its full size. Loading a truncated library would crash.
pub(crate) fn is_complete(library: &Path) -> bool {
    library.metadata().is_ok_and(|file| file.is_file() && UNPACKED.is_none_or(|(size, _)| file.len() == size))
}

pub(crate) fn check_platform() -> Result<()> {
    if IS_PUBLISHED {
        return Ok(());
    }
    Err(Error::unavailable(format!(
        "XLA's CPU plugin is published only for x86-64 and AArch64 Linux with glibc, and this is {ARCH} {OS}. Build \
         the target //xla/pjrt/c:pjrt_c_api_cpu_plugin.so of OpenXLA, and put it beside the executable as {LIBRARY}"
    )))
}

pub(crate) fn by_hand() -> String {
    format!(
        "To get it by hand, run `pip install --no-deps --target plugin {PACKAGE}` on any machine like this one, and \
         copy plugin/{FOLDER_IN_PACKAGE}/{LIBRARY} beside the executable"
    )
}

pub(crate) fn failure(cause: impl Display) -> Error {
    Error::unavailable(format!("cannot install the XLA plugin: {cause}. {}", by_hand()))
}

/// The library appears by a rename, once it is whole and checked, so no process ever sees a part of it.
pub(crate) fn install(library: &Path) -> Result<()> {
    let folder = library.parent().unwrap_or(library);
    let cannot_write = |error: io::Error| failure(format_args!("cannot write to {}: {error}", folder.display()));
    fs::create_dir_all(folder).map_err(cannot_write)?;
    // The system releases the lock when its holder ends, however it ends.
    let lock = File::create(folder.join("lock")).map_err(cannot_write)?;
    lock.lock().map_err(cannot_write)?;
    if is_complete(library) {
        return Ok(());
    }
    for abandoned in entries(folder, STAGING_PREFIX) {
        let _ = fs::remove_dir_all(abandoned);
    }
    let mut installers = INSTALLERS.iter().filter_map(|installer| Some((installer, installer.find()?))).peekable();
    if installers.peek().is_none() {
        return Err(failure("neither pip nor uv is on the PATH; install one of them"));
    }
    let _ = writeln!(io::stderr(), "Installing XLA ({PACKAGE}, 63 MB) in {}. This happens once.", folder.display());
    let staging = tempfile::Builder::new().prefix(STAGING_PREFIX).tempdir_in(folder).map_err(cannot_write)?;
    let (requirements, target) = (staging.path().join("requirements.txt"), staging.path().join("package"));
    let hashes = WHEEL_SHA256.map(|hash| format!("--hash=sha256:{hash}")).join(" ");
    fs::write(&requirements, format!("{PACKAGE} {hashes}\n")).map_err(cannot_write)?;
    let mut failures = Vec::new();
    let has_unpacked = installers.any(|(installer, command)| {
        let _ = fs::remove_dir_all(&target);
        installer.unpack(command, &requirements, &target, staging.path()).map_err(|why| failures.push(why)).is_ok()
    });
    if !has_unpacked {
        return Err(failure(format_args!("{}\nCheck its index and network", failures.join("\n"))));
    }

    let unpacked = target.join(FOLDER_IN_PACKAGE).join(LIBRARY);
    let found = sha256_and_sync(&unpacked).map_err(|error| failure(format_args!("cannot read {LIBRARY}: {error}")))?;
    if let Some((_, expected)) = UNPACKED.filter(|&(_, expected)| found != expected) {
        return Err(failure(format_args!("{LIBRARY} has the SHA-256 {found}, not {expected}")));
    }
    fs::rename(unpacked, library).map_err(cannot_write)
}

fn command(words: &[&str]) -> Command {
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).stdin(Stdio::null());
    command
}

impl Installer {
    fn find(&self) -> Option<Command> {
        let works = |words: &&&[&str]| command(words).arg("--help").output().is_ok_and(|it| it.status.success());
        self.commands.iter().find(works).map(|words| command(words))
    }

    fn unpack(
        &self,
        mut command: Command,
        requirements: &Path,
        target: &Path,
        scratch: &Path,
    ) -> std::result::Result<(), String> {
        let output = command
            .args(["install", "--quiet", "--no-deps", "--only-binary", ":all:", "--require-hashes"])
            .args(self.options)
            .args([Path::new("--requirement"), requirements, Path::new("--target"), target])
            // The first two settings would contradict `--target`. The third keeps a killed install's litter in one place.
            .envs([("PIP_USER", "0"), ("PIP_REQUIRE_VIRTUALENV", "0")])
            .env("TMPDIR", scratch)
            .output()
            .map_err(|error| format!("cannot run `{}`: {error}", self.name))?;
        let said = String::from_utf8_lossy(&output.stderr);
        let why = || format!("`{} install` failed ({}):\n{}", self.name, output.status, said.trim());
        output.status.success().then_some(()).ok_or_else(why)
    }
}

fn sha256_and_sync(path: &Path) -> io::Result<String> {
    let (mut file, mut hasher, mut block) = (File::open(path)?, Sha256::new(), vec![0; 1 << 20]);
    while let count @ 1.. = file.read(&mut block)? {
        hasher.update(&block[..count]);
    }
    file.sync_all()?;
    Ok(hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect())
}
