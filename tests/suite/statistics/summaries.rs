//! Quantiles, covariances, interpolation and bins.

use tracewright::prelude::*;

use super::{assert_checked, assert_derivative, assert_refused, assert_relative, in_every_mode, recorded};
use crate::compare::numbers;

const INF: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

fn sample() -> Tensor {
    recorded("sample").reshape([2, 3, 4])
}

fn vector<const N: usize>(values: [f64; N]) -> Tensor {
    Tensor::from(values)
}

#[test]
fn every_mode_gives_what_numpy_gives() {
    fn results(inputs: &[Tensor]) -> Vec<Tensor> {
        let x = &inputs[0];
        let edges = x.histogram_bin_edges(5);
        vec![
            x.median(-1),
            x.median(keep(1)),
            x.median(..),
            x.quantile(0.3, [2, 0]),
            x.quantile(&inputs[1], 1),
            x.cov(),
            x.flatten().cov(),
            x.corrcoef(),
            x.interp(&vector([-1.0, 0.0, 0.0, 0.5, 1.0]), &vector([3.0, -1.0, 2.0, 2.5, 0.0])),
            x.histogram(&edges, None),
            edges,
            x.histogram(&vector([-1.0, 0.0, 0.1, 1.3]), Some(&x.square())),
        ]
    }
    let expected: [(&str, &[usize]); 12] = [
        ("median.last", &[2, 3]),
        ("median.middle", &[2, 1, 4]),
        ("median.all", &[]),
        ("quantile.outer", &[3]),
        ("quantile.many", &[4, 2, 4]),
        ("cov", &[2, 3, 3]),
        ("cov.vector", &[]),
        ("corrcoef", &[2, 3, 3]),
        ("interp", &[2, 3, 4]),
        ("histogram.counts", &[5]),
        ("histogram.edges", &[6]),
        ("histogram.weighted", &[3]),
    ];
    let inputs = vec![sample(), vector([0.0, 0.1, 0.75, 1.0])];
    for (mode, found) in in_every_mode(results, &inputs, &inputs.map_tensors(|x| x * 0.5)) {
        for (found, (name, shape)) in found.iter().zip(expected) {
            assert_eq!(found.shape(), shape, "{mode} {name}");
            assert_relative(&format!("{mode} {name}"), found, &recorded(name), 1e-12);
        }
    }
}

#[test]
fn infinities_and_nan_reach_only_what_they_should() {
    fn results(inputs: &[Tensor]) -> Vec<Tensor> {
        let [rows, ramp, tenth, x] = inputs else { unreachable!() };
        vec![
            rows.quantile(vector([0.0, 0.25, 0.5, 1.0]), 1),
            ramp.quantile(tenth, 0),
            x.interp(&vector([0.0, 1.0, 2.0, 2.0]), &vector([5.0, INF, 7.0, 8.0])),
            x.interp(&vector([1.0]), &vector([4.0])),
            x.histogram(&vector([0.0, 1.0, 2.0]), None),
            x.histogram(&vector([-INF, 1.0, INF]), None),
        ]
    }
    let rows = Tensor::from([[1.0, INF, -INF], [INF, INF, 2.0], [1.0, NAN, 2.0], [-1e308, 1e308, 1e308]]);
    let ramp = Tensor::concat([vector([0.0, 1.0]), Tensor::full([9], INF, DType::F64)], 0);
    let inputs = vec![rows, ramp, Tensor::from(0.1f64), vector([-INF, 0.0, 0.5, 2.0, INF, NAN])];
    let expected = [
        vector([-INF, 2.0, NAN, -1e308, -INF, INF, NAN, 0.0, 1.0, INF, NAN, 1e308, INF, INF, NAN, 1e308]),
        vector([1.0]),
        vector([5.0, 5.0, INF, 8.0, 8.0, NAN]),
        vector([4.0, 4.0, 4.0, 4.0, 4.0, NAN]),
        vector([2.0, 1.0]),
        vector([3.0, 2.0]),
    ];
    for (mode, found) in in_every_mode(results, &inputs, &inputs) {
        for (index, (found, expected)) in found.iter().zip(&expected).enumerate() {
            assert_relative(&format!("{mode} result {index}"), found, expected, 0.0);
        }
    }
    assert_eq!(numbers(&grad(|x| x.median(0), &vector([INF, 1.0, -INF]))), [0.0, 1.0, 0.0]);
}

#[test]
fn groups_are_counted_and_summed() {
    fn results(inputs: &[Tensor]) -> Vec<Tensor> {
        let [ids, rows] = inputs else { unreachable!() };
        vec![ids.bincount(4, None), ids.bincount(3, Some(&rows.i((.., 1)))), rows.segment_sum(ids, 3)]
    }
    let inputs = vec![Tensor::from([2u8, 0, 2]), Tensor::from([[100i8, 1], [2, 3], [100, 5]])];
    for (mode, found) in in_every_mode(results, &inputs, &inputs.map_tensors(Tensor::zeros_like)) {
        let found: Vec<Vec<i64>> = found.iter().map(|x| x.to_vec().unwrap()).collect();
        assert_eq!(found, [vec![1, 0, 2, 0], vec![3, 0, 6], vec![2, 3, 0, 0, 200, 6]], "{mode}");
    }
    assert_eq!(numbers(&Tensor::from([[0, 1], [1, 1]]).bincount(2, None)), [1.0, 3.0]);
}

#[test]
fn narrow_floats_keep_their_dtype_and_round_once() {
    let ones = Tensor::ones([1000], DType::BF16);
    let total = ones.segment_sum(&Tensor::zeros([1000], DType::I32), 1);
    let far = Tensor::from([-60_000f32, 60_000.0]).cast(DType::F16);
    let results = [total, far.quantile(0.75, 0), far.corrcoef(), far.zeros_like().interp(&far, &far).i(0)];
    assert_eq!(results.each_ref().map(Tensor::dtype), [DType::BF16, DType::F16, DType::F16, DType::F16]);
    assert_eq!(results.map(|x| numbers(&x)[0]), [1000.0, 30_000.0, 1.0, 0.0]);
}

#[test]
fn the_smallest_inputs_have_results() {
    let empty = Tensor::zeros([0], DType::F64);
    assert_eq!(numbers(&vector([3.0]).quantile(0.7, 0)), [3.0]);
    assert_eq!(numbers(&Tensor::from(3f64).median(..)), [3.0]);
    assert_eq!(Tensor::zeros([0, 3], DType::F32).median(1).shape(), [0]);
    assert_eq!(sample().quantile(&empty, 0).shape(), [0, 3, 4]);
    assert_eq!(empty.interp(&vector([1.0]), &vector([1.0])).shape(), [0]);
    assert_eq!(numbers(&empty.histogram(&empty.histogram_bin_edges(2), None)), [0.0, 0.0]);
    assert_eq!(numbers(&vector([3.0]).histogram_bin_edges(2)), [2.5, 3.0, 3.5]);
    assert_eq!(empty.cast(DType::I32).bincount(0, None).shape(), [0]);
    for undefined in [empty.cov(), empty.corrcoef(), vector([1.0]).cov(), vector([0.1; 3]).corrcoef()] {
        assert!(numbers(&undefined)[0].is_nan());
    }
}

#[test]
fn derivatives_match_differences() {
    let x = sample();
    let step = Key::new(0).normal([2, 3, 4], DType::F64) * 1e-6;
    let xp = vector([-1.0, -0.2, 0.5, 1.0]);
    let fp = vector([3.0, -1.0, 2.5, 0.0]);
    let small = vector([1e-6, -2e-6, 3e-6, 1e-6]);
    assert_derivative(|x| x.quantile(0.3, [0, 2]), &x, &step, 1e-6);
    assert_derivative(|q| x.quantile(q, 2), &vector([0.1, 0.4, 0.5, 0.9]), &small, 1e-6);
    assert_derivative(|x| x.cov(), &x, &step, 1e-6);
    assert_derivative(|x| x.corrcoef().i((.., 0, 1..)), &x, &step, 1e-6);
    assert_derivative(|x| grad(|x| x.corrcoef().i((0, 0, 1)), x).i((0, ..2)), &x, &step, 1e-6);
    assert_derivative(|x| x.interp(&xp, &fp), &x, &step, 1e-6);
    assert_derivative(|xp| x.interp(xp, &fp), &xp, &small, 1e-6);
    assert_derivative(|fp| x.interp(&xp, fp), &fp, &small, 1e-6);
    assert_derivative(|weights| x.histogram(&xp, Some(weights)), &x, &step, 1e-6);
    assert_derivative(|x| x.segment_sum(&Tensor::from([[0, 1, 0], [3, 1, 1]]), 4), &x, &step, 1e-6);
    // At the ends, the slope is that of the piece inside.
    assert_eq!(numbers(&grad(|q| vector([0.0, 1.0, 5.0]).quantile(q, 0).sum(..), &vector([0.0, 1.0]))), [2.0, 8.0]);
}

#[test]
fn bad_arguments_are_refused() {
    let x = sample();
    let pair = vector([0.0, 1.0]);
    let ids = Tensor::from([0, 1, 1]);
    assert_refused(|| ids.median(0), "median: needs a float tensor");
    assert_refused(|| x.median(3), "median: axis 3 is out of range");
    assert_refused(|| x.i(..0).median(0), "median: f64[0, 3, 4] is empty");
    assert_refused(|| x.quantile(50, 0), "quantile: 50 is not a fraction");
    assert_refused(|| x.quantile(Tensor::from(0.5f32), 0), "quantile: f64[2, 3, 4] and f32[] have different dtypes");
    assert_refused(|| Tensor::from(1f32).cov(), "cov: needs rank 1");
    assert_refused(|| x.interp(&pair, &vector([1.0])), "interp: cannot take f64[2] and f64[1]");
    assert_refused(|| x.interp(&vector([0.0, INF]), &pair), "interp: f64[2] is not finite at 1 of");
    assert_refused(|| x.histogram(&vector([1.0]), None), "histogram: needs a vector of two or more edges");
    assert_refused(|| x.histogram(&pair, Some(&pair)), "histogram: f64[2] does not give a weight");
    assert_refused(|| x.histogram(&vector([0.0, NAN]), None), "histogram: f64[2] is out of ascending order");
    assert_refused(|| x.histogram_bin_edges(0), "histogram_bin_edges: cannot make 0 bins");
    assert_refused(|| vector([NAN]).histogram_bin_edges(2), "histogram_bin_edges: f64[1] is not finite");
    assert_refused(|| pair.bincount(2, None), "bincount: needs an integer tensor");
    assert_refused(|| ids.bincount(1, None), "bincount: 1 in i32[3] is outside 0..1");
    assert_refused(|| x.segment_sum(&ids, 2), "segment_sum: i32[3] does not give an id");
    assert_checked(
        |q| sample().quantile(q, 0),
        vector([0.5, NAN, 1.5]),
        "quantile: f64[3] is not a fraction from 0 to 1 at 2",
    );
    assert_checked(|xp| xp.interp(xp, xp), vector([1.0, 0.0]), "interp: f64[2] is out of ascending order at 1");
    assert_checked(|ids| ids.segment_sum(ids, 2), Tensor::from([0, -1]), "segment_sum: -1 in i32[2] is outside 0..2");
}
