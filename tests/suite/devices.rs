//! Tensors and programs on the CPU plugin's devices.

use tracewright::prelude::*;

use crate::support::{in_own_process, message};

fn device(index: usize) -> Device {
    devices().unwrap()[index]
}

fn values(x: &Tensor) -> Vec<f32> {
    x.to_vec().unwrap()
}

#[test]
fn groups_of_any_dtype_and_view_move_between_devices_and_the_host() {
    let matrix = Tensor::arange(6, DType::F32).reshape([2, 3]);
    let group =
        (matrix.transpose(), vec![Tensor::from([true, false]), Tensor::zeros([0, 2], DType::I8)], Key::new(1), 7);
    let moved = group.to_device(device(1)).to_device(device(3));
    assert!(moved.tensors().iter().all(|tensor| tensor.device() == Some(device(3))));
    moved.wait().unwrap();
    let back = moved.to_host();
    assert!(back.tensors().iter().all(|tensor| tensor.device().is_none()));
    assert_eq!(
        (values(&back.0), back.1[0].to_vec().unwrap(), back.3),
        (vec![0., 3., 1., 4., 2., 5.], vec![true, false], 7)
    );
    assert_eq!(device(2).to_string(), "device 2 (cpu)");
}

#[test]
fn eager_ops_run_on_the_device_as_cached_programs() {
    let x = Tensor::from([1f32, 2., 3.]).to_device(device(1));
    let compute = |scale: f32| (&x * scale + Tensor::from([1f32, 1., 1.])).sum(..);
    assert_eq!((compute(2.).device(), values(&compute(2.))), (Some(device(1)), vec![15.]));
    assert_eq!(values(&tracewright::assert_no_compiles(|| compute(3.))), [21.]);
    assert_eq!(x.zeros_like().device(), Some(device(1)));
}

#[test]
fn mixing_devices_is_an_error_that_names_both() {
    let (a, b) = (Tensor::from(1f32).to_device(device(0)), Tensor::from(1f32).to_device(device(2)));
    let add = jit(|(a, b): (Tensor, Tensor)| a + b);
    let traced = add.try_call((a.clone(), b.clone())).unwrap_err().to_string();
    for text in [message(|| &a + &b), message(|| lazy(|| &a + &b)), traced] {
        assert!(text.contains("device 0") && text.contains("device 2") && text.contains("devices.rs"), "{text}");
    }
}

#[test]
fn a_traced_function_runs_where_its_arguments_are() {
    let offset = Tensor::arange(32, DType::F32);
    let f = jit(move |(x, count): (Tensor, Tensor)| (x * 2.0 + &offset, count + 1));
    for place in [None, Some(device(1)), Some(device(2)), Some(device(1))] {
        let x = Tensor::ones([32], DType::F32);
        let (y, count) = f.call((place.map_or(x.clone(), |device| x.to_device(device)), Tensor::from(1)));
        assert_eq!((y.device(), values(&y)[5], count.device()), (place, 7., None));
        assert_eq!((count + 1).item::<i32>().unwrap(), 3);
    }
    assert_eq!(f.stats().traces, 3);
}

#[test]
fn values_move_inside_traces_lazy_blocks_and_derivatives() {
    let hop = |x: &Tensor| (x.to_device(device(1)).square().to_device(device(2)) * 3.0).sum(..);
    let traced = jit(move |x: Tensor| value_and_grad(hop, &x));
    for x in [Tensor::from([1f32, 2.]), Tensor::from([1f32, 2.]).to_device(device(3))] {
        for (y, dx) in [value_and_grad(hop, &x), lazy(|| value_and_grad(hop, &x)), traced.call(x.clone())] {
            assert_eq!((y.device(), dx.device()), (Some(device(2)), x.device()));
            assert_eq!((values(&(y + 1.0)), values(&dx)), (vec![16.], vec![6., 12.]));
        }
    }
}

#[test]
fn a_failure_in_the_background_is_reported_by_waiting_and_by_reading() {
    let huge = jit(|x: Tensor| Tensor::arange(1 << 45, DType::I64).cast(DType::F32) + x);
    let outcome = huge.try_call(Tensor::from(1f32).to_device(device(1)));
    assert_eq!(outcome.and_then(|y| y.wait()).unwrap_err().kind(), ErrorKind::OutOfMemory);
}

#[test]
fn host_callbacks_run_in_order_on_a_cpu_device() {
    let doubled = jit(|x: Tensor| {
        let y = x.exp();
        tracewright::debug::host_call(|y: Tensor| y * 2.0, &y, &y)
    });
    let y = doubled.call(Tensor::zeros([4096], DType::F32).to_device(device(1)));
    assert_eq!((y.device(), values(&y)), (Some(device(1)), vec![2.; 4096]));
}

/// This is also how host tensors behave with a GPU plugin.
#[test]
fn with_a_default_device_host_results_are_fetched_when_read() {
    in_own_process(&[("TRACEWRIGHT_DEVICE", "2"), ("TRACEWRIGHT_PRECISION", "highest")], || {
        let step = jit(|w: Tensor| w.matmul(Tensor::eye(64, DType::F32)) + 1.0);
        let mut w = Tensor::zeros([64, 64], DType::F32);
        let mut kept = Vec::new();
        for index in 0..20 {
            kept.extend((index % 10 == 5).then(|| w.clone()));
            w = step.call(w);
        }
        assert_eq!((values(&w.mean(..)), values(&kept[0])[0], values(&kept[1])[0]), (vec![20.], 5., 15.));
        assert_eq!(step.stats().traces, 1);
        assert!(step.lower(&w).unwrap().stablehlo().contains("HIGHEST"));
    });
}

#[test]
fn settings_that_name_no_device_or_plugin_are_clear_errors() {
    for (name, value) in
        [("TRACEWRIGHT_DEVICE", "4"), ("TRACEWRIGHT_CPU_DEVICES", "0"), ("TRACEWRIGHT_PLUGIN", "/missing.so")]
    {
        let ran_here = in_own_process(&[(name, value), ("SETTING", name)], || {
            assert_eq!(values(&(Tensor::from(1f32) + 1.0)), [2.]);
            let error = jit(|x: Tensor| x.exp()).try_call(Tensor::from(1f32)).unwrap_err().to_string();
            assert!(error.contains(&std::env::var("SETTING").unwrap()), "{error}");
        });
        if ran_here.is_none() {
            return;
        }
    }
}

#[cfg(feature = "safetensors")]
#[test]
fn an_export_holds_the_module_and_the_captured_weights_but_no_callback() {
    let (folder, weights, x) = (tempfile::tempdir().unwrap(), Tensor::arange(32, DType::F32), Tensor::from(1f32));
    let on_device = weights.to_device(device(1));
    tracewright::io::export(&folder, &jit(move |x: Tensor| x * &on_device).lower(&x).unwrap()).unwrap();
    assert!(std::fs::read_to_string(folder.path().join("module.mlir")).unwrap().contains("stablehlo.multiply"));
    let stored = tracewright::io::read_safetensors(folder.path().join("weights.safetensors")).unwrap();
    assert_eq!(values(&stored["0"]), values(&weights));

    let prints = jit(|x: Tensor| tracewright::debug::print("x", &x)).lower(&x).unwrap();
    assert_eq!(tracewright::io::export(&folder, &prints).unwrap_err().kind(), ErrorKind::Misuse);
}
