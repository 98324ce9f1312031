//! Rules that merge views, and move them past the ops that use them: so transposes meet and cancel, and nothing is
//! computed on repeated values.

use super::simplify::Simplifier;
use crate::base::{Dims, shape};
use crate::ops::{Broadcast, Class, Concat, MatMul, Pad, Primitive, Reduce, Reshape, Slice, Transpose, Val, Vals};

/// Rows below the first length leave most of a vector unused, and those from the second fill it.
const SHORT_ROW: usize = 12;
const LONG_ROW: usize = 16;

pub(super) fn rewrite<'e>(graph: &'e Simplifier, op: &dyn Primitive, args: &[Val<'e>]) -> Option<Val<'e>> {
    let x = args[0];
    if op.class() == Class::Elementwise {
        let moved = before_broadcast(graph, op, args).or_else(|| before_transpose(graph, op, args));
        return moved.or_else(|| with_long_rows(graph, op, args));
    }
    if let Some(reduce) = op.downcast::<Reduce>() {
        return self::reduce(graph, reduce, x);
    }
    if op.downcast::<Concat>().is_some() {
        return (args.len() == 1).then_some(x);
    }
    let is_view = op.downcast::<Slice>().is_some() || op.downcast::<Reshape>().is_some();
    if is_view || op.downcast::<Broadcast>().is_some() {
        let (from, to) = (x.ty(), op.infer(&[&x.ty()]).ok()?.swap_remove(0));
        if from.shape == to.shape {
            return Some(x);
        }
        if let Some(scalar) = graph.splat(x).filter(|scalar| is_view || scalar.id != x.id) {
            return Some(scalar.broadcast(&to.shape, &[]));
        }
    }
    if op.downcast::<Slice>().is_some() || op.downcast::<Pad>().is_some() {
        return reframed_before_transpose(graph, op, args);
    }
    if let Some(Reshape(to)) = op.downcast() {
        return graph.made_by::<Reshape>(x).map(|(_, inner)| inner[0].reshape(to));
    }
    if let Some(Broadcast { shape: to, axes }) = op.downcast() {
        return broadcast(graph, x, to, axes);
    }
    transpose(graph, x, &op.downcast::<Transpose>()?.0)
}

/// Leaves each broadcast with an operand that is not itself repeated and has no axis of size 1.
fn broadcast<'e>(graph: &'e Simplifier, x: Val<'e>, to: &[usize], axes: &[usize]) -> Option<Val<'e>> {
    let from = x.shape();
    if x.rank() > 0 && x.ty().len() == to.iter().product::<usize>() && !to.contains(&0) {
        return Some(x.reshape(to));
    }
    if let Some((inner, args)) = graph.made_by::<Broadcast>(x) {
        return Some(args[0].broadcast(to, &shape::pick(axes, &inner.axes)));
    }
    let kept: Dims = (0..from.len()).filter(|&axis| from[axis] != 1).collect();
    (kept.len() < from.len()).then(|| x.reshape(&shape::pick(&from, &kept)).broadcast(to, &shape::pick(axes, &kept)))
}

fn transpose<'e>(graph: &'e Simplifier, x: Val<'e>, order: &[usize]) -> Option<Val<'e>> {
    let (from, rank) = (x.shape(), order.len());
    let to = shape::pick(&from, order);
    if let Some((Transpose(inner), args)) = graph.made_by(x) {
        return Some(args[0].transpose(&shape::pick(&inner, order)));
    }
    if order.iter().filter(|&&axis| from[axis] != 1).is_sorted() {
        return Some(x.reshape(&to));
    }
    if let Some((Broadcast { axes, .. }, args)) = graph.made_by(x) {
        let mut places = shape::pick(&shape::invert(order), &axes);
        let sorted = sorting(&places);
        places.sort_unstable();
        return Some(args[0].transpose(&sorted).broadcast(&to, &places));
    }
    // A product is written in the order it is wanted in, since products read transposed operands for free.
    let (_, factors) = graph.made_by::<MatMul>(x).filter(|_| order[rank - 1] == rank - 2 && graph.has_one_use(x))?;
    let swap = shape::moving(rank, rank - 1, rank - 2);
    Some(factors[1].matrix_transpose().matmul(factors[0].matrix_transpose()).transpose(&shape::pick(&swap, order)))
}

/// The positions of `values` in increasing order of value.
fn sorting(values: &[usize]) -> Dims {
    let mut order: Dims = (0..values.len()).collect();
    order.sort_unstable_by_key(|&position| values[position]);
    order
}

/// An elementwise op on operands that are all repeated along some axis is computed once and repeated.
fn before_broadcast<'e>(graph: &'e Simplifier, op: &dyn Primitive, args: &[Val<'e>]) -> Option<Val<'e>> {
    let repeats: Vec<(Broadcast, Vals)> = args.iter().map(|&arg| graph.made_by(arg)).collect::<Option<_>>()?;
    let whole = args[0].shape();
    let axes: Dims =
        (0..whole.len()).filter(|axis| repeats.iter().any(|(repeat, _)| repeat.axes.contains(axis))).collect();
    let narrow = |(repeat, inner): &(Broadcast, Vals<'e>)| {
        let places: Dims = repeat.axes.iter().map(|axis| axes.partition_point(|other| other < axis)).collect();
        inner[0].broadcast(&shape::pick(&whole, &axes), &places)
    };
    (axes.len() < whole.len())
        .then(|| args[0].emit(op, &repeats.iter().map(narrow).collect::<Vals>())[0].broadcast(&whole, &axes))
}

/// An elementwise op on operands that are all transposed alike, or repeated, is computed in their memory's order.
fn before_transpose<'e>(graph: &'e Simplifier, op: &dyn Primitive, args: &[Val<'e>]) -> Option<Val<'e>> {
    let (Transpose(order), _) = args.iter().find_map(|&arg| graph.made_by(arg))?;
    let follows = |&arg: &Val| match graph.made_by::<Transpose>(arg) {
        Some((other, _)) => other.0 == order,
        None => graph.made_by::<Broadcast>(arg).is_some_and(|(repeat, inner)| {
            shape::pick(&order, &repeat.axes).is_sorted() || inner[0].ty().len() * LONG_ROW <= arg.ty().len()
        }),
    };
    let undo = |arg: &Val<'e>| arg.transpose(&shape::invert(&order));
    args.iter().all(follows).then(|| args[0].emit(op, &args.iter().map(undo).collect::<Vals>())[0].transpose(&order))
}

/// Slicing or padding what is transposed is done in the order of its memory.
fn reframed_before_transpose<'e>(graph: &'e Simplifier, op: &dyn Primitive, args: &[Val<'e>]) -> Option<Val<'e>> {
    let (Transpose(order), inner) = graph.made_by(args[0])?;
    let undone = |list: &Dims| shape::pick(list, &shape::invert(&order));
    let reframed = match (op.downcast(), op.downcast()) {
        (Some(Slice { starts, limits, steps }), _) => {
            inner[0].apply(&Slice { starts: undone(starts), limits: undone(limits), steps: undone(steps) }, &[])
        }
        (_, pad) => {
            let Pad { low, high, interior } = pad?;
            inner[0].apply(&Pad { low: undone(low), high: undone(high), interior: undone(interior) }, &args[1..])
        }
    };
    Some(reframed.transpose(&order))
}

/// An op that spreads small operands over a large result with a short last axis, such as the coordinates of all pairs of
/// points, puts that axis first, so that vectors run along a long one. The ops that follow keep the order.
fn with_long_rows<'e>(graph: &'e Simplifier, op: &dyn Primitive, args: &[Val<'e>]) -> Option<Val<'e>> {
    let ty = args[0].ty();
    let [.., long, short] = ty.shape[..] else { return None };
    let is_spread = |&arg: &Val| {
        graph.made_by::<Broadcast>(arg).is_some_and(|(_, inner)| inner[0].ty().len() * LONG_ROW <= ty.len())
    };
    (ty.rank() > 2 && (2..SHORT_ROW).contains(&short) && long >= LONG_ROW && args.iter().all(is_spread)).then(|| {
        let moved: Vals = args.iter().map(|arg| arg.move_axis(ty.rank() - 1, 0)).collect();
        args[0].emit(op, &moved)[0].move_axis(0, ty.rank() - 1)
    })
}

fn reduce<'e>(graph: &'e Simplifier, Reduce { kind, axes }: &Reduce, x: Val<'e>) -> Option<Val<'e>> {
    if axes.is_empty() {
        return Some(x);
    }
    let (Transpose(order), args) = graph.made_by(x)?;
    let (mut inner, kept) = (shape::pick(&order, axes), shape::pick(&order, &shape::others(order.len(), axes)));
    inner.sort_unstable();
    Some(args[0].reduce(*kind, &inner).transpose(&shape::invert(&sorting(&kept))))
}
