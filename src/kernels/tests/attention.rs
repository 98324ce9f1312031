//! Attention, its tangent and its gradients.

use super::*;
use crate::kernels::{Attended, Attending, Hidden, attention, attention_gradients, attention_tangent};

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn add(sums: &mut [f64], factor: f64, terms: &[f64]) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
}

/// The result, its tangent and the three gradients. `bias` gives what is added to a score, by the query's number.
fn plain(
    [heads, queries, keys, width, value_width]: [usize; 5],
    operands: [&Array; 7],
    bias: impl Fn(usize, usize) -> f64,
) -> [Vec<f64>; 5] {
    let [q, k, v, dq, dk, dv, cotangent] = operands.map(values);
    let [mut result, mut tangent, mut of_q, mut of_k, mut of_v] =
        [&cotangent, &cotangent, &q, &k, &v].map(|like| vec![0.0; like.len()]);
    let narrow = |row: usize| row * width..(row + 1) * width;
    let wide = |row: usize| row * value_width..(row + 1) * value_width;
    for i in 0..heads * queries {
        let first = i / queries * keys;
        let seen = Vec::from_iter((first..first + keys).filter(|j| bias(i, j - first) > f64::NEG_INFINITY));
        let exponential = |&j: &usize| (0.5 * dot(&q[narrow(i)], &k[narrow(j)]) + bias(i, j - first)).exp();
        let total: f64 = seen.iter().map(exponential).sum();
        let weights = Vec::from_iter(seen.iter().map(|j| (*j, exponential(j) / total)));
        weights.iter().for_each(|&(j, weight)| add(&mut result[wide(i)], weight, &v[wide(j)]));
        for (j, weight) in weights {
            let change = 0.5 * (dot(&dq[narrow(i)], &k[narrow(j)]) + dot(&q[narrow(i)], &dk[narrow(j)]));
            add(&mut tangent[wide(i)], weight, &dv[wide(j)]);
            add(&mut tangent[wide(i)], weight * change, &v[wide(j)]);
            add(&mut tangent[wide(i)], -weight * change, &result[wide(i)]);
            let of_score =
                weight * (dot(&cotangent[wide(i)], &v[wide(j)]) - dot(&cotangent[wide(i)], &result[wide(i)]));
            add(&mut of_q[narrow(i)], 0.5 * of_score, &k[narrow(j)]);
            add(&mut of_k[narrow(j)], 0.5 * of_score, &q[narrow(i)]);
            add(&mut of_v[wide(j)], weight, &cotangent[wide(i)]);
        }
    }
    [result, tangent, of_q, of_k, of_v]
}

#[test]
fn attention_and_its_derivatives_match_their_formulas() {
    for_seeds(120, |rng| {
        at_some_level(rng, |rng| {
            let (dtype, tolerance) = pick(rng, &[(DType::F32, 3e-5), (DType::F64, 1e-12)]);
            let [queries, keys] =
                pick(rng, &[[0, 3], [3, 0], [1, 1], [1, 300], [3, 40], [17, 5], [70, 100], [30, 210]]);
            let [width, value_width] = pick(rng, &[[0, 2], [3, 0], [1, 1], [4, 7], [16, 8], [5, 70]]);
            let heads = rng.usize(1..=3);
            let [q, k, v, dq, dk, dv, cotangent] = [
                [queries, width],
                [keys, width],
                [keys, value_width],
                [queries, width],
                [keys, width],
                [keys, value_width],
                [queries, value_width],
            ]
            .map(|[rows, columns]| some_array(rng, dtype, &[heads, rows, columns], |rng| 2.0 * rng.f64() - 1.0));
            let ends = rng
                .bool()
                .then(|| some_array(rng, DType::I32, &[heads, queries], |rng| rng.usize(..keys + 4) as f64 - 1.0));
            let scores = [heads, queries, keys];
            let mask = match rng.u8(..3) {
                0 => None,
                1 => Some(some_array(rng, DType::Bool, &scores, |rng| rng.u8(..4).into())),
                _ => Some(some_array(rng, dtype, &scores, |rng| pick(rng, &[0.0, 0.0, 1.5, f64::NEG_INFINITY]))),
            };
            let bias = |query: usize, key: usize| match &mask {
                _ if ends.as_ref().is_some_and(|ends| key as f64 >= ends.get(query).to_f64()) => f64::NEG_INFINITY,
                Some(mask) if mask.dtype() == DType::Bool => mask.get(query * keys + key).to_f64().ln(),
                Some(mask) => mask.get(query * keys + key).to_f64(),
                None => 0.0,
            };
            let expected =
                plain([heads, queries, keys, width, value_width], [&q, &k, &v, &dq, &dk, &dv, &cotangent], bias);

            let (ends, mask) = (ends.as_ref(), mask.as_ref());
            let of = &Attending { queries: &q, keys: &k, values: &v, ends, mask, scale: 0.5, hidden: Hidden::Ignored };
            let mut statistics = dirty(dtype, &[heads, queries, 2]);
            let result = run(dtype, cotangent.shape(), |out| attention(of, out, &mut statistics));
            let attended = &Attended { result: &result, statistics: &statistics.finish() };
            let tangent = run(dtype, cotangent.shape(), |out| attention_tangent(of, attended, [&dq, &dk, &dv], out));
            let mut gradients = [&q, &k, &v].map(|like| dirty(dtype, like.shape()));
            attention_gradients(of, attended, &cotangent, &mut gradients);
            let actual = [result.clone(), tangent].into_iter().chain(gradients.map(Output::finish));
            actual.zip(&expected).for_each(|(actual, expected)| assert_close(&actual, expected, tolerance));
        });
    });
}

#[test]
fn threads_that_share_one_head_give_the_bits_of_one_thread() {
    let rng = &mut Rng::with_seed(0);
    let [q, k, v, cotangent] =
        [(); 4].map(|()| array(DType::F32, &[300, 16], &Vec::from_iter((0..4800).map(|_| rng.f64()))));
    let ends = array(DType::I32, &[300], &Vec::from_iter((1..=300).map(f64::from)));
    let of = &Attending {
        queries: &q,
        keys: &k,
        values: &v,
        ends: Some(&ends),
        mask: None,
        scale: 1.0,
        hidden: Hidden::Ignored,
    };
    let mut statistics = dirty(DType::F32, &[300, 2]);
    let result = run(DType::F32, q.shape(), |out| attention(of, out, &mut statistics));
    let statistics = statistics.finish();
    // So many heads that each thread takes whole ones.
    let heads = crate::kernels::parallel::threads();
    let gradients = |heads: usize| {
        let repeated =
            |x: &Array| x.broadcast(&shape::join(&[&[heads], x.shape()]), &shape::others(x.rank() + 1, &[0]));
        let [q, k, v, ends, result, statistics, cotangent] =
            [&q, &k, &v, &ends, &result, &statistics, &cotangent].map(repeated);
        let of = Attending { queries: &q, keys: &k, values: &v, ends: Some(&ends), ..*of };
        let mut gradients = [(); 3].map(|()| dirty(DType::F32, q.shape()));
        attention_gradients(&of, &Attended { result: &result, statistics: &statistics }, &cotangent, &mut gradients);
        gradients.map(|gradient| values(&gradient.finish().entry(0)))
    };
    assert_eq!(gradients(1), gradients(heads));
}
