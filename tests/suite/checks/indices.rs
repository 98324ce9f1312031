//! Indices, labels and starts that are out of range.

use tracewright::prelude::*;
use tracewright::{nn, raw};

use super::{Case, assert_fails, assert_gives};
use crate::compare::numbers;

fn three() -> Tensor {
    Tensor::from([10f32, 20., 30.])
}

fn grid() -> Tensor {
    Tensor::arange(6, DType::F32).reshape([2, 3])
}

#[test]
fn an_index_out_of_range_names_its_value_size_and_line() {
    assert_fails(|i| three().at(i).add(1.0), [0, 3, 99], "at: index 99 is out of range for axis 0 of f32[3]");
    assert_fails(|i| three().i(i), [-4i8, 0], "i: index -4 is out of range");
    assert_fails(|i| three().i(i), u64::MAX, "index 18446744073709551615 is");
    assert_fails(|i| grid().i((i, i)), [2u8], "index 2 is out of range for axis 0 of f32[2, 3]");
    assert_fails(|i| grid().take_along_axis(i, 1), [[0], [3]], "take_along_axis: index 3");
    assert_fails(|i| grad(|x: &Tensor| x.i(i).sum(..), &three()), [3], "index 3");
    assert_gives(|i| three().i(i), [-3, 2, -1], &[10., 30., 30.]);
}

#[test]
fn an_index_is_checked_even_if_nothing_uses_what_it_picks() {
    let unused = jit(|x: Tensor| (three().i(x.matmul(&x).cast(DType::I32)), x + 1.0).1);
    assert!(unused.try_call(Tensor::from([2f32])).unwrap_err().to_string().contains("index 4"));
}

#[test]
fn a_slice_must_fit() {
    assert_fails(|start| three().dynamic_slice(start, 2, 0), 2, "dynamic_slice: 2 entries from 2 are out of range");
    assert_fails(|start| three().dynamic_slice(start, 2, 0), -1, "2 entries from -1 are");
    assert_fails(|start| three().dynamic_update_slice(&three().i(..2), start, 0), -4, "2 entries from -4 are");
    assert_gives(|start| three().dynamic_slice(start, 2, 0), -2, &[20., 30.]);
    assert_gives(|start| raw::dynamic_slice(&three(), start, 2, 0), 7, &[20., 30.]);
}

#[test]
fn ids_and_labels_must_exist() {
    fn table() -> nn::Embedding {
        nn::Embedding { weight: grid().transpose() }
    }
    assert_fails(|ids| table().forward(ids), [0, 50256], "id 50256 is out of range for a table of 3");
    assert_fails(|ids| table().forward(ids), [-1], "id -1 is out of range");
    assert_fails(|labels| nn::cross_entropy(&grid(), labels), [0, 3], "label 3 is out of range for 3 classes");
    assert_fails(|labels| labels.one_hot(2, DType::F32), [2u8], "one_hot: label 2");
    assert_gives(|labels| nn::cross_entropy(&grid(), labels), [-100, -1], &[0., 0.]);
    assert_gives(|labels| labels.one_hot(2, DType::F32), [-1, 1], &[0., 0., 0., 1.]);
}

#[test]
fn clamping_dropping_and_filling_are_there_on_request() {
    let wild = [0, 3, -1, -4, 99];
    assert_gives(|i| three().at(i).clamped().get(), wild, &[10., 30., 30., 10., 30.]);
    assert_gives(|i| three().at(i).get_or(-1.0), wild, &[10., -1., 30., -1., -1.]);
    assert_gives(|i| three().at(i).clamped().add(1.0), wild, &[12., 20., 33.]);
    assert_gives(|i| three().at(i).dropping().add(1.0), wild, &[11., 20., 31.]);
    assert_gives(|i| three().at(i).dropping().min(0.0), [1, 7], &[10., 0., 30.]);
    assert_gives(|i| three().at(i).dropping().set(i.cast(DType::F32)), wild, &[0., 20., -1.]);
    assert_gives(|i| three().at(i).dropping().set(1.0), [7, -7], &[10., 20., 30.]);
    assert_gives(|i| grid().at((.., i)).dropping().set(9.0), [[5], [1]], &[0., 9., 2., 3., 9., 5.]);
    assert_gives(|i| grid().at((i, [2, 3, 0])).dropping().get(), [1, 0, 2], &[5., 0., 0.]);
    assert_gives(|i| three().i(..0).at(i).get_or(-1.0), [0, 1], &[-1., -1.]);
    assert_gives(|i| three().i(..0).at(i).dropping().add(1.0), [0, 1], &[]);
    let written: Case = |i| grad(|u: &Tensor| (three().at(i).dropping().set(u) * three()).sum(..), &three());
    assert_gives(written, [1, 7, 0], &[20., 0., 10.]);
}

#[test]
fn an_index_that_is_known_to_fit_costs_nothing() {
    let cases: [fn(&Tensor, &Tensor) -> Tensor; 7] = [
        |x, _| x.i(x.argmax(0)),
        |x, _| x.i(x.top_k(2, 0).1),
        |x, i| x.i((i * i) % 300),
        |x, i| x.i((i * i).clip(0, 299)),
        |x, _| x.i((x * 7.0).clip(0.0, 299.0).floor().cast(DType::I32)),
        |x, i| x.i((i * i).cast(DType::U8)),
        |x, _| scan(|(), i: &Tensor| ((), x.dynamic_slice(i * 2, 4, 0)), (), &Tensor::arange(149, DType::I32)).1,
    ];
    let args = (Tensor::arange(300, DType::F32), Tensor::arange(5_000, DType::I32));
    let has_status = |case: fn(&Tensor, &Tensor) -> Tensor| {
        let ir = jit(move |(x, i): (Tensor, Tensor)| case(&x, &i)).lower(&args).unwrap().optimized_ir().unwrap();
        ir.lines().rev().nth(1).unwrap().contains(',')
    };
    assert_eq!(cases.map(has_status), [false; 7]);
    assert!(has_status(|x, i| x.i(i * i * i)));
}

#[test]
fn a_bound_that_wraps_around_proves_nothing() {
    assert_fails(|i| three().i(i.clip(0, 1) + 127 - 126 + 127 - 127 * i), [0i8], "index -128");
    assert_fails(|i| three().i(i % 4), [7], "index 3");
    assert_fails(|x| three().i(x.clip(0.0, 2.5).ceil().cast(DType::I32)), [9f32], "index 3");
}

#[test]
fn a_loop_fails_at_its_first_bad_index() {
    assert_fails(|i| scan(|(), i: &Tensor| ((), three().i(i)), (), i).1, [0, 5, 9], "index 5 is");
    assert_fails(|i| while_loop(|i| three().i(i).gt(0.0), |i: Tensor| i + 1, i.clone()), 0, "index 3 is");
    // Only the failure ends this one.
    assert_fails(|x| while_loop(|x| x.ge(0), |x| three().i(x.cast(DType::I32)), x.clone()), 0f32, "index 10 is");
}

#[test]
fn what_a_branch_or_a_finished_loop_leaves_out_is_not_checked() {
    let guarded: Case = |i| cond(&i.lt(3), || three().i(i), || Tensor::from(0f32));
    assert_gives(guarded, 7, &[0.]);
    assert_gives(|i| vmap(|i| cond(&i.lt(3), || three().i(i), || Tensor::from(0f32)), i), [7, 1], &[0., 20.]);
    fn sum_from(start: &Tensor) -> Tensor {
        let step = |(i, sum): (Tensor, Tensor)| (&i + 1, sum + cond(&i.ge(0), || three().i(&i), || three().i(0)));
        while_loop(|(i, _)| i.lt(3), step, (start.clone(), Tensor::from(0f32))).1
    }
    assert_gives(|starts| vmap(sum_from, starts), [0, 2, 9], &[60., 30., 0.]);
    assert_gives(|i| scan(|(), _: &Tensor| ((), three().i(i)), (), &three().i(..0)).1, 7, &[]);
    let never_run: Case = |i| {
        let total = |w: &Tensor| scan(|sum: Tensor, _: &Tensor| (sum * w.i(i), ()), w.i(0), &three().i(..0)).0;
        grad(total, &three())
    };
    assert_gives(never_run, 7, &[1., 0., 0.]);
}

#[test]
fn a_dataset_checks_only_the_elements_that_reach_a_stage() {
    let indices = Dataset::from_slices(Tensor::from([2, 99, 0, 1]));
    let kept = indices.filter(|i| i.lt(3)).map(|i| three().i(i));
    assert_eq!(Vec::from_iter(kept.iter().map(|x| numbers(&x.unwrap())[0])), [30., 10., 20.]);
    let all = Vec::from_iter(indices.map(|i| three().i(i)).iter().map(|x| x.map(|x| numbers(&x)[0])));
    assert!(all[1].as_ref().unwrap_err().to_string().contains("index 99"));
    assert_eq!(Vec::from_iter(all.into_iter().flatten()), [30., 10., 20.]);
}

#[test]
fn one_bad_element_does_not_make_a_dataset_run_the_rest_singly() {
    crate::support::in_own_process(&[], || {
        let labels = Tensor::zeros([20_000], DType::I32).at(3).set(9);
        let batches = Dataset::from_slices(labels).map(|label| label.one_hot(4, DType::F32)).batch(100);
        assert_eq!(batches.iter().filter(Result::is_err).count(), 1);
        assert!(stats().executions < 5_000, "{:?}", stats());
    });
}

#[test]
fn equal_functions_on_different_lines_each_name_their_own() {
    assert_fails(|i| three().i(i), [4], "index 4");
    assert_fails(|i| three().i(i), [4], "index 4");
}
