//! Running a function of one element on a batch.

use std::panic::Location;

use super::like::entries;
use crate::base::OrRaise;
use crate::tensor::{Level, Recording, TensorGroup, record};
use crate::transforms::batch;

/// Applies `f` to each entry along the first axis of `xs`, as batched ops rather than a loop. What `f` captures is
/// shared by all entries. `f` is traced, so it cannot read values.
///
/// ```
/// use tracewright::prelude::*;
///
/// let rows = Tensor::from_vec(vec![3f32, 4.0, 6.0, 8.0], [2, 2]);
/// let lengths = vmap(|row| row.square().sum(..).sqrt(), &rows);
/// assert_eq!(lengths.to_vec::<f32>()?, [5.0, 10.0]);
/// # Ok::<(), tracewright::Error>(())
/// ```
#[track_caller]
pub fn vmap<X: TensorGroup, Y: TensorGroup>(f: impl FnOnce(&X) -> Y, xs: &X) -> Y {
    let ((size, types), mut y) = (entries("vmap", xs).or_raise(), None);
    let Recording { graph, captures } =
        record("`vmap`", &types, |entries| y.insert(f(&xs.with_tensors(entries))).tensors());
    let batched: Vec<bool> = (0..graph.inputs().len()).map(|input| input < types.len()).collect();
    let ys = batch(
        &graph.pruned(),
        &Level::innermost(),
        [xs.tensors(), captures].concat(),
        &batched,
        size,
        Location::caller(),
    );
    y.expect("the body ran").with_tensors(ys.or_raise())
}
