//! Softmax and normalisation.

use super::*;
use crate::kernels::{Centre, log_softmax, normalize, normalize_tangent, softmax, softmax_tangent};

#[test]
fn row_kernels_match_their_formulas_on_short_and_long_rows() {
    for_seeds(60, |rng| {
        at_some_level(rng, |rng| {
            let (dtype, tolerance) = pick(rng, &[(DType::F32, 2e-5), (DType::F64, 1e-12)]);
            let shape = pick(rng, &[[0, 3], [5, 1], [70, 3], [41, 10], [9, 32], [7, 45], [5, 1000], [2, 4500]]);
            let [x, t] = [(); 2].map(|()| some_array(rng, dtype, &shape, |rng| 4.0 * rng.f64() - 1.0));
            let xs = values(&x);
            let ts = values(&t);
            let len = shape[1];
            let mean = |row: &[f64], term: &dyn Fn(usize) -> f64| (0..row.len()).map(term).sum::<f64>() / len as f64;
            let mut expected: [Vec<f64>; 6] = Default::default();
            for (x, t) in xs.chunks(len).zip(ts.chunks(len)) {
                let total = mean(x, &|at| x[at].exp()) * len as f64;
                let center = mean(x, &|at| x[at]);
                let drift = mean(x, &|at| t[at]);
                let along = mean(x, &|at| x[at] * t[at]);
                let scale = 1.0 / (mean(x, &|at| (x[at] - center).powi(2)) + 0.1).sqrt();
                expected[5].push(scale);
                for (x, t) in x.iter().zip(t) {
                    expected[0].push(x.exp() / total);
                    expected[1].push(x - total.ln());
                    expected[2].push(x * (t - along * len as f64));
                    expected[3].push((x - center) * scale);
                    expected[4].push(scale * (t - drift - x * along));
                }
            }
            let mut scale = dirty(dtype, &shape[..1]);
            let normalized = run(dtype, &shape, |out| normalize(&x, Centre::Mean, 0.1, out, &mut scale));
            let scale = scale.finish();
            let actual = [
                run(dtype, &shape, |out| softmax(&x, out)),
                run(dtype, &shape, |out| log_softmax(&x, out)),
                run(dtype, &shape, |out| softmax_tangent(&x, &t, out)),
                normalized,
                run(dtype, &shape, |out| normalize_tangent(&x, &scale, &t, Centre::Mean, out)),
                scale,
            ];
            actual.iter().zip(&expected).for_each(|(actual, expected)| assert_close(actual, expected, tolerance));
        })
    });
}

#[test]
fn softmax_survives_huge_and_masked_values() {
    let x = array(DType::F32, &[3, 2], &[0.0, f64::NEG_INFINITY, 1e30, 1e30, f64::NAN, 0.0]);
    assert_close(&run(DType::F32, &[3, 2], |out| softmax(&x, out)), &[1.0, 0.0, 0.5, 0.5, f64::NAN, f64::NAN], 0.0);
    let expected = [0.0, f64::NEG_INFINITY, 0.5f64.ln(), 0.5f64.ln(), f64::NAN, f64::NAN];
    assert_close(&run(DType::F32, &[3, 2], |out| log_softmax(&x, out)), &expected, 1e-7);
}

#[test]
fn log_softmax_keeps_the_logarithm_of_a_near_certainty() {
    let logs = run(DType::F32, &[2], |out| log_softmax(&array(DType::F32, &[2], &[20.0, 0.0]), out));
    assert!((values(&logs)[0] / -(-20f64).exp() - 1.0).abs() < 1e-6);
}

#[test]
fn softmax_weights_are_within_a_few_ulp() {
    let logits: Vec<f64> = (0..20_000).flat_map(|step| [0.0, f64::from(step as f32 * -0.00435)]).collect();
    let weights = run(DType::F32, &[20_000, 2], |out| softmax(&array(DType::F32, &[20_000, 2], &logits), out));
    for (weights, logits) in values(&weights).chunks(2).zip(logits.chunks(2)) {
        let exact = logits[1].exp() / (1.0 + logits[1].exp());
        assert!((weights[1] / exact - 1.0).abs() < 3.0 * f64::from(f32::EPSILON), "at {}", logits[1]);
    }
}
