//! Saving and loading safetensors files.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Stdio;

use tracewright::nn::{BatchNorm, Linear};
use tracewright::optim::{Adam, Sgd};
use tracewright::prelude::*;
use tracewright::{ErrorKind, io};

use crate::compare::numbers;
use crate::support::child_command;

fn contents(group: &impl TensorGroup) -> Vec<(String, DType, Vec<usize>, Vec<f64>)> {
    let describe = |(name, tensor): (String, Tensor)| (name, tensor.dtype(), tensor.shape().to_vec(), numbers(&tensor));
    group.named_tensors().into_iter().map(describe).collect()
}

fn named<const N: usize>(tensors: [(&str, Tensor); N]) -> BTreeMap<String, Tensor> {
    tensors.into_iter().map(|(name, tensor)| (name.to_owned(), tensor)).collect()
}

fn write_raw(path: &Path, header: &str, data: &[u8]) {
    fs::write(path, [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()).unwrap();
}

#[test]
fn every_dtype_and_layout_comes_back() {
    use DType::*;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("all.safetensors");
    let layouts = |dtype| {
        let x = Tensor::arange(6, I32).reshape([2, 3]).cast(dtype);
        [x.swapaxes(0, 1), x.i((.., 1)), x.i((1, 2)), x.i(..0), Tensor::ones([3, 2], dtype), x]
    };
    let group = [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64].map(layouts);
    let metadata = BTreeMap::from([("note".to_owned(), "h\u{e9}llo \"x\"".to_owned())]);
    io::save_with_metadata(&path, &group, &metadata).unwrap();
    assert_eq!(contents(&io::load_like(&path, &group.map_tensors(Tensor::zeros_like)).unwrap()), contents(&group));
    assert_eq!(io::read_metadata(&path).unwrap(), metadata);
    assert_eq!(safetensors::SafeTensors::deserialize(&fs::read(&path).unwrap()).unwrap().len(), 13 * 6);

    io::save(&path, &group[0][0]).unwrap();
    assert_eq!(contents(&io::load_like(&path, &group[0][0]).unwrap()), contents(&group[0][0]));
    io::save(&path, &()).unwrap();
    assert!(io::read_safetensors(&path).unwrap().is_empty() && io::read_metadata(&path).unwrap().is_empty());
}

#[derive(Clone, TensorGroup)]
struct Run {
    model: (Linear, BatchNorm),
    adam: Adam<(Linear, BatchNorm)>,
    key: Key,
}

/// Never write this file again: it stands for the checkpoints that people already have.
#[test]
fn the_stored_checkpoint_still_opens() {
    let model = (Linear::new(&Key::new(0), 3, 2), BatchNorm::new(2));
    let like = Run { adam: Adam::new(&model), model, key: Key::new(0) };
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/suite/stored/checkpoint.safetensors");
    let run = io::load_like(path, &like).unwrap();
    assert_eq!(run.model.0.weight.to_vec::<f32>().unwrap(), [0., 1., 2., 3., 4., 5.]);
    assert_eq!(run.model.1.running_var.to_vec::<f32>().unwrap(), [1., 1.]);
    assert_eq!(run.adam.steps().item::<i64>().unwrap(), 1);
    assert_eq!(contents(&run.key), contents(&Key::new(7)));
}

type HalfModel = (Linear, BatchNorm);
type HalfRun = (HalfModel, Adam<HalfModel>, Sgd<HalfModel>, Sgd<HalfModel>);

fn half_run() -> HalfRun {
    let linear = Linear { weight: Tensor::ones([2, 2], DType::BF16), bias: Some(Tensor::ones([2], DType::F16)) };
    let model = (linear, BatchNorm::new(2));
    (model.clone(), Adam::new(&model), Sgd::new(&model, 0.5), Sgd::new(&model, 0.0))
}

/// One step of each optimizer, with gradients of 1.
fn step_each((model, adam, sgd, plain): &mut HalfRun, rate: f64) {
    let grads = model.map_tensors(Tensor::ones_like);
    adam.step(model, &grads, rate);
    sgd.step(model, &grads, rate);
    plain.step(model, &grads, rate);
}

/// Version 0.1.0 wrote this file, without residuals, after `step_each` at a rate of 0.125. Never write it again.
#[test]
fn stored_optimizers_of_16_bit_weights_still_load_whole() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/suite/stored/half_optimizers.safetensors");
    let mut like = half_run();
    step_each(&mut like, 1e-3);
    let mut run = io::load_like(path, &like).unwrap();
    let (residuals, others): (BTreeMap<_, _>, _) =
        run.named_tensors().into_iter().partition(|(name, _)| name.contains(".residuals."));
    assert_eq!(contents(&others), contents(&io::read_safetensors(path).unwrap()));
    assert_eq!(residuals.values().flat_map(numbers).collect::<Vec<_>>(), [0.0; 18]);

    let (model, adam, ..) = &mut run;
    let grads = model.map_tensors(Tensor::ones_like);
    (0..125).for_each(|_| adam.step(model, &grads, 1e-3));
    assert_eq!((numbers(&model.0.weight), adam.steps().item::<i64>().unwrap()), (vec![0.5; 4], 126));
}

#[test]
fn residuals_are_stored_and_a_file_needs_all_or_none() {
    let folder = tempfile::tempdir().unwrap();
    let (path, mut run) = (folder.path().join("half.safetensors"), half_run());
    step_each(&mut run, 1e-3);
    io::save(&path, &run).unwrap();
    assert_eq!(contents(&io::load_like(&path, &half_run()).unwrap()), contents(&run));

    let mut tensors = io::read_safetensors(&path).unwrap();
    assert!(numbers(&tensors.remove("1.residuals.0.weight").unwrap()).iter().all(|&residual| residual < 0.0));
    io::save(&path, &tensors).unwrap();
    assert!(io::load_like(&path, &run).unwrap_err().to_string().contains("`1.residuals.0.weight` is missing"));
}

#[test]
fn a_sharded_run_resumes_on_its_devices() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("sharded.safetensors");
    let split = Mesh::new(&devices().unwrap()[..2], &[("model", 2)]).split(0, "model");
    let model = Linear::new(&Key::new(0), 4, 2).to_device(split.clone());
    let start = (Adam::new(&model), model);
    let step = jit(|(mut adam, mut model): (Adam<Linear>, Linear)| {
        let grads = model.clone();
        adam.step(&mut model, &grads, 0.1);
        (adam, model)
    });
    let run = step.call(start.clone());
    io::save(&path, &run).unwrap();
    let loaded = io::load_like(&path, &start).unwrap();
    assert_eq!(loaded.1.weight.sharding(), Some(split));
    assert_eq!(contents(&step.call(loaded).to_host()), contents(&step.call(run).to_host()));
}

#[test]
fn a_load_names_every_tensor_that_differs() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.safetensors");
    let (x, wider, double) =
        (Tensor::zeros([2], DType::F32), Tensor::zeros([3], DType::F32), Tensor::zeros([2], DType::F64));
    io::save(&path, &named([("same", x.clone()), ("a", wider), ("b", double), ("c", x.clone()), ("d", x.clone())]))
        .unwrap();
    let error = io::load_like(&path, &named(["same", "a", "b", "e", "f"].map(|name| (name, x.clone())))).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Data);
    let faults = "\n  `a` is f32[3], not f32[2]\n  `b` is f64[2], not f32[2]\n  `e` is missing\n  `f` is missing\n  `c` is extra\n  `d` is extra\n";
    assert!(error.to_string().contains(faults) && error.to_string().contains("model.safetensors"), "{error}");
}

#[test]
fn a_damaged_file_is_an_error_and_never_a_panic() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("damaged.safetensors");
    assert_eq!(io::read_safetensors(&path).unwrap_err().kind(), ErrorKind::Io);
    io::save(&path, &(Tensor::from([1f32, 2.0]), Tensor::from([true, false]))).unwrap();
    let whole = fs::read(&path).unwrap();
    let mut random = fastrand::Rng::with_seed(0);
    for length in 0..whole.len() {
        fs::write(&path, &whole[..length]).unwrap();
        assert_eq!(io::read_safetensors(&path).unwrap_err().kind(), ErrorKind::Data, "cut to {length} bytes");
        let mut altered = whole.clone();
        altered[length] = random.u8(..);
        fs::write(&path, altered).unwrap();
        match io::read_safetensors(&path) {
            Ok(tensors) => assert_eq!(contents(&tensors).len(), 2),
            Err(error) => assert_eq!(error.kind(), ErrorKind::Data, "{error}"),
        }
    }
}

#[test]
fn headers_are_checked_before_memory_is_taken() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("odd.safetensors");
    let read = |dtype: &str, shape: &[u64], bytes: u64| {
        write_raw(
            &path,
            &format!(r#"{{"x":{{"dtype":"{dtype}","shape":{shape:?},"data_offsets":[0,{bytes}]}}}}"#),
            &[7][..bytes.min(1) as usize],
        );
        io::read_safetensors(&path).map_err(|error| error.to_string())
    };
    assert!(read("U8", &[1 << 40], 1 << 40).unwrap_err().contains("but 1 follow it"));
    assert!(read("U8", &[0, 1 << 60], 0).unwrap_err().contains("limit"));
    assert!(read("U8", &[1; 40], 1).unwrap_err().contains("limit"));
    assert!(read("F4", &[2], 1).unwrap_err().contains("`x` has the unsupported dtype F4"));
    assert_eq!(read("BOOL", &[], 1).unwrap()["x"].cast(DType::U8).item::<u8>().unwrap(), 1);
}

#[test]
fn a_failed_save_leaves_the_old_checkpoint_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let (path, x) = (folder.path().join("model.safetensors"), Tensor::from([1f32, 2.0]));
    io::save(&path, &x).unwrap();
    let ambiguous =
        BTreeMap::from([("a".to_owned(), named([("b.c", x.clone())])), ("a.b".to_owned(), named([("c", x.clone())]))]);
    assert!(io::save(&path, &ambiguous).unwrap_err().to_string().contains("two tensors have the path `a.b.c`"));
    assert!(io::save(&path, &named([("__metadata__", x.clone())])).is_err());
    let inner = path.clone();
    let saving = jit(move |x: Tensor| assert_eq!(io::save(&inner, &x).unwrap_err().kind(), ErrorKind::Trace));
    assert_eq!(saving.try_call(x.clone()).unwrap_err().kind(), ErrorKind::Trace);
    assert_eq!(io::save(folder.path(), &x).unwrap_err().kind(), ErrorKind::Io);
    assert_eq!(io::save(folder.path().join("absent/model.safetensors"), &x).unwrap_err().kind(), ErrorKind::Io);
    assert_eq!(contents(&io::load_like(&path, &x).unwrap()), contents(&x));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn a_kill_during_a_save_leaves_a_whole_checkpoint() {
    const PATH: &str = "TRACEWRIGHT_TEST_CHECKPOINT";
    const SAVES: u8 = 250;
    let filled = |value: u8| vec![Tensor::from_vec(vec![value; 1 << 16], [1 << 16]); 64];
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.safetensors");
    let Some(mut saver) = child_command(&[(PATH, path.to_str().unwrap())]) else {
        return (1..SAVES).for_each(|value| io::save(std::env::var(PATH).unwrap(), &filled(value)).unwrap());
    };
    let is_partly_written = || {
        let files = fs::read_dir(&folder).unwrap().flatten().filter(|entry| entry.path() != path);
        files.flat_map(|entry| entry.metadata()).any(|file| (1..1 << 22).contains(&file.len()))
    };
    io::save(&path, &filled(0)).unwrap();
    // A kill can come just too late, so try until one has left a part of a file behind.
    let interrupted = (0..50).any(|_| {
        let mut child = saver.stdout(Stdio::null()).spawn().unwrap();
        while !is_partly_written() && child.try_wait().unwrap().is_none() {}
        child.kill().unwrap();
        child.wait().unwrap();
        let loaded = io::load_like(&path, &filled(0)).unwrap();
        let expected = vec![loaded[0].i(0).item::<u8>().unwrap(); 1 << 16];
        assert!(loaded.iter().all(|tensor| tensor.to_vec::<u8>().unwrap() == expected));
        is_partly_written()
    });
    assert!(interrupted);
    io::save(&path, &filled(SAVES)).unwrap();
}

#[test]
fn floats_of_8_bits_are_read_exactly() {
    const INF: f64 = f64::INFINITY;
    const NAN: f64 = f64::NAN;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.safetensors");
    let codes = [0x01, 0x38, 0x7b, 0x7c, 0x7e, 0x7f, 0x80, 0xc1, 0xff];
    let formats = [
        ("F8_E4M3", [2f64.powi(-9), 1., 352., 384., 448., NAN, -0., -2.25, NAN]),
        ("F8_E5M2", [2f64.powi(-16), 0.5, 57_344., INF, NAN, NAN, -0., -2.5, NAN]),
        ("F8_E4M3FNUZ", [2f64.powi(-10), 0.5, 176., 192., 224., 240., NAN, -1.125, -240.]),
        ("F8_E5M2FNUZ", [2f64.powi(-17), 0.25, 28_672., 32_768., 49_152., 57_344., NAN, -1.25, -57_344.]),
        ("F8_E8M0", [2f64.powi(-126), 2f64.powi(-71), 0.0625, 0.125, 0.5, 1., 2., 2f64.powi(66), NAN]),
    ];
    for (dtype, expected) in formats {
        write_raw(
            &path,
            &format!(r#"{{"x": {{"dtype": "{dtype}", "shape": [3, 3], "data_offsets": [0, 9]}}}}"#),
            &codes,
        );
        let x = &io::read_safetensors(&path).unwrap()["x"];
        assert_eq!((x.dtype(), format!("{:?}", numbers(x))), (DType::BF16, format!("{expected:?}")), "{dtype}");
    }
}

#[test]
fn chosen_tensors_are_read_whatever_the_others_are() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.safetensors");
    let header = r#"{"odd": {"dtype": "F4", "shape": [4], "data_offsets": [0, 2]},
        "x": {"dtype": "U8", "shape": [2], "data_offsets": [2, 4]}}"#;
    write_raw(&path, header, &[0, 0, 5, 6]);
    assert!(io::read_safetensors(&path).unwrap_err().to_string().contains("read_safetensors_where"));
    let chosen = io::read_safetensors_where(&path, |name| name != "odd").unwrap();
    assert_eq!(contents(&chosen), contents(&named([("x", Tensor::from([5u8, 6]))])));
}

#[test]
fn a_sharded_checkpoint_is_read_by_its_index() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.safetensors.index.json");
    let [a, b, c] = [1, 2, 3].map(|value| Tensor::from([value]));
    io::save(folder.path().join("1.safetensors"), &named([("a", a.clone()), ("b", a.clone())])).unwrap();
    io::save(folder.path().join("2.safetensors"), &named([("b", b.clone()), ("c", c.clone())])).unwrap();
    let read = |weight_map: &str| {
        fs::write(&path, format!("\u{feff}{{\"metadata\": {{\"total_size\": 12}},\r\n\"weight_map\": {weight_map}}}"))
            .unwrap();
        io::read_safetensors(&path).map_err(|error| error.to_string())
    };
    let whole = named([("a", a), ("b", b), ("c", c)]);
    assert_eq!(contents(&read(r#"{"a": "./1.safetensors", "b": "2.safetensors"}"#).unwrap()), contents(&whole));
    assert_eq!(contents(&io::load_like(&path, &whole.map_tensors(Tensor::zeros_like)).unwrap()), contents(&whole));
    assert_eq!(io::read_metadata(&path).unwrap()["total_size"], "12");
    let faults = [
        (r#"{"a": "1.safetensors", "d": "3.safetensors"}"#, "its shard `3.safetensors`"),
        (r#"{"c": "1.safetensors"}"#, "lists `c` in `1.safetensors`, which lacks it"),
        (r#"{"a": "1.safetensors", "c": "2.safetensors"}"#, "two shards have `b`"),
        (r#"{"a": "../1.safetensors"}"#, "outside its folder"),
        (r#"{"a": 1}"#, "not a valid index"),
        ("{}", "is empty"),
        ("{", "not a valid index"),
    ];
    for (weight_map, fault) in faults {
        let error = read(weight_map).unwrap_err();
        assert!(error.contains(fault) && error.contains("model.safetensors.index.json"), "{error}");
    }
    fs::write(&path, "[]").unwrap();
    assert!(io::read_metadata(&path).unwrap_err().to_string().contains("no `weight_map`"));
}

#[test]
fn equal_checkpoints_are_equal_bytes() {
    let folder = tempfile::tempdir().unwrap();
    let metadata = BTreeMap::from_iter((0..20).map(|n| (format!("key \"{n}\""), n.to_string())));
    for group in [vec![], vec![Tensor::from(1), Tensor::from([2.0, 3.0])]] {
        let [first, second] = ["first", "second"].map(|name| {
            let path = folder.path().join(name);
            io::save_with_metadata(&path, &group, &metadata).unwrap();
            assert_eq!(io::read_metadata(&path).unwrap(), metadata);
            fs::read(path).unwrap()
        });
        assert_eq!(first, second);
    }
}
