//! The disk cache, as processes that share a folder see it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use tempfile::TempDir;
use tracewright::prelude::*;

use crate::support::child_command;

/// In a child process, runs a program for each size in `SIZES`, and prints how they were come by.
fn acted_as_child() -> bool {
    let is_child = child_command(&[]).is_none();
    for size in std::env::var("SIZES").iter().flat_map(|sizes| sizes.split(' ')).filter(|_| is_child) {
        let x = Tensor::arange(size.parse::<usize>().unwrap(), DType::I32);
        let y = jit(|x: Tensor| x * 3 + 1).call(x.clone());
        assert_eq!(y.to_vec::<i32>().unwrap(), (x * 3 + 1).to_vec::<i32>().unwrap());
    }
    if is_child {
        println!("counts: {} {}", stats().compiles, stats().disk_hits);
    }
    is_child
}

fn process(cache: &Path, sizes: &str) -> Command {
    let mut command = child_command(&[("SIZES", sizes), ("TRACEWRIGHT_CACHE_MEGABYTES", "1")]).unwrap();
    command.env("TRACEWRIGHT_CACHE_DIR", cache).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// How many programs a process compiled, and how many it loaded.
#[track_caller]
fn counts_of(output: Output) -> [u64; 2] {
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success() && stderr.is_empty(), "{}\n{stdout}\n{stderr}", output.status);
    let mut counts = stdout.split_once("counts: ").unwrap().1.split_whitespace();
    [(); 2].map(|()| counts.next().unwrap().parse().unwrap())
}

#[track_caller]
fn counts(command: &mut Command) -> [u64; 2] {
    counts_of(command.output().unwrap())
}

/// A folder to use, once the plugin is installed: installing it prints a line.
fn folder() -> TempDir {
    devices().unwrap();
    TempDir::new().unwrap()
}

fn files(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn a_later_process_loads_programs_only_if_nothing_that_matters_differs() {
    if acted_as_child() {
        return;
    }
    let parent = folder();
    let cache = parent.path().join("made/on/demand");
    assert_eq!(counts(&mut process(&cache, "3")), [1, 0]);
    assert_eq!(counts(&mut process(&cache, "3 4")), [1, 1]);
    assert_eq!(cache.metadata().unwrap().permissions().mode() & 0o077, 0);
    for setting in [
        ("XLA_FLAGS", "--xla_cpu_enable_fast_math=true"),
        ("TRACEWRIGHT_CPU_DEVICES", "2"),
        ("TRACEWRIGHT_DEVICE", "1"),
        ("TRACEWRIGHT_CACHE_MEGABYTES", "0"),
    ] {
        assert_eq!(counts(process(&cache, "3").envs([setting])), [1, 0], "{setting:?}");
    }
    assert_eq!(files(&cache).len(), 5);
}

#[test]
fn a_damaged_or_foreign_entry_is_compiled_again_and_replaced() {
    if acted_as_child() {
        return;
    }
    let (cache, sizes) = (folder(), "2 3 4 5 6 7");
    counts(&mut process(cache.path(), sizes));
    let [flipped, halved, emptied, swapped, exposed, intact] = &files(cache.path())[..] else { panic!("six entries") };
    let mut bytes = fs::read(flipped).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 4;
    fs::write(flipped, bytes).unwrap();
    fs::write(halved, &fs::read(halved).unwrap()[..middle]).unwrap();
    fs::write(emptied, "").unwrap();
    fs::copy(intact, swapped).unwrap();
    fs::set_permissions(exposed, fs::Permissions::from_mode(0o666)).unwrap();
    assert_eq!(counts(&mut process(cache.path(), sizes)), [5, 1]);
    assert_eq!(counts(&mut process(cache.path(), sizes)), [0, 6]);
}

#[test]
fn a_folder_that_cannot_be_written_is_only_a_miss() {
    if acted_as_child() {
        return;
    }
    let cache = folder();
    counts(&mut process(cache.path(), "3"));
    let under_a_file = files(cache.path())[0].join("cache");
    assert_eq!(counts(&mut process(&under_a_file, "3")), [1, 0]);
    fs::set_permissions(&cache, fs::Permissions::from_mode(0o500)).unwrap();
    assert_eq!(counts(&mut process(cache.path(), "3 4")), [1, 1]);
    fs::set_permissions(&cache, fs::Permissions::from_mode(0o700)).unwrap();
}

#[test]
fn a_full_disk_or_a_kill_during_a_write_does_no_harm() {
    if acted_as_child() {
        return;
    }
    let cache = folder();
    // Writing past a limit on file size kills the process. If it ignores that signal, the write fails instead.
    let with_small_files = |prelude: &str| {
        let (model, script) = (process(cache.path(), "3"), format!("{prelude}; ulimit -c 0; ulimit -f 1; exec \"$@\""));
        let mut shell = Command::new("sh");
        shell.args(["-c", &script, "sh"]).arg(model.get_program()).args(model.get_args());
        shell.envs(model.get_envs().filter_map(|(name, value)| Some((name, value?)))).output().unwrap()
    };
    assert_eq!(counts_of(with_small_files("trap '' XFSZ")), [1, 0]);
    assert!(files(cache.path()).is_empty());
    assert_eq!(with_small_files("true").status.code(), None);
    assert_eq!(files(cache.path()).len(), 1);
    assert_eq!(counts(&mut process(cache.path(), "3")), [1, 0]);
    assert_eq!(counts(&mut process(cache.path(), "3")), [0, 1]);
}

#[test]
fn the_cap_removes_the_least_recently_used_entries_and_nothing_else() {
    if acted_as_child() {
        return;
    }
    let cache = folder();
    counts(&mut process(cache.path(), "3"));
    let ending = files(cache.path())[0].extension().unwrap().to_owned();
    let (bulky, notes) = (cache.path().join("bulky").with_extension(ending), cache.path().join("notes.txt"));
    [&bulky, &notes].iter().for_each(|path| fs::write(path, vec![0; 1 << 20]).unwrap());
    assert_eq!(counts(&mut process(cache.path(), "3 4")), [1, 1]);
    assert!(!bulky.exists() && notes.exists());
    assert_eq!(counts(&mut process(cache.path(), "3 4")), [0, 2]);
}

#[test]
fn processes_share_a_folder_at_the_same_time() {
    if acted_as_child() {
        return;
    }
    let cache = folder();
    for child in ["2 3 4", "4 3 2", "2 3 4"].map(|sizes| process(cache.path(), sizes).spawn().unwrap()) {
        assert_eq!(counts_of(child.wait_with_output().unwrap()).iter().sum::<u64>(), 3);
    }
    assert_eq!((files(cache.path()).len(), counts(&mut process(cache.path(), "2 3 4"))), (3, [0, 3]));
}
