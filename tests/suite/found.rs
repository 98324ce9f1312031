//! What generated programs have found, shrunk, with the right values.

use tracewright::prelude::*;

use crate::compare::{numbers, plain_and_optimised};

#[test]
fn a_constant_nan_survives_max_and_min() {
    plain_and_optimised(|| {
        let constant = Tensor::from([2.0, f32::NAN, -1.0]);
        let results = jit(move |()| [constant.clip(1, 3), constant.cummax(0), constant.cummin(0)]).call(());
        let results = results.map(|x| format!("{:?}", numbers(&x)));
        assert_eq!(results, ["[2.0, NaN, 1.0]", "[2.0, NaN, NaN]", "[2.0, NaN, NaN]"]);
    });
}

#[test]
fn a_product_over_an_empty_axis_is_zero() {
    plain_and_optimised(|| {
        let product = jit(|(a, b): (Tensor, Tensor)| a.matmul(&b));
        for (dtype, rows, columns) in [(DType::BF16, 3, 130), (DType::F32, 2, 1), (DType::U8, 1, 1)] {
            let zeros = product.call((Tensor::ones([rows, 0], dtype), Tensor::ones([0, columns], dtype)));
            assert_eq!(numbers(&zeros), vec![0.0; rows * columns]);
        }
    });
}

/// XLA would solve these row by row, starting with a product over an empty axis.
#[test]
fn many_small_triangular_systems_are_solved() {
    plain_and_optimised(|| {
        let solve = jit(|(a, b): (Tensor, Tensor)| a.solve_triangular(&b, true));
        for (count, columns) in [(16, 16), (40, 1), (200, 3)] {
            let a = Tensor::from([[2f32, 0.0], [1.0, 4.0]]).broadcast_to([count, 2, 2]);
            let x = solve.call((a, Tensor::from([[2f32], [9.0]]).broadcast_to([count, 2, columns])));
            assert_eq!(numbers(&x), [vec![1.0; columns], vec![2.0; columns]].concat().repeat(count));
        }
    });
}

#[test]
fn a_convolution_of_constant_integers_wraps() {
    plain_and_optimised(|| {
        for (dtype, wrapped) in [(DType::I8, [44.0, -56.0]), (DType::U8, [44.0, 200.0])] {
            let (image, kernel) = (Tensor::from([[[100, 50, 50]]]).cast(dtype), Tensor::from([[[2, 2]]]).cast(dtype));
            assert_eq!(numbers(&jit(move |()| image.conv(&kernel, &ConvOptions::new())).call(())), wrapped);
        }
    });
}

/// XLA moved the transposes of these gathers back and forth, adding more each time, until its stack overflowed.
#[test]
fn picks_of_16_bit_floats_along_inner_axes_compile() {
    plain_and_optimised(|| {
        let x = Tensor::from([[[0.5f32], [-0.25]], [[2.0], [1.0]]]).cast(DType::BF16);
        let picks = jit(|x: Tensor| {
            let (last, middle) = (x.take(Tensor::from([0u8, 0, 0]), 2), x.take(Tensor::from([0, 1, 0]), 1));
            (middle.clip(-1, 1).prod(0), last)
        });
        assert_eq!(numbers(&picks.call(x).0), [0.5, -0.25, 0.5]);
    });
}

#[test]
fn folded_constants_keep_the_sign_of_zero() {
    plain_and_optimised(|| {
        let zero = Tensor::from([-0f32]);
        let constant = zero.clone();
        let f = jit(move |x: Tensor| {
            let counted = Tensor::arange(1, DType::I32).cast(DType::F32);
            let sign = Tensor::stack([&constant, &constant], 0).sign().i(0);
            Tensor::concat([&x + &counted, &x - &counted, &x - -&counted, &x + -&counted, sign], 0)
        });
        let signs = Vec::from_iter(numbers(&f.call(zero)).into_iter().map(f64::is_sign_negative));
        assert_eq!(signs, [false, true, false, true, true]);
    });
}

/// XLA folded the first branch into a tuple, handed that whole to the second, and aborted.
#[test]
fn the_results_of_a_constant_branch_reach_another() {
    plain_and_optimised(|| {
        let f = jit(|turn: Tensor| {
            let settled = Tensor::arange(40, DType::I32).sum(..);
            let chosen = cond(&settled.gt(0), || Tensor::from(9), || Tensor::from(-3));
            cond(&turn, || chosen.clone(), || &chosen * 2)
        });
        assert_eq!([true, false].map(|turn| numbers(&f.call(Tensor::from(turn)))[0]), [9.0, 18.0]);
    });
}
