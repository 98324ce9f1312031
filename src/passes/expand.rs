//! Spelling out composite ops where their parts run better, since those fuse with the ops around them.

use super::Target;
use crate::base::Result;
use crate::ir::{Graph, Node, Op, Scope};
use crate::ops::{Structure, Vals, View};

/// Up to this many terms, a product is faster as a sum where it has few columns.
const SHALLOW: usize = 8;
/// Rows up to this long leave most of a row-wise kernel's vectors unused.
const SHORT_ROW: usize = 8;
/// Up to this many multiply-adds, starting the library's product takes longer than doing them.
const TINY_PRODUCT: usize = 1024;

pub(super) fn run(graph: &Graph, target: Target) -> Result<Graph> {
    let graph = &graph.map_bodies(|body| run(body, target))?;
    graph.rewrite(|builder, node, args| {
        let Op::Primitive(op) = &node.op else { return Ok(None) };
        if !is_better_in_parts(graph, node, target) {
            return Ok(None);
        }
        let scope = Scope::new(builder, node.at);
        let args: Vals = args.iter().map(|&arg| scope.val(arg)).collect();
        Ok(op.decompose(&args).map(|results| results.into_iter().map(|result| scope.get(result)).collect()))
    })
}

fn is_better_in_parts(graph: &Graph, node: &Node, target: Target) -> bool {
    let Some(x) = node.args.first().map(|&arg| graph.ty(arg)).filter(|x| x.len() > 0) else { return false };
    let has_nests = target == Target::Native { has_nests: true };
    match node.op.structure() {
        // The parts of one on a transposed operand are then simplified to run in the order of the memory.
        Structure::Rows => {
            let source = graph.producer(node.args[0]).map(|source| source.op.structure());
            let is_turned =
                matches!(source, Some(Structure::View(View::Permuted(order))) if order[x.rank() - 1] != x.rank() - 1);
            is_turned || (has_nests && x.shape[x.rank() - 1] <= SHORT_ROW)
        }
        Structure::Contraction => {
            let y = graph.ty(node.result());
            let [rows, depth, columns] = [x.shape[x.rank() - 2], x.shape[x.rank() - 1], y.shape[y.rank() - 1]];
            match has_nests {
                true => {
                    depth == 1
                        || (depth <= SHALLOW && columns <= SHALLOW / 2)
                        || (rows * depth).saturating_mul(columns) <= TINY_PRODUCT
                }
                false => target == Target::Portable && (depth == 1 || (depth <= SHALLOW && columns == 1)),
            }
        }
        Structure::Fold(..) => has_nests,
        _ => false,
    }
}
