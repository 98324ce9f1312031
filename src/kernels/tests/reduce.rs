//! Reductions, running totals and orders.

use super::*;
use crate::kernels::simd::{Level, serially_at};
use crate::kernels::{arg_reduce, argsort, cumulative, reduce, search_sorted};

fn check_reduce(kind: Reduction, x: &Array, axes: &[usize]) {
    let kept = shape::others(x.rank(), axes);
    let shape = shape::pick(x.shape(), &kept);
    let mut expected = vec![kind.identity(x.dtype()).to_f64(); shape.iter().product()];
    for (at, value) in values(x).into_iter().enumerate() {
        let total = &mut expected[position(&shape, &shape::pick(&coordinates(x.shape(), at), &kept))];
        *total = combine(kind, *total, value);
    }
    assert_close(&run(x.dtype(), &shape, |out| reduce(kind, x, axes, out)), &expected, 0.0);
}

#[test]
fn reductions_match_a_loop_over_any_axes_and_layout() {
    for_seeds(400, |rng| {
        let (kind, dtype, rank) = (pick(rng, &KINDS), pick(rng, &DTYPES), rng.usize(..5));
        let (shape, axes) = (some_shape(rng, rank), (0..rank).filter(|_| rng.bool()).collect::<Dims>());
        check_reduce(kind, &operands_for(rng, kind, dtype, &shape), &axes);
    });
}

#[test]
fn long_axes_are_reduced_in_pieces() {
    let rng = &mut Rng::with_seed(0);
    for shape in [[2, 40_001, 1], [2, 11_000, 3], [1, 131, 1030], [700, 70, 1]] {
        check_reduce(Reduction::Sum, &some_array(rng, DType::F32, &shape, |rng| rng.i8(..).into()), &[1]);
    }
}

#[test]
fn long_sums_stay_accurate_and_have_the_same_bits_on_any_threads_and_instructions() {
    const LEN: usize = 1 << 20;
    let tenths = Array::from_slice(&vec![0.1f32; LEN], &[LEN]);
    for width in [1, 2, 64] {
        let x = tenths.reshape(&[LEN / width, width]).unwrap();
        let sum = || run(DType::F32, &[width], |out| reduce(Reduction::Sum, &x, &[0], out));
        assert_close(&sum(), &vec![0.1 * (LEN / width) as f64; width], 4e-6);
        assert_eq!(sum().bytes(), serially_at(Level::Portable, sum).bytes());
    }
    let totals = run(DType::F32, &[LEN], |out| cumulative(Reduction::Sum, &tenths, 0, false, out));
    assert_close(&totals.narrow(0, LEN - 1, 1), &[0.1 * LEN as f64], 3e-5);
}

#[test]
fn running_totals_match_a_loop() {
    for_seeds(200, |rng| {
        let (kind, dtype, reverse) = (pick(rng, &KINDS), pick(rng, &DTYPES), rng.bool());
        let long = rng.u8(..6) == 0;
        let long_shape = pick(rng, &[[1, 2100, 1], [1, 5121, 2], [17, 2048, 1], [3, 1025, 9], [1, 1030, 130]]);
        let (shape, axis) = if long { (long_shape[..].into(), 1) } else { (some_shape(rng, 3), rng.usize(..3)) };
        let x = operands_for(rng, kind, dtype, &shape);
        let (mut expected, step) = (values(&x), shape::row_major(&shape)[axis]);
        for at in (0..x.len()).filter(|&at| coordinates(&shape, at)[axis] > 0) {
            let (at, before) = if reverse { (x.len() - 1 - at, x.len() - 1 - at + step) } else { (at, at - step) };
            expected[at] = combine(kind, expected[before], expected[at]);
        }
        assert_close(&run(dtype, &shape, |out| cumulative(kind, &x, axis, reverse, out)), &expected, 0.0);
    });
}

/// The positions of a row in stable order, with NaN last or, if `descending`, first.
fn sorted_positions(row: &[f64], descending: bool) -> Vec<f64> {
    let key = |at: usize| if row[at].is_nan() { i64::MAX } else { row[at] as i64 };
    let mut positions: Vec<usize> = (0..row.len()).collect();
    positions.sort_by_key(|&at| if descending { -key(at) } else { key(at) });
    positions.into_iter().map(|at| at as f64).collect()
}

#[test]
fn the_first_nan_or_first_extreme_is_found() {
    for_seeds(300, |rng| {
        let (greatest, dtype, axis, mut shape) = (rng.bool(), pick(rng, &DTYPES), rng.usize(..3), some_shape(rng, 3));
        shape[axis] = shape[axis].max(1);
        let spread = |rng: &mut Rng| if rng.u8(..) == 0 { f64::NAN } else { rng.i8(-20..20).into() };
        let x = some_array(rng, dtype, &shape, spread);
        let first = |row: &[f64]| {
            row.iter().position(|value| value.is_nan()).map_or(sorted_positions(row, greatest)[0], |at| at as f64)
        };
        let expected: Vec<f64> =
            values(&x.permute(&shape::moving(3, axis, 2))).chunks(shape[axis]).map(first).collect();
        let kind = if greatest { Reduction::Max } else { Reduction::Min };
        shape.remove(axis);
        assert_close(&run(DType::I64, &shape, |out| arg_reduce(kind, &x, axis, out)), &expected, 0.0);
    });
}

#[test]
fn sorting_is_stable_with_nan_greatest_and_zeros_equal() {
    for_seeds(200, |rng| {
        let (descending, dtype, shape) = (rng.bool(), pick(rng, &DTYPES), some_shape(rng, 2));
        let x =
            some_array(rng, dtype, &shape, |rng| pick(rng, &[-f64::NAN, f64::NAN, -0.0, 0.0, -2.0, -1.0, 1.0, 9.0]));
        let kept = if rng.bool() { shape[1] } else { rng.usize(..=shape[1]) };
        let first = |row| sorted_positions(row, descending).into_iter().take(kept);
        let all = values(&x);
        let expected: Vec<f64> = all.chunks(shape[1].max(1)).flat_map(first).collect();
        assert_close(&run(DType::I64, &[shape[0], kept], |out| argsort(&x, descending, out)), &expected, 0.0);
    });
}

#[test]
fn the_first_extreme_of_a_long_axis_is_found_in_any_block_or_piece() {
    for_seeds(120, |rng| {
        let [planes, len, width] = match rng.u8(..12) {
            0 => pick(rng, &[[1, 140_000, 1], [2, 50_000, 3], [1, 12_000, 11]]),
            _ => [9, pick(rng, &[63, 64, 65, 100, 511, 513, 519, 1100]), 1],
        };
        let greatest = rng.bool();
        let dtype = pick(rng, &[DType::F32, DType::F64, DType::I8]);
        let rare = if dtype.is_float() && rng.bool() { f64::NAN } else { 9.0 };
        let peaks = [rare, 0.0, -0.0, 0.0];
        let mut all = vec![if greatest { -1.0 } else { 1.0 }; planes * len * width];
        for _ in 0..2 * planes * width {
            let step = if rng.bool() { rng.usize(..len) } else { len - rng.usize(1..10) };
            all[(rng.usize(..planes) * len + step) * width + rng.usize(..width)] = pick(rng, &peaks);
        }
        let first = |result: usize| {
            let value = |step: usize| all[(result / width * len + step) * width + result % width];
            let rank =
                |step| if value(step).is_nan() { i64::MIN } else { value(step) as i64 * if greatest { -1 } else { 1 } };
            (0..len).min_by_key(|&step| rank(step)).unwrap() as f64
        };
        let x = array(dtype, &[planes, len, width], &all);
        let kind = if greatest { Reduction::Max } else { Reduction::Min };
        let found = run(DType::I64, &[planes, width], |out| arg_reduce(kind, &x, 1, out));
        assert_close(&found, &(0..planes * width).map(first).collect::<Vec<_>>(), 0.0);
    });
}

/// Orders as sorting does.
fn compare(a: f64, b: f64) -> std::cmp::Ordering {
    a.partial_cmp(&b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()))
}

/// Special values, neighbours that differ only in their last bits, and others far apart.
fn hard_to_order(rng: &mut Rng) -> f64 {
    match rng.u8(..8) {
        0 => pick(rng, &[-f64::NAN, f64::NAN, -0.0, 0.0, f64::INFINITY, f64::NEG_INFINITY]),
        1..4 => 1e15 + f64::from(rng.i8(..)),
        _ => (rng.f64() - 0.5) * 300.0,
    }
}

#[test]
fn long_rows_are_sorted_and_selected_from_in_every_way() {
    for_seeds(200, |rng| {
        let descending = rng.bool();
        let dtype = pick(rng, &DTYPES);
        let rows = pick(rng, &[1, 1, 2, 5]);
        let len = pick(rng, &[129, 200, 399, 403, 512, 513, 2500]);
        let kept = pick(rng, &[1, 3, 5, len / 40, len / 2, len, len]);
        let x = some_array(rng, dtype, &[rows, len], hard_to_order);
        let first = |row: &[f64]| {
            let mut positions: Vec<usize> = (0..len).collect();
            positions.sort_by(|&a, &b| if descending { compare(row[b], row[a]) } else { compare(row[a], row[b]) });
            positions.into_iter().take(kept).map(|at| at as f64)
        };
        let expected: Vec<f64> = values(&x).chunks(len).flat_map(first).collect();
        assert_close(&run(DType::I64, &[rows, kept], |out| argsort(&x, descending, out)), &expected, 0.0);
    });
}

#[test]
fn a_search_counts_the_entries_before_each_value() {
    for_seeds(200, |rng| {
        let past_equal = rng.bool();
        let dtype = pick(rng, &DTYPES);
        let [rows, len, count] = [4, 40, 40].map(|limit| rng.usize(..limit));
        let mut entries = values(&some_array(rng, dtype, &[rows, len], hard_to_order));
        entries.chunks_mut(len.max(1)).for_each(|row| row.sort_by(|&a, &b| compare(a, b)));
        let sought = some_array(rng, dtype, &[rows, count], hard_to_order);
        let place = |(at, value): (usize, f64)| {
            let is_passed =
                |&&entry: &&f64| compare(entry, value).is_lt() || (past_equal && compare(entry, value).is_eq());
            entries[at / count * len..][..len].iter().filter(is_passed).count() as f64
        };
        let expected: Vec<f64> = values(&sought).into_iter().enumerate().map(place).collect();
        let sorted = array(dtype, &[rows, len], &entries);
        assert_close(
            &run(DType::I64, &[rows, count], |out| search_sorted(&sorted, &sought, past_equal, out)),
            &expected,
            0.0,
        );
    });
}
