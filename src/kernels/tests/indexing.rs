//! Gathering, scattering and the kernels that only move data.

use super::*;
use crate::kernels::{concat, copy, gather, pad, reverse, scatter, update_slice};

#[test]
fn gather_and_scatter_clamp_and_apply_updates_in_order() {
    for_seeds(600, |rng| {
        let (batch, depth, dtype, kind) = (rng.usize(..3), rng.usize(1..3), pick(rng, &DTYPES), pick(rng, &KINDS));
        let (rank, picked_rank) = (batch + depth + rng.usize(..3), rng.usize(..3));
        let mut shape = some_shape(rng, rank);
        shape[batch..batch + depth].iter_mut().for_each(|size| *size = (*size).clamp(1, 8));
        // Long runs of single elements go their own way, until an index is out of range.
        let is_long = rank == batch + depth && picked_rank == 1 && rng.bool();
        let picks: Dims = (0..picked_rank).map(|_| rng.usize(if is_long { 30..300 } else { 0..4 })).collect();
        let range = |rng: &mut fastrand::Rng| if is_long && rng.u8(..50) > 0 { 0..shape[batch] as i8 } else { -2..9 };
        let leading = shape::join(&[&shape[..batch], &picks]);
        let gathered = shape::join(&[&leading, &shape[batch + depth..]]);
        let index_type = pick(rng, &[DType::I64, DType::I32, DType::I8, DType::U32]);
        let indices = some_array(rng, index_type, &shape::join(&[&leading, &[depth]]), |rng| {
            let range = range(rng);
            rng.i8(range).into()
        });
        let (x, updates) = (operands_for(rng, kind, dtype, &shape), operands_for(rng, kind, dtype, &gathered));

        let (index_values, before) = (values(&indices), values(&x));
        let source = |at: usize| {
            let at = coordinates(&gathered, at);
            let index = index_values[position(&leading, &at) * depth..].iter().zip(&shape[batch..batch + depth]);
            let wrapped = |index: f64, size: usize| (if index < 0.0 { index + size as f64 } else { index }) as usize;
            let index: Dims = index.map(|(&index, &size)| wrapped(index, size).min(size - 1)).collect();
            position(&shape, &shape::join(&[&at[..batch], &index, &at[leading.len()..]]))
        };
        let expected: Vec<f64> = (0..updates.len()).map(|at| before[source(at)]).collect();
        assert_close(&run(dtype, &gathered, |out| gather(&x, &indices, batch, out)), &expected, 0.0);

        for kind in [None, Some(kind)] {
            let mut expected = before.clone();
            for (at, update) in values(&updates).into_iter().enumerate() {
                expected[source(at)] = kind.map_or(update, |kind| combine(kind, expected[source(at)], update));
            }
            assert_close(&run(dtype, &shape, |out| scatter(&x, &indices, &updates, batch, kind, out)), &expected, 0.0);
        }
    });
}

#[test]
fn many_picks_are_all_applied_however_threads_share_them() {
    let sizes = [[1, 50, 70_000, 1], [1, 37, 2100, 33], [3, 11, 700, 48], [700, 5, 1, 1], [90, 7, 300, 2]];
    for_seeds(60, |rng| {
        let [batch, places, picks, width] = pick(rng, &sizes);
        let dtype = pick(rng, &[DType::F32, DType::I32]);
        let kind = pick(rng, &[None, Some(Reduction::Sum), Some(Reduction::Sum), Some(Reduction::Max)]);
        let run_length = pick(rng, &[1, 40]);
        let runs: Vec<usize> = (0..batch * picks).map(|_| rng.usize(..places)).collect();
        let chosen: Vec<f64> = (0..batch * picks).map(|at| runs[at / run_length] as f64).collect();
        let indices = array(pick(rng, &[DType::U8, DType::I32, DType::I64]), &[batch, picks, 1], &chosen);
        let [x, updates] =
            [places, picks].map(|len| some_array(rng, dtype, &[batch, len, width], |rng| rng.f64() * 9.0));
        let repeated = array(dtype, &[], &[1.1]).broadcast(updates.shape(), &[]);
        let updates = if rng.u8(..4) == 0 { repeated } else { updates };

        let place = |at: usize| (at / width / picks * places + chosen[at / width] as usize) * width + at % width;
        let mut expected = values(&x);
        let gathered: Vec<f64> = (0..updates.len()).map(|at| expected[place(at)]).collect();
        assert_close(&run(dtype, updates.shape(), |out| gather(&x, &indices, 1, out)), &gathered, 0.0);
        for (at, update) in values(&updates).into_iter().enumerate() {
            let exact = kind.map_or(update, |kind| combine(kind, expected[place(at)], update));
            expected[place(at)] = f64::from(exact as f32);
        }
        // The many terms of a lone entry are added in runs, which round their own way. A lost term would still show.
        let is_in_runs = batch == 1 && dtype == DType::F32 && kind == Some(Reduction::Sum);
        let actual = run(dtype, x.shape(), |out| scatter(&x, &indices, &updates, 1, kind, out));
        assert_close(&actual, &expected, if is_in_runs { 5e-5 } else { 0.0 });
    });
}

#[test]
fn very_many_float_updates_reach_their_places_and_leave_the_others_alone() {
    let picks = 300_000;
    let indices = array(DType::I32, &[picks, 1], &Vec::from_iter((0..picks).map(|pick| (pick % 3) as f64)));
    let updates = array(DType::F32, &[picks], &Vec::from_iter((0..picks).map(|pick| (pick % 6) as f64)));
    let x = array(DType::F32, &[4], &[1.0, 2.0, f64::NAN, -0.0]);
    let result = |kind| values(&run(DType::F32, &[4], |out| scatter(&x, &indices, &updates, 0, Some(kind), out)));
    assert_eq!(format!("{:?}", result(Reduction::Sum)), "[150001.0, 250002.0, NaN, -0.0]");
    assert_eq!(format!("{:?}", result(Reduction::Max)), "[3.0, 4.0, NaN, -0.0]");
}

#[test]
fn updates_can_be_made_in_the_memory_of_their_operand() {
    for_seeds(60, |rng| {
        let dtype = pick(rng, &DTYPES);
        let kind = pick(rng, &[None, Some(Reduction::Sum)]);
        let [x, rows, columns] = [[6, 9], [3, 9], [6, 4]].map(|shape| whole_numbers(rng, dtype, &shape));
        let indices = array(DType::I64, &[3, 1], &[4.0, 0.0, 4.0]);
        let check = |update: &dyn Fn(&Array, &mut Output)| {
            let in_place = run(dtype, x.shape(), |out| {
                copy(&x, out);
                // SAFETY: the kernels allow this one overlap, and the alias is dropped before the output.
                update(&unsafe { out.alias() }, out);
            });
            assert_eq!(in_place.bytes(), run(dtype, x.shape(), |out| update(&x, out)).bytes());
        };
        check(&|x, out| scatter(x, &indices, &rows, 0, kind, out));
        check(&|x, out| update_slice(x, &columns, 1, 2, out));
    });
}

#[test]
fn copies_flips_joins_and_padding_put_each_element_in_its_place() {
    for_seeds(200, |rng| {
        let (dtype, rank) = (pick(rng, &DTYPES), rng.usize(1..4));
        let (shape, axis) =
            if rng.u8(..40) == 0 { ([150, 260][..].into(), 1) } else { (some_shape(rng, rank), rng.usize(..rank)) };
        let x = some_array(rng, dtype, &shape, |rng| rng.u8(..100).into());
        let (all, size) = (values(&x), shape[axis]);
        // What each position along the axis should hold: an entry of `x`, or 1.
        let check = |len: usize, from: &dyn Fn(usize) -> Option<usize>, kernel: &dyn Fn(&mut Output)| {
            let actual = run(dtype, &shape::resized(&shape, axis, len), kernel);
            let value =
                |at: Dims| from(at[axis]).map_or(1.0, |from| all[position(&shape, &shape::resized(&at, axis, from))]);
            let expected: Vec<f64> = (0..actual.len()).map(|at| value(coordinates(actual.shape(), at))).collect();
            assert_close(&actual, &expected, 0.0);
        };
        check(size, &Some, &|out| copy(&x, out));
        check(size, &|at| Some(size - 1 - at), &|out| reverse(&x, &[axis], out));
        check(2 * size, &|at| Some(at % size), &|out| concat(&[&x, &x], axis, out));
        let (one, gaps) = (array(dtype, &[], &[1.0]), shape::resized(&vec![0; shape.len()], axis, 1));
        check(2 * size + 1, &|at| (at % 2 == 1).then_some(at / 2), &|out| pad(&x, &one, &gaps, &gaps, out));
    });
}
