//! Attention as one op: its layouts and masks, what it keeps out of results, and where the compiler finds it.

use tracewright::nn;
use tracewright::prelude::*;

use crate::compare::{assert_all_close, numbers, plain_and_optimised};
use crate::support::message;

fn operands(shapes: [&[usize]; 3], dtype: DType) -> Vec<Tensor> {
    Vec::from_iter((0..3).map(|k| Key::new(k as u64).normal(shapes[k], dtype)))
}

fn scores(qkv: &[Tensor]) -> Tensor {
    qkv[0].matmul(qkv[1].matrix_transpose()) / (qkv[0].dim(-1) as f64).sqrt()
}

fn by_hand(qkv: &[Tensor], mask: &Tensor) -> Tensor {
    mask.select(scores(qkv), f64::NEG_INFINITY).softmax(-1).matmul(&qkv[2])
}

/// The result, and the gradients of a loss of it.
fn with_gradients(f: impl Fn(&[Tensor]) -> Tensor, x: &Vec<Tensor>) -> Vec<Tensor> {
    [vec![f(x)], grad(|x: &Vec<Tensor>| f(x).sin().sum(..), x)].concat()
}

#[track_caller]
fn assert_eager_and_traced(
    what: &str,
    f: fn(&[Tensor]) -> Tensor,
    x: &Vec<Tensor>,
    expected: &[Tensor],
    tolerance: f64,
) {
    assert_all_close(what, &with_gradients(f, x), expected, tolerance);
    assert_all_close(what, &jit(move |x: Vec<Tensor>| with_gradients(f, &x)).call(x.clone()), expected, tolerance);
}

#[test]
fn a_head_of_keys_serves_a_run_of_query_heads() {
    plain_and_optimised(|| {
        for [queries, keys] in [[70, 70], [3, 100], [1, 20]] {
            let qkv = operands([&[2, 6, queries, 8], &[2, 2, keys, 8], &[2, 2, keys, 5]], DType::F64);
            let repeated = |x: &[Tensor]| {
                let heads = Tensor::from([0, 0, 0, 1, 1, 1]);
                by_hand(
                    &[x[0].clone(), x[1].i((.., &heads)), x[2].i((.., &heads))],
                    &nn::causal_mask(keys).i(keys - queries..),
                )
            };
            let expected = with_gradients(repeated, &qkv);
            assert_eager_and_traced(
                "causal",
                |x| nn::causal_attention(&x[0], &x[1], &x[2], None),
                &qkv,
                &expected,
                1e-11,
            );
            let masked = |x: &[Tensor]| {
                let mask = nn::causal_mask(x[1].dim(-2)).i(x[1].dim(-2) - x[0].dim(-2)..);
                nn::attention(&x[0], &x[1], &x[2], Some(&mask))
            };
            assert_eager_and_traced("masked", masked, &qkv, &expected, 1e-11);
        }
    });
    let qkv = operands([&[1, 6, 2, 8], &[1, 4, 2, 8], &[1, 4, 2, 8]], DType::F32);
    assert!(message(|| nn::attention(&qkv[0], &qkv[1], &qkv[2], None)).contains("must divide those of q"));
}

#[test]
fn what_hidden_keys_hold_reaches_no_result_and_no_gradient() {
    fn shown() -> Tensor {
        (Tensor::arange(40, DType::I32) % 7).ne(3)
    }
    plain_and_optimised(|| {
        for queries in [1, 30] {
            let clean = operands([&[2, queries, 8], &[2, 40, 8], &[2, 40, 8]], DType::F32);
            let expected = with_gradients(|x| by_hand(x, &shown()), &clean);
            let spoil = |x: &Tensor, with: f64| shown().expand_dims(1).select(x, with);
            let qkv = vec![clean[0].clone(), spoil(&clean[1], f64::NAN), spoil(&clean[2], f64::INFINITY)];
            assert_eager_and_traced(
                "flags",
                |x| nn::attention(&x[0], &x[1], &x[2], Some(&shown())),
                &qkv,
                &expected,
                1e-5,
            );
            let added = |x: &[Tensor]| nn::attention(&x[0], &x[1], &x[2], Some(&shown().cast(DType::F32).log()));
            assert_eager_and_traced("added", added, &qkv, &expected, 1e-5);
        }
    });
}

#[test]
fn a_row_of_huge_negative_terms_keeps_its_gradient() {
    fn terms() -> Tensor {
        Tensor::arange(20, DType::I32).lt(5).expand_dims(1).select(Tensor::full([20, 20], -1e9, DType::F32), 0)
    }
    let qkv = operands([&[20, 8]; 3], DType::F32);
    let expected = with_gradients(|x| (scores(x) + terms()).softmax(-1).matmul(&x[2]), &qkv);
    assert_eager_and_traced("huge", |x| nn::attention(&x[0], &x[1], &x[2], Some(&terms())), &qkv, &expected, 1e-5);
}

#[test]
fn a_value_that_is_not_finite_reaches_only_the_queries_that_see_it() {
    plain_and_optimised(|| {
        for (len, width) in [(6, 2), (64, 8), (70, 24)] {
            let attend = |x: Vec<Tensor>| nn::causal_attention(&x[0], &x[1], &x[2], None);
            let clean = operands([&[1, len, width]; 3], DType::F32);
            let mut spoilt = clean.clone();
            spoilt[2] = spoilt[2].at((0, -2)).set(f64::NAN).at((0, -1)).set(f64::INFINITY);
            let expected = [attend(clean).at((0, -2..)).set(f64::NAN)];
            assert_all_close("eager", &[attend(spoilt.clone())], &expected, 1e-5);
            assert_all_close("traced", &[jit(attend).call(spoilt)], &expected, 1e-5);
        }
    });
}

#[test]
fn a_tangent_that_is_not_finite_reaches_only_the_queries_that_see_it() {
    let qkv = operands([&[30, 8]; 3], DType::F32);
    let change = |tangent: &Tensor| jvp(|v| nn::causal_attention(&qkv[0], &qkv[1], v, None), &qkv[2], tangent).1;
    let expected = change(&qkv[0]).at((20.., 5)).set(f64::NAN);
    assert_all_close("eager", &[change(&qkv[0].at((20, 5)).set(f64::NAN))], &[expected], 1e-5);
}

#[test]
fn a_query_that_the_loss_leaves_out_spoils_no_gradient() {
    plain_and_optimised(|| {
        let clean = operands([&[20, 8]; 3], DType::F32);
        let loss = |x: &Vec<Tensor>| {
            let rows = (Tensor::arange(20, DType::I32).ne(4), nn::attention(&x[0], &x[1], &x[2], None));
            vmap(|(counts, row): &(Tensor, Tensor)| cond(counts, || row.square(), || row.zeros_like()), &rows).sum(..)
        };
        let spoilt = vec![clean[0].at(4).set(f64::NAN), clean[1].clone(), clean[2].clone()];
        let expected = grad(loss, &clean);
        assert_all_close("eager", &grad(loss, &spoilt), &expected, 1e-5);
        assert_all_close("traced", &jit(move |x: Vec<Tensor>| grad(loss, &x)).call(spoilt), &expected, 1e-5);
    });
}

#[test]
fn traced_causal_attention_and_its_gradients_hold_no_matrix_of_scores() {
    let qkv = operands([&[2, 2048, 8]; 3], DType::F32);
    let attend = |x: &[Tensor]| nn::attention(&x[0], &x[1], &x[2], Some(&nn::causal_mask(2048)));
    let training = jit(move |x: Vec<Tensor>| with_gradients(attend, &x));
    let written_out = jit(|x: Vec<Tensor>| by_hand(&x, &nn::causal_mask(2048)));
    for bytes in [training.lower(&qkv).unwrap().temporary_bytes(), written_out.lower(&qkv).unwrap().temporary_bytes()] {
        assert!(*bytes.as_ref().unwrap() < 2048 * 2048 / 2, "{bytes:?}");
    }
}

#[test]
fn attention_written_by_hand_is_found_and_keeps_its_special_values() {
    fn positions() -> [Tensor; 2] {
        [Tensor::arange(70, DType::I32).expand_dims(1), Tensor::arange(70, DType::I32)]
    }
    let ways: [fn(&[Tensor]) -> Tensor; 7] = [
        |x| scores(x).softmax(-1).matmul(&x[2]),
        |x| by_hand(x, &nn::causal_mask(70)),
        // The first query sees nothing.
        |x| by_hand(x, &positions()[1].lt(&positions()[0])),
        |x| positions()[1].ge(&positions()[0]).select(-1e9, scores(x)).softmax(-1).matmul(&x[2]),
        |x| by_hand(x, &(nn::causal_mask(70) & (&positions()[1] % 5).ne(2))),
        |x| (scores(x) + nn::causal_mask(70).cast(DType::F32).log()).softmax(-1).matmul(&x[2]),
        |x| {
            Tensor::einsum(
                "hqk,hkd->hqd",
                [&(Tensor::einsum("hqd,hkd->hqk", [&x[0], &x[1]]) * 0.25).softmax(-1), &x[2]],
            )
        },
    ];
    let clean = operands([&[2, 70, 8]; 3], DType::F32);
    let mut inputs = vec![clean.clone()];
    for (operand, special) in [(0, f64::NAN), (1, f64::NAN), (1, f64::INFINITY), (2, f64::NAN), (2, f64::INFINITY)] {
        let mut spoilt = clean.clone();
        spoilt[operand] = spoilt[operand].at((0, 68, 3)).set(special);
        inputs.push(spoilt);
    }
    for (number, way) in ways.into_iter().enumerate() {
        let traced = jit(move |x: Vec<Tensor>| way(&x));
        let program = traced.lower(&clean).unwrap().optimized_ir().unwrap();
        assert!(program.contains("attention") && !program.contains("softmax"), "way {number}:\n{program}");
        for x in &inputs {
            assert_all_close(&format!("way {number}"), &[traced.call(x.clone())], &[way(x)], 1e-5);
        }
    }
}

#[test]
fn masks_that_compare_positions_with_any_bounds_keep_their_meaning() {
    let masks: [fn(&Tensor) -> Tensor; 4] = [
        |bounds| Tensor::arange(40, bounds.dtype()).lt(bounds),
        |bounds| Tensor::arange(40, bounds.dtype()).le(bounds),
        |bounds| bounds.gt(Tensor::arange(40, bounds.dtype())) & nn::causal_mask(40),
        |bounds| Tensor::arange(40, bounds.dtype()).ge(bounds),
    ];
    let qkv = operands([&[5, 40, 4]; 3], DType::F32);
    for dtype in [DType::I8, DType::U32, DType::I64, DType::U64] {
        let bounds = Tensor::from([i64::MIN, -1, 0, 17, i64::MAX]).cast(dtype).reshape([5, 1, 1]);
        let all = move |(x, bounds): (Vec<Tensor>, Tensor)| {
            masks.map(|mask| nn::attention(&x[0], &x[1], &x[2], Some(&mask(&bounds))))
        };
        let operands = (qkv.clone(), bounds);
        assert_all_close(&dtype.to_string(), &jit(all).call(operands.clone()), &all(operands), 1e-5);
    }
}

#[test]
fn infinite_scores_share_all_the_weight() {
    let [q, k] = [Tensor::ones([20, 1], DType::F32), Tensor::from([[1.0], [f32::INFINITY], [2.0], [f32::INFINITY]])];
    let v = Tensor::from([[1.0f32], [2.0], [3.0], [6.0]]);
    assert_eq!(numbers(&nn::attention(&q, &k, &v, None)), [4.0; 20]);
}
