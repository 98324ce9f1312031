//! Models made from the tensors of other libraries.

use std::collections::BTreeMap;

use tracewright::io;
use tracewright::nn::{BatchNorm, Conv, GroupNorm, LayerNorm, Linear, RmsNorm, Rotary};
use tracewright::prelude::*;

use crate::compare::numbers;
use crate::pytorch::{assert_as_recorded, assert_near, assert_refused, recorded};

const PYTORCH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/suite/stored/pytorch.safetensors");

#[derive(Clone, Debug, TensorGroup)]
struct Model {
    head: Linear,
    norm: LayerNorm,
    rotary: Rotary,
}

fn model() -> Model {
    Model { head: Linear::new(&Key::new(0), 6, 3), norm: LayerNorm::new(6), rotary: Rotary::new(4, 4.0) }
}

#[test]
fn a_file_from_pytorch_is_renamed_transposed_and_converted() {
    let model = io::load_with(PYTORCH, &model().cast_weights(DType::F64), |name, like, file| match name {
        "rotary.frequencies" => Ok(like.clone()),
        "head.weight" => Ok(file.read("linear.weight")?.transpose()),
        _ => file.read(&name.replace("head", "linear").replace("norm", "layer_norm")),
    });
    let run = |(model, x): (Model, Tensor)| [model.head.forward(&x), model.norm.forward(&x)];
    let inputs = (model.unwrap(), recorded("input.x").cast(DType::F64));
    assert_eq!(numbers(&inputs.0.rotary.tensors()[0]), [1.0, 0.5]);
    for [head, norm] in [run(inputs.clone()), jit(run).call(inputs)] {
        assert_near("head", &head, &recorded("linear.y"), 1e-5);
        assert_near("norm", &norm, &recorded("layer_norm.y"), 1e-5);
    }
}

#[test]
fn tensors_of_several_shards_can_be_joined() {
    let folder = tempfile::tempdir().unwrap();
    for (name, values) in [("q", [1f32, 2.0]), ("k", [3.0, 4.0])] {
        io::save(folder.path().join(name), &BTreeMap::from([(name.to_owned(), Tensor::from(values))])).unwrap();
    }
    let index = folder.path().join("model.safetensors.index.json");
    std::fs::write(&index, r#"{"weight_map": {"q": "q", "k": "k"}}"#).unwrap();
    let like = Tensor::zeros([4], DType::F32);
    let joined = io::load_with(&index, &like, |_, _, file| Ok(Tensor::concat([file.read("q")?, file.read("k")?], 0)));
    assert_eq!(numbers(&joined.unwrap()), [1.0, 2.0, 3.0, 4.0]);
}

#[test]
fn the_error_lists_every_tensor_that_does_not_fit() {
    let loaded = io::load_with(PYTORCH, &model(), |name, _, file| match name {
        "head.weight" => file.read("linear.weight"),
        "head.bias" => file.read("model.linear.bias"),
        "norm.weight" => Ok(Tensor::concat([file.read("linear.weight")?, file.read("linear.bias")?], 0)),
        "norm.bias" => Ok(file.read("layer_norm.bias")?.cast(DType::I8)),
        _ => file.read("inv_freq"),
    });
    let error = loaded.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Data);
    for fault in [
        "pytorch.safetensors: its tensors do not make the group",
        "`head.weight`, from `linear.weight`: it is f32[3, 6], not f32[6, 3]; its transpose would fit",
        "`head.bias`: the file has no `model.linear.bias`, but has `linear.bias`",
        "`norm.weight`, from `linear.weight` and `linear.bias`: concat: ",
        "`norm.bias`, from `layer_norm.bias`: it is i8[6], not f32[6]",
        "`rotary.frequencies`: the file has no `inv_freq`",
    ] {
        assert!(error.to_string().contains(fault), "{error}");
    }
}

#[test]
fn layers_from_tensors_agree_with_pytorch() {
    assert_as_recorded(|values| {
        let x = &values["input.x"];
        let weight = |layer: &str| values[&format!("{layer}.weight")].clone();
        let bias = |layer: &str| values[&format!("{layer}.bias")].clone();
        let options = ConvOptions::new().stride(2).padding(1).groups(2);
        let conv = |layer| (weight(layer), Some(bias(layer)));
        let (kernel, shift) = conv("conv");
        let last = options.clone().channels_last(true);
        let channels_last = Conv::from_tensors(kernel.permute_dims([2, 3, 1, 0]), shift.clone(), last);
        let plain = Conv::from_tensors(kernel, shift, options.clone());
        let (kernel, shift) = conv("conv_transpose");
        let [mean, variance] = ["mean", "var"].map(|name| values[&format!("batch_norm.running_{name}")].clone());
        let batch_norm = BatchNorm::from_tensors(weight("batch_norm"), bias("batch_norm"), mean, variance, 1e-5);
        vec![
            ("conv.y", plain.forward(x)),
            ("conv.y", channels_last.forward(&x.moveaxis(1, -1)).moveaxis(-1, 1)),
            ("conv_transpose.y", Conv::transposed_from_tensors(kernel, shift, options).forward(x)),
            ("layer_norm.y", LayerNorm::from_tensors(weight("layer_norm"), bias("layer_norm"), 1e-5).forward(x)),
            ("rms_norm.y", RmsNorm::from_tensors(weight("rms_norm"), 1e-5).forward(x)),
            ("group_norm.y", GroupNorm::from_tensors(2, weight("group_norm"), bias("group_norm"), 1e-5).forward(x)),
            ("batch_norm.evaluated", batch_norm.eval(x)),
        ]
    });
}

#[test]
fn layers_refuse_tensors_that_do_not_suit_each_other() {
    let ones = |shape: &[usize]| Tensor::ones(shape, DType::F32);
    let four = || ones(&[4]);
    let groups = |count| ConvOptions::new().groups(count);
    assert_refused(|| Conv::from_tensors(ones(&[4, 2]), None, groups(1)), "one to three of space, not f32[4, 2]");
    assert_refused(|| Conv::from_tensors(ones(&[4, 2, 3]), None, groups(3)), "3 groups must divide the 4 channels");
    assert_refused(|| Conv::from_tensors(ones(&[6, 4, 3]), Some(four()), groups(1)), "a bias of f32[6], not f32[4]");
    assert_refused(|| Conv::transposed_from_tensors(ones(&[4, 3, 3]), Some(four()), groups(2)), "a bias of f32[6]");
    assert_refused(|| LayerNorm::from_tensors(four(), ones(&[1]), 1e-5), "LayerNorm: the bias must be f32[4]");
    assert_refused(|| LayerNorm::from_tensors(four(), four().cast(DType::F16), 1e-5), "not f16[4]");
    assert_refused(|| RmsNorm::from_tensors(ones(&[1, 4]), 1e-5), "RmsNorm: the weight must be a float vector");
    assert_refused(|| RmsNorm::from_tensors(four(), -1.0), "eps must be finite and at least 0, not -1");
    assert_refused(|| GroupNorm::from_tensors(3, four(), four(), 1e-5), "3 groups must divide the 4 channels");
    assert_refused(|| BatchNorm::from_tensors(four(), four(), four(), ones(&[3]), 1e-5), "the running variance");
}
