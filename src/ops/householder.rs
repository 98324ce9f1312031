//! QR factors by a loop of Householder reflections, for compilers that lack XLA's custom calls.

use smallvec::smallvec;

use super::bases::{by_column, by_row, for_each, squares};
use super::matrices::region;
use super::*;
use crate::base::{DType, TensorType};

/// `Q`, and a matrix like `a` whose upper triangle is `R`, with LAPACK's signs. `a` has been measured, so its squares
/// stay in range.
pub(super) fn factors<'e>(to: &'e Lowering, a: Val<'e>, q_type: &TensorType) -> [Val<'e>; 2] {
    let last = a.rank() - 1;
    let rank = q_type.shape[last];
    let no_vectors = Val::filled(to, 0.0, q_type);
    let no_scales = Val::filled(to, 0.0, &for_each(q_type, a.dtype(), &[rank]));
    let reduced = to.repeat(rank, &[a, no_vectors, no_scales], |step, carry| {
        let [a, vectors, scales] = [carry[0], carry[1], carry[2]];
        let (vector, scale) = reflection(entry(a, step), step);
        smallvec![
            reflected(a, vector, scale.conj()),
            is_at(vectors, step).select(by_row(vector, vectors), vectors),
            is_at(scales, step).select(scale.spread(&scales.shape()), scales),
        ]
    });
    let identity = region(no_vectors, Binary::Eq).select(no_vectors.full(1.0), 0.0);
    let q = to.repeat(rank, &[identity], |step, q| {
        let step = (rank - 1) as f64 - step;
        one(reflected(q[0], entry(reduced[1], step), entry(reduced[2], step)))
    });
    [q[0], reduced[0]]
}

/// The `v` and `scale` of the reflection `1 - scale v v*` that clears `column` below the entry `step`, and leaves that real.
fn reflection<'e>(column: Val<'e>, step: Val<'e>) -> (Val<'e>, Val<'e>) {
    let shape = column.shape();
    let is_below = positions(column).gt(step.spread(&shape));
    let head = entry(column, step);
    let rest = is_below.select(squares(column), 0.0).sum(&[shape.len() - 1]);
    let is_done = rest.eq(0.0) & head.eq(head.conj());
    let length = (squares(head) + rest).unary(Unary::Sqrt);
    // Away from the head, so that their difference does not cancel.
    let target = is_done.select(length.full(1.0), head.real().lt(0.0).select(length, -length)).convert(head.dtype());
    let gap = is_done.select(head.full(1.0), head - target);
    let unit = is_at(column, step).select(column.full(1.0), 0.0);
    (is_below.select(column / gap.spread(&shape), unit), is_done.select(head.full(0.0), -gap / target))
}

/// `(1 - scale v v*) a`.
fn reflected<'e>(a: Val<'e>, v: Val<'e>, scale: Val<'e>) -> Val<'e> {
    let shares = (by_row(v.conj(), a) * a).sum(&[a.rank() - 2]);
    a - by_row(v * scale.spread(&v.shape()), a) * by_column(shares, a)
}

/// Along the last axis.
fn positions(x: Val) -> Val {
    Val::iota(x.to, DType::I64, &x.shape(), x.rank() - 1)
}

fn is_at<'e>(x: Val<'e>, position: Val<'e>) -> Val<'e> {
    positions(x).eq(position.spread(&x.shape()))
}

/// What `x` has at `position` of its last axis.
fn entry<'e>(x: Val<'e>, position: Val<'e>) -> Val<'e> {
    is_at(x, position).select(x, 0.0).sum(&[x.rank() - 1])
}
