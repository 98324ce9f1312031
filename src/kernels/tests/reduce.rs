//! Reductions, running totals and orders.

use super::*;
use crate::kernels::simd::{Level, serially_at};
use crate::kernels::{arg_reduce, argsort, cumulative, reduce};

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
        let long = rng.u8(..10) == 0;
        let (shape, axis) =
            if long { ([2100, rng.usize(1..3)][..].into(), 0) } else { (some_shape(rng, 3), rng.usize(..3)) };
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
