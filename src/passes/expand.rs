//! Spelling out composite ops where their parts run better, since those fuse with the ops around them.

use super::Target;
use crate::base::Result;
use crate::ir::{Graph, Node, Op, Scope};
use crate::ops::{Constant, Id, Structure, UpdateSlice, Val, Vals, View};

/// Up to this many terms, a product is faster as a sum where it has few columns.
const SHALLOW: usize = 8;
/// Rows up to this long leave most of a kernel's vectors unused.
const SHORT_ROW: usize = 8;
/// Up to this many multiply-adds, starting the library's product takes longer than doing them.
const TINY_PRODUCT: usize = 1024;
/// Up to this many bytes of the second factor, a product of integers needs no blocks for the caches.
const CACHED_FACTOR: usize = 256 << 10;
/// The most taps of a window that is written out.
const FEW_TAPS: usize = 16;
/// The same for a window that also says which tap it chose.
const FEW_NUMBERED_TAPS: usize = 4;

/// Whether `run` may change anything.
pub(super) fn has_work(graph: &Graph, target: Target) -> bool {
    let uses = graph.use_counts();
    graph.nodes().any(|node| match node.op.nested() {
        Some(op) => op.bodies.iter().any(|body| has_work(body, target)),
        None => node.op.downcast::<UpdateSlice>().is_some() || is_better_in_parts(graph, node, &uses, target),
    })
}

pub(super) fn run(graph: &Graph, target: Target) -> Result<Graph> {
    let graph = &graph.map_bodies(|body| run(body, target))?;
    let uses = graph.use_counts();
    graph.rewrite(|builder, node, args| {
        let Op::Primitive(op) = &node.op else { return Ok(None) };
        let scope = Scope::new(builder, node.at);
        let args: Vals = args.iter().map(|&arg| scope.val(arg)).collect();
        let results = match is_better_in_parts(graph, node, &uses, target) {
            true => op.decompose(&args),
            false if target.has_nests() => as_join(graph, node, &args).map(|join| [join][..].into()),
            false => None,
        };
        Ok(results.map(|results| results.into_iter().map(|result| scope.get(result)).collect()))
    })
}

/// An update of most of a tensor gains less from being made in place than from fusing.
fn as_join<'e>(graph: &Graph, node: &Node, args: &[Val<'e>]) -> Option<Val<'e>> {
    let update = node.op.downcast::<UpdateSlice>()?;
    let Constant(start) = graph.producer(node.args[2])?.op.downcast()?;
    let [whole, part] = [0, 1].map(|arg| graph.ty(node.args[arg]).len());
    (whole > 0 && 2 * part >= whole).then(|| update.as_join(args[0], args[1], start.get(0)))
}

fn is_better_in_parts(graph: &Graph, node: &Node, uses: &[u32], target: Target) -> bool {
    let Some(x) = node.args.first().map(|&arg| graph.ty(arg)).filter(|x| x.len() > 0) else { return false };
    let has_nests = target.has_nests();
    let has_short_rows = || x.shape[x.rank() - 1] <= SHORT_ROW;
    match node.op.structure() {
        Structure::Rows(_) if target == Target::Nests => true,
        // The parts of one on a transposed operand are then simplified to run in the order of the memory.
        Structure::Rows(_) => is_turned(graph, node.args[0]) || (has_nests && has_short_rows()),
        Structure::Sliding(taps) => {
            let gives_only_values = node.results().skip(1).all(|result| uses[result.index()] == 0);
            let kernel_is_slow = has_short_rows() || is_turned(graph, node.args[0]);
            has_nests && taps <= if gives_only_values || kernel_is_slow { FEW_TAPS } else { FEW_NUMBERED_TAPS }
        }
        Structure::Contraction => {
            let y = graph.ty(node.result());
            let [rows, depth, columns] = [x.shape[x.rank() - 2], x.shape[x.rank() - 1], y.shape[y.rank() - 1]];
            let is_small =
                (depth <= SHALLOW && columns <= SHALLOW / 2) || (rows * depth).saturating_mul(columns) <= TINY_PRODUCT;
            let is_of_integers = x.dtype.is_integer() && depth * columns * x.dtype.size() <= CACHED_FACTOR;
            match has_nests {
                true => depth == 1 || rows * columns == 1 || is_small || is_of_integers,
                false => target == Target::Portable && (depth == 1 || (depth <= SHALLOW && columns == 1)),
            }
        }
        Structure::Fold(..) => has_nests,
        _ => false,
    }
}

/// Whether the last axis of `value` is another one in memory.
fn is_turned(graph: &Graph, value: Id) -> bool {
    let source = graph.producer(value).map(|source| source.op.structure());
    matches!(source, Some(Structure::View(View::Permuted(order))) if order[order.len() - 1] != order.len() - 1)
}
