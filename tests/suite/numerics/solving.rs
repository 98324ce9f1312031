//! Linear systems, determinants and exponentials.

use tracewright::prelude::*;

use super::{assert_as_recorded, assert_near, eager_and_traced, random, recorded, recorded_complex};
use crate::compare::{numbers, plain_and_optimised};
use crate::support::message;

#[test]
fn they_give_what_numpy_and_scipy_give() {
    fn all(inputs: &[Tensor]) -> Vec<Tensor> {
        use MatrixNorm::*;
        let [a, b] = inputs else { unreachable!() };
        let (square, short) = (a.i(..3), b.i(..3));
        let deficient = a.matmul(Tensor::from([[1, 0, 1], [0, 1, 1], [0, 0, 0]]).cast(a.dtype()));
        let (sign, log) = square.slogdet();
        vec![
            a.svdvals(),
            square.eigvalsh(),
            a.lstsq(b),
            a.transpose().lstsq(&short),
            deficient.lstsq(b),
            deficient.pinv(),
            square.solve(&short),
            square.inv(),
            square.det(),
            sign,
            log,
            Tensor::stack([1e-3, 1.0, 9.0].map(|scale| &square * scale), 0).expm(),
            a.adjoint().matmul(a).cholesky().cholesky_solve(&short),
            square.solve_triangular_transposed(&short, true),
            [Frobenius, Nuclear, Spectral, One, Infinity].into_iter().map(|norm| a.matrix_norm(norm)).collect(),
        ]
    }
    let names = "svdvals eigvalsh lstsq lstsq.wide lstsq.deficient pinv.deficient solve inv det sign logdet expm \
                 cholesky_solve transposed norms";
    plain_and_optimised(|| {
        let real = vec![recorded("real.a").reshape([5, 3]), recorded("real.b")];
        assert_as_recorded(all, real.map_tensors(|x| x.cast(DType::F32)), "real.", names, 2e-4);
        assert_as_recorded(all, real, "real.", names, 1e-12);
        let complex = vec![recorded_complex("complex.a").reshape([5, 3]), recorded_complex("complex.b")];
        assert_as_recorded(all, complex, "complex.", names, 1e-12);
    });
}

#[test]
fn large_systems_are_solved_in_any_dtype_and_layout() {
    plain_and_optimised(|| {
        for (dtype, tolerance) in [(DType::F32, 1e-4), (DType::C64, 1e-4), (DType::C128, 1e-12)] {
            let a = random(0, &[2, 40, 40], dtype) / 10 + Tensor::eye(40, dtype).flip(0) * 3;
            let identities = |a: &Tensor| {
                let turned = a.matrix_transpose();
                let square = a.matmul(a.adjoint());
                let root = square.cholesky();
                let slope = grad(|a| a.slogdet().1.sum(..), a);
                vec![a.inv().matmul(a), turned.solve(&turned), root.cholesky_solve(square), slope.matmul(turned)]
            };
            for found in eager_and_traced(identities, &a).concat() {
                assert_near(&dtype.to_string(), &found, &Tensor::eye(40, dtype), tolerance);
            }
        }
    });
}

#[test]
fn matrices_of_several_strips_are_factored() {
    for (n, dtype) in [(290, DType::F64), (200, DType::C128)] {
        let a = random(0, &[n, n], dtype);
        let x = random(1, &[n], dtype);
        assert_near("solve", &a.solve(a.matmul(&x)), &x, 1e-9);
        let definite = &a + a.adjoint() + Tensor::eye(n, dtype) * 200;
        assert_near("cholesky", &definite.cholesky().cholesky_solve(definite.matmul(&x)), &x, 1e-12);
        // Each fails only in its last strip.
        assert_eq!(numbers(&a.at((.., -1)).set(0).slogdet().1), [f64::NEG_INFINITY]);
        assert!(definite.at((-1, -1)).set(-1).cholesky().diagonal(0).isnan().all(..).item::<bool>().unwrap());
    }
}

#[test]
fn an_ill_conditioned_fit_keeps_its_digits() {
    let x = Tensor::linspace(0.0, 1.0, 200, DType::F64);
    let powers = x.expand_dims(1).pow(Tensor::arange(12, DType::F64));
    plain_and_optimised(|| {
        for found in eager_and_traced(|a| vec![a.lstsq(a.sum(1))], &powers) {
            assert_near("degree 11", &found[0], &Tensor::from(1f64), 1e-7);
        }
    });
    assert_eq!(numbers(&Tensor::stack([powers.matrix_rank(), powers.matrix_rank_rtol(1e-3)], 0)), [12.0, 6.0]);
}

#[test]
fn singular_and_indefinite_matrices_give_what_the_manual_says() {
    plain_and_optimised(|| {
        for n in [3, 20] {
            // Column 1 is zero, so only the cofactors of its entries are not.
            let regular = random(0, &[n, n], DType::F64) / 4 + Tensor::eye(n, DType::F64);
            let singular = regular.at((.., 1)).set(0);
            let all = |a: &Tensor| {
                let (sign, log) = a.slogdet();
                let flags = [a.inv().isfinite().all(..), a.cholesky().diagonal(0).isnan().all(..)]
                    .map(|flag| flag.cast(DType::F64));
                let facts = [a.det(), sign, log, a.matrix_rank().cast(DType::F64) - a.dim(0)];
                vec![facts.into_iter().chain(flags).collect(), grad(Tensor::det, a)]
            };
            let cofactors = regular.zeros_like().at((.., 1)).set(regular.inv().i(1) * regular.det());
            for found in eager_and_traced(all, &singular) {
                assert_eq!(numbers(&found[0]), [0.0, 0.0, f64::NEG_INFINITY, -1.0, 0.0, 1.0]);
                assert_near("the gradient of det", &found[1], &cofactors, 1e-12);
            }
        }
    });
}

#[test]
fn extreme_scales_stay_in_range() {
    let balanced = Tensor::from([1e30f32, 1e30, 1e-30, -1e-30]).diag();
    assert_near("det", &balanced.det(), &Tensor::from(-1f32), 1e-4);
    let shear = Tensor::from([[1.0, 1e9], [0.0, -1.0]]).expm();
    let expected = Tensor::from([[1f64.exp(), 1e9 * 1f64.sinh()], [0.0, (-1f64).exp()]]);
    assert_near("expm", &shear, &expected, 1e-13);
    assert_eq!(numbers(&Tensor::from([[-1e300]]).expm()), [0.0]);
}

#[test]
fn empty_matrices_have_their_usual_values() {
    let none = Tensor::zeros([2, 0, 0], DType::F32);
    let (sign, log) = none.slogdet();
    assert_eq!(
        [none.det(), sign, log, none.matrix_norm(MatrixNorm::Spectral)].map(|x| numbers(&x)),
        [[1.0; 2], [1.0; 2], [0.0; 2], [0.0; 2]]
    );
    let flat = Tensor::zeros([0, 3], DType::F32);
    assert_eq!(numbers(&flat.lstsq(Tensor::zeros([0], DType::F32))), [0.0; 3]);
    assert_eq!((flat.pinv().shape(), numbers(&flat.matrix_rank())), (&[3, 0][..], vec![0.0]));
}

#[test]
fn bad_arguments_are_refused() {
    let a = Tensor::ones([2, 3], DType::F32);
    assert!(message(|| a.eigh()).starts_with("eigh: f32[2, 3] is not a square matrix"));
    assert!(message(|| a.expm()).starts_with("expm: f32[2, 3] is not a square matrix"));
    assert!(message(|| a.i(0).svd()).starts_with("svd: f32[3] is not a matrix"));
    assert!(message(|| a.cast(DType::I32).qr()).starts_with("qr: cannot take i32[2, 3]"));
    assert!(message(|| a.lstsq(a.i(0))).starts_with("lstsq: cannot solve f32[2, 3] for f32[3]"));
    assert!(message(|| a.pinv_rtol(f64::NAN)).starts_with("pinv_rtol: the tolerance"));
}
