//! Random keys: the generator's published vectors, agreement between modes, and the distributions.

use tracewright::prelude::*;
use tracewright::raw::{self, Binary};

const SAMPLES: usize = 20_000;

fn floats(x: &Tensor) -> Vec<f64> {
    x.cast(DType::F64).to_vec().unwrap()
}

/// Checks a mean against its expectation, to five standard errors.
#[track_caller]
fn assert_mean(samples: &Tensor, expected: f64) {
    let samples = samples.cast(DType::F64);
    let [mean, std] = [samples.mean(..), samples.std(..)].map(|x| x.item::<f64>().unwrap());
    assert!((mean - expected).abs() <= 5.0 * std / (samples.size() as f64).sqrt(), "{mean} is far from {expected}");
}

fn range(samples: &Tensor) -> (f64, f64) {
    (floats(&samples.min(..))[0], floats(&samples.max(..))[0])
}

/// The known answers of Threefry-2x32 with 20 rounds that Random123 publishes, with word 0 as the high half.
#[test]
fn the_generator_gives_the_published_vectors() {
    let keys = Tensor::from([0, u64::MAX, 0x1319_8a2e_0370_7344]);
    let counters = Tensor::from([0, u64::MAX, 0x243f_6a88_85a3_08d3]);
    let expected = [0x6b20_0159_99ba_4efe, 0x1cb9_96fc_bb00_2be7, 0xc492_3a9c_483d_f7a0];
    let encrypt = |(keys, counters): (Tensor, Tensor)| raw::binary(Binary::Threefry, &keys, &counters);
    for words in [encrypt((keys.clone(), counters.clone())), jit(encrypt).call((keys, counters))] {
        assert_eq!(words.to_vec::<u64>().unwrap(), expected);
    }
    assert_eq!(Key::new(0).bits([], DType::U64).item::<u64>().unwrap(), expected[0]);
}

#[test]
fn a_seed_gives_the_stream_that_jax_gives() {
    let key = Key::new(42);
    assert_eq!(key.bits([3], DType::U32).to_vec::<u32>().unwrap(), [2098992034, 2919706841, 2646866425]);
    assert_eq!(key.uniform([3], DType::F32).to_vec::<f32>().unwrap(), [0.48870957, 0.6797972, 0.6162715]);
    assert_eq!(key.split_n(2).tensor().to_vec::<u64>().unwrap(), [0x6d3e048f1022172d, 0x03d7b32dadd083f4]);
    let normal = key.normal([3], DType::F32).isclose(Tensor::from([-0.02830462f32, 0.46713185, 0.29570296]), 0.0, 1e-6);
    assert!(normal.all(..).item::<bool>().unwrap());
}

#[test]
fn every_mode_draws_the_same_bits() {
    fn draws(key: &Key) -> Vec<Tensor> {
        let ([a, b], shape) = (key.split(), [500]);
        let mut draws = vec![
            a.fold_in(7).bits(shape, DType::I8),
            a.uniform(shape, DType::F64),
            a.bernoulli(0.3, shape),
            a.randint(-5, 1 << 20, shape, DType::I32),
            a.categorical(&b.normal([50, 7], DType::F32), -1),
            a.permutation(500),
            b.exponential(shape, DType::F32),
            b.gumbel(shape, DType::F32),
        ];
        for dtype in [DType::F32, DType::F16, DType::BF16] {
            draws.extend([b.uniform(shape, dtype), b.uniform_in(-0.3, 0.7, shape, dtype)]);
            draws.extend([b.normal(shape, dtype), b.truncated_normal(-2, 1.5, shape, dtype)]);
        }
        draws
    }
    let keys = Key::new(3).split_n(2);
    let [_, key] = Key::new(3).split();
    let modes = [
        jit(|key: Key| draws(&key)).call(key.clone()),
        lazy(|| {
            let pending = draws(&key);
            barrier().unwrap();
            pending
        }),
        vmap(draws, &keys).map_tensors(|x| x.i(1)),
    ];
    for (mode, results) in modes.iter().enumerate() {
        for (draw, (got, want)) in results.iter().zip(draws(&key)).enumerate() {
            assert!(floats(got) == floats(&want), "draw {draw} differs in mode {mode}");
        }
    }
}

#[test]
fn derived_keys_are_distinct_and_a_new_key_does_not_retrace() {
    let key = Key::new(1);
    let folded = key.fold_in(Tensor::arange(100, DType::I32));
    assert_eq!(Tensor::concat([key.split_n(100).tensor(), folded.tensor()], 0).unique().size(), 200);

    let fold = jit(|(key, step): (Key, Tensor)| key.fold_in(step));
    for seed in 0..3 {
        let traced = fold.call((Key::new(seed), Tensor::from(-5)));
        assert_eq!(traced.tensor().item::<u64>().unwrap(), Key::new(seed).fold_in(-5).tensor().item::<u64>().unwrap());
    }
    assert_eq!(fold.stats().traces, 1);
}

#[test]
fn floats_follow_their_distributions() {
    let key = Key::new(5);
    for dtype in [DType::F32, DType::F64] {
        let normal = key.normal([SAMPLES], dtype);
        for (power, moment) in [(1, 0.0), (2, 1.0), (3, 0.0), (4, 3.0)] {
            assert_mean(&normal.pow(power), moment);
        }
        assert_mean(&key.uniform([SAMPLES], dtype).square(), 1.0 / 3.0);
        assert_mean(&key.uniform_in(-1, 4, [SAMPLES], dtype), 1.5);
        assert_mean(&key.truncated_normal(0, f64::INFINITY, [SAMPLES], dtype), (2.0 / std::f64::consts::PI).sqrt());
        assert_mean(&key.exponential([SAMPLES], dtype), 1.0);
        assert_mean(&key.gumbel([SAMPLES], dtype), 0.5772);
    }
}

#[test]
fn draws_of_16_bits_are_unbiased() {
    let (key, shape) = (Key::new(9), [1 << 20]);
    for dtype in [DType::BF16, DType::F16] {
        assert_mean(&key.uniform(shape, dtype), 0.5);
        assert_mean(&key.uniform_in(-1, 1, shape, dtype), 0.0);
        assert_mean(&key.uniform_in(-0.3, 0.7, shape, dtype), 0.2);
    }
}

#[test]
fn a_tiny_chance_is_not_rounded_up() {
    // The first uniform float of this key is 0, as one in 2^23 is.
    let key = Key::new(780_233);
    assert_eq!(floats(&key.uniform([], DType::F32)), [0.0]);
    let draw = |(key, p): (Key, Tensor)| {
        let chances = [p.clone(), p.cast(DType::BF16), p.cast(DType::F64), &p * 1e6];
        let mut draws = chances.map(|p| key.bernoulli(p, [])).to_vec();
        draws.extend([key.bernoulli(1e-12, []), key.bernoulli(1e-6, [])]);
        Tensor::stack(draws, 0)
    };
    let arguments = (key, Tensor::from(1e-12f32));
    for draws in [draw(arguments.clone()), jit(draw).call(arguments)] {
        assert_eq!(draws.to_vec::<bool>().unwrap(), [false, false, false, true, false, true]);
    }
}

#[test]
fn rounding_never_leaves_the_bounds() {
    let key = Key::new(6);
    assert_eq!(range(&key.uniform([SAMPLES], DType::BF16)).1, 255.0 / 256.0);
    // The neighbours of these bounds are 1, 1 + 1/128, 1 + 2/128 and 1 + 3/128.
    let inside = (129.0 / 128.0, 130.0 / 128.0);
    assert_eq!(range(&key.uniform_in(1.001, 1.022, [SAMPLES], DType::BF16)), inside);
    assert_eq!(range(&key.truncated_normal(1.001, 1.022, [SAMPLES], DType::BF16)), inside);
    assert_eq!(range(&key.uniform_in(128, 132, [SAMPLES], DType::BF16)), (128.0, 131.0));
    for (low, high) in [(-0.5, 0.25), (20.0, 21.0)] {
        let (least, most) = range(&key.truncated_normal(low, high, [SAMPLES], DType::F16));
        assert!(low <= least && most <= high);
    }
}

#[test]
fn integers_cover_their_range_evenly() {
    let key = Key::new(7);
    assert_eq!(range(&key.randint(0, 256, [SAMPLES], DType::U8)), (0.0, 255.0));
    assert_eq!(range(&key.randint(-128, 128, [SAMPLES], DType::I8)), (-128.0, 127.0));
    assert_mean(&key.randint(-1, 2, [SAMPLES], DType::I32).eq(1), 1.0 / 3.0);
    // A remainder of 64 random bits would fall in the first third of this range half of the time.
    assert_mean(&key.randint(0, 3u64 << 62, [SAMPLES], DType::U64).lt(1u64 << 62), 1.0 / 3.0);
    assert_mean(&key.randint(0, 1u128 << 64, [SAMPLES], DType::U64).lt(1u64 << 62), 0.25);
    let bounded = key.randint(Tensor::from([0, 10, 5]), Tensor::from([2, 13, -5]), [100, 3], DType::I32);
    assert_eq!((floats(&bounded.min(0)), floats(&bounded.max(0))), (vec![0., 10., 5.], vec![1., 12., 5.]));
}

#[test]
fn choices_follow_their_probabilities() {
    let key = Key::new(8);
    assert_mean(&key.bernoulli(0.2, [SAMPLES]), 0.2);
    assert_eq!(floats(&key.bernoulli(Tensor::from([0f32, 1.]), [SAMPLES, 2]).sum(0)), [0., SAMPLES as f64]);

    let probabilities = [0.1, 0.0, 0.6, 0.3];
    let classes = key.categorical(&Tensor::from(probabilities).cast(DType::F32).log().broadcast_to([SAMPLES, 4]), 1);
    for (class, probability) in probabilities.into_iter().enumerate() {
        assert_mean(&classes.eq(class), probability);
    }

    let orders = vmap(|key| key.permutation(4), &key.split_n(2000));
    assert!(orders.sort(1).eq(Tensor::arange(4, DType::I64)).all(..).item::<bool>().unwrap());
    assert_mean(&(orders.i((.., 0)).eq(2) & orders.i((.., 3)).eq(0)), 1.0 / 12.0);
}
