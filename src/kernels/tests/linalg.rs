//! Factorisations and triangular solves, checked by multiplying back.

use super::*;
use crate::kernels::linalg::small::{cholesky, lu, triangular_solve};

const SIDES: [usize; 6] = [1, 2, 5, 9, 33, 70];

/// The product of an `n` by `n` and an `n` by `width` matrix.
fn product(n: usize, width: usize, a: impl Fn(usize, usize) -> f64, b: impl Fn(usize, usize) -> f64) -> Vec<f64> {
    (0..n * width).map(|at| (0..n).map(|k| a(at / width, k) * b(k, at % width)).sum()).collect()
}

/// Two matrices with a heavy diagonal.
fn dominant(rng: &mut Rng, n: usize) -> Vec<f64> {
    (0..2 * n * n).map(|at| rng.f64() - 0.5 + if at / n % n == at % n { n as f64 } else { 0.0 }).collect()
}

#[test]
fn cholesky_reads_the_lower_triangle_and_gives_nan_where_it_is_not_definite() {
    for n in SIDES {
        let mut a = dominant(&mut Rng::with_seed(0), n);
        a[2 * n * n - 1] = -1.0;
        let factor =
            values(&run(DType::F64, &[2, n, n], |out| cholesky(&array(DType::F64, &[2, n, n], &a), false, out)));
        let square = product(n, n, |i, k| factor[i * n + k], |k, j| factor[j * n + k]);
        let symmetric: Vec<f64> = (0..n * n).map(|at| a[at.max(at % n * n + at / n)]).collect();
        assert_close(&array(DType::F64, &[n, n], &square), &symmetric, 1e-12);
        assert!((0..n * n).all(|at| factor[n * n + at].is_nan() == (at % n <= at / n)));
    }
}

#[test]
fn triangular_solves_read_one_triangle() {
    for_seeds(30, |rng| {
        let (n, width, lower, unit) = (pick(rng, &SIDES), pick(rng, &[1, 3, 9]), rng.bool(), rng.bool());
        let (a, b) = (dominant(rng, n), some_array(rng, DType::F64, &[2, n, width], Rng::f64));
        let matrices = array(DType::F64, &[2, n, n], &a);
        let x = values(&run(DType::F64, b.shape(), |out| triangular_solve(&matrices, &b, lower, unit, out)));
        let entry = |i: usize, k: usize| match i == k {
            true if unit => 1.0,
            false if (k < i) != lower => 0.0,
            _ => a[(n + i) * n + k],
        };
        assert_close(&b.narrow(0, 1, 1), &product(n, width, entry, |k, j| x[(n + k) * width + j]), 1e-10);
    });
}

#[test]
fn lu_pivots_on_the_largest_entry_and_reproduces_the_rows() {
    for_seeds(20, |rng| {
        let n = pick(rng, &SIDES);
        let (a, mut rows) = (some_array(rng, DType::F64, &[n, n], |rng| rng.i8(-2..3).into()), dirty(DType::I64, &[n]));
        let factors = values(&run(DType::F64, &[n, n], |out| lu(&a, out, &mut rows)));
        let lower = |i: usize, k: usize| if k < i { factors[i * n + k] } else { f64::from(k == i) };
        let upper = |k: usize, j: usize| if k <= j { factors[k * n + j] } else { 0.0 };
        let permuted: Vec<f64> =
            values(&rows.finish()).iter().flat_map(|&row| values(&a.narrow(0, row as usize, 1))).collect();
        assert_close(&array(DType::F64, &[n, n], &product(n, n, lower, upper)), &permuted, 1e-11);
        assert!((0..n * n).all(|at| lower(at / n, at % n).abs() <= 1.0));
    });
}
