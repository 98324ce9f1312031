//! Graphs before and after the passes. `UPDATE_EXPECT=1` rewrites the snapshots.

use super::{loop_factors, loops, simplify};
use crate::ir::Graph;
use crate::prelude::*;
use crate::tensor::graph_of;

type Pass = fn(&Graph) -> crate::Result<Graph>;

/// Traces `f` on `f32` tensors of these shapes, and compares the graph before and after the last pass with a snapshot.
fn snapshot(name: &str, passes: &[Pass], shapes: &[&[usize]], f: impl FnOnce(&[Tensor]) -> Vec<Tensor>) {
    let traced = graph_of(shapes, f);
    let (last, earlier) = passes.split_last().unwrap();
    let before = earlier.iter().fold(traced, |graph, pass| pass(&graph).unwrap());
    let after = last(&before).unwrap().pruned();
    after.verify(name);
    expect_test::expect_file![format!("snapshots/{name}.txt")].assert_eq(&format!("{before}=>\n{after}"));
}

#[test]
fn dead_and_repeated_ops_go_and_constants_fold() {
    snapshot("dead_repeated_and_constant", &[simplify::run], &[&[4]], |x| {
        let _unused = x[0].sin();
        vec![x[0].exp() + x[0].exp() * (Tensor::from(2f32) + 3.0)]
    });
}

#[test]
fn only_identities_that_keep_nan_and_signed_zeros_apply() {
    snapshot("identities", &[simplify::run], &[&[4]], |x| {
        let x = &x[0];
        vec![x * 1.0, x + -0.0, x.pow(2), x / 4.0, x + 0.0, x * 0.0, x / 3.0]
    });
}

#[test]
fn transposes_cancel_through_elementwise_ops_and_reductions() {
    snapshot("transposes", &[simplify::run], &[&[2, 3, 4], &[3]], |x| {
        let y = (x[0].swapaxes(1, 2) + &x[1]).relu();
        vec![y.swapaxes(1, 2), y.sum(1)]
    });
}

#[test]
fn a_short_axis_leaves_the_vector_lane() {
    snapshot("short_axis", &[simplify::run], &[&[64, 3]], |x| {
        vec![(x[0].expand_dims(0) - x[0].expand_dims(1)).square().sum(-1)]
    });
}

#[test]
fn a_counting_coordinate_becomes_a_batch_axis() {
    snapshot("counting_coordinate", &[simplify::run], &[&[4, 3], &[4]], |x| {
        let labels = x[1].cast(DType::I64);
        let rows = crate::raw::iota(&[4], 0, DType::I32);
        let put = x[0].at_along_axis(&labels.expand_dims(1), 1).clamped().set(1.0);
        vec![x[0].at((&rows, &labels)).clamped().get(), put, x[0].at((&labels, &rows)).clamped().get()]
    });
}

#[test]
fn products_leave_a_recurrent_loop() {
    snapshot(
        "recurrent",
        &[simplify::run, |graph| simplify::run(&loops::run(graph)?)],
        &[&[3, 4], &[4, 4], &[5, 2, 3]],
        |x| {
            let last = |w: &Vec<Tensor>| {
                scan(
                    |h: Tensor, x: &Tensor| ((x.matmul(&w[0]) + h.matmul(&w[1])).tanh(), ()),
                    Tensor::zeros([2, 4], DType::F32),
                    &x[2],
                )
                .0
            };
            grad(|w| last(w).sum(..), &x[..2].to_vec())
        },
    );
}

#[test]
fn a_large_factor_of_each_step_lies_by_columns() {
    let passes: [Pass; 2] =
        [|graph| simplify::run(&loops::run(graph)?), |graph| simplify::run(&loop_factors::run(graph)?)];
    snapshot("loop_factors", &passes, &[&[256, 256], &[256, 256], &[4, 256], &[8]], |x| {
        vec![scan(|h: Tensor, _: &Tensor| (h.matmul(&x[0]).matmul(x[1].transpose()), ()), x[2].clone(), &x[3]).0]
    });
}
