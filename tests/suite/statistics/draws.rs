//! The samplers: their distributions, their derivatives, and agreement between modes.

use tracewright::prelude::*;

use super::{assert_checked, assert_refused, assert_relative, in_every_mode, recorded};
use crate::compare::numbers;

const SAMPLES: usize = 4000;

/// Pearson's test, at a level of about 1e-5.
#[track_caller]
fn assert_frequencies(what: &str, counts: &[f64], chances: &[f64]) {
    let total: f64 = counts.iter().sum();
    let misfit = |(count, chance): (&f64, &f64)| (count - total * chance).powi(2) / (total * chance);
    let statistic: f64 = counts.iter().zip(chances).map(misfit).sum();
    // Wilson and Hilferty's approximation of the quantile.
    let freedom = (chances.len() - 1) as f64;
    let variance = 2.0 / (9.0 * freedom);
    let limit = freedom * (1.0 - variance + 4.3 * variance.sqrt()).powi(3);
    assert!(statistic < limit, "{what}: {counts:?} do not fit {chances:?}");
}

#[track_caller]
fn assert_distributed(law: &str, draws: &Tensor) {
    let table = numbers(&recorded(law));
    let (points, cumulative) = table.split_at(table.len() / 2);
    let mut counts = vec![0.0; points.len() + 1];
    for draw in numbers(draws) {
        assert!(draw.is_finite(), "{law}: {draw}");
        counts[points.partition_point(|&point| point < draw)] += 1.0;
    }
    let chances: Vec<f64> = [&[0.0], cumulative, &[1.0]].concat().windows(2).map(|pair| pair[1] - pair[0]).collect();
    assert_frequencies(law, &counts, &chances);
}

/// Checks the mean of each row against its expectation, to five standard errors.
#[track_caller]
fn assert_means(samples: &Tensor, expected: &Tensor) {
    let mean = samples.mean(-1);
    let error = samples.std(-1) / (samples.dim(-1) as f64).sqrt();
    assert!((&mean - expected).abs().le(error * 5).all(..).item::<bool>().unwrap(), "{mean} is far from {expected}");
}

/// Draws a row for each of `laws`, with the parameters in its name. It is compiled, since that is quick in any build.
#[track_caller]
fn assert_family<const N: usize>(laws: [&str; N], draw: fn(&Key, &[Tensor], [usize; 2]) -> Tensor) {
    let parameters =
        |law: &str| -> Tensor { law.split(['(', ',', ')']).filter_map(|word| word.parse::<f64>().ok()).collect() };
    let columns = Tensor::stack(laws.map(parameters), 1).expand_dims(-1).unstack(0);
    let traced = jit(move |(key, columns): (Key, Vec<Tensor>)| draw(&key, &columns, [N, SAMPLES]));
    for (law, row) in laws.iter().zip(traced.call((Key::new(1), columns)).unstack(0)) {
        assert_distributed(law, &row);
    }
}

#[test]
fn gamma_draws_fit() {
    let laws = ["gamma(0.3)", "gamma(1)", "gamma(4.5)", "gamma(1e+06)"];
    assert_family(laws, |key, given, shape| key.gamma(&given[0], shape, DType::F64));
    assert_family(["loggamma(1e-08)", "loggamma(0.001)"], |key, given, shape| {
        key.loggamma(&given[0], shape, DType::F64)
    });
}

#[test]
fn beta_and_dirichlet_draws_fit() {
    let laws = ["beta(0.5,0.5)", "beta(2,5)", "beta(1e+06,3)", "beta(0.001,0.002)", "beta(1e-05,3e-05)"];
    assert_family(laws, |key, given, shape| key.beta(&given[0], &given[1], shape, DType::F64));
    // One class against all the others is a beta variable.
    assert_family(laws, |key, given, shape| {
        let classes = Tensor::stack([&given[1] * 0.25, given[0].clone(), &given[1] * 0.75], -1);
        key.dirichlet(&classes, shape, DType::F64).i((Ellipsis, 1))
    });
    let sums = Key::new(0).dirichlet(&Tensor::full([4], 1e-30, DType::F32), [20], DType::F32).sum(-1);
    assert_eq!(numbers(&sums), [1.0; 20]);
}

#[test]
fn t_draws_fit() {
    assert_family(["t(0.5)", "t(4)", "t(1e+06)"], |key, given, shape| key.standard_t(&given[0], shape, DType::F64));
}

#[test]
fn poisson_draws_fit() {
    let laws = ["poisson(0.001)", "poisson(2.5)", "poisson(9.9)", "poisson(10)", "poisson(70)", "poisson(1e+09)"];
    assert_family(laws, |key, given, shape| key.poisson(&given[0], shape, DType::I64));
    assert_eq!(numbers(&Key::new(0).poisson(0, [3], DType::U8)), [0.0; 3]);
}

#[test]
fn binomial_draws_fit() {
    let laws = [
        "binomial(1,0.3)",
        "binomial(19,0.5)",
        "binomial(20,0.5)",
        "binomial(100,0.8)",
        "binomial(1e+09,2e-09)",
        "binomial(1e+09,3e-08)",
        "binomial(1e+09,0.5)",
        "binomial(1e+09,0.999999998)",
    ];
    assert_family(laws, |key, given, shape| key.binomial(given[0].cast(DType::I64), &given[1], shape, DType::I32));
    let certain = Key::new(0).binomial(Tensor::from([[0], [50]]), Tensor::from([0f32, 1.0]), [2, 2], DType::I8);
    assert_eq!(numbers(&certain), [0.0, 0.0, 0.0, 50.0]);
}

#[test]
fn multivariate_normal_draws_fit() {
    let mean = Tensor::from([1.0, -2.0]);
    let cov = Tensor::from([[[4.0, -1.5], [-1.5, 1.0]], [[1.0, 0.9], [0.9, 2.0]]]);
    let draws = Key::new(2).multivariate_normal(&mean, &cov, [SAMPLES, 2], DType::F64);
    // Three projections fix a covariance of two variables.
    for direction in [[1.0, 0.0], [0.0, 1.0], [1.0, 2.0]].map(Tensor::from) {
        let deviation = cov.matmul(&direction).matmul(&direction).sqrt();
        for column in ((&draws - &mean).matmul(&direction) / deviation).unstack(1) {
            assert_distributed("normal", &column);
        }
    }
    let draw = |(mean, cov): &(Tensor, Tensor)| Key::new(0).multivariate_normal(mean, cov, [], DType::F64).sum(..);
    let (value, (by_mean, by_cov)) = value_and_grad(draw, &(Tensor::from([0.0]), Tensor::from([[4.0]])));
    assert_eq!(numbers(&by_mean), [1.0]);
    assert_relative("the slope in the variance", &by_cov, &(value / 8), 1e-14);
}

#[test]
fn choices_come_in_each_order_as_often_as_they_should() {
    let weighted = [1.0, 0.0, 2.0, 5.0];
    for (weights, given) in [([1.0; 4], None), (weighted, Some(Tensor::from(weighted)))] {
        let pairs = vmap(|key| key.choice_without_replacement(4, 2, given.as_ref()), &Key::new(3).split_n(SAMPLES));
        let counts = numbers(&(pairs.i((.., 0)) * 4 + pairs.i((.., 1))).bincount(16, None));
        let total: f64 = weights.iter().sum();
        let chance = |a: usize, b: usize| f64::from(a != b) * weights[a] / total * weights[b] / (total - weights[a]);
        let cells = counts.iter().enumerate().map(|(pair, &count)| (count, chance(pair / 4, pair % 4)));
        let (counts, chances): (Vec<f64>, Vec<f64>) = cells.filter(|&(_, chance)| chance > 0.0).unzip();
        assert_eq!(counts.iter().sum::<f64>(), SAMPLES as f64);
        assert_frequencies("choices", &counts, &chances);
    }
}

#[test]
fn every_mode_draws_the_same() {
    fn draws(inputs: &[Tensor]) -> Vec<Tensor> {
        let key = Key::from_tensor(&inputs[0]);
        let sizes = &inputs[1];
        let shape = [20, 3];
        vec![
            key.gamma(sizes, shape, DType::F32),
            key.beta(sizes, 0.01, shape, DType::F32),
            key.dirichlet(sizes, [20], DType::F32),
            key.standard_t(3, shape, DType::BF16),
            key.poisson(sizes, shape, DType::I32),
            key.binomial(100, sizes / 100, shape, DType::U8),
            key.multivariate_normal(sizes, &sizes.diag(), [20], DType::F32),
            key.choice_without_replacement(3, 2, Some(sizes)),
            key.choice_without_replacement(50, 5, None),
        ]
    }
    let inputs = vec![Tensor::from(7), Tensor::from([0.01f32, 3.0, 60.0])];
    let [(_, eager), others @ ..] = in_every_mode(draws, &inputs, &inputs.map_tensors(|x| x + 20));
    for (mode, found) in others {
        for (index, (found, expected)) in found.iter().zip(&eager).enumerate() {
            assert_relative(&format!("{mode} draw {index}"), found, expected, 0.0);
        }
    }
}

#[test]
fn a_gamma_draw_moves_with_its_quantile() {
    let a = Tensor::from([0.02, 0.5, 1.0, 7.0, 1e6]).tile([3]);
    let draw = |a: &Tensor| Key::new(4).gamma(a, [15], DType::F64);
    let along = |f: &dyn Fn(&Tensor) -> Tensor, a: &Tensor| jvp(f, a, &a.ones_like()).1;
    let level = |a: &Tensor| a.gammainc(draw(a));
    let first = along(&level, &a);
    let second = grad(|a| along(&level, a).sum(..), &a);
    let scale = a.minimum(a.sqrt());
    for change in [first * &scale, second * scale.square()] {
        assert!(change.abs().max(..).item::<f64>().unwrap() < 1e-9, "{change}");
    }
}

#[test]
fn gradients_of_means_are_unbiased() {
    const SHAPE: [usize; 2] = [3, 300];
    let key = Key::new(5);
    let a = Tensor::from([1e-3, 0.4, 30.0]);
    let copies = a.expand_dims(1).broadcast_to(SHAPE);
    let slopes = |draw: &dyn Fn(&Tensor) -> Tensor| grad(|a| draw(a).sum(..), &copies);
    let trigamma = |x: &Tensor| grad(|x| x.digamma().sum(..), x);
    let traced = jit(|(key, a): (Key, Tensor)| grad(|a| key.loggamma(a, SHAPE, DType::F64).sum(..), &a));
    assert_means(&traced.call((key.clone(), copies.clone())), &trigamma(&a));
    // The shift keeps the logarithms finite.
    let shifted = &a + 1;
    assert_means(
        &slopes(&|a| key.standard_t(a + 1, SHAPE, DType::F64).abs().log()),
        &(0.5 / &shifted - trigamma(&(&shifted / 2)) / 4),
    );
    // At the tiny concentration, the mean's slope comes from draws too rare for this sample.
    let of_share = -2.0 / (&a + 2).square();
    assert_means(&slopes(&|a| key.beta(2, a, SHAPE, DType::F64)).i(1..), &of_share.i(1..));
    let pairs = |a: &Tensor| Tensor::stack([&a.full_like(2), a], -1);
    assert_means(&slopes(&|a| key.dirichlet(&pairs(a), SHAPE, DType::F64).i((.., .., 0))).i(1..), &of_share.i(1..));
}

#[test]
fn a_bad_concentration_gives_nan_and_spoils_no_other() {
    let a = Tensor::from([f64::NAN, -1.0, 0.0, f64::INFINITY, 1e-300, 1e300]);
    let key = Key::new(0);
    let total = |a: &Tensor| key.gamma(a, [6], DType::F64).i(4..).sum(..);
    assert_relative("slopes", &grad(total, &a), &Tensor::from([0.0, 0.0, 0.0, 0.0, 0.0, 1.0]), 1e-9);
    for draws in [
        key.gamma(&a, [6], DType::F64),
        key.beta(&a, &a, [6], DType::F64),
        key.standard_t(&a, [6], DType::F64),
        key.dirichlet(&Tensor::stack([&a, &a.ones_like()], 1), [6], DType::F64).i((.., 1)),
    ] {
        assert_eq!(draws.isnan().to_vec::<bool>().unwrap(), [true, true, true, true, false, false]);
    }
}

#[test]
fn draws_take_any_shape_and_make_no_nan_on_the_way() {
    let key = Key::new(0);
    for shape in [&[][..], &[0, 2], &[40]] {
        let draws = || {
            [
                key.gamma(1e-3, shape, DType::F16),
                key.beta(1, 2, shape, DType::F32),
                key.standard_t(1, shape, DType::F32),
                key.poisson(20, shape, DType::U16),
                key.binomial(40, 0.6, shape, DType::U64),
                key.dirichlet(&Tensor::from([1f32]), shape, DType::F32).squeeze(-1),
                key.multivariate_normal(&Tensor::from([1f32]), &Tensor::from([[1f32]]), shape, DType::F32).squeeze(-1),
            ]
        };
        for drawn in tracewright::debug::check_nans(draws).unwrap() {
            assert_eq!(drawn.shape(), shape);
        }
    }
}

#[test]
fn bad_arguments_are_refused() {
    let key = Key::new(0);
    let pair = Tensor::from([1f32, 0.0]);
    assert_refused(|| key.gamma(0, [2], DType::F32), "gamma: 0 is not a valid concentration");
    assert_refused(|| key.gamma(1, [2], DType::I32), "gamma: needs a float dtype");
    assert_refused(|| key.gamma(&pair, [2], DType::F64), "gamma: got f32[2] where the dtype must be f64");
    assert_refused(|| key.gamma(&pair, [3], DType::F32), "gamma: cannot broadcast f32[2]");
    assert_refused(|| key.split_n(2).gamma(1, [2], DType::F32), "gamma: needs a single key");
    assert_refused(|| key.beta(1, f64::NAN, [], DType::F32), "beta: NaN is not a valid concentration");
    assert_refused(|| key.standard_t(f64::INFINITY, [], DType::F32), "standard_t: inf is not a valid number");
    assert_refused(|| key.dirichlet(&pair.i(0), [], DType::F32), "dirichlet: needs rank 1");
    assert_refused(|| key.poisson(-1, [], DType::I32), "poisson: -1 is not a valid rate");
    assert_refused(|| key.poisson(1, [], DType::F32), "poisson: needs an integer dtype");
    assert_refused(|| key.binomial(2.5, 0.5, [], DType::I32), "binomial: 2.5 is not a whole number");
    assert_refused(|| key.binomial(&pair, 0.5, [2], DType::I32), "binomial: needs an integer tensor");
    assert_refused(|| key.binomial(2, 1.5, [], DType::I32), "binomial: 1.5 is not a valid probability");
    assert_refused(|| key.binomial(128, 1, [], DType::I8), "binomial: the count 128 does not fit i8");
    assert_refused(
        || key.multivariate_normal(&pair, &pair, [], DType::F32),
        "multivariate_normal: f32[2] is not a cov",
    );
    assert_refused(|| key.choice_without_replacement(2, 3, None), "choice_without_replacement: cannot choose 3 of 2");
    assert_refused(|| key.choice_without_replacement(3, 1, Some(&pair)), "choice_without_replacement: needs 3 weights");
    assert_refused(
        || key.choice_without_replacement(2, 1, Some(&-&pair)),
        "choice_without_replacement: f32[2] is negative or not finite at 1",
    );
    assert_checked(
        |weights| Key::new(0).choice_without_replacement(2, 2, Some(weights)),
        pair,
        "choice_without_replacement: cannot choose 2 when the number of positive weights is 1",
    );
    assert_checked(
        |rate| Key::new(0).poisson(rate, [4], DType::I64),
        Tensor::from([f64::NAN, -1.0, f64::INFINITY, 1.0]),
        "poisson: f64[4] is not a valid rate at 3 of its elements",
    );
}
