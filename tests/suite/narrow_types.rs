//! 16-bit floats are computed in `F32`, and narrow integers are totalled in 64 bits.

use tracewright::nn::{self, BatchNorm, GruCell, LayerNorm, Linear, LstmCell};
use tracewright::optim::{Adam, Sgd};
use tracewright::prelude::*;

use crate::compare::{assert_all_close, numbers, plain_and_optimised};
use crate::modes::{assert_at_every_size, vector};
use crate::support::message;

const HALVES: [DType; 2] = [DType::F16, DType::BF16];

/// Half a unit in the last place of `BF16`.
const ROUNDING: f64 = 1.0 / 256.0;

#[test]
fn a_scalar_keeps_its_precision_until_the_result_is_rounded() {
    plain_and_optimised(|| {
        let inputs = [10000., 1. / 1024., 0.].map(|x| vector([x]).cast(DType::F16));
        let scaled = |x: &[Tensor]| {
            let (large, small, zero) = (&x[0], &x[1], &x[2]);
            vec![
                large * 1e-8,
                large / 1e8,
                small * 1e6,
                1e-8 / small,
                70000.0 - large,
                large.clip(-1e9, 1e9),
                large.floor_divide(1e9) + large.remainder(1e9),
                zero.lt(1e-8) & large.lt(10001) & large.lt(1e9) & zero.ne(1e-8),
                grad(|x| (x * 1e-8).sum(..) * 1e4, large),
            ]
        };
        let expected = [1e-4, 1e-4, 976.5625, 1.024e-5, 60000., 10000., 10000., 1., 1e-4];
        assert_at_every_size(&inputs, scaled, &Vec::from_iter(expected.chunks(1)), ROUNDING);
        let base = [vector([2f32.powi(100)]).cast(DType::BF16)];
        assert_at_every_size(&base, |x| vec![x[0].pow(0.3)], &[&[2f64.powi(30)]], ROUNDING);
    });
}

#[test]
fn a_scalar_argument_keeps_its_precision_when_it_changes() {
    let scale = jit(|(x, factor): (Tensor, f32)| x * factor);
    for factor in [0.5, 1e-8, 2e-8, 3e-8] {
        let scaled = scale.call((Tensor::full([], 10000, DType::F16), factor));
        assert_eq!(scaled.dtype(), DType::F16);
        assert_eq!(numbers(&scaled), numbers(&Tensor::from(10000. * factor).cast(DType::F16)));
    }
}

#[test]
fn long_sums_do_not_stall() {
    plain_and_optimised(|| {
        for dtype in HALVES {
            let totals = |x: &[Tensor]| {
                let (ones, image) = (&x[0], x[0].reshape([1, 1, -1]));
                vec![
                    ones.sum(..),
                    ones.cumsum(0).i(-1),
                    ones.matmul(ones),
                    ones.expand_dims(0).matmul(Tensor::stack([ones, ones], 1)),
                    image.conv(&image, &ConvOptions::new()),
                    image.avg_pool(&PoolOptions::new(8192)) * 8192,
                    grad(|scale| (ones * scale).sum(..), &ones.i(0)),
                    Tensor::arange(8193, ones.dtype()).i(-1),
                ]
            };
            assert_at_every_size(&[Tensor::ones([8192], dtype)], totals, &[&[8192.][..]; 8], 0.0);
        }
    });
}

#[test]
fn steps_on_the_way_to_a_result_do_not_overflow() {
    plain_and_optimised(|| {
        let inputs = [300., 1. / 1024.].map(|x| Tensor::full([256], x, DType::F16));
        let results = |x: &[Tensor]| {
            let (large, small) = (&x[0], &x[1]);
            vec![
                Tensor::einsum("i,j->", [large, small]),
                Tensor::einsum("i,i,j->j", [large, large, small]),
                grad(|x| x.asinh().sum(..), large),
                grad(|y| y.atan2(large).sum(..), large),
                grad(|x| (large / x).sum(..) * 1e-4, &(small * 32)),
                nn::huber_loss(large, &large.zeros_like(), 400.0),
            ]
        };
        let expected = [19200., 22500., 1. / 300., 1. / 600., -30.72, 45000.];
        assert_at_every_size(&inputs, results, &Vec::from_iter(expected.chunks(1)), ROUNDING);
        let ties = [Tensor::ones([1 << 17], DType::F16)];
        assert_at_every_size(&ties, |x| vec![grad(|x| x.max(..), &x[0]).sum(..)], &[&[1.]], 0.0);
    });
}

#[test]
fn attention_does_not_round_its_scores() {
    plain_and_optimised(|| {
        let attend = |x: &[Tensor]| {
            let causal = nn::causal_mask(4);
            vec![nn::attention(&x[0], &x[0], &x[0], None), nn::attention(&x[0], &x[0], &x[0], Some(&causal))]
        };
        assert_at_every_size(&[Tensor::full([4, 64], 100, DType::F16)], attend, &[&[100.], &[100.]], 0.0);
    });
}

#[test]
fn layers_and_losses_round_once() {
    type Layers = (LayerNorm, BatchNorm, GruCell, LstmCell);
    let run = |(norm, batch_norm, gru, lstm): &Layers, x: &Tensor| {
        let (h, c) = lstm.forward(x, &(x.clone(), x.clone()));
        let chances = x.gt(0).cast(x.dtype()) * 0.125;
        let losses = [nn::cross_entropy(x, &chances), nn::binary_cross_entropy(x, &chances)];
        [
            vec![norm.forward(x), batch_norm.eval(x), gru.forward(x, x), h, c, nn::attention(x, x, x, None)],
            losses.to_vec(),
        ]
        .concat()
    };
    let [a, b, c] = Key::new(0).split();
    let layers = (LayerNorm::new(8), BatchNorm::new(8), GruCell::new(&a, 8, 8), LstmCell::new(&b, 8, 8));
    for dtype in HALVES {
        let (narrow, x) = (layers.map_tensors(|w| w + 0.3).cast_weights(dtype), c.normal([5, 8], dtype) * 3);
        let wide = run(&narrow.cast_weights(DType::F32), &x.cast(DType::F32));
        for (index, (found, wide)) in run(&narrow, &x).iter().zip(wide).enumerate() {
            assert_eq!((found.dtype(), numbers(found)), (dtype, numbers(&wide.cast(dtype))), "result {index}");
        }
    }
}

#[test]
fn solves_and_differences_round_once() {
    let [a, b] = Key::new(1).split();
    for dtype in HALVES {
        let narrow = (a.normal([6, 6], dtype), b.normal([6], dtype));
        let run = |(matrix, vector): &(Tensor, Tensor)| [matrix.solve(vector), vector.diff(3, 0)];
        let wide = run(&narrow.cast_weights(DType::F32)).cast_weights(dtype);
        assert_all_close("rounded once", &run(&narrow), &wide, 0.0);
    }
}

#[test]
fn casting_weights_spares_integers_statistics_and_optimizer_state() {
    let norm = BatchNorm::new(2);
    let group = (Adam::new(&norm), norm, Tensor::from([1001]), Key::new(7));
    let (mut adam, mut norm, ids, key) = group.cast_weights(DType::BF16);
    let dtypes = Vec::from_iter(norm.tensors().iter().map(Tensor::dtype));
    assert_eq!(dtypes, [DType::BF16, DType::BF16, DType::F32, DType::F32]);
    assert_eq!((ids.item::<i32>().unwrap(), key.tensor().item::<u64>().unwrap()), (1001, 7));

    let grads = norm.map_tensors(Tensor::ones_like);
    (0..125).for_each(|_| adam.step(&mut norm, &grads, 1e-3));
    assert_eq!(numbers(&norm.weight), [0.875; 2]);
    assert_eq!(norm.cast_weights(DType::F64).eval(&Tensor::ones([1, 2], DType::F64)).dtype(), DType::F64);
    assert!(message(|| norm.cast_weights(DType::I8)).contains("cast_weights: needs a float dtype, not i8"));
}

/// Checks that 125 steps take weights of 1 to 0.875, eagerly, lazily and from one trace.
fn assert_steps_add_up<O: TensorGroup>(new: fn(&Tensor) -> O, step: fn(&mut O, &mut Tensor)) {
    let step = move |(mut optimizer, mut weights): (O, Tensor)| {
        step(&mut optimizer, &mut weights);
        (optimizer, weights)
    };
    for (dtype, size) in [(DType::BF16, 1), (DType::BF16, 2000), (DType::F16, 3)] {
        let (weights, compiled) = (Tensor::ones([size], dtype), jit(step));
        let lazily = |run| {
            let run = lazy(|| step(run));
            barrier().unwrap();
            run
        };
        let modes: [&dyn Fn(_) -> _; 3] = [&step, &lazily, &|run| compiled.call(run)];
        for mode in modes {
            let (_, trained) = (0..125).fold((new(&weights), weights.clone()), |run, _| mode(run));
            assert_eq!((trained.dtype(), numbers(&trained)), (dtype, vec![0.875; size]));
        }
        assert_eq!(compiled.stats().traces, 1);
    }
}

#[test]
fn small_steps_add_up() {
    plain_and_optimised(|| {
        assert_steps_add_up(Adam::new, |adam, w| adam.step(w, &w.ones_like(), 1e-3));
        assert_steps_add_up(|w| Sgd::new(w, 0.0), |sgd, w| sgd.step(w, &w.ones_like(), 1e-3));
        // (1 - 1.0677e-3)^125 is 0.875.
        assert_steps_add_up(|w| Adam::adamw(w, 1.0677), |adam, w| adam.step(w, &w.zeros_like(), 1e-3));
    });
}

#[test]
fn a_replaced_weight_inherits_no_residual() {
    let mut layer = Linear { weight: Tensor::ones([1, 2], DType::BF16), bias: None };
    let (mut sgd, ones) = (Sgd::new(&layer, 0.0), layer.clone());
    sgd.step(&mut layer, &ones, 1e-3);
    layer.weight = layer.weight.zeros_like();
    sgd.step(&mut layer, &ones.map_tensors(Tensor::zeros_like), 1e-3);
    assert_eq!(numbers(&layer.weight), [0.0; 2]);
}

#[test]
fn totals_of_narrow_integers_widen() {
    use DType::*;
    fn totals(x: &[Tensor]) -> Vec<Tensor> {
        let (many, few) = (&x[0], x[0].i(..4));
        vec![many.sum(..), many.cumsum(0).i(-1), few.prod(..), few.cumprod(0).i(-1), few.diag().trace()]
    }
    plain_and_optimised(|| {
        for (dtype, total) in [(U8, U64), (U16, U64), (I8, I64), (I16, I64), (I32, I32)] {
            let x = [Tensor::full([5000], 100, dtype)];
            assert!(totals(&x).iter().all(|result| result.dtype() == total));
            assert_at_every_size(&x, totals, &[&[5e5], &[5e5], &[1e8], &[1e8], &[400.]], 0.0);
            assert_eq!(Tensor::einsum("i,j->j", [&x[0], &x[0].i(..2)]).dtype(), dtype);
        }
    });
}

#[test]
fn a_product_reads_a_widened_weight_as_it_is_stored() {
    let whole_numbers = |seed: u64, shape: &[usize]| Key::new(seed).randint(0, 4, shape, DType::I32);
    let products: [fn(&Tensor, &Tensor) -> Tensor; 4] = [
        |x, w| x.matmul(w.cast(x.dtype())),
        |x, w| x.matmul(w.cast(x.dtype()).transpose()) + 1.0,
        |x, w| x.i((.., 8..)).matmul(w.transpose().cast(x.dtype()).i((8.., ..100))),
        |x, w| w.cast(x.dtype()).matmul(x.i(0)),
    ];
    let pairs =
        [(DType::F32, DType::BF16), (DType::F32, DType::F16), (DType::F32, DType::U8), (DType::BF16, DType::I8)];
    for ((wide, narrow), rows) in pairs.into_iter().zip([1, 300, 5, 1]) {
        let args = (whole_numbers(0, &[rows, 320]).cast(wide), whole_numbers(1, &[320, 320]).cast(narrow));
        for product in products {
            let traced = jit(move |(x, w): (Tensor, Tensor)| product(&x, &w));
            assert!(traced.call(args.clone()).eq(product(&args.0, &args.1)).all(..).item::<bool>().unwrap());
            let temporary = traced.lower(&args).unwrap().temporary_bytes().unwrap();
            assert!(temporary < 320 * 100, "{wide} by {narrow}: {temporary} bytes");
        }
    }
}

#[test]
fn weights_are_not_stored_wide_in_a_program_that_xla_runs_a_part_of() {
    let weights = vec![Tensor::ones([256, 256], DType::BF16); 3];
    let forward = jit(|(x, weights): (Tensor, Vec<Tensor>)| {
        weights.iter().fold(x, |x, weight| {
            let x = tracewright::debug::host_call(|x: Tensor| x, &x, &x);
            x.matmul(weight.cast(DType::F32))
        })
    });
    let bytes = forward.lower(&(Tensor::ones([1, 256], DType::F32), weights)).unwrap().temporary_bytes().unwrap();
    assert!(bytes < 256 * 256 * 4, "{bytes}");
}
