//! Values that need no memory of their own: views of other values, and of constants.

use crate::base::{Array, Storage, TensorType};
use crate::ir::{Graph, Node, Op};
use crate::ops::{Broadcast, Class, Id, Reshape, Results, Slice, Transpose};

/// The strides of a row-major value of this type, as an array that has no memory and is never read.
pub(crate) fn dense(ty: &TensorType) -> Array {
    Array::new(ty.dtype, &ty.shape, Storage::empty())
}

/// The result of `node` on `x`, if strides can express it. No memory is touched.
pub(crate) fn view(graph: &Graph, node: &Node, x: &Array) -> Option<Array> {
    let Op::Primitive(op) = &node.op else { return None };
    if let Some(Reshape(shape)) = op.downcast() {
        return x.reshape(shape);
    }
    (op.downcast::<Broadcast>().is_some() || op.downcast::<Transpose>().is_some() || op.downcast::<Slice>().is_some())
        .then(|| {
            let mut out = Results::new(std::slice::from_ref(graph.ty(node.result())));
            op.eval(&[x], &mut out).expect("a view takes no memory");
            out.finish().next().expect("a view has one result")
        })
}

/// The most views in a row. Whoever uses a view repeats it, so a longer chain is cut by a copy.
const LONGEST_CHAIN: usize = 16;

/// For each value of a graph, what it is a view of.
pub(super) struct Views {
    values: Vec<View>,
    /// For each node, whether it is a view or has no operands.
    free: Vec<bool>,
}

#[derive(Clone)]
pub(super) struct View {
    /// The value whose memory this is, unless that is a constant.
    pub root: Option<Id>,
    /// How it lies in that memory, unless it is that value itself.
    pub layout: Option<Box<Array>>,
    chain: usize,
}

impl Views {
    pub fn of(graph: &Graph) -> Self {
        let returned = graph.marks(graph.outputs());
        let own = |value| View { root: Some(Id(value as u32)), layout: None, chain: 0 };
        let (mut values, mut free) = (Vec::from_iter((0..graph.value_count()).map(own)), Vec::new());
        for node in graph.nodes() {
            let found = match node.op.class() {
                Class::Source => Some(View { root: None, layout: None, chain: 0 }),
                Class::View if values[node.args[0].index()].chain < LONGEST_CHAIN => {
                    let View { root, layout, chain } = &values[node.args[0].index()];
                    let x = layout.as_deref().cloned().unwrap_or_else(|| dense(graph.ty(node.args[0])));
                    // An output has to be written out, which is work like any other.
                    let is_whole = |layout: &Array| {
                        layout.is_contiguous() && root.is_some_and(|root| graph.ty(root).len() == layout.len())
                    };
                    view(graph, node, &x)
                        .filter(|layout| !returned[node.result().index()] || is_whole(layout))
                        .map(|layout| View { root: *root, layout: Some(layout.into()), chain: chain + 1 })
                }
                _ => None,
            };
            free.push(found.is_some());
            found.into_iter().for_each(|view| values[node.result().index()] = view);
        }
        Self { values, free }
    }

    pub fn get(&self, value: Id) -> &View {
        &self.values[value.index()]
    }

    pub fn is_free(&self, node: usize) -> bool {
        self.free[node]
    }
}
