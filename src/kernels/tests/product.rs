//! Matrix products of every layout, on every instruction set.

use super::*;
use crate::kernels::elementwise::convert;
use crate::kernels::{matmul, matmul_permuted};

fn reference(a: &Array, b: &Array) -> Vec<f64> {
    let (&[.., m, k], &[.., n]) = (a.shape(), b.shape()) else { unreachable!() };
    let batches: usize = a.shape()[..a.rank() - 2].iter().product();
    let (a, b) = (values(a), values(b));
    let mut c = vec![0.0; batches * m * n];
    for (line, c) in c.chunks_mut(n.max(1)).enumerate() {
        for (step, left) in a[line * k..][..k].iter().enumerate() {
            let right = &b[(line / m * k + step) * n..][..n];
            let mut column = 0;
            while column < n {
                c[column] += left * right[column];
                column += 1;
            }
        }
    }
    c
}

fn check(a: &Array, b: &Array) {
    let shape = shape::resized(a.shape(), a.rank() - 1, b.shape()[b.rank() - 1]);
    let result = same_at_every_level(|| run(a.dtype(), &shape, |out| matmul(a, b, out)));
    assert_close(&result, &reference(a, b), 0.0);
}

/// A matrix of small whole numbers, row-major or column-major.
fn matrix(rng: &mut Rng, [rows, columns]: [usize; 2], transposed: bool) -> Array {
    let values: Vec<f32> = (0..rows * columns).map(|_| rng.i8(-3..4).into()).collect();
    if transposed {
        return Array::from_slice(&values, &[columns, rows]).permute(&[1, 0]);
    }
    Array::from_slice(&values, &[rows, columns])
}

#[test]
fn products_of_any_type_and_strides_match_plain_loops() {
    for_seeds(400, |rng| {
        let dtype = pick(rng, &[DType::F32, DType::F32, DType::F32, DType::F64, DType::BF16, DType::I8, DType::I64]);
        let rank = rng.usize(3..6);
        let sizes = some_shape(rng, rank);
        let (batch, &[m, k, n]) = sizes.split_last_chunk().unwrap();
        let a = whole_numbers(rng, dtype, &shape::join(&[batch, &[m, k]]));
        check(&a, &whole_numbers(rng, dtype, &shape::join(&[batch, &[k, n]])));
    });
}

#[test]
fn products_that_are_cut_into_blocks_match_plain_loops() {
    let thin = [[1, 300, 530], [5, 520, 70], [16, 520, 70], [530, 300, 1], [300, 70, 3], [1, 5000, 1], [300, 1, 70]];
    let deep = [[3, 9000, 5], [27, 2100, 18], [200, 1100, 9], [26, 1100, 130]];
    let streamed = [[2, 131, 600], [4, 70, 1043], [11, 250, 1100]];
    for [m, k, n] in thin.into_iter().chain(deep).chain(streamed).chain([
        [210, 40, 135],
        [45, 270, 150],
        [70, 130, 515],
        [12, 400, 9],
    ]) {
        for_seeds(1, |rng| {
            for (flip_a, flip_b) in [(false, false), (false, true), (true, false)] {
                check(&matrix(rng, [m, k], flip_a), &matrix(rng, [k, n], flip_b));
            }
        });
    }
}

#[test]
fn narrow_factors_of_any_layout_give_what_their_widened_copies_do() {
    let thin = [[1, 300, 530], [1, 70, 256], [3, 41, 333], [7, 520, 70], [16, 523, 71], [1, 5000, 9], [530, 300, 1]];
    for [m, k, n] in thin.into_iter().chain([[45, 600, 150], [210, 40, 135], [300, 700, 9], [2, 3, 4], [2, 0, 4]]) {
        for_seeds(1, |rng| {
            for (dtype, choice) in [DType::BF16, DType::F16, DType::I8, DType::U8].into_iter().zip([m, k, n, m + 1]) {
                let a = matrix(rng, [m, k], false);
                let whole = matrix(rng, [k, 2 * n], false);
                let narrow = |x: &Array| convert(x, dtype).into_owned();
                let flipped = narrow(&matrix(rng, [n, k], false)).permute(&[1, 0]);
                let other = match choice % 2 {
                    0 => narrow(&whole).stepped(&[0, 0], &[1, 2], &[k, n]),
                    _ => narrow(&whole).narrow(1, 1, n),
                };
                for b in [narrow(&matrix(rng, [k, n], false)), flipped, other] {
                    let a = if n == 1 { narrow(&a) } else { a.clone() };
                    let result = same_at_every_level(|| run(DType::F32, &[m, n], |out| matmul(&a, &b, out)));
                    assert_close(&result, &reference(&a, &b), 0.0);
                }
            }
        });
    }
}

#[test]
fn a_product_too_wide_to_keep_packed_is_cut_by_columns() {
    // Repeating one row makes the reference cheap.
    for_seeds(1, |rng| {
        let (row, b) = (matrix(rng, [1, 1000], false), matrix(rng, [1000, 150], false));
        let result = run(DType::F32, &[200, 150], |out| matmul(&row.broadcast(&[200, 1000], &[0, 1]), &b, out));
        assert_close(&result, &reference(&row, &b).repeat(200), 0.0);
    });
}

#[test]
fn a_product_can_be_written_with_its_axes_permuted() {
    for_seeds(30, |rng| {
        let [batch, heads, m, k, n] = [2, 3, 9, 20, 18].map(|most| rng.usize(1..=most));
        let a = whole_numbers(rng, DType::F32, &[batch, heads, m, k]);
        let b = whole_numbers(rng, DType::F32, &[batch, heads, k, n]);
        let mut permutation = [0, 1, 2, 3];
        rng.shuffle(&mut permutation[..3]);
        let expected = array(DType::F32, &[batch, heads, m, n], &reference(&a, &b)).permute(&permutation);
        let result = run(DType::F32, expected.shape(), |out| matmul_permuted(&a, &b, &permutation, out));
        assert_close(&result, &values(&expected), 0.0);
    });
}

#[test]
fn rounding_does_not_depend_on_the_threads() {
    for_seeds(1, |rng| {
        for [m, k, n] in [[1, 700, 900], [20, 3000, 20], [100, 300, 70], [250, 1100, 20]] {
            let [a, b] = [[m, k], [k, n]].map(|shape| some_array(rng, DType::F32, &shape, |rng| rng.f64() - 0.5));
            let product = || run(DType::F32, &[m, n], |out| matmul(&a, &b, out));
            assert_eq!(product().bytes(), simd::serially_at(simd::level(), product).bytes());
        }
    });
}

#[test]
fn a_long_sum_keeps_its_precision() {
    let tenths = Array::from_slice(&[0.1f32], &[]);
    let (a, b) = (tenths.broadcast(&[2, 200_000], &[]), tenths.broadcast(&[200_000, 2], &[]));
    assert_close(&run(DType::F32, &[2, 2], |out| matmul(&a, &b, out)), &[2000.0; 4], 1e-5);
}

#[test]
fn a_few_rows_by_weights_that_are_stored_by_outputs_match_plain_loops() {
    for [m, k, n] in [[12, 300, 120], [17, 33, 1001], [70, 280, 150]] {
        for_seeds(1, |rng| {
            let a = matrix(rng, [m, k], m == 17);
            let stored = matrix(rng, [n, k + 3], false);
            let expected = reference(&a, &stored.narrow(1, 1, k).permute(&[1, 0]));
            for dtype in [DType::F32, DType::BF16, DType::F16, DType::I8] {
                let b = convert(&stored, dtype).narrow(1, 1, k).permute(&[1, 0]);
                assert_close(
                    &same_at_every_level(|| run(DType::F32, &[m, n], |out| matmul(&a, &b, out))),
                    &expected,
                    0.0,
                );
            }
        });
    }
}

#[test]
fn products_in_pairs_give_wide_sums_for_any_layout_and_depth() {
    for_seeds(60, |rng| {
        let [m, k, n] = pick(rng, &[[1, 1, 1], [1, 601, 9], [5, 2, 70], [33, 35, 40], [40, 64, 33], [70, 531, 34]]);
        let integers = [DType::I8, DType::U8, DType::I16];
        let ([left, right], wide) = match rng.bool() {
            true => ([DType::BF16; 2], DType::F32),
            false => ([pick(rng, &integers), pick(rng, &integers)], DType::I32),
        };
        let batch = rng.usize(1..=2);
        let [a, b] = [(left, [batch, m, k]), (right, [batch, k, n])]
            .map(|(dtype, shape)| some_array(rng, dtype, &shape, |rng| rng.i16(-150..150).into()));
        let result = same_at_every_level(|| run(wide, &[batch, m, n], |out| matmul(&a, &b, out)));
        assert_close(&result, &reference(&a, &b), 0.0);
    });
    let least = Array::from_slice(&[i16::MIN], &[]).broadcast(&[3, 3], &[]);
    assert_close(
        &same_at_every_level(|| run(DType::I32, &[3, 3], |out| matmul(&least, &least, out))),
        &[-(2f64.powi(30)); 9],
        0.0,
    );
}
