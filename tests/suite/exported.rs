//! Loading StableHLO. `scripts/record_jax_exports.py` wrote the files of JAX.

use std::fs;
use std::path::{Path, PathBuf};

use tracewright::io::{self, Exported};
use tracewright::prelude::*;
use tracewright::{ErrorKind, Result};

use crate::compare::assert_all_close;
use crate::support::{in_own_process, message};

const DOUBLE: &str = "func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
    %y = stablehlo.add %x, %x : tensor<3xf32>
    return %y : tensor<3xf32>
}";

fn stored(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/suite/stored").join(name)
}

/// The `arguments` or the `results` of JAX's model.
fn recorded(role: &str) -> Vec<Tensor> {
    let tensors = io::read_safetensors_where(stored("jax/model.safetensors"), |name| name.starts_with(role));
    tensors.unwrap().into_values().collect()
}

fn three() -> Tensor {
    Tensor::from([1f32, 2.0, 3.0])
}

fn only(results: Result<Vec<Tensor>>) -> Vec<f32> {
    let [result] = &results.unwrap()[..] else { panic!("there is not one result") };
    result.to_vec().unwrap()
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: Result<T>, cause: &str) {
    let error = outcome.unwrap_err().to_string();
    assert!(error.contains(cause), "`{cause}` is not in: {error}");
}

#[test]
fn a_jax_model_gives_its_results_from_each_form() {
    let all = recorded("arguments");
    let used = [&all[..2], &all[3..]].concat();
    for (file, arguments) in [("model.jax", &all), ("model.mlir", &used), ("model.mlirbc", &used)] {
        let model = Exported::load(stored("jax").join(file)).unwrap();
        let results = model.call(arguments).unwrap();
        assert_all_close(file, &results, &recorded("results"), 1e-6);
        assert_eq!(model.argument_types(), arguments.iter().map(|x| (x.dtype(), x.shape())).collect::<Vec<_>>());
        assert_eq!(model.result_types(), results.iter().map(|x| (x.dtype(), x.shape())).collect::<Vec<_>>());
    }
}

#[test]
fn an_export_for_several_platforms_runs_as_for_this_one() {
    let function = Exported::load(stored("jax/tpu_and_cpu.jax")).unwrap();
    assert_eq!(only(function.call(&[Tensor::zeros([4], DType::F32)])), [1.0; 4]);
    assert_refused(Exported::load(stored("jax/tpu_and_rocm.jax")), "it is for tpu and rocm, and the plugin is for cpu");
}

#[test]
fn an_export_loads_with_its_weights_in_order() {
    let layers: Vec<Tensor> = (0..12).map(|seed| Key::new(seed).normal([5, 5], DType::F32)).collect();
    let function = jit(move |(x, unused): (Tensor, Tensor)| {
        let y = layers.iter().fold(x.clone(), |x, w| x.matmul(w).tanh());
        // A barrier in a small loop, and a sum that must not be regrouped, need the options of our own programs.
        let looped = scan(|c: Tensor, x: &Tensor| (checkpoint(|c: &Tensor| (c * x).sin(), &c), ()), y.i(0), &y).0;
        vec![
            y.argmax(0),
            looped,
            (1.0 - x.abs().ceil().minimum(1.0) + 1e-8) * 1e8,
            y.rfft(0),
            y.cast(DType::BF16),
            unused,
        ]
    });
    let arguments = (Key::new(20).normal([5], DType::F32), Tensor::zeros([0, 2], DType::Bool));
    let folder = tempfile::tempdir().unwrap();
    io::export(&folder, &function.lower(&arguments).unwrap()).unwrap();
    let results = Exported::load(&folder).unwrap().call(&arguments.tensors()).unwrap();
    assert_all_close("the export", &results, &function.call(arguments), 1e-4);
}

#[test]
fn an_export_from_a_mesh_runs_on_one_device() {
    in_own_process(&[("TRACEWRIGHT_CPU_DEVICES", "2")], || {
        let mesh = tracewright::Mesh::new(&tracewright::devices().unwrap(), &[("data", 2)]);
        let x = Tensor::arange(8, DType::F32).reshape([4, 2]).to_device(mesh.split(0, "data"));
        let function = jit(move |x: Tensor| (x * 2).to_device(mesh.split(1, "data")).sum(0));
        let loaded = Exported::from_bytes(function.lower(&x).unwrap().stablehlo()).unwrap();
        assert_eq!(only(loaded.call(&[x])), [24.0, 32.0]);
    });
}

#[test]
fn an_export_that_holds_chlo_loads() {
    assert!(fs::read_to_string(stored("export_with_chlo/module.mlir")).unwrap().contains("chlo.erf"));
    let x = Tensor::arange(20, DType::F32) / 20;
    let results = Exported::load(stored("export_with_chlo")).unwrap().call(std::slice::from_ref(&x)).unwrap();
    assert_all_close("the export", &results, &[x.square().erf(), x.asin()], 1e-6);
}

#[test]
fn weights_that_are_not_the_modules_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    assert_refused(Exported::load(&folder), "module.mlir");
    fs::write(folder.path().join("module.mlir"), DOUBLE).unwrap();
    assert_refused(Exported::load(&folder), "weights.safetensors");
    let weights = folder.path().join("weights.safetensors");
    io::save(&weights, &vec![three().cast(DType::I32)]).unwrap();
    assert_refused(Exported::load(&folder), "`0` is i32[3], not f32[3]");
    io::save(&weights, &vec![three(), three()]).unwrap();
    assert_refused(Exported::load(&folder), "there are 2, for 1 parameters");
    io::save(&weights, &vec![vec![three()]]).unwrap();
    assert_refused(Exported::load(&folder), "`0` is missing");
}

#[test]
fn arguments_are_checked() {
    let double = Exported::from_bytes(DOUBLE).unwrap();
    assert_refused(double.call(&[]), "takes 1 arguments, not 0: [f32[3]]");
    assert_refused(double.call(&[three(), three()]), "takes 1 arguments, not 2");
    // XLA would take these two, which have the right number of bytes.
    assert_refused(double.call(&[three().cast(DType::I32)]), "argument 0 must be f32[3], not i32[3]");
    assert_refused(double.call(&[three().reshape([3, 1])]), "argument 0 must be f32[3], not f32[3, 1]");
    assert_refused(double.call(&[]), file!());
    assert_eq!(double.call(&[]).unwrap_err().kind(), ErrorKind::Misuse);
}

#[test]
fn arguments_may_be_views_pending_or_on_a_device() {
    let double = Exported::from_bytes(DOUBLE).unwrap();
    assert_eq!(only(double.call(&[Tensor::arange(6, DType::F32).reshape([3, 2]).i((.., 1))])), [2.0, 6.0, 10.0]);
    assert_eq!(
        only(double.call(&[three().to_device(*tracewright::devices().unwrap().last().unwrap())])),
        [2.0, 4.0, 6.0]
    );
    let lazily = lazy(|| {
        let pending = Tensor::ones([3, 50_000], DType::F32).sum(1) * three();
        assert!(pending.is_pending());
        &double.call(&[pending]).unwrap()[0] + 1
    });
    assert_eq!(lazily.to_vec::<f32>().unwrap(), [100_001.0, 200_001.0, 300_001.0]);
}

#[test]
fn an_argument_marked_for_donation_is_left_as_it_was() {
    let donating = DOUBLE.replacen("tensor<3xf32>", "tensor<3xf32> {tf.aliasing_output = 0 : i32}", 1);
    let double = Exported::from_bytes(donating).unwrap();
    let once = double.call(&[three()]).unwrap();
    for _ in 0..2 {
        assert_eq!(only(double.call(&once)), [4.0, 8.0, 12.0]);
    }
    assert_eq!(only(Ok(once)), [2.0, 4.0, 6.0]);
}

#[test]
fn it_says_that_it_is_not_differentiable() {
    let double = Exported::from_bytes(DOUBLE).unwrap();
    let call = |x: &Tensor| double.call(std::slice::from_ref(x));
    let refusing = |x: &Tensor| {
        assert_refused(call(x), "not differentiable, and argument 0 is being differentiated");
        (&call(&x.stop_gradient()).unwrap()[0] * x).sum(..)
    };
    assert_eq!(grad(refusing, &three()).to_vec::<f32>().unwrap(), [2.0, 4.0, 6.0]);
    assert_eq!(jvp(refusing, &three(), &three()).1.item::<f32>().unwrap(), 28.0);
    assert_eq!(lazy(|| grad(refusing, &three())).to_vec::<f32>().unwrap(), [2.0, 4.0, 6.0]);
}

#[test]
fn it_says_that_it_cannot_be_traced() {
    let double = std::sync::Arc::new(Exported::from_bytes(DOUBLE).unwrap());
    let refusing = move |x: &Tensor| {
        assert_refused(double.call(std::slice::from_ref(x)), "cannot be part of a traced function");
        x + 1
    };
    assert_eq!(vmap(&refusing, &Tensor::zeros([2, 3], DType::F32)).shape(), [2, 3]);
    let traced = jit(move |x: Tensor| refusing(&x));
    assert_eq!(traced.call(three()).to_vec::<f32>().unwrap(), [2.0, 3.0, 4.0]);

    let double = std::sync::Arc::new(Exported::from_bytes(DOUBLE).unwrap());
    let calling_back = jit(move |x: Tensor| {
        let double = double.clone();
        tracewright::debug::host_call(move |x: Tensor| double.call(&[x]).unwrap().remove(0), &x, &x)
    });
    assert!(message(|| calling_back.call(three())).contains("cannot be part of a traced function"));
}

#[test]
fn it_cannot_reach_a_host_call() {
    let module = |target: &str| {
        format!(
            "func.func @main(%handle: tensor<ui64>) -> tensor<ui64> {{
                %next = \"stablehlo.custom_call\"(%handle) {{call_target_name = \"{target}\", api_version = 4 : i32,
                    has_side_effect = true, backend_config = {{index = 0 : i64}}}} : (tensor<ui64>) -> tensor<ui64>
                return %next : tensor<ui64>
            }}"
        )
    };
    let refusal = "it calls `tracewright_host_call`, which a loaded module may not";
    for target in ["tracewright_host_call", "tracewright\\5Fhost\\5F\\63all"] {
        assert_refused(Exported::from_bytes(module(target)), refusal);
    }
    assert_refused(Exported::load(stored("jax/host_call_in_loop.mlirbc")), refusal);
    // The name alone does no harm.
    assert_eq!(
        only(Exported::from_bytes(format!("// tracewright_host_call\n{DOUBLE}")).unwrap().call(&[three()])).len(),
        3
    );
}

#[test]
fn what_cannot_run_is_named() {
    for file in ["dynamic.jax", "dynamic.mlir", "dynamic.mlirbc"] {
        assert_refused(Exported::load(stored("jax").join(file)), "help: export it with a number for each size");
    }
    assert_refused(Exported::from_bytes(DOUBLE.replace("3x", "?x")), "it has dynamic shapes");
    assert_refused(Exported::load(stored("jax/lapack.jax")), "it calls LAPACK");
    assert_refused(Exported::load(stored("jax/absent.mlir")), "absent.mlir");
    let identity = |ty: &str, attributes: &str| {
        Exported::from_bytes(format!("func.func @main(%x: {ty}) -> ({ty} {attributes}) {{ return %x : {ty} }}"))
    };
    assert_refused(identity("!stablehlo.token", ""), "argument 0 is a token");
    assert_refused(identity("tensor<2xf8E5M2>", ""), "argument 0 has an element type that is not supported");
    assert_refused(
        identity("tensor<2x3xf32>", "{mhlo.layout_mode = \"{0,1}\"}"),
        "result 0 has a layout that is not row-major",
    );
    let unknown = DOUBLE.replace("add %x, %x :", "custom_call @mine(%x) : (tensor<3xf32>) ->");
    assert_refused(Exported::from_bytes(unknown), "it has a custom call that the plugin lacks");
}

#[test]
#[cfg(target_os = "linux")]
fn a_module_that_crashes_xla_is_an_error() {
    let recursive = DOUBLE.replace("stablehlo.add %x, %x :", "call @main(%x) : (tensor<3xf32>) ->");
    let overflowing = DOUBLE.replace("3x", "99999999999x99999999999x");
    for module in [&recursive, &overflowing, "func.func private @main(tensor<f32>) -> tensor<f32>"] {
        assert_refused(Exported::from_bytes(module), "XLA crashes on reading it");
    }
}

#[test]
fn it_says_that_it_needs_a_plugin() {
    in_own_process(&[("TRACEWRIGHT_PLUGIN", "none")], || {
        assert_refused(Exported::from_bytes(DOUBLE), "only XLA can run")
    });
}

#[test]
fn truncated_files_are_refused() {
    for file in ["model.jax", "model.mlir", "model.mlirbc"] {
        let bytes = fs::read(stored("jax").join(file)).unwrap();
        for len in [0, 3, 4, 5, 40].into_iter().chain((1..10).map(|tenths| bytes.len() * tenths / 10)) {
            let error = Exported::from_bytes(&bytes[..len]).unwrap_err().to_string();
            let causes = ["it is not a whole StableHLO module", "it is neither StableHLO nor all of", "is damaged"];
            assert!(causes.iter().any(|cause| error.contains(cause)), "{len} bytes of {file}: {error}");
        }
    }
}

#[test]
#[cfg(target_os = "linux")]
fn damaged_files_do_not_kill_the_process() {
    let whole = fs::read(stored("jax/tpu_and_cpu.jax")).unwrap();
    let is_refused = |&at: &usize| {
        let mut bytes = whole.clone();
        bytes[at] ^= 1 << (at % 8);
        Exported::from_bytes(bytes).is_err()
    };
    // Neither format has a checksum, so damage to a name or a constant goes unnoticed.
    assert!((0..whole.len()).step_by(13).filter(is_refused).count() > 20);
}
