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

impl Plan {
    /// At least as much as any step allocates besides the working memory. A kernel may copy its operands and results, to
    /// make them dense or wider.
    pub fn scratch_bytes(&self) -> usize {
        let copies = |step: &Step| {
            let lengths = step.args.iter().map(|arg| arg.layout.len()).chain(step.types.iter().map(TensorType::len));
            lengths.fold(0, usize::saturating_add).saturating_mul(size_of::<f64>())
        };
        let of_step = |step: &Step| match (&step.kernel, &step.args[..]) {
            (Kernel::Copy | Kernel::Rows(_), _) => 0,
            (Kernel::Scan(_, body), _) => body.scratch_bytes(),
            (Kernel::ProductRows(_), [.., a, b]) => {
                let [depth, columns] = [&a.layout, &b.layout].map(|factor| factor.shape()[factor.rank() - 1]);
                copies(step).saturating_add(a.layout.len() / depth.max(1) * columns * size_of::<f32>())
            }
            _ => copies(step),
        };
        self.steps.iter().map(of_step).max().unwrap_or(0)
    }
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
