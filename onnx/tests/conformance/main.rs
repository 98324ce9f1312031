//! Tests against ONNX's own cases, ONNX Runtime and PyTorch. They need the files that `TRACEWRIGHT_TEST_DATA` names, or the
//! Python that `TRACEWRIGHT_TEST_PYTHON` names, with the packages of `.ci/requirements.txt`.

mod architectures;
mod case;
#[path = "../../../tests/shared/native.rs"]
mod native;
mod nodes;
#[path = "../../../tests/shared/outside.rs"]
mod outside;
#[path = "../shared/writer.rs"]
mod writer;

use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::process::Command;

/// The folders that a script writes, in order. They are kept for as long as the script is the same.
fn written_by(script: &str) -> Vec<PathBuf> {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../scripts").join(script);
    let digest = BuildHasherDefault::<DefaultHasher>::default().hash_one(fs::read(&script).unwrap());
    let kept = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("onnx-{digest:x}"));
    if !kept.exists() {
        let python = std::env::var_os("TRACEWRIGHT_TEST_PYTHON").expect("set TRACEWRIGHT_TEST_PYTHON");
        let fresh = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let output = Command::new(python).arg(script).arg(fresh.path()).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        fs::rename(fresh.keep(), &kept).unwrap();
    }
    let mut folders = Vec::from_iter(fs::read_dir(kept).unwrap().map(|entry| entry.unwrap().path()));
    folders.sort();
    folders
}

fn name_of(folder: &Path) -> &str {
    folder.file_name().unwrap().to_str().unwrap()
}
