//! What the plugin does to the whole process: its log, its memory mappings and its exit.

use std::time::Duration;

use xla_shim::Value;

use crate::support::*;

#[test]
fn xla_prints_nothing_unless_asked_and_the_environment_is_left_alone() {
    if role().is_some() {
        let client = PLUGIN.client(&[("cpu_device_count", Value::Int(8))]).unwrap();
        assert_eq!(client.devices().len(), 8);
        let text = function(2, "%y = stablehlo.add %a, %b : T");
        let mut program = program(&text, 2);
        (program.devices, program.partitioned) = (vec![0, 1], true);
        client.compile(&program).unwrap();
        assert!(client.compile(&self::program("nonsense", 2)).is_err());
        return assert_eq!(std::env::var_os("TF_CPP_MIN_LOG_LEVEL").is_some(), role().unwrap() == "loud");
    }
    // Installing it is announced, so that comes first.
    PLUGIN.version();
    let output = child("quiet").output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{}", printed(&output));
    let output = child("loud").env("TF_CPP_MIN_LOG_LEVEL", "0").output().unwrap();
    assert!(output.status.success() && !output.stderr.is_empty(), "{}", printed(&output));
}

#[test]
fn dropping_an_executable_frees_its_memory_mappings() {
    if role().is_none() {
        return assert!(child("count").output().unwrap().status.success());
    }
    let code_mappings = || std::fs::read_to_string("/proc/self/maps").unwrap().matches(" r-xp ").count();
    compile(1, "%y = stablehlo.add %a, %b : T");
    let before = code_mappings();
    let executables = [2, 3, 4].map(|len| compile(len, "%y = stablehlo.add %a, %b : T"));
    assert!(code_mappings() > before);
    drop(executables);
    assert_eq!(code_mappings(), before);
}

#[test]
fn exit_is_clean_while_other_threads_load_compile_or_run() {
    let Some(role) = role() else {
        for work in ["load", "compile", "run", "launch"] {
            for delay in [0, 3, 8, 15, 25, 40, 70, 110] {
                let output = child(&format!("{work} {delay}")).output().unwrap();
                assert_eq!(output.status.code(), Some(42), "{work} {delay}: {}", printed(&output));
            }
        }
        return;
    };
    let (work, delay) = role.split_once(' ').unwrap();
    if work != "load" {
        CLIENT.devices();
    }
    xla_shim::outlast_plugin_loads();
    for _ in 0..2 {
        let work = work.to_owned();
        std::thread::spawn(move || {
            loop {
                let (executable, a) = (compile(1 << 16, "%y = stablehlo.atan2 %a, %b : T"), upload(&[1.; 1 << 16]));
                for _ in 0..if work == "compile" { 0 } else { usize::MAX } {
                    let mut call = executable.call();
                    call.keep(&a).and_then(|()| call.keep(&a)).unwrap();
                    if work == "run" { call.run(drop) } else { call.launch(drop) }.unwrap();
                }
            }
        });
    }
    let warm_up = if matches!(work, "load" | "compile") { 0 } else { 60 };
    std::thread::sleep(Duration::from_millis(warm_up + delay.parse::<u64>().unwrap()));
    std::process::exit(42);
}
