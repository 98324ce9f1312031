//! Values that need no memory of their own: views of other values, and of constants.

use crate::base::{Array, Storage, TensorType};
use crate::ir::{Graph, Node};
use crate::ops::{Class, Id, Structure, View};

/// The strides of a row-major value of this type, as an array that has no memory and is never read.
pub(super) fn dense(ty: &TensorType) -> Array {
    Array::new(ty.dtype, &ty.shape, Storage::empty())
}

/// The result of `node` on `x`, if strides can express it. No memory is touched.
pub(super) fn view(graph: &Graph, node: &Node, x: &Array) -> Option<Array> {
    let Structure::View(view) = node.op.structure() else { return None };
    let shape = &graph.ty(node.result()).shape;
    match view {
        View::Reshaped => x.reshape(shape),
        View::Repeated(axes) => Some(x.broadcast(shape, axes)),
        View::Permuted(order) => Some(x.permute(order)),
        View::Stepped { starts, steps } => Some(x.stepped(starts, steps, shape)),
    }
}

/// The most views in a row. Whoever uses a view repeats it, so a longer chain is cut by a copy.
const LONGEST_CHAIN: usize = 16;

/// For each value of a graph, what it is a view of.
pub(super) struct Views {
    values: Vec<Viewed>,
    /// For each node, whether it is a view or has no operands.
    free: Vec<bool>,
}

#[derive(Clone)]
pub(super) struct Viewed {
    /// The value whose memory this is, unless that is a constant.
    pub root: Option<Id>,
    /// How it lies in that memory, unless it is that value itself.
    pub layout: Option<Box<Array>>,
    chain: usize,
}

impl Views {
    pub fn of(graph: &Graph) -> Self {
        let returned = graph.marks(graph.outputs());
        let own = |value| Viewed { root: Some(Id(value as u32)), layout: None, chain: 0 };
        let (mut values, mut free) = (Vec::from_iter((0..graph.value_count()).map(own)), Vec::new());
        for node in graph.nodes() {
            let found = match node.op.class() {
                Class::Source => Some(Viewed { root: None, layout: None, chain: 0 }),
                Class::View if values[node.args[0].index()].chain < LONGEST_CHAIN => {
                    let Viewed { root, layout, chain } = &values[node.args[0].index()];
                    let x = layout.as_deref().cloned().unwrap_or_else(|| dense(graph.ty(node.args[0])));
                    // An output has to be written out, which is work like any other.
                    let is_whole = |layout: &Array| {
                        layout.is_contiguous() && root.is_some_and(|root| graph.ty(root).len() == layout.len())
                    };
                    view(graph, node, &x)
                        .filter(|layout| !returned[node.result().index()] || is_whole(layout))
                        .map(|layout| Viewed { root: *root, layout: Some(layout.into()), chain: chain + 1 })
                }
                _ => None,
            };
            free.push(found.is_some());
            found.into_iter().for_each(|view| values[node.result().index()] = view);
        }
        Self { values, free }
    }

    pub fn get(&self, value: Id) -> &Viewed {
        &self.values[value.index()]
    }

    pub fn is_free(&self, node: usize) -> bool {
        self.free[node]
    }
}
