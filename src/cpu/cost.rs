//! Estimates of time, in cycles of one core. They depend on nothing but the program, so every run chooses alike.

use crate::base::{DType, TensorType};
use crate::ir::{Graph, Node, Op};
use crate::loops::{Access, Affine, Builder, Expr, Kind, Lane, Nest, Opcode, Store};

/// An ordinary instruction on one vector.
pub(super) const SIMPLE: f64 = 0.4;
/// Loading or storing a vector of adjacent elements, and a single element of a vector.
pub(super) const LOAD: f64 = 0.5;
pub(super) const STORE: f64 = 1.0;
pub(super) const LOAD_LANE: f64 = 0.6;
pub(super) const STORE_LANE: f64 = 1.1;
/// Bringing one byte from the outer caches, and a whole line for the sake of one element.
pub(super) const BYTE: f64 = 0.06;
pub(super) const LINE: f64 = 2.0;
pub(super) const LOOP_ENTRY: f64 = 2.0;
/// Combining the lanes of a fold.
pub(super) const ACROSS_LANES: f64 = 5.0;
/// Starting a library kernel.
pub(super) const CALL: f64 = 400.0;

/// The elements of a vector.
pub(super) fn lanes(kind: Kind) -> usize {
    if kind == Kind::Long { 4 } else { 8 }
}

/// Of one vector of an instruction that touches no memory.
pub(super) fn instruction(expr: &Expr, kind: Kind) -> f64 {
    use Opcode::*;
    let is_long = kind == Kind::Long;
    match expr {
        Expr::Constant(_) | Expr::Case { .. } | Expr::Load(..) => 0.0,
        Expr::Apply(FloatDiv, _) => 4.0,
        Expr::Apply(Sqrt, _) => {
            if is_long {
                8.0
            } else {
                5.0
            }
        }
        Expr::Apply(Mul | SignedShiftRight | Min | Max | UnsignedMin | UnsignedMax, _) if is_long => 4.0 * SIMPLE,
        Expr::Apply(FloatMin | FloatMax | HalfToSingle | SingleToHalf | DoubleToSingle | Pair | Truncate, _) => {
            3.0 * SIMPLE
        }
        Expr::Apply(..) | Expr::Index(_) => SIMPLE,
        Expr::Call(call) if call.shortcut.is_some() => 3.0,
        Expr::Call(_) => 30.0 * lanes(kind) as f64,
    }
}

/// Of one element of a map, in ordinary instructions on its dtype.
pub(super) fn of_map(graph: &Graph, node: &Node) -> f64 {
    let Op::Primitive(op) = &node.op else { unreachable!("a map is a primitive") };
    let access = |buffer: usize, dtype: DType| Access { buffer, dtype, at: Affine::default() };
    let builder = Builder::default();
    let load = |(buffer, ty): (usize, &TensorType)| Lane::load(&builder, access(buffer, ty.dtype), None);
    let args = Vec::from_iter(node.args.iter().map(|&arg| graph.ty(arg)).enumerate().map(load));
    let result = op.body(&args);
    let store = Store { access: access(args.len(), result.dtype), value: result.value, fold: None };
    // Turning a loaded byte into a mask is no part of the op.
    let masks = args.iter().filter(|arg| arg.dtype == DType::Bool).count();
    let Nest { body, .. } = builder.finish(Default::default(), Default::default(), vec![store]);
    let own = body.iter().map(|(expr, kind)| instruction(expr, *kind)).sum::<f64>() / SIMPLE;
    (own - masks as f64).max(0.0)
}
