//! Compiling changes no answer: not through layouts, updates in place, regrouping, or computing a value twice.

use tracewright::prelude::*;

use crate::compare::{assert_all_close, numbers};
use crate::support::in_own_process;

/// On both sides of where programs move from XLA to the native kernels.
const SIZES: [usize; 4] = [1, 7, 300, 40_000];

/// Runs `body` with XLA alone, and then as by default.
fn with_and_without_kernels(body: impl Fn()) {
    if in_own_process(&[("TRACEWRIGHT_NATIVE", "0")], &body).is_some() {
        body();
    }
}

/// The traced result of `f`, having checked that it is the eager one to within `tolerance`.
#[track_caller]
fn traced(f: fn(&Tensor) -> Tensor, x: &Tensor, tolerance: f64) -> Vec<f64> {
    let result = jit(move |x: Tensor| f(&x)).call(x.clone());
    assert_all_close("traced", std::slice::from_ref(&result), &[f(x)], tolerance);
    numbers(&result)
}

fn square(side: usize) -> Tensor {
    Tensor::arange(side * side, DType::F32).reshape([side, side])
}

#[test]
fn native_results_keep_their_layout_through_control_flow() {
    type Case = fn(&Tensor, &Tensor) -> Tensor;
    let cases: [Case; 3] = [
        |y, turn| cond(turn, || y.transpose(), || y.clone()),
        |y, turn| {
            let step = |(y, _): (Tensor, Tensor)| (y.transpose(), Tensor::from(false));
            while_loop(|(_, going)| going.clone(), step, (y.clone(), turn.clone())).0
        },
        |y, turn| {
            let step = |y: Tensor, turn: &Tensor| (cond(turn, || y.transpose(), || y.clone()), ());
            scan(step, y.clone(), &turn.broadcast_to([3])).0
        },
    ];
    for case in cases {
        let f = jit(move |(x, turn): (Tensor, Tensor)| case(&(x * 2.0), &turn));
        assert_eq!(numbers(&f.call((square(32), Tensor::from(false))))[..3], [0., 2., 4.]);
        assert_eq!(numbers(&f.call((square(32), Tensor::from(true))))[..3], [0., 64., 128.]);
        assert!(f.stats().native_executions > 0);
    }
}

#[test]
fn an_update_reads_what_was_there_before_it() {
    fn shifted(row: &Tensor) -> Tensor {
        row.at(1..).set(row.i(..-1))
    }
    with_and_without_kernels(|| {
        let row = Tensor::from([[1f32, 2., 3., 4., 5., 6.]]);
        assert_eq!(traced(|x| shifted(&x.i(0)), &row, 0.), [1., 1., 2., 3., 4., 5.]);
        let cases: [fn(&Tensor) -> Tensor; 6] = [
            |x| shifted(&x.flatten()),
            |x| shifted(&x.transpose()),
            |x| shifted(&shifted(&x.flatten()).reshape(x.shape())),
            |x| x.at(1..).add(x.flatten().i(x.dim(1)..).flip(0).reshape([x.dim(0) - 1, x.dim(1)])),
            |x| x.flatten().at(Tensor::arange(x.size() - 1, DType::I32) + 1).set(x.flatten().i(..-1)),
            |x| scan(|x: Tensor, _: &Tensor| (shifted(&x.flatten()).reshape(x.shape()), ()), x.clone(), &x.i(..2)).0,
        ];
        for (case, side) in cases.into_iter().flat_map(|case| [(case, 3), (case, 200)]) {
            let in_place = jit(move |x: Tensor| case(&x));
            let twice = in_place.call(in_place.call(square(side)));
            assert_all_close("donated", &[twice], &[case(&case(&square(side)))], 0.);
        }
    });
}

#[test]
fn arithmetic_is_not_regrouped() {
    with_and_without_kernels(|| {
        for size in SIZES {
            let full = |value: f32| Tensor::from_vec(vec![value; size], [size]);
            assert!((traced(|p| (1.0 - p + 1e-8).log(), &full(1.), 1e-6)[0] + 18.42).abs() < 0.01);
            assert_eq!(traced(|x| (x / 41.0).floor(), &full(41.), 0.)[0], 1.);
            assert_eq!(traced(|x| (x + 1e8) - 1e8, &full(1.), 0.)[0], 0.);
            assert_eq!(traced(|x| x * 1e30 * 1e30 * 1e-30, &full(1.), 0.)[0], f64::INFINITY);
            assert_eq!(traced(|x| x.exp().log(), &full(100.), 0.)[0], f64::INFINITY);
            assert_eq!(traced(|x| 1.0 / (x + 0.0), &full(-0.), 0.)[0], f64::INFINITY);
            assert_eq!(traced(|x| (x / x.square()) / x.square(), &full(2f32.powi(40)), 0.)[0], 2f64.powi(-120));
            assert_eq!(traced(|x| x.cast(DType::BF16).cast(DType::F32), &full(257.), 0.)[0], 256.);
            assert_eq!(traced(|x| (x.cast(DType::BF16) + 1.0 - 256.0).cast(DType::F32), &full(256.), 0.)[0], 0.);
            assert_eq!(traced(|x| (x.cast(DType::BF16) + 1.0).cast(DType::F32), &full(256.), 0.)[0], 256.);
            assert_eq!(traced(|x| x.cast(DType::F16).cast(DType::F32), &full(1e6), 0.)[0], f64::INFINITY);
        }
    });
}

#[test]
fn programs_on_other_cpu_devices_are_not_regrouped_either() {
    in_own_process(&[("TRACEWRIGHT_DEVICE", "1")], || {
        assert_eq!(traced(|x| (x / 41.0).floor(), &Tensor::from([41f32]), 0.), [1.]);
    });
}

#[test]
fn a_value_is_rounded_the_same_way_for_all_its_readers() {
    with_and_without_kernels(|| {
        for rows in SIZES {
            for large in [1.1e11f32, 1.3e11, -1.7e12] {
                let x = Tensor::from([large, large - large.abs() / 2.]).broadcast_to([rows, 2]) * 1.0;
                assert!(traced(|x| (x * 0.3).logsumexp(-1), &x, 1e-6)[0].is_finite());
                assert_eq!(traced(|x| (x * 0.3).softmax(-1), &x, 0.)[..2], [1., 0.]);
                assert_eq!(traced(|x| (x * 0.3).transpose().log_softmax(0), &x, 1e-6)[0], 0.);
                let by_hand = |x: &Tensor| {
                    let y = -(x * -0.3);
                    (&y - y.max(-1).expand_dims(-1)).exp()
                };
                assert_eq!(traced(by_hand, &x, 0.)[..2], [1., 0.]);
            }
        }
    });
}

#[test]
fn a_mask_does_not_hide_a_product_from_that() {
    with_and_without_kernels(|| {
        for side in [2, 4, 8] {
            let x = Tensor::full([2, side, side], 1.1e11, DType::F32);
            let padded = |x: &Tensor| Tensor::concat([&(x * 0.3).flip(-1), &x.zeros_like()], -1).logsumexp(-1);
            for f in [|x: &Tensor| (x * 0.3).tril(0).logsumexp(-1), padded] {
                assert!(traced(f, &x, 1e-6).iter().all(|total| total.is_finite()));
            }
        }
    });
}

#[test]
fn scattered_halves_add_up_in_f32() {
    with_and_without_kernels(|| {
        for dtype in [DType::BF16, DType::F16] {
            let bins = |x: &Tensor| x.i(..2).zeros_like().at(Tensor::zeros(x.shape(), DType::I32)).add(x);
            assert_eq!(traced(bins, &Tensor::ones([20_480], dtype), 0.), [20_480., 0.]);
            let table = |x: &Tensor| grad(|w: &Tensor| w.i(Tensor::zeros(x.shape(), DType::I32)).sum(..), &x.i(..2));
            assert_eq!(traced(table, &Tensor::ones([4_096], dtype), 0.), [4_096., 0.]);
        }
    });
}

#[test]
fn an_indexed_update_keeps_a_scalars_precision() {
    let scaled = |x: &Tensor| x.at(..1).mul(1e-8).at([1]).mul(1e-8).at(x.lt(0)).mul(1e-8);
    let results = traced(scaled, &Tensor::from([1e4f32, 1e4, -1e4]).cast(DType::F16), 0.);
    assert!(results.iter().all(|result| (result.abs() - 1e-4).abs() < 1e-7), "{results:?}");
}

#[test]
fn an_unrolled_stencil_is_cut_into_short_loops() {
    fn diffused(y: &Tensor) -> Tensor {
        (0..100).fold(y.clone(), |y, _| &y + (y.roll(1, 0) + y.roll(-1, 0) - &y * 2.0) * 0.1)
    }
    let x = Tensor::arange(64, DType::F32).sin();
    let text = jit(|y: Tensor| diffused(&y)).lower(&x).unwrap().stablehlo();
    assert!(text.matches("optimization_barrier").count() >= 20);
    traced(diffused, &x, 1e-5);
}

#[test]
fn so_is_a_recurrence_that_reduces_at_each_step() {
    fn slope(step: fn(Tensor) -> Tensor, x: &Tensor) -> Tensor {
        grad(|x| (0..100).fold(x.clone(), |y, _| step(y)).square().sum(..), x)
    }
    let cases: [fn(&Tensor) -> Tensor; 3] = [
        |x| slope(|y| &y * 0.9 + y.sum(..) * 0.001, x),
        |x| slope(|y| &y - (&y - y.mean(..)) * 0.1, x),
        |x| slope(|y| &y * 0.9 + y.matmul(&y) * 0.001, x),
    ];
    let x = Tensor::arange(64, DType::F32).sin();
    for case in cases {
        let barriers = jit(move |x: Tensor| case(&x)).lower(&x).unwrap().stablehlo().matches("barrier").count();
        assert!((20..80).contains(&barriers), "{barriers}");
        traced(case, &x, 1e-4);
    }
}
