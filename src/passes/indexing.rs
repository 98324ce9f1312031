//! A coordinate that only counts along an axis, as the rows of `x.i((arange, labels))` do, makes that a batch axis, and
//! so is never computed or read.

use super::simplify::Simplifier;
use crate::ops::{Broadcast, Concat, Convert, Gather, Iota, Primitive, Reshape, Scatter, Val};

/// How many ops back from a coordinate to look for the counter.
const REACH: usize = 8;

pub(super) fn rewrite<'e>(graph: &'e Simplifier, op: &dyn Primitive, args: &[Val<'e>]) -> Option<Val<'e>> {
    if let Some(&Gather { batch }) = op.downcast() {
        let indices = without_counter(graph, args[0], args[1], batch)?;
        return Some(args[0].apply(&Gather { batch: batch + 1 }, &[indices]));
    }
    let &Scatter { batch, combine } = op.downcast()?;
    let indices = without_counter(graph, args[0], args[1], batch)?;
    Some(args[0].apply(&Scatter { batch: batch + 1, combine }, &[indices, args[2]]))
}

/// The other coordinates of `indices` into `x`, if the first counts through all of the axis after the `batch` ones.
fn without_counter<'e>(graph: &'e Simplifier, x: Val<'e>, indices: Val<'e>, batch: usize) -> Option<Val<'e>> {
    let last = indices.rank() - 1;
    let (join, coordinates) = graph.made_by::<Concat>(indices).filter(|(join, _)| join.0 == last)?;
    let [first, others @ ..] = &coordinates[..] else { return None };
    let is_counter = batch < last && first.shape()[last] == 1 && counted_axis(graph, *first, REACH) == Some(batch);
    (is_counter && indices.shape()[batch] == x.shape()[batch] && indices.shape()[last] > 1)
        .then(|| others[0].apply(&join, &others[1..]))
}

/// The axis along which each element of `value` is its own position.
fn counted_axis<'e>(graph: &'e Simplifier, value: Val<'e>, reach: usize) -> Option<usize> {
    let reach = reach.checked_sub(1)?;
    let shape = value.shape();
    // A narrower integer may have wrapped.
    let holds =
        |axis: &usize| value.dtype().is_integer() && (shape[*axis] as u128) < 1 << (8 * value.dtype().size() - 1);
    if let Some((Iota { axis, .. }, _)) = graph.made_by(value) {
        return Some(axis).filter(holds);
    }
    if let Some((Convert(_), args)) = graph.made_by(value) {
        return counted_axis(graph, args[0], reach).filter(holds);
    }
    if let Some((Broadcast { axes, .. }, args)) = graph.made_by(value) {
        let inner = counted_axis(graph, args[0], reach)?;
        return Some(axes[inner]).filter(|&axis| shape[axis] == args[0].shape()[inner]);
    }
    let (Reshape(_), args) = graph.made_by(value)?;
    let inner = counted_axis(graph, args[0], reach)?;
    let place = |shape: &[usize], axis: usize| (shape[..axis].iter().product::<usize>(), shape[axis]);
    (0..shape.len()).find(|&axis| place(&shape, axis) == place(&args[0].shape(), inner))
}
