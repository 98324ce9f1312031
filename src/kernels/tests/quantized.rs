//! Products with quantised weights.

use super::*;
use crate::kernels::quantized_matmul;

#[test]
fn quantized_products_are_exact_on_whole_numbers() {
    for_seeds(60, |rng| {
        let batch = rng.usize(1..=2);
        let m = pick(rng, &[0, 1, 2, 3, 8, 9, 17, 70]);
        let n = pick(rng, &[1, 3, 4, 17, 48, 53]);
        let [groups, group] = pick(rng, &[[0, 32], [1, 32], [3, 32], [2, 96], [5, 64], [1, 288]]);
        let k = groups * group;
        let is_packed = rng.bool();
        let codes = match is_packed {
            true => some_array(rng, DType::U8, &[batch, n, k / 2], |rng| rng.u8(..).into()),
            false => some_array(rng, DType::I8, &[batch, n, k], |rng| rng.i8(..).into()),
        };
        let scales = some_array(rng, DType::F32, &[batch, n, groups], |rng| pick(rng, &[-2.0, 0.0, 0.5, 1.0]));
        let x = some_array(rng, DType::F32, &[batch, m, k], |rng| rng.i8(-3..4).into());
        let [xs, bytes, factors] = [&x, &codes, &scales].map(values);
        let weight = |at: usize| {
            let nibble = || f64::from(bytes[at / 32 * 16 + at % 16] as u8 >> (at % 32 / 16 * 4) & 15) - 8.0;
            factors[at / group] * if is_packed { nibble() } else { bytes[at] }
        };
        let product =
            |at: usize| (0..k).map(|j| xs[at / n * k + j] * weight((at / (m * n) * n + at % n) * k + j)).sum();
        let actual =
            same_at_every_level(|| run(DType::F32, &[batch, m, n], |out| quantized_matmul(&x, &codes, &scales, out)));
        assert_close(&actual, &Vec::from_iter((0..batch * m * n).map(product)), 0.0);
    });
}
