//! The examples' downloads from the hub itself, in a cache shared with Python's `huggingface_hub`.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::hub::Repository;

const MODEL: &str = "distilbert/distilgpt2";

fn ours(home: &Path, offline: &str) -> Repository {
    let variable = |name: &str| match name {
        "HF_HOME" => home.to_str().map(str::to_owned),
        "HF_HUB_OFFLINE" => Some(offline.to_owned()),
        "HF_ENDPOINT" | "HF_HUB_ETAG_TIMEOUT" => std::env::var(name).ok(),
        _ => None,
    };
    Repository::open_with(MODEL, variable).unwrap()
}

/// Where Python finds a file, in a cache of which it must have no complaint.
fn pythons(home: &Path, offline: &str, name: &str) -> PathBuf {
    let script = "import sys, huggingface_hub as hub\n\
        print(hub.hf_hub_download(*sys.argv[1:], token=False))\n\
        assert not hub.scan_cache_dir().warnings";
    let mut python = Command::new(std::env::var_os("TRACEWRIGHT_TEST_PYTHON").unwrap_or("python3".into()));
    python.args(["-c", script, MODEL, name]).env("HF_HOME", home).env("HF_HUB_OFFLINE", offline);
    let output = python.env_remove("HF_HUB_CACHE").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().into()
}

#[test]
#[ignore = "downloads small files, and needs huggingface_hub in TRACEWRIGHT_TEST_PYTHON"]
fn each_finds_offline_what_the_other_downloaded() {
    let home = tempfile::tempdir().unwrap();
    let repository = ours(home.path(), "0");
    for name in ["config.json", "tokenizer_config.json"] {
        assert_eq!(repository.file(name).unwrap(), pythons(home.path(), "1", name));
    }
    assert!(std::fs::read_to_string(repository.file("config.json").unwrap()).unwrap().contains("GPT2LMHeadModel"));
    assert_eq!(repository.optional_file("model.safetensors.index.json").unwrap(), None);

    let home = tempfile::tempdir().unwrap();
    let path = pythons(home.path(), "0", "config.json");
    assert_eq!(ours(home.path(), "1").file("config.json").unwrap(), path);
}
