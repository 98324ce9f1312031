//! From a graph to nests and library calls.
//!
//! `stored` chooses the values that get a buffer. Each then gets a nest, in which `element` writes out all that it is
//! computed from, back to other buffers. `merge` joins nests over the same points, and a buffer that is then read only
//! from registers is dropped.

mod element;
mod merge;
mod nest;
mod stored;

use std::sync::Arc;

use super::buffers::{Buffers, Operand};
use super::cluster::cluster;
use super::steps::{BufferList, Call, Kernel, Placed, Touches, Updates};
use super::updates::updated_carries;
use super::{Plan, emit};
use crate::base::{ALIGNMENT, Array, DType, Result, TensorType};
use crate::ir::{Graph, Nested, Node, Op};
use crate::loops::Nest;
use crate::ops::{Id, Structure, View};
use stored::{Stored, structure};

/// From this many elements on, the library copies narrow or transposed elements faster than a nest.
const LONG_COPY: usize = 256;
const LONG_ROW: usize = 16;

pub(super) struct Fused {
    pub buffers: Buffers,
    /// In an order that they can run in.
    pub units: Vec<Placed<Unit>>,
    pub outputs: Vec<Operand>,
}

pub(super) enum Unit {
    Nest(Nest),
    Call(Call),
}

impl Touches for Unit {
    fn reads(&self) -> BufferList {
        match self {
            Self::Nest(nest) => nest.reads(),
            Self::Call(call) => call.reads(),
        }
    }

    fn writes(&self) -> BufferList {
        match self {
            Self::Nest(nest) => nest.writes(),
            Self::Call(call) => call.writes(),
        }
    }

    fn updates(&self) -> Updates {
        if let Self::Call(call) = self { call.updates() } else { Updates::new() }
    }
}

/// Buffer `k` is the graph's input `k`.
pub(super) fn fuse(graph: &Graph) -> Result<Fused> {
    let mut stored = Stored::choose(graph)?;
    let outputs = Vec::from_iter(graph.outputs().iter().map(|&output| stored.whole(output)));
    // Backwards, since a step may find that it needs another value stored.
    let mut units = Vec::new();
    for (place, node) in graph.nodes().enumerate().rev() {
        if stored.must_compute(node) {
            units.push(Placed { place, step: unit(&mut stored, node)? });
        }
    }
    units.reverse();
    let buffers = stored.buffers;
    let mut merges = merge::Merges::default();
    let mut units = cluster(units, buffers.len(), |first, second, is_dependent| match (first, second) {
        (Unit::Nest(first), Unit::Nest(second)) => {
            merge::merge(first, second, is_dependent, &mut merges).map(Unit::Nest)
        }
        _ => None,
    });
    drop_unread(&mut units, &outputs, buffers.len());
    Ok(Fused { buffers, units, outputs })
}

fn unit(stored: &mut Stored, node: &Node) -> Result<Unit> {
    let graph = stored.graph;
    let call = |stored: &mut Stored, kernel, args| {
        let results = node.results().map(|result| stored.buffer(result)).collect();
        Call { kernel, args, results, types: node.results().map(|result| graph.ty(result).clone()).collect() }
    };
    let strided = |stored: &mut Stored, node: &Node| node.args.iter().map(|&arg| stored.strided(arg)).collect();
    let op = match &node.op {
        Op::Primitive(op) => op,
        Op::Nested(op) => {
            let last = op.bodies.len() - 1;
            let plan =
                |(position, body)| Plan::of(body, if position == last { updated_carries(op) } else { Vec::new() });
            let bodies: Arc<[Plan]> = op.bodies.iter().enumerate().map(plan).collect::<Result<_>>()?;
            let args = node.args.iter().map(|&arg| stored.contiguous(arg)).collect();
            let mut call = call(stored, Kernel::Control(op.form, bodies.clone()), args);
            call.types.push(working_memory(op, &bodies, &call.types));
            call.results.push(stored.buffers.add(&call.types[call.types.len() - 1], None));
            return Ok(Unit::Call(call));
        }
    };
    let (kernel, args) = match structure(graph, node) {
        Structure::View(View::Permuted(order)) if let Some(product) = stored.permuted_product(node) => {
            (Kernel::PermutedProduct(order.into()), factors(stored, product))
        }
        Structure::View(_) if let Some(source) = copied_by_library(stored, node.result()) => {
            (Kernel::Copy, vec![source])
        }
        Structure::Joined(_) if is_joined_by_library(stored, node) => {
            (Kernel::Primitive(op.clone()), strided(stored, node))
        }
        Structure::Rows(_) => (Kernel::Primitive(op.clone()), node.args.iter().map(|&arg| stored.whole(arg)).collect()),
        Structure::Contraction => (Kernel::Primitive(op.clone()), factors(stored, node)),
        Structure::Library | Structure::Update => (Kernel::Primitive(op.clone()), strided(stored, node)),
        _ => return Ok(Unit::Nest(nest::storing(stored, node.result()))),
    };
    Ok(Unit::Call(call(stored, kernel, args)))
}

/// A matrix that was widened for a product is read as it is stored: the right one, or the left one of a column.
fn factors(stored: &mut Stored, product: &Node) -> Vec<Operand> {
    let is_by_column = stored.graph.ty(product.args[1]).shape.last() == Some(&1);
    let matrix = if is_by_column { 0 } else { 1 };
    let factor = |(position, &arg): (usize, &Id)| {
        let narrow = if position == matrix { stored.before_widening(arg) } else { None };
        narrow.unwrap_or_else(|| stored.strided(arg))
    };
    product.args.iter().enumerate().map(factor).collect()
}

fn working_memory(op: &Nested, bodies: &[Plan], results: &[TensorType]) -> TensorType {
    let copied = (0..op.form.carries()).filter(|&carry| !bodies[bodies.len() - 1].is_in_place(carry));
    let second_set = copied.map(|carry| results[carry].bytes().next_multiple_of(ALIGNMENT));
    TensorType::new(DType::U8, &[second_set.fold(Plan::bytes_for_all(bodies), usize::saturating_add)])
}

/// What a view that must be stored is a copy of, if that is better left to the library.
fn copied_by_library(stored: &mut Stored, view: Id) -> Option<Operand> {
    let source = stored.in_place(stored.before_reshapes(view), view)?;
    let layout = &source.layout;
    let is_transposed = last_long_axis(layout).is_some_and(|(size, stride)| size >= 8 && stride >= 8);
    let is_faster = layout.len() >= LONG_COPY && (is_transposed || layout.dtype().size() < 4);
    (is_faster || !emit::is_available()).then_some(source)
}

/// A nest widens each narrow element to a word, which is wasted on parts whose rows are only copied.
fn is_joined_by_library(stored: &mut Stored, join: &Node) -> bool {
    let ty = stored.graph.ty(join.result());
    let has_long_rows = |Operand { layout, .. }: Operand| {
        last_long_axis(&layout).is_none_or(|(size, stride)| stride == 1 && size >= LONG_ROW)
    };
    let is_copied = |&part: &Id| stored.in_place(part, join.result()).is_some_and(has_long_rows);
    ty.dtype.size() < 4 && ty.len() >= LONG_COPY && join.args.iter().all(is_copied)
}

/// The size and stride of the last axis that has more than one entry.
fn last_long_axis(layout: &Array) -> Option<(usize, usize)> {
    layout.shape().iter().copied().zip(layout.strides().iter().copied()).rfind(|&(size, _)| size > 1)
}

/// Drops the stores and the steps whose results nothing reads.
fn drop_unread(units: &mut Vec<Placed<Unit>>, outputs: &[Operand], buffers: usize) {
    let mut is_read = vec![false; buffers];
    outputs.iter().for_each(|output| is_read[output.buffer] = true);
    units.reverse();
    units.retain_mut(|Placed { step, .. }| {
        let is_needed = step.writes().iter().any(|&buffer| is_read[buffer]);
        if let Unit::Nest(nest) = step {
            nest.stores.retain(|store| is_read[store.access.buffer]);
            nest.prune();
        }
        step.reads().iter().for_each(|&buffer| is_read[buffer] |= is_needed);
        is_needed
    });
    units.reverse();
}
