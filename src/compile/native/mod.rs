//! Running the `Native` nodes of a program: kernels in a fixed order, on memory that is laid out beforehand.

mod arena;
mod fusion;
mod memory;
mod planner;
mod run;

use crate::base::{Array, Dims, TensorType};
use crate::ir::Scan;
use crate::kernels::RowProgram;
use crate::ops::Primitive;

/// A graph, ready to run.
pub(super) struct Plan {
    steps: Vec<Step>,
    /// Where each buffer lies.
    homes: Vec<Home>,
    /// The working memory that it needs.
    pub bytes: usize,
}

struct Step {
    kernel: Kernel,
    args: Vec<Operand>,
    /// The buffers that it fills, and their types.
    results: Vec<usize>,
    types: Vec<TensorType>,
}

enum Kernel {
    Primitive(std::sync::Arc<dyn Primitive>),
    Copy,
    /// A product, whose axes are written in this order.
    PermutedProduct(Dims),
    Rows(RowProgram),
    /// On the product of the last two operands.
    ProductRows(RowProgram),
    /// Its last result is its own working memory: the body's, and then a second set of carries.
    Scan(Scan, Box<Plan>),
}

/// A strided view of a buffer or a constant.
#[derive(Clone)]
struct Operand {
    buffer: Option<usize>,
    /// The constant itself, or for a buffer only the strides.
    layout: Array,
}

#[derive(Clone, Copy, PartialEq)]
enum Home {
    Input(usize),
    Output(usize),
    /// At this offset in the working memory.
    Arena(usize),
}
