//! Layers, losses and initialisers.

use std::collections::BTreeMap;

use tracewright::nn::{self, init, *};
use tracewright::prelude::*;

use crate::pytorch::{assert_as_recorded, assert_near, assert_refused, recorded};

type Values = BTreeMap<String, Tensor>;

fn linear(values: &Values, weight: &str, bias: &str) -> Linear {
    Linear { weight: values[weight].swapaxes(0, 1), bias: Some(values[bias].clone()) }
}

/// `layer` with the recorded weight and bias of `name`, which must have the shapes that it starts with.
fn with_recorded<L: TensorGroup>(layer: L, name: &str, values: &Values) -> L {
    let replaced = layer.named_tensors().into_iter().map(|(path, tensor)| match &*path {
        "weight" | "bias" => values[&format!("{name}.{path}")].clone(),
        _ => tensor,
    });
    layer.zip_map(&layer.with_tensors(replaced), |fresh, recorded| {
        assert_eq!(fresh.shape(), recorded.shape(), "{name}");
        recorded.clone()
    })
}

fn attention_layer(values: &Values) -> MultiHeadAttention {
    let qkv = linear(values, "attention.in_proj_weight", "attention.in_proj_bias");
    MultiHeadAttention::from_layers(qkv, linear(values, "attention.out_proj.weight", "attention.out_proj.bias"), 2)
}

fn strided_groups() -> ConvOptions {
    ConvOptions::new().stride(2).padding(1).groups(2)
}

#[test]
fn layers_agree_with_pytorch() {
    assert_as_recorded(|values| {
        let (x, key) = (&values["input.x"], Key::new(0));
        let conv = with_recorded(Conv::new(&key, 4, 6, [3, 2], strided_groups()), "conv", values);
        let transposed =
            with_recorded(Conv::transposed(&key, 4, 6, [3, 2], strided_groups()), "conv_transpose", values);
        let mut batch_norm = with_recorded(BatchNorm::new(4), "batch_norm", values);
        vec![
            ("linear.y", linear(values, "linear.weight", "linear.bias").forward(x)),
            ("conv.y", conv.forward(x)),
            ("conv_transpose.y", transposed.forward(x)),
            ("layer_norm.y", with_recorded(LayerNorm::new(6), "layer_norm", values).forward(x)),
            ("rms_norm.y", with_recorded(RmsNorm::new(6), "rms_norm", values).forward(x)),
            ("group_norm.y", with_recorded(GroupNorm::new(2, 4), "group_norm", values).forward(x)),
            ("batch_norm.y", batch_norm.train(x)),
            ("batch_norm.evaluated", batch_norm.eval(x)),
            ("batch_norm.running_mean", batch_norm.running_mean),
            ("batch_norm.running_var", batch_norm.running_var),
        ]
    });
}

#[test]
fn channels_last_gives_the_same_values() {
    assert_as_recorded(|values| {
        let (x, key) = (values["input.x"].permute_dims([0, 2, 3, 1]), Key::new(0));
        let options = strided_groups().channels_last(true);
        let mut values = values.clone();
        for name in ["conv.weight", "conv_transpose.weight"] {
            values.insert(name.into(), values[name].permute_dims([2, 3, 1, 0]));
        }
        let conv = with_recorded(Conv::new(&key, 4, 6, [3, 2], options.clone()), "conv", &values);
        let transposed = with_recorded(Conv::transposed(&key, 4, 6, [3, 2], options), "conv_transpose", &values);
        let outputs = [
            ("conv.y", conv.forward(&x)),
            ("conv_transpose.y", transposed.forward(&x)),
            (
                "group_norm.y",
                with_recorded(GroupNorm::new(2, 4).channels_last(true), "group_norm", &values).forward(&x),
            ),
            ("batch_norm.y", with_recorded(BatchNorm::new(4).channels_last(true), "batch_norm", &values).train(&x)),
        ];
        outputs.map(|(name, y)| (name, y.permute_dims([0, 3, 1, 2]))).into()
    });
}

#[test]
fn attention_agrees_with_pytorch() {
    assert_as_recorded(|values| {
        let (layer, x, memory) = (attention_layer(values), &values["sequence.x"], &values["sequence.memory"]);
        let kept = values["sequence.kept"].reshape([2, 1, 1, 3]);
        vec![
            ("attention.full", layer.forward(x, None)),
            ("attention.full", Tensor::stack(&[layer.forward(&x.i(0), None), layer.forward(&x.i(1), None)], 0)),
            ("attention.causal", layer.forward(x, Some(&causal_mask(5)))),
            ("attention.cross", layer.cross(x, memory, Some(&kept))),
            ("attention.cross", layer.cross(x, memory, Some(&kept.select(0.0, f64::NEG_INFINITY)))),
        ]
    });
}

#[test]
fn decoding_in_pieces_is_causal_attention() {
    assert_as_recorded(|values| {
        let (layer, x) = (attention_layer(values), &values["sequence.x"]);
        let mut cache = layer.cache(2, 7);
        let pieces = [0..3, 3..4, 4..5].map(|times| layer.decode(&x.i((.., times)), &mut cache, None));
        vec![("attention.causal", Tensor::concat(&pieces, 1))]
    });
}

#[test]
fn a_mask_hides_padding_in_the_cache() {
    let key = Key::new(1);
    let (layer, x) = (MultiHeadAttention::new(&key, 4, 2), key.normal([1, 3, 4], DType::F32));
    let unpadded = layer.forward(&x.i((.., 1..)), Some(&causal_mask(2)));
    for mask in [Tensor::from([false, true, true]), Tensor::from([-1e9f32, 0.0, 0.0])] {
        let y = layer.decode(&x, &mut layer.cache(1, 3), Some(&mask));
        assert!(y.to_vec::<f32>().unwrap().iter().all(|value| value.is_finite()));
        assert_near("after padding", &y.i((.., 1..)), &unpadded, 1e-5);
    }
}

#[test]
fn decoding_steps_share_one_program_until_the_cache_overflows() {
    let layer = MultiHeadAttention::new(&Key::new(0), 4, 2);
    let mut cache = layer.cache(1, 3);
    let step = jit(move |(mut cache, x): (KvCache, Tensor)| (layer.decode(&x, &mut cache, None), cache));
    for position in 0..3 {
        let y;
        (y, cache) = step.call((cache, Tensor::ones([1, 1, 4], DType::F32)));
        assert!(y.to_vec::<f32>().unwrap().iter().all(|value| value.is_finite()), "{position}: {y}");
    }
    assert!(step.try_call((cache, Tensor::ones([1, 1, 4], DType::F32))).is_err());
    assert_eq!(step.stats().traces, 1);
}

#[test]
fn a_decoding_step_writes_into_its_cache_without_a_copy() {
    let layer = MultiHeadAttention::new(&Key::new(0), 128, 2);
    let arguments = (layer.cache(1, 1024), Tensor::ones([1, 1, 128], DType::F32));
    let step = jit(move |(mut cache, x): (KvCache, Tensor)| (layer.decode(&x, &mut cache, None), cache));
    let lowered = step.lower(&arguments).unwrap();
    assert!(lowered.temporary_bytes().unwrap() < 1024 * 128 * 4);
    let hlo = lowered.optimized_hlo().unwrap();
    assert!(hlo.matches("may-alias").count() >= 2, "{hlo}");
    assert!(!hlo.lines().any(|line| line.contains("= f32[1,2,1024,64]") && line.contains(" copy(")), "{hlo}");
}

#[test]
fn recurrent_cells_agree_with_pytorch() {
    assert_as_recorded(|values| {
        let part = |cell, side| linear(values, &format!("{cell}.weight_{side}_l0"), &format!("{cell}.bias_{side}_l0"));
        let gru = GruCell { input: part("gru", "ih"), hidden: part("gru", "hh") };
        let lstm = LstmCell { input: part("lstm", "ih"), hidden: part("lstm", "hh") };
        let shapes = |tensors: Vec<Tensor>| Vec::from_iter(tensors.iter().map(|tensor| tensor.shape().to_vec()));
        assert_eq!(shapes(GruCell::new(&Key::new(0), 6, 4).tensors()), shapes(gru.tensors()));
        assert_eq!(shapes(LstmCell::new(&Key::new(0), 6, 4).tensors()), shapes(lstm.tensors()));

        let zero = Tensor::zeros([2, 4], DType::F32);
        let step = |(h, state): (Tensor, (Tensor, Tensor)), x: &Tensor| {
            let (h, state) = (gru.forward(x, &h), lstm.forward(x, &state));
            ((h.clone(), state.clone()), (h, state.0))
        };
        let (_, (by_gru, by_lstm)) =
            scan(step, (zero.clone(), (zero.clone(), zero)), &values["sequence.x"].swapaxes(0, 1));
        vec![("gru.y", by_gru.swapaxes(0, 1)), ("lstm.y", by_lstm.swapaxes(0, 1))]
    });
}

#[test]
fn losses_agree_with_pytorch() {
    assert_as_recorded(|values| {
        let (scores, targets) = (&values["loss.scores"], &values["loss.targets"]);
        vec![
            ("loss.labelled", cross_entropy(scores, &values["loss.labels"])),
            ("loss.soft", cross_entropy(scores, targets)),
            ("loss.binary", binary_cross_entropy(scores, targets)),
            ("loss.squared", squared_error(scores, targets)),
            ("loss.absolute", absolute_error(scores, targets)),
            ("loss.huber", huber_loss(scores, targets, 0.7)),
        ]
    });
}

#[test]
fn cross_entropy_copes_with_padding_and_impossible_classes() {
    let logits = Tensor::from([0.0, 0.0, f32::NEG_INFINITY]);
    let slope = |targets: Tensor| grad(|logits| cross_entropy(logits, &targets), &logits).to_vec::<f32>().unwrap();
    assert_eq!(slope(Tensor::from(1u8)), [0.5, -0.5, 0.0]);
    assert_eq!(slope(Tensor::from([0f32, 1.0, 0.0])), [0.5, -0.5, 0.0]);
    assert_eq!(slope(Tensor::from(-1)), [0.0; 3]);
    assert_eq!(cross_entropy(&logits, &Tensor::from([0f32, 1.0, 0.0])).item::<f32>().unwrap(), 2f32.ln());
    assert!(catch(|| cross_entropy(&logits, &Tensor::from(3))).is_err());
}

#[test]
fn binary_cross_entropy_has_the_right_gradient_at_zero() {
    let targets = Tensor::from([0f32, 1.0]);
    let slope = grad(|logits| binary_cross_entropy(logits, &targets).sum(..), &targets.zeros_like());
    assert_eq!(slope.to_vec::<f32>().unwrap(), [0.5, -0.5]);
}

#[test]
fn an_embedding_sums_the_gradients_of_repeated_ids() {
    let table = Embedding::new(&Key::new(0), 3, 2);
    let ids = Tensor::from([2, 0, 2]);
    assert_near("rows", &table.forward(&ids).i(0), &table.weight.i(2), 0.0);
    assert_near("logits", &table.logits(&table.weight.i(1)), &(&table.weight * table.weight.i(1)).sum(1), 1e-6);
    assert_eq!(
        grad(|table| table.forward(&ids).sum(..), &table).weight.to_vec::<f32>().unwrap(),
        [1., 1., 0., 0., 2., 2.]
    );
}

#[test]
fn norms_of_half_floats_do_not_overflow() {
    let x = recorded("input.x") * 300.0;
    let mut layers = (RmsNorm::new(6), LayerNorm::new(6), GroupNorm::new(2, 4), BatchNorm::new(4));
    let mut halves = layers.map_tensors(|tensor| tensor.cast(DType::F16));
    let apply = |(a, b, c, d): &mut (RmsNorm, LayerNorm, GroupNorm, BatchNorm), x: &Tensor| {
        Tensor::stack(&[a.forward(x), b.forward(x), c.forward(x), d.train(x)], 0)
    };
    let half = apply(&mut halves, &x.cast(DType::F16));
    assert_eq!(half.dtype(), DType::F16);
    assert_near("f16", &half, &apply(&mut layers, &x), 1e-2);
}

#[test]
fn dropout_zeroes_its_share_and_keeps_the_mean() {
    let (x, key) = (Tensor::ones([10_000], DType::F32), Key::new(0));
    let values = dropout(&x, 0.75, &key).to_vec::<f32>().unwrap();
    assert!(values.iter().all(|value| [0.0, 4.0].contains(value)));
    assert!((values.iter().sum::<f32>() / 1e4 - 1.0).abs() < 0.06);
    assert_near("no dropout", &dropout(&x, 0.0, &key), &x, 0.0);
    assert_near("all dropped", &dropout(&x, 1.0, &key), &x.zeros_like(), 0.0);
}

#[test]
fn initialisers_have_their_variances() {
    let (key, shape) = (Key::new(0), [2, 50, 150]);
    let cases = [
        (init::glorot_uniform(&key, shape, DType::F32), 2.0 / 400.0),
        (init::he_normal(&key, shape, DType::F32), 2.0 / 100.0),
        (init::lecun_normal(&key, shape, DType::F32), 1.0 / 100.0),
        (Linear::new(&key, 100, 150).weight, 1.0 / 300.0),
        (Conv::new(&key, 50, 150, [2, 2], ConvOptions::new().groups(2)).weight, 1.0 / 300.0),
    ];
    for (weight, variance) in cases {
        assert!((weight.square().mean(..).item::<f32>().unwrap() / variance - 1.0).abs() < 0.05, "{variance}");
        assert!(weight.mean(..).item::<f32>().unwrap().abs() < 0.005);
    }
}

#[test]
fn orthogonal_matrices_are_orthonormal_along_their_shorter_side() {
    for shape in [[20, 20], [3, 20], [20, 3]] {
        let matrix = init::orthogonal(&Key::new(0), shape, DType::F64);
        assert_eq!(matrix.shape(), shape);
        let wide = if shape[0] > shape[1] { matrix.swapaxes(0, 1) } else { matrix };
        let index = Tensor::arange(wide.dim(0), DType::I32);
        assert_near("products", &wide.matmul(wide.swapaxes(0, 1)), &index.eq(index.expand_dims(1)), 1e-12);
    }
}

#[test]
fn misuse_names_the_layer_and_the_line() {
    let (key, x) = (Key::new(0), Tensor::zeros([1, 3], DType::F32));
    let layer = MultiHeadAttention::new(&key, 3, 1);
    assert_refused(|| Linear::new(&key, 4, 2).forward(&x), "Linear: the last axis of f32[1, 3] must have size 4");
    assert_refused(|| LayerNorm::new(3).forward(&x.cast(DType::F64)), "`cast`");
    assert_refused(|| LayerNorm::new(1).forward(&x), "must have size 1");
    assert_refused(|| Embedding::new(&key, 4, 2).forward(&x), "ids must be integers");
    assert_refused(|| Conv::new(&key, 3, 4, [1], ConvOptions::new().groups(2)), "2 groups must divide");
    assert_refused(|| GroupNorm::new(2, 4).forward(&x), "must be [batch, 4, ..]");
    assert_refused(|| BatchNorm::new(3).train(&x), "more than one value");
    assert_refused(|| MultiHeadAttention::new(&key, 4, 3), "3 heads must divide");
    assert_refused(|| layer.forward(&x, Some(&causal_mask(2))), "must broadcast to the scores");
    assert_refused(|| layer.decode(&x.expand_dims(0), &mut layer.cache(2, 4), None), "must be f32[2, 1, 1, 3]");
    assert_refused(|| layer.decode(&x.expand_dims(0), &mut layer.cache(1, 0), None), "capacity of 0");
    assert_refused(|| GruCell::new(&key, 3, 2).forward(&x, &x), "GruCell: the last axis");
    assert_refused(|| nn::squared_error(&x, &x.i(0)), "differ in shape");
    assert_refused(|| nn::cross_entropy(&x, &Tensor::from([0, 1, 2])), "integer labels");
    assert_refused(|| nn::dropout(&x, 1.5, &key), "from 0 to 1");
    assert_refused(|| init::he_normal(&key, [3], DType::F32), "[.., inputs, outputs]");
}
