//! QR, eigenvalues and singular values, on hard matrices too.

use tracewright::prelude::*;

use super::{assert_as_recorded, assert_near, eager_and_traced, random, recorded};
use crate::compare::{PLAIN, assert_all_close, numbers, plain_and_optimised};
use crate::support::in_own_process;

/// Matrices of one shape: ordinary, of rank 2, zero, the identity, of ones, graded, and near both ends of the range.
fn hard_matrices(rows: usize, columns: usize, dtype: DType) -> Tensor {
    let a = random(0, &[rows, columns], dtype);
    let low_rank = random(1, &[rows, 2], dtype).matmul(random(2, &[2, columns], dtype));
    let graded = &a * (Tensor::linspace(0.0, -40.0, columns, DType::F64).exp()).cast(dtype);
    let extreme = if matches!(dtype, DType::F64 | DType::C128) { 1e250 } else { 1e25 };
    let plain = [a.zeros_like(), Tensor::eye_offset(rows, columns, 0, dtype), a.ones_like()];
    Tensor::stack([&[a.clone(), low_rank, graded, &a * extreme, &a / extreme][..], &plain].concat(), 0)
}

#[track_caller]
fn assert_product(what: &str, product: &Tensor, a: &Tensor, tolerance: f64) {
    let size = a.norm(keep([-2, -1]));
    let unit = size.eq(0).select(1, size).cast(a.dtype());
    assert_near(what, &(product / &unit), &(a / &unit), tolerance);
}

#[track_caller]
fn assert_orthonormal(what: &str, basis: &Tensor, tolerance: f64) {
    assert_near(what, &basis.adjoint().matmul(basis), &Tensor::eye(basis.dim(-1), basis.dtype()), tolerance);
}

fn hermitian(a: &Tensor) -> Tensor {
    let side = a.dim(-1).min(a.dim(-2));
    let square = a.i((.., ..side, ..side)) * 0.5;
    &square + square.adjoint()
}

fn check_factors(rows: usize, columns: usize, dtype: DType) {
    let what = &format!("{dtype}[{rows}, {columns}]");
    let tolerance = if matches!(dtype, DType::F64 | DType::C128) { 5e-14 } else { 3e-5 };
    let a = hard_matrices(rows, columns, dtype);
    let all = |a: &Tensor| (a.qr(), a.svd(), hermitian(a).eigh(), a.svdvals(), hermitian(a).eigvalsh()).tensors();
    for found in eager_and_traced(all, &a) {
        let [q, r, u, s, vt, w, v, only_s, only_w] = &found[..] else { unreachable!() };
        let as_row = |values: &Tensor| values.expand_dims(-2).cast(dtype);
        assert_product(&format!("qr of {what}"), &q.matmul(r.triu(0)), &a, tolerance);
        assert_product(&format!("svd of {what}"), &(u * as_row(s)).matmul(vt), &a, tolerance);
        assert_product(&format!("eigh of {what}"), &(v * as_row(w)).matmul(v.adjoint()), &hermitian(&a), tolerance);
        assert_product(what, &as_row(only_s), &as_row(s), tolerance);
        assert_product(what, &as_row(only_w), &as_row(w), tolerance);
        for (name, basis) in [("q", q), ("u", u), ("vt", &vt.adjoint()), ("v", v)] {
            assert_orthonormal(&format!("{name} of {what}"), basis, tolerance);
        }
        for (name, steps) in [("s", -s.diff(1, -1)), ("the least s", s.clone()), ("w", w.diff(1, -1))] {
            assert!(steps.ge(0).all(..).item::<bool>().unwrap(), "{name} of {what}: {}", steps.min(-1));
        }
    }
}

#[test]
fn hard_matrices_are_factored_in_stablehlo() {
    in_own_process(&PLAIN, || {
        check_factors(7, 7, DType::F32);
        check_factors(5, 9, DType::C128);
        check_factors(40, 20, DType::F64);
    });
}

#[test]
fn hard_matrices_are_factored_by_the_kernels() {
    // The last is past the size at which faer divides and conquers.
    for (rows, columns, dtype) in
        [(7, 7, DType::F32), (5, 9, DType::C64), (40, 6, DType::C128), (21, 20, DType::F64), (140, 135, DType::F32)]
    {
        check_factors(rows, columns, dtype);
    }
}

#[test]
fn a_real_r_has_the_signs_that_numpy_gives() {
    let both = |a: &[Tensor]| vec![a[0].qr().1, a[0].transpose().qr().1];
    plain_and_optimised(|| {
        assert_as_recorded(both, vec![recorded("real.a").reshape([5, 3])], "real.", "r r.wide", 1e-14)
    });
}

#[test]
fn a_matrix_that_is_not_finite_spoils_only_its_own_results() {
    plain_and_optimised(|| {
        let a = random(0, &[3, 15, 15], DType::F32).at((0, 2, 1)).set(f32::NAN).at((2, 0, 0)).set(f32::INFINITY);
        for found in eager_and_traced(|a| (a.qr(), a.svd(), a.eigh(), a.pinv(), a.expm()).tensors(), &a) {
            for result in found {
                assert_eq!(numbers(&result.isnan().reshape([3, -1]).cast(DType::F64).mean(1)), [1.0, 0.0, 1.0]);
            }
        }
    });
}

#[test]
fn gradients_are_right_where_values_are_equal_or_zero() {
    let identity = Tensor::eye(3, DType::F64);
    let weights = random(1, &[3, 3], DType::F64);
    assert_near("eigenvalues", &grad(|a| a.eigh().0.square().sum(..), &identity), &(&identity * 2), 1e-14);
    assert_near("singular values", &grad(|a| a.svd().1.sum(..), &identity), &identity, 1e-14);
    let polar = |a: &Tensor| {
        let (u, _, vt) = a.svd();
        (u.matmul(vt) * &weights).sum(..)
    };
    assert_near("the polar factor", &grad(polar, &identity), &((&weights - weights.transpose()) / 2), 1e-14);
    assert_near("pinv", &grad(|a| (a.pinv() * &weights).sum(..), &identity), &-&weights, 1e-14);

    // Two of the three values are zero, but for rounding.
    let x = random(2, &[3], DType::F64);
    let by_vector = |x: &Tensor| {
        let top = x.outer(x).eigh().1.i((.., 2));
        (top.outer(&top) * &weights).sum(..)
    };
    let plainly = |x: &Tensor| (x.outer(x) * &weights).sum(..) / x.square().sum(..);
    let by_pinv = |x: &Tensor| (x.outer(x).pinv() * &weights).sum(..) * x.square().sum(..);
    assert_all_close("a projection", &[grad(by_vector, &x), grad(by_pinv, &x)], &vec![grad(plainly, &x); 2], 1e-12);
}
