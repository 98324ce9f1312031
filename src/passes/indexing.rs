//! Rules for reading and writing at positions that a tensor gives.
//!
//! A coordinate that only counts along an axis, as the rows of `x.i((arange, labels))` do, makes that a batch axis, and
//! so is never computed or read. Elementwise ops of whose result only a small part is read are applied to that part.

use super::simplify::Simplifier;
use crate::ops::{
    Broadcast, Concat, Convert, DynamicSlice, Gather, Iota, Primitive, Reshape, Scatter, Structure, UpdateSlice, Val,
    Vals,
};

/// How many ops back from an operand to look.
const REACH: usize = 8;
/// A part is small if it has at most one element in so many. Each operand is then read by itself.
const SMALL_PART: usize = 8;

pub(super) fn rewrite<'e>(graph: &'e Simplifier, op: &dyn Primitive, args: &[Val<'e>]) -> Option<Val<'e>> {
    if let Some(&Gather { batch }) = op.downcast()
        && let Some(indices) = without_counter(graph, args[0], args[1], batch)
    {
        return Some(args[0].apply(&Gather { batch: batch + 1 }, &[indices]));
    }
    if let Some(window) = op.downcast::<DynamicSlice>()
        && let Some(start) = graph.constant(args[1])
    {
        return Some(window.as_slice(args[0], start.get(0)));
    }
    if matches!(op.structure(), Structure::Lookup(_) | Structure::Window(_)) {
        return before_map(graph, op, args[0], args[1]);
    }
    if op.downcast::<UpdateSlice>().is_some() {
        return Some(args[1]).filter(|update| update.ty() == args[0].ty());
    }
    let &Scatter { batch, combine } = op.downcast()?;
    let indices = without_counter(graph, args[0], args[1], batch)?;
    Some(args[0].apply(&Scatter { batch: batch + 1, combine }, &[indices, args[2]]))
}

/// A small part of `x`, as the map that made `x` on the same parts of its operands.
fn before_map<'e>(graph: &'e Simplifier, read: &dyn Primitive, x: Val<'e>, indices: Val<'e>) -> Option<Val<'e>> {
    let (map, operands) = graph.lone_map(x)?;
    let part = read.infer(&[&x.ty(), &indices.ty()]).ok()?.swap_remove(0);
    let part_of = |&operand: &Val<'e>| match graph.splat(operand) {
        Some(scalar) => scalar.broadcast(&part.shape, &[]),
        None => operand.apply(read, &[indices]),
    };
    (part.len().saturating_mul(SMALL_PART) <= x.ty().len() && is_within_reach(graph, x, REACH))
        .then(|| x.emit(&*map, &operands.iter().map(part_of).collect::<Vals>())[0])
}

/// `before_map` calls itself for each of the maps behind `value`, so their chain must be short.
fn is_within_reach<'e>(graph: &'e Simplifier, value: Val<'e>, reach: usize) -> bool {
    graph.lone_map(value).is_none_or(|(_, operands)| {
        reach > 0 && operands.iter().all(|&operand| is_within_reach(graph, operand, reach - 1))
    })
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
pub(super) fn counted_axis<'e>(graph: &'e Simplifier, value: Val<'e>, reach: usize) -> Option<usize> {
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
