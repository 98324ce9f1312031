//! The source lines of lazy loops whose steps are too small to gain from a program. Their ops are computed at once.

use std::cell::RefCell;

use rustc_hash::FxHashSet;

use crate::base::Location;
use crate::ir::Graph;
use crate::ops::Id;
use crate::tensor::Tensor;

/// Launching a program costs what waiting saves on this many ops, with at most this many elements in each value.
const MOST_OPS: usize = 16;
const MOST_ELEMENTS: usize = 512;

thread_local! {
    /// By address. The program's source bounds their number.
    static LINES: RefCell<FxHashSet<usize>> = RefCell::default();
}

/// Notes that a loop reads the outputs of `graph`.
pub(super) fn note_loop(graph: &Graph) {
    let has_small_values = || (0..graph.value_count() as u32).all(|value| graph.ty(Id(value)).len() <= MOST_ELEMENTS);
    if graph.op_count() <= MOST_OPS && graph.nodes().all(|node| node.op.nested().is_none()) && has_small_values() {
        LINES.with_borrow_mut(|lines| lines.extend(graph.nodes().map(|node| address(node.at))));
    }
}

/// Whether an op on `args` at this line should not wait.
#[inline]
pub(in crate::tensor) fn is_too_small(args: &[&Tensor], at: Location) -> bool {
    LINES.with_borrow(|lines| lines.contains(&address(at))) && args.iter().all(|arg| arg.ty().len() <= MOST_ELEMENTS)
}

fn address(at: Location) -> usize {
    std::ptr::from_ref(at).addr()
}
