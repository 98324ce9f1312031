//! The first few positions of a sort, as XLA alone finds them.

use tracewright::prelude::*;
use tracewright::raw;

use crate::support::in_own_process;

#[test]
fn xla_selects_what_the_kernels_do() {
    use DType::*;
    in_own_process(&[("TRACEWRIGHT_NATIVE", "0")], || {
        let special = [-0.0, 0.0, f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 1.0, -1.0, 5e9, -3e9];
        let mut rng = fastrand::Rng::with_seed(0);
        // Rows draw on more and more of the values, so that each value leads in some.
        let values: Vec<f64> = (0..60 * 12).map(|at| special[rng.usize(..=at / 12 % 10)]).collect();
        let firsts =
            |x: &Tensor| [(true, 1), (true, 7), (false, 7), (false, 11)].map(|(down, k)| raw::argsort(x, down, k));
        for dtype in [Bool, I8, U16, I32, U32, I64, U64, F16, BF16, F32, F64] {
            let x = Tensor::from(values.clone()).reshape([6, 10, 12]).cast(dtype);
            let constant = x.i((0, 5));
            let expected = [firsts(&x), firsts(&constant)];
            let compiled = jit(move |x: Tensor| [firsts(&x), firsts(&constant)]).call(x);
            for (compiled, expected) in compiled.as_flattened().iter().zip(expected.as_flattened()) {
                assert_eq!(compiled.to_vec::<i64>().unwrap(), expected.to_vec::<i64>().unwrap(), "{dtype}");
            }
        }
    });
}

#[test]
fn xla_does_not_sort_whole_rows_for_it() {
    in_own_process(&[("TRACEWRIGHT_NATIVE", "0")], || {
        for (shape, dtype) in [
            (&[5000][..], DType::F32),
            (&[3, 5000], DType::I32),
            (&[8, 5000], DType::F32),
            (&[2, 4, 5000], DType::BF16),
        ] {
            let lowered = jit(|x: Tensor| x.top_k(5, -1)).lower(&Tensor::zeros(shape, dtype)).unwrap();
            let hlo = lowered.optimized_hlo().unwrap();
            assert!(hlo.contains("\"TopK\"") && !hlo.contains(" sort("), "{hlo}");
        }
    });
}
