//! Gathering, scattering and the kernels that only move data.

use super::*;
use crate::kernels::{concat, copy, gather, pad, reverse, scatter};

#[test]
fn gather_and_scatter_clamp_and_apply_updates_in_order() {
    for_seeds(400, |rng| {
        let (batch, depth, dtype, kind) = (rng.usize(..3), rng.usize(1..3), pick(rng, &DTYPES), pick(rng, &KINDS));
        let (rank, picked_rank) = (batch + depth + rng.usize(..3), rng.usize(..3));
        let mut shape = some_shape(rng, rank);
        shape[batch..batch + depth].iter_mut().for_each(|size| *size = (*size).clamp(1, 8));
        let picks: Dims = (0..picked_rank).map(|_| rng.usize(..4)).collect();
        let leading = shape::join(&[&shape[..batch], &picks]);
        let gathered = shape::join(&[&leading, &shape[batch + depth..]]);
        let index_type = pick(rng, &[DType::I64, DType::I32, DType::I8, DType::U32]);
        let indices = some_array(rng, index_type, &shape::join(&[&leading, &[depth]]), |rng| rng.i8(-2..9).into());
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
