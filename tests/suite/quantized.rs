//! Layers with 8- and 4-bit weights.

use tracewright::nn::{Embedding, Linear, Quantization, QuantizedLinear};
use tracewright::optim::Adam;
use tracewright::prelude::*;

use crate::compare::{assert_all_close, numbers, plain_and_optimised};
use crate::support::{message, value};

fn layer(inputs: usize, outputs: usize) -> Linear {
    Linear {
        weight: Key::new(0).normal([inputs, outputs], DType::F32),
        bias: Some(Key::new(1).normal([outputs], DType::F32)),
    }
}

#[test]
fn weights_are_off_by_what_their_width_implies() {
    for inputs in [1, 20, 64, 100, 256] {
        let float = layer(inputs, 50);
        for (quantization, most) in
            [(Quantization::int8(), 0.007), (Quantization::int4(), 0.1), (Quantization::int4().group(128), 0.12)]
        {
            let error = float.quantize(quantization).dequantize().weight - &float.weight;
            assert!(value(&error.norm(..)) < most * value(&float.weight.norm(..)), "{inputs} inputs, {quantization:?}");
        }
    }
    let zeros = Linear { weight: Tensor::zeros([40, 2], DType::F32), bias: None };
    assert_eq!(numbers(&zeros.quantize(Quantization::int4()).dequantize().weight), [0.0; 80]);
}

#[test]
fn the_stored_codes_are_as_documented() {
    let weights = (Tensor::arange(32, DType::F32).floor_divide(2) - 8) * 0.25;
    let stored = Embedding { weight: weights.expand_dims(0) }.quantize(Quantization::int4()).named_tensors();
    let [(codes_name, codes), (scales_name, scales)] = &stored[..] else { panic!("{stored:?}") };
    assert_eq!([codes_name, scales_name], ["weight.codes", "weight.scales"]);
    assert_eq!(codes.to_vec::<u8>().unwrap(), Vec::from_iter((0..16).map(|j| j / 2 + 16 * (8 + j / 2))));
    assert_eq!(scales.to_vec::<f32>().unwrap(), [0.25]);
}

#[test]
fn results_and_input_gradients_are_those_of_the_dequantised_layer() {
    plain_and_optimised(|| {
        for quantization in [Quantization::int8(), Quantization::int4()] {
            let small = layer(100, 37).quantize(quantization);
            for shape in [&[100][..], &[0, 100], &[2, 3, 100], &[70, 100]] {
                let x = Key::new(2).normal(shape, DType::F32) * 0.1;
                let both = |f: &dyn Fn(&Tensor) -> Tensor, x: &Tensor| [f(x), grad(|x: &Tensor| f(x).sin().sum(..), x)];
                let expected = both(&|x| small.dequantize().forward(x), &x);
                let quantized = move |(layer, x): (QuantizedLinear, Tensor)| both(&|x| layer.forward(x), &x);
                assert_all_close("eager", &quantized((small.clone(), x.clone())), &expected, 1e-4);
                assert_all_close("traced", &jit(quantized).call((small.clone(), x)), &expected, 1e-4);
            }
            for (dtype, tolerance) in [(DType::BF16, 1e-2), (DType::F64, 1e-5)] {
                let x = Key::new(2).normal([3, 100], dtype);
                let expected = small.dequantize().forward(&x.cast(DType::F32)).cast(dtype);
                assert_all_close(&dtype.to_string(), &[small.forward(&x)], &[expected], tolerance);
            }
        }
    });
}

#[test]
fn a_table_gives_the_rows_that_it_scores_against() {
    plain_and_optimised(|| {
        for quantization in [Quantization::int8(), Quantization::int4()] {
            let float = Embedding::new(&Key::new(0), 90, 70);
            let table = float.quantize(quantization);
            let columns = table.logits(&Tensor::eye(70, DType::F32));
            assert_all_close("the weights", &[columns.transpose()], std::slice::from_ref(&float.weight), 0.06);
            let ids = Tensor::from([[3, 89], [0, 3]]);
            let expected = columns.transpose().i(&ids);
            assert!(message(|| table.forward(&Tensor::from([90]))).contains("id 90 is out of range"));
            let eager = table.forward(&ids);
            let traced = jit(move |ids: Tensor| table.forward(&ids)).call(ids);
            assert_all_close("the rows", &[eager, traced], &[expected.clone(), expected], 1e-7);
        }
    });
}

#[derive(Clone, TensorGroup)]
struct Adapted {
    down: Tensor,
    up: Tensor,
    frozen: QuantizedLinear,
}

#[test]
fn an_adapter_trains_through_a_quantised_layer_and_saves_with_it() {
    #[trace]
    fn step(model: &mut Adapted, adam: &mut Adam<Adapted>, x: &Tensor, y: &Tensor) -> Tensor {
        let loss = |model: &Adapted| {
            (model.frozen.forward(&(x + x.matmul(&model.down).matmul(&model.up))) - y).square().mean(..)
        };
        let (loss, gradients) = value_and_grad(loss, &*model);
        adam.step(model, &gradients, 0.02);
        loss
    }
    let frozen = layer(32, 8).without_bias().quantize(Quantization::int4());
    let x = Key::new(2).normal([64, 32], DType::F32);
    let y = frozen.forward(&(&x + x.i((.., ..1))));
    let start =
        Adapted { down: Key::new(3).normal([32, 2], DType::F32) * 0.1, up: Tensor::zeros([2, 32], DType::F32), frozen };
    let mut model = start.clone();
    let mut adam = Adam::new(&model);
    let losses = Vec::from_iter((0..150).map(|_| value(&step(&mut model, &mut adam, &x, &y))));
    assert!(losses[149] < 0.02 * losses[0], "{losses:?}");
    assert_all_close("the frozen layer", &model.frozen.tensors(), &start.frozen.tensors(), 0.0);

    #[cfg(feature = "safetensors")]
    {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("adapted.safetensors");
        tracewright::io::save(&path, &model).unwrap();
        let blank =
            Adapted { frozen: Linear::new(&Key::new(9), 32, 8).without_bias().quantize(Quantization::int4()), ..start };
        assert_all_close(
            "loaded",
            &tracewright::io::load_like(&path, &blank).unwrap().tensors(),
            &model.tensors(),
            0.0,
        );
    }
}

#[test]
fn bad_groups_and_inputs_are_refused() {
    assert!(message(|| Quantization::int8().group(48)).contains("a multiple of 32, not 48"));
    let small = layer(40, 3).quantize(Quantization::int8());
    assert!(message(|| small.forward(&Tensor::zeros([2, 64], DType::F32))).contains("must have size 40"));
    assert!(message(|| small.forward(&Tensor::zeros([2, 40], DType::I32))).contains("must be floats"));
}
