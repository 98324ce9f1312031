//! Spelling out the ops that XLA runs badly as they are, for programs that have no native kernels.

use crate::base::{Dims, Result, shape};
use crate::ir::{Graph, Stage, refs};
use crate::ops::{MatMul, Softmax, Transpose, Val};

/// Up to this many terms, a matrix times a vector is faster as a sum, which fuses with the ops around it.
const SHALLOW: usize = 8;

pub(super) fn run(graph: &Graph) -> Result<Graph> {
    graph.map_bodies(run)?.rewrite(|builder, node, args| {
        let is_transposed =
            || graph.producer(node.args[0]).is_some_and(|source| source.op.downcast::<Transpose>().is_some());
        // Its parts are then simplified to run in the order of the memory.
        if let Some(softmax) = node.op.downcast::<Softmax>().filter(|_| is_transposed()) {
            return Ok(Some(vec![builder.compute(&refs(args), node.at, |_, x| softmax.in_parts(x[0]))]));
        }
        let is_thin = || {
            let a = graph.ty(node.args[0]);
            let y = graph.ty(node.result());
            let depth = a.shape[a.rank() - 1];
            let columns = y.shape[y.rank() - 1];
            !a.dtype.is_half() && (depth == 1 || (columns == 1 && (2..=SHALLOW).contains(&depth)))
        };
        let is_thin_product = node.op.downcast::<MatMul>().is_some() && is_thin();
        Ok(is_thin_product.then(|| vec![builder.compute(&refs(args), node.at, |_, x| sum_of_products(x[0], x[1]))]))
    })
}

/// `[B.., M, K]` by `[B.., K, N]`, over the space `[B.., M, K, N]`.
fn sum_of_products<'e>(a: Val<'e>, b: Val<'e>) -> Val<'e> {
    let depth_axis = a.rank() - 1;
    let columns = b.shape()[b.rank() - 1];
    let space: Dims = shape::join(&[&a.shape(), &[columns]]);
    let terms = a.unreduce(&space, &[depth_axis + 1]) * b.unreduce(&space, &[depth_axis - 1]);
    match space[depth_axis] {
        // A sum starts from +0.
        1 => terms.reshape(&shape::pick(&space, &shape::others(space.len(), &[depth_axis]))) + 0.0,
        _ => terms.sum(&[depth_axis]),
    }
}
