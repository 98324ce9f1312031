//! The promised semantics at awkward points: scalars, ties, infinities, empty shapes, halves and data-dependent shapes.

use tracewright::prelude::*;

use super::{INF, Inputs, NAN, assert_close, cases, check_values, inputs, values};

fn a() -> Tensor {
    Tensor::from([[3f32, 1., 4., 1.], [5., 9., 2., 7.]])
}

fn b() -> Tensor {
    Tensor::from([[2f32, 7., 1., 8.], [2., 8., 1., 7.]])
}

fn f32s<const N: usize>(values: [f64; N]) -> Tensor {
    Tensor::from(values).cast(DType::F32)
}

fn slope(f: fn(&Tensor) -> Tensor, at: Tensor) -> Tensor {
    grad(|x| f(x).sum(..), &at)
}

#[test]
fn arithmetic_and_comparisons_of_equal_shapes() {
    check_values(cases! { {}
        a() + b() => F32 [2, 4] [5, 8, 5, 9, 7, 17, 3, 14];
        a() - b() => F32 [2, 4] [1, -6, 3, -7, 3, 1, 1, 0];
        a() * b() => F32 [2, 4] [6, 7, 4, 8, 10, 72, 2, 49];
        a() / b() => F32 [2, 4] [1.5, 1.0 / 7.0, 4, 0.125, 2.5, 1.125, 2, 1];
        a().floor_divide(b()) => F32 [2, 4] [1, 0, 4, 0, 2, 1, 2, 1];
        a().minimum(b()) => F32 [2, 4] [2, 1, 1, 1, 2, 8, 1, 7];
        a().maximum(b()) => F32 [2, 4] [3, 7, 4, 8, 5, 9, 2, 7];
        a().eq(b()) => Bool [2, 4] [0, 0, 0, 0, 0, 0, 0, 1];
        a().ne(b()) => Bool [2, 4] [1, 1, 1, 1, 1, 1, 1, 0];
        a().lt(b()) => Bool [2, 4] [0, 1, 0, 1, 0, 0, 0, 0];
        a().le(b()) => Bool [2, 4] [0, 1, 0, 1, 0, 0, 0, 1];
        a().gt(b()) => Bool [2, 4] [1, 0, 1, 0, 1, 1, 1, 0];
        a().ge(b()) => Bool [2, 4] [1, 0, 1, 0, 1, 1, 1, 1];
        Tensor::from([[1, 2], [2, 1]]).max(keep(0)) => I32 [1, 2] [2, 2];
        Tensor::from([[1, 2], [2, 1]]).max(0) => I32 [2] [2, 2];
        Tensor::from(1f32).isclose(1.5, 0.0, 1.0) => Bool [] [1];
        Tensor::from(1f32).isclose(1.5, 0.0, 0.1) => Bool [] [0];
        Tensor::from(1f64).isclose(1.5, 0.0, 1.0) => Bool [] [1];
        Tensor::from(1f64).isclose(1.5, 0.0, 0.1) => Bool [] [0];
        f32s([0., 1., 2., 3.]).searchsorted_right(&f32s([-1., 0.1, 4.3, 1.2])).cast(DType::I32) => I32 [4] [0, 1, 4, 2];
        Tensor::arange(4, DType::F64).searchsorted_right(&Tensor::from([-1., 0.1, 4.3, 1.2])) => I64 [4] [0, 1, 4, 2];
        Tensor::from(-1).abs() => I32 [] [1];
        Tensor::from(-2f64).abs() => F64 [] [2];
    });
}

#[test]
fn edges_of_values_and_shapes() {
    check_values(cases! { { y, s, n }
        f32s([0., NAN, NAN]).argmax(0) => I64 [] [1];
        f32s([0., -INF]).softmax(0) => F32 [2] [1, 0];
        y.i(..0) * y.i(..1) => F32 [0] [];
        s.cast(DType::I8) => I8 [7] [-128, -128, 0, 0, 127, 127, 0];
        n / 0 => I32 [6] [-1, -1, -1, -1, -1, -1];
        n.floor_divide(0) => I32 [6] [-1, -1, -1, -1, -1, -1];
        n.remainder(0) => I32 [6] [7, -7, 4, -4, 0, 7];
        n >> 40 => I32 [6] [0, -1, 0, -1, 0, 0];
        (n * 2.0).i(0) => I32 [] [14];
        Tensor::from([8f32, 1024., 0.125]).log2().eq(Tensor::from([3f32, 10., -3.])) => Bool [3] [1, 1, 1];
        y.at(Tensor::from([u64::MAX, 0])).clamped().get() => F32 [2] [2.2, 1.5];
        y.at(Tensor::from([i64::MIN, i64::MAX])).clamped().get() => F32 [2] [1.5, 2.2];
    });
}

/// The plugin folds constants, and raises integers to powers, by rules of its own that lowering must not expose.
#[test]
fn constant_operands_give_what_variables_give() {
    check_values(cases! { { n }
        Tensor::from(-1).lt(0) => Bool [] [1];
        Tensor::from(-1).remainder(4) => I32 [] [3];
        Tensor::from(7) / 0 => I32 [] [-1];
        Tensor::from(7u8) / 0 => U8 [] [255];
        Tensor::from(7) % 0 => I32 [] [7];
        Tensor::from(i32::MIN) / -1 => I32 [] [i32::MIN];
        Tensor::from(-1).pow(Tensor::from(-7)) => I32 [] [-1];
        n.pow(70) => I32 [6] [1187094929, 1187094929, 0, 0, 0, 1187094929];
        n.pow(Tensor::from(-1)) => I32 [6] [0, 0, 0, 0, 0, 0];
        n.cast(DType::U8).pow(249).i(1) => U8 [] [57];
        Tensor::from(1f32).cast(DType::BF16).nextafter(0) => BF16 [] [255.0 / 256.0];
    });
}

#[test]
fn gradients_at_awkward_points() {
    check_values(cases! { { y, i }
        slope(|x| x.pow(f32s([0., 1., 2.])), f32s([0.])) => F32 [1] [1];
        slope(|x| x.pow(0) + x.pow(1) + x.pow(2) + x.pow(2.0), f32s([0.])) => F32 [1] [1];
        slope(|x| x.pow(3), f32s([-2.])) => F32 [1] [12];
        slope(Tensor::log_sigmoid, f32s([0., -200., 200.])) => F32 [3] [0.5, 1, 0];
        slope(Tensor::softplus, f32s([0., -INF, INF])) => F32 [3] [0.5, 0, 1];
        slope(|x| slope(Tensor::softplus, x.clone()), f32s([0.])) => F32 [1] [0.25];
        slope(|x| x.elu(1.0), f32s([0., 200.])) => F32 [2] [1, 1];
        slope(|x| x.logaddexp(0), f32s([0., -INF, INF])) => F32 [3] [0.5, 0, 1];
        slope(|x| x.logsumexp(1), Tensor::from([[0., -INF], [1., INF], [-INF, -INF], [2., 2.]])) =>
            F64 [4, 2] [1, 0, 0, 1, 0.5, 0.5, 0.5, 0.5];
        slope(|x| x.norm(0), f32s([0., 0.])) => F32 [2] [0, 0];
        slope(|x| x.hypot(0), f32s([0., -3.])) => F32 [2] [0, -1];
        slope(|x| x.clip(0, 1), f32s([-1., 0., 0.5, 2.])) => F32 [4] [0, 0.5, 1, 0];
        slope(Tensor::nan_to_num, f32s([NAN, INF, 1.])) => F32 [3] [0, 0, 1];
        grad(|y| y.at(i * 9).clamped().get().sum(..), y) => F32 [3] [3, 0, 1];
        grad(|x| (x * y.i(..1)).sum(..), &y.i(..0)) => F32 [0] [];
        grad(|one| (y.i(..0) * one).sum(..), &y.i(..1)) => F32 [1] [0];
    });
}

#[test]
fn halves_accumulate_in_f32() {
    for dtype in [DType::F16, DType::BF16] {
        let statistics = |x: Tensor| {
            let uneven = &x + Tensor::arange(x.size(), DType::I32).remainder(2).cast(x.dtype()) * 512;
            Tensor::stack(
                [x.mean(0), x.i(..4096).sum(0), x.i(..4096).cumsum(0).i(-1), (uneven - 1).std(0), x.norm(0)],
                0,
            )
        };
        let ones = Tensor::ones([1 << 18], dtype);
        let want = Tensor::from([1, 4096, 4096, 256, 512]).cast(dtype);
        for got in [statistics(ones.clone()), jit(statistics).call(ones)] {
            assert!(got.isclose(&want, 0.005, 0.0).all(..).item::<bool>().unwrap() && got.dtype() == dtype, "{got:?}");
        }
    }
}

#[test]
fn assignment_operators_leave_clones_alone() {
    let original = Tensor::from([6, 9]);
    let mut x = original.clone();
    x += 2;
    x -= &original;
    x *= original.clone();
    x /= 4;
    x %= 3;
    x |= 6;
    x &= 5;
    x ^= 1;
    x <<= 2;
    x >>= 1;
    assert_eq!((values(&x), values(&original)), (vec![10., 8.], vec![6., 9.]));
}

#[test]
fn data_dependent_shapes_work_eagerly_and_lazily() {
    let check = || {
        let Inputs { x, n, .. } = inputs();
        let mask = x.gt(1);
        let unique = n.reshape([2, 3]).unique_all();
        let results = [
            (x.i(&mask), f32s([2.75, 1.6])),
            (x.i(mask.nonzero()), f32s([2.75, 1.6])),
            (x.i((1, mask.any(0))), f32s([1.6, 0.2])),
            (x.at(&mask).set(f32s([8., 9.])).i((.., 1..)).flatten(), f32s([-1.25, 8., 9., 0.2])),
            (x.i(x.gt(9)), f32s([])),
            (mask.argwhere(), Tensor::from([[0i64, 2], [1, 1]])),
            (f32s([NAN, 1., 0., NAN, -0.]).unique(), f32s([0., 1., NAN, NAN])),
            (f32s([]).unique_all().values, f32s([])),
            (unique.values, Tensor::from([-7, -4, 0, 4, 7])),
            (unique.indices, Tensor::from([1i64, 3, 4, 2, 0])),
            (unique.inverse_indices, Tensor::from([[4i64, 0, 3], [1, 2, 4]])),
            (unique.counts, Tensor::from([1i64, 1, 1, 1, 2])),
            (n.i(..3).repeat(Tensor::from([2, 0, 1]), 0), Tensor::from([7, 7, 4])),
            (grad(|x| x.i(x.gt(1)).sum(..), &x).flatten(), f32s([0., 0., 1., 0., 1., 0.])),
        ];
        for (row, (got, want)) in results.iter().enumerate() {
            assert_close(got, want, &format!("row {row}"));
        }
    };
    check();
    lazy(check);
}

#[test]
fn data_dependent_shapes_name_the_alternative_in_a_whole_trace() {
    type Op = fn(Tensor) -> Tensor;
    let ops: [(&str, &str, Op); 6] = [
        ("i:", "select", |x| x.i(x.gt(0))),
        ("nonzero:", "select", |x| x.nonzero().remove(0)),
        ("argwhere:", "count_nonzero", |x| x.argwhere()),
        ("unique:", "sort", |x| x.unique()),
        ("unique_all:", "sort", |x| x.unique_all().counts),
        ("repeat:", "take", |x| x.repeat(&x, 0)),
    ];
    for (name, alternative, op) in ops {
        let error = jit(op).whole().try_call(Tensor::from([1, 2])).unwrap_err();
        let text = error.to_string();
        assert_eq!(error.kind(), ErrorKind::Trace);
        assert!(text.contains(name) && text.contains(alternative) && text.contains(file!()), "{text}");
    }
}

#[test]
fn a_captured_mask_can_index_in_a_trace() {
    let mask = Tensor::from([true, false, true]);
    assert_eq!(values(&jit(move |x: Tensor| x.i(&mask)).call(Tensor::from([1, 2, 3]))), [1., 3.]);
}

#[test]
fn every_stepped_range_reads_and_writes_what_an_iterator_visits() {
    let x = Tensor::arange(6, DType::I32);
    for (low, high) in (0..6).flat_map(|low| (low..6).map(move |high| (low, high))) {
        for step in 1..=4 {
            let up: Vec<i32> = (low..high).step_by(step as usize).collect();
            let down: Vec<i32> = (low + 1..=high).rev().step_by(step as usize).collect();
            for (range, visited) in [(Step(low - 6..high, step), up), (Step(high..low - 6, -step), down)] {
                assert_eq!(x.i(&range).to_vec::<i32>().unwrap(), visited, "{range:?}");
                let written = x.zeros_like().at(&range).set(x.i(&range) + 1).to_vec::<i32>().unwrap();
                assert!(
                    (0..6).all(|k| written[k as usize] == if visited.contains(&k) { k + 1 } else { 0 }),
                    "{range:?}"
                );
            }
        }
    }
}
