//! Exported functions, run by JAX. `TRACEWRIGHT_TEST_PYTHON` names a Python that has jax and safetensors.

use std::process::Command;

use tracewright::io;
use tracewright::prelude::*;

#[test]
#[ignore = "needs JAX"]
fn jax_runs_an_exported_function_with_the_same_results() {
    let normal = |seed: u64, shape: &[usize]| Key::new(seed).normal(shape, DType::F32) * 0.4;
    let (kernel, table) = (normal(0, &[4, 2, 3, 3]), normal(1, &[10, 36]));
    let layers: Vec<Tensor> = (2..14).map(|seed| normal(seed, &[36, 36]) / 2.0).collect();
    let function = jit(move |(images, tokens, key): (Tensor, Tensor, Key)| {
        let features = images.conv(&kernel, &ConvOptions::new()).max_pool(&PoolOptions::new(2)).reshape((5, -1));
        let network =
            |x: &Tensor| layers.iter().fold(x + table.i(&tokens), |x, w| x.matmul(w).gelu().standardize(-1, 1e-5));
        let logits = network(&features);
        let (total, _) = scan(|sum: Tensor, row: &Tensor| ((sum + row).tanh(), ()), logits.i(0), &logits);
        let slope = grad(|x| network(x).log_softmax(-1).mean(..), &features);
        vec![logits.softmax(-1), logits.argmax(-1), total, slope, key.normal([3], DType::F64), tokens]
    });
    let args = (normal(20, &[5, 2, 8, 8]), Tensor::from([3, 1, 4, 1, 5]), Key::new(21));

    let folder = tempfile::tempdir().unwrap();
    let [exported, arguments, results] = ["model", "arguments", "results"].map(|name| folder.path().join(name));
    io::export(&exported, &function.lower(&args).unwrap()).unwrap();
    io::save(&arguments, &args.tensors()).unwrap();
    assert_eq!(io::read_safetensors(exported.join("weights.safetensors")).unwrap().len(), 14);

    let python = std::env::var_os("TRACEWRIGHT_TEST_PYTHON").expect("set TRACEWRIGHT_TEST_PYTHON to a Python with JAX");
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/run_exported.py");
    assert!(Command::new(python).arg(script).args([&exported, &arguments, &results]).status().unwrap().success());

    let ours = function.call(args);
    for (ours, theirs) in ours.iter().zip(io::load_like(&results, &ours).unwrap()) {
        let error = (ours.cast(DType::F64) - theirs.cast(DType::F64)).abs().max(..).item::<f64>().unwrap();
        assert!(error < 1e-4, "{ours} is not {theirs}");
    }
}
