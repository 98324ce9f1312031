//! Following a value through the ops that change a part of it, which need not copy the rest.

use crate::ir::{Graph, Nested, Node};
use crate::ops::{Id, Structure, View};

/// Up to this many bytes, copying what is updated costs less than arranging not to.
pub(super) const SMALL_UPDATE: usize = 4 << 10;

/// For each of a loop's carries, whether its body changes only a part of it.
pub(super) fn updated_carries(op: &Nested) -> Vec<bool> {
    (0..op.form.carries()).map(|position| is_updated_carry(op, position)).collect()
}

fn is_updated_carry(op: &Nested, position: usize) -> bool {
    let body = &op.bodies[op.bodies.len() - 1];
    position < op.form.carries()
        && body.ty(body.inputs()[position]).bytes() > SMALL_UPDATE
        && is_update_of(body, body.outputs()[position], body.inputs()[position])
}

fn is_update_of(graph: &Graph, value: Id, original: Id) -> bool {
    let before = |&value: &Id| {
        let node = graph.producer(value)?;
        let position = value.index() - node.result().index();
        continues(node, position).then(|| node.args[position])
    };
    std::iter::successors(before(&value), before).any(|earlier| earlier == original)
}

/// Whether the result of `node` at `position` can have the memory of its operand there.
pub(super) fn continues(node: &Node, position: usize) -> bool {
    match node.op.nested() {
        Some(op) => is_updated_carry(op, position),
        None => matches!(node.op.structure(), Structure::Update | Structure::Fence | Structure::View(View::Reshaped)),
    }
}
