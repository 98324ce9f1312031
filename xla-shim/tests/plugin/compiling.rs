//! Compiling, inspecting and serializing.

use xla_shim::{ErrorKind, Parameter, Program, Value};

use crate::support::*;

#[test]
fn errors_carry_the_plugins_message() {
    let text = function(2, "%y = stablehlo.frobnicate %a : T");
    assert!(CLIENT.compile(&program(&text, 2)).err().unwrap().to_string().contains("frobnicate"));
    let text = function(2, "%y = stablehlo.add %a, %b : T");
    let mut program = program(&text, 2);
    program.flags.push(("xla_no_such_flag", Value::Int(1)));
    assert!(CLIENT.compile(&program).err().unwrap().to_string().contains("xla_no_such_flag"));
}

#[test]
fn max_and_min_propagate_nan() {
    for op in ["maximum", "minimum"] {
        let executable = compile(2, &format!("%y = stablehlo.{op} %a, %b : T"));
        let y = run(&executable, &[&upload(&[f32::NAN, 1.]), &upload(&[1., f32::NAN])]).unwrap();
        assert!(read(&y[0]).iter().all(|value| value.is_nan()), "{op}");
    }
}

#[test]
fn sizes_that_overflow_and_bad_devices_are_refused() {
    let text = function(2, "%y = stablehlo.add %a, %b : T");
    for dims in [[1 << 40, 1 << 40, 1], [1 << 40, 1 << 40, 0]] {
        assert_eq!(CLIENT.upload(&[], &f32s(&dims), 0).err().unwrap().kind(), ErrorKind::InvalidArgument);
        let program = Program::new(&text, vec![Parameter::new(f32s(&dims))]);
        assert_eq!(CLIENT.compile(&program).err().unwrap().kind(), ErrorKind::InvalidArgument);
    }
    for (devices, partitioned) in [(vec![], false), (vec![99], false), (vec![0, 1], false), (vec![1, 1], true)] {
        let mut program = program(&text, 2);
        (program.devices, program.partitioned) = (devices, partitioned);
        assert_eq!(CLIENT.compile(&program).err().unwrap().kind(), ErrorKind::InvalidArgument);
    }
}

#[test]
fn costs_memory_and_optimised_hlo_are_reported() {
    let text = function(8, "%p = stablehlo.multiply %a, %b : T\n%y = stablehlo.add %p, %a : T");
    let executable = CLIENT.compile(&program(&text, 8)).unwrap();
    assert_eq!(executable.results(), [f32s(&[8])]);
    assert_eq!(executable.cost("flops").unwrap(), Some(16.));
    let memory = executable.memory().unwrap();
    assert_eq!((memory.arguments, memory.results), (64, 32));
    assert!(CLIENT.optimized_hlo(&program(&text, 8)).unwrap().contains("f32[8]{0} fusion("));
}

#[test]
fn serialized_code_runs_and_any_damage_is_refused() {
    let text = function(2, "%y = stablehlo.subtract %a, %b : T");
    let program = program(&text, 2);
    let bytes = CLIENT.compile(&program).unwrap().serialize().unwrap();
    let restored = CLIENT.deserialize(&bytes, &program).unwrap();
    assert_eq!(read(&run(&restored, &[&upload(&[5., 7.]), &upload(&[1., 2.])]).unwrap()[0]), [4., 5.]);
    for position in (0..bytes.len()).step_by(bytes.len() / 200) {
        let mut damaged = bytes.clone();
        damaged[position] ^= 1 << (position % 8);
        assert!(CLIENT.deserialize(&damaged, &program).is_err());
        assert!(CLIENT.deserialize(&bytes[..position], &program).is_err());
    }
    let other = PLUGIN.client(&[("cpu_device_count", Value::Int(2))]).unwrap();
    assert!(other.deserialize(&bytes, &program).is_err());
}

#[test]
fn barriers_that_are_kept_cut_a_long_chain_into_short_kernels() {
    let step = |at: usize| {
        let op = if at % 20 == 19 { "optimization_barrier" } else { "tanh" };
        format!("%t{} = stablehlo.{op} %t{at} : T\n", at + 1)
    };
    let steps: String = (0..100).map(step).collect();
    let text = function(2, &format!("%t0 = stablehlo.add %a, %b : T\n{steps}%y = stablehlo.tanh %t100 : T"));
    let mut program = program(&text, 2);
    program.flags.push(("xla_disable_hlo_passes", Value::Text("cse_barrier_expander".into())));
    assert_eq!(CLIENT.optimized_hlo(&program).unwrap().matches(" fusion(").count(), 6);
}
