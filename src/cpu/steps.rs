//! What a plan is made of, besides nests: calls of library kernels, and branches and loops.

use std::sync::Arc;

use smallvec::SmallVec;

use super::Plan;
use super::buffers::Operand;
use crate::base::{Dims, TensorType};
use crate::ir::Form;
use crate::loops::Nest;
use crate::ops::{Primitive, Structure};

pub(super) type BufferList = SmallVec<[usize; 6]>;
pub(super) type Updates = SmallVec<[[usize; 2]; 1]>;

/// Something that reads some buffers and writes others.
pub(super) trait Touches {
    fn reads(&self) -> BufferList;
    fn writes(&self) -> BufferList;

    /// The buffers that it changes a part of, each with the buffer of the result. The two may have the same memory.
    fn updates(&self) -> Updates {
        SmallVec::new()
    }

    fn touches(&self, buffer: usize) -> bool {
        self.reads().contains(&buffer) || self.writes().contains(&buffer)
    }
}

/// A step, with the position in the graph of its first op.
pub(super) struct Placed<T> {
    pub place: usize,
    pub step: T,
}

#[derive(Clone)]
pub(super) struct Call {
    pub kernel: Kernel,
    pub args: Vec<Operand>,
    /// The buffers that it fills, and their types.
    pub results: Vec<usize>,
    pub types: Vec<TensorType>,
}

#[derive(Clone)]
pub(super) enum Kernel {
    Primitive(Arc<dyn Primitive>),
    Copy,
    /// A product, whose axes are written in this order.
    PermutedProduct(Dims),
    /// Its operands are contiguous. Its last result is its working memory: that of the bodies, and then a second set of
    /// carries.
    Control(Form, Arc<[Plan]>),
}

impl Call {
    pub fn copy(source: Operand, target: usize) -> Self {
        let types = vec![source.layout.ty()];
        Self { kernel: Kernel::Copy, args: vec![source], results: vec![target], types }
    }

    pub fn structure(&self) -> Structure<'_> {
        if let Kernel::Primitive(op) = &self.kernel { op.structure() } else { Structure::Library }
    }
}

impl Touches for Call {
    fn reads(&self) -> BufferList {
        distinct(self.args.iter().map(|arg| arg.buffer))
    }

    fn writes(&self) -> BufferList {
        self.results[..].into()
    }

    fn updates(&self) -> Updates {
        let is_updated = |position: usize| match &self.kernel {
            Kernel::Control(_, bodies) => bodies[bodies.len() - 1].is_in_place(position),
            _ => position == 0 && matches!(self.structure(), Structure::Update),
        };
        let is_alone = |operand: &Operand| self.args.iter().filter(|arg| arg.buffer == operand.buffer).count() == 1;
        let pairs = self.args.iter().zip(&self.results).enumerate();
        let updated =
            pairs.filter(|&(position, (arg, _))| is_updated(position) && arg.layout.is_contiguous() && is_alone(arg));
        updated.map(|(_, (arg, &result))| [arg.buffer, result]).collect()
    }
}

impl Touches for Nest {
    fn reads(&self) -> BufferList {
        distinct(self.loads().map(|(access, _)| access.buffer))
    }

    fn writes(&self) -> BufferList {
        distinct(self.stores.iter().map(|store| store.access.buffer))
    }
}

pub(super) fn distinct(buffers: impl IntoIterator<Item = usize>) -> BufferList {
    let mut list = BufferList::new();
    // Neighbours are often the same, as the loads of an unrolled nest are.
    for buffer in buffers {
        if list.last() != Some(&buffer) {
            list.push(buffer);
        }
    }
    list.sort_unstable();
    list.dedup();
    list
}
