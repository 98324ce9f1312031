//! The setting for the number of threads, and the CPUs that they use.

use std::fs;

use tracewright::prelude::*;

use crate::support::{in_own_process, message};

/// The folders of this process's threads whose names start with `prefix`.
fn threads_named(prefix: &str) -> Vec<std::path::PathBuf> {
    let folders = fs::read_dir("/proc/self/task").unwrap().map(|entry| entry.unwrap().path());
    folders
        .filter(|folder| fs::read_to_string(folder.join("comm")).is_ok_and(|name| name.starts_with(prefix)))
        .collect()
}

/// A thread names itself, some time after it is started.
fn wait_until(is_so: impl Fn() -> bool) {
    let pause = |_: &usize| std::thread::sleep(std::time::Duration::from_millis(10));
    assert!((0..6000).inspect(pause).any(|_| is_so()));
}

/// A digest of the bits of some ops that are large enough to be shared.
fn shared_work() -> u64 {
    let x = (Tensor::arange(300 * 300, DType::F32) * 0.37).sin().reshape([300, 300]);
    let bins = Tensor::arange(300, DType::I64) % 7;
    let compiled = jit(|x: Tensor| x.matmul(&x).tanh().sum(0)).call(x.clone());
    let results = [x.matmul(&x), x.sum(0), x.flatten().cumsum(0), x.cumsum(0), x.at(&bins).add(&x), compiled];
    let values = results.iter().flat_map(|result| result.to_vec::<f32>().unwrap());
    values.fold(0u64, |digest, value| digest.wrapping_mul(31).wrapping_add(value.to_bits().into()))
}

#[test]
fn the_setting_sizes_both_pools_and_changes_no_bits() {
    let mut digests = Vec::new();
    for count in ["1", "3", "9"] {
        let output = in_own_process(&[("TRACEWRIGHT_THREADS", count), ("PJRT_NPROC", "11")], || {
            let threads = Config::from_env().unwrap().threads.unwrap();
            eprintln!("digest {}", shared_work());
            wait_until(|| threads_named("tracewright-").len() == threads - 1);
            wait_until(|| threads_named("tf_XLAEigen").len() == threads);
            assert_eq!(std::env::var("PJRT_NPROC").unwrap(), "11");
        });
        let Some(output) = output else { return };
        digests.push(String::from_utf8(output.stderr).unwrap());
    }
    assert!(digests[0].starts_with("digest") && digests.iter().all(|digest| *digest == digests[0]), "{digests:?}");
}

#[test]
fn a_count_that_makes_no_sense_is_a_clear_error() {
    for count in ["0", "-1", "many", "1025"] {
        let ran_here = in_own_process(&[("TRACEWRIGHT_THREADS", count)], || {
            let eager = message(|| Tensor::arange(1 << 20, DType::F32).exp());
            let compiled = jit(|x: Tensor| x.exp()).try_call(Tensor::from(1f32)).unwrap_err().to_string();
            for error in [Config::from_env().unwrap_err().to_string(), eager, compiled] {
                assert!(error.contains("TRACEWRIGHT_THREADS is") && error.contains("from 1 to 1024"), "{error}");
            }
        });
        if ran_here.is_none() {
            return;
        }
    }
    let mut config = Config::from_env().unwrap();
    config.threads = Some(0);
    assert!(config.install().unwrap_err().to_string().contains("`threads` is 0"));
}

#[test]
fn workers_do_not_inherit_the_cpu_of_a_pinned_caller() {
    use rustix::thread::{CpuSet, Pid, sched_getaffinity, sched_getcpu, sched_setaffinity};

    in_own_process(&[("TRACEWRIGHT_THREADS", "")], || {
        let threads = std::thread::available_parallelism().unwrap().get();
        let pinned_caller = move || {
            let mut one_cpu = CpuSet::new();
            one_cpu.set(sched_getcpu());
            sched_setaffinity(None, &one_cpu).unwrap();
            Tensor::arange(1 << 20, DType::F32).exp();
            let has_other_cpus = |folder: &std::path::PathBuf| {
                let id = Pid::from_raw(folder.file_name().unwrap().to_str().unwrap().parse().unwrap());
                sched_getaffinity(id).unwrap() != one_cpu
            };
            wait_until(|| threads_named("tracewright-").into_iter().filter(has_other_cpus).count() == threads - 1);
        };
        std::thread::spawn(pinned_caller).join().unwrap();
    });
}
