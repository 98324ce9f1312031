//! How linear ops mix their operands' elements, which decides where a derivative stays zero. An op that is not named
//! here is taken to mix them all, which loses no term.

use crate::base::{Dims, shape};
use crate::kernels::Reduction;
use crate::ops::{
    Attention, Choose, Class, Complex, Concat, Conv, Cumulative, DynamicSlice, Gather, MatMul, NormalizeTangent, Pad,
    Part, Place, Primitive, QuantizedMatMul, Reduce, Reverse, Role, Scatter, Select, SoftmaxTangent, Solve, SumPool,
    TriangularSolve, UpdateSlice, WideMatMul,
};

/// Whether each element of the one result is a plain sum of elements of the operands, often of just one. Such an op
/// keeps a zero a zero, and its rules applied to ones count the elements that reach each place.
pub(super) fn only_moves(op: &dyn Primitive) -> bool {
    op.class() == Class::View
        || ignores_known_floats(op)
        || op.downcast::<Reverse>().is_some()
        || op.downcast::<Gather>().is_some()
        || op.downcast::<DynamicSlice>().is_some()
        || op.downcast::<SumPool>().is_some()
        || op.downcast::<Place>().is_some()
        || op.downcast::<Reduce>().is_some_and(|reduce| reduce.kind == Reduction::Sum)
        || op.downcast::<Cumulative>().is_some_and(|cumulative| cumulative.kind == Reduction::Sum)
}

/// Whether `op` is linear in all its float operands together, so that any which is known is zero.
pub(super) fn ignores_known_floats(op: &dyn Primitive) -> bool {
    op.downcast::<Select>().is_some()
        || op.downcast::<Choose>().is_some()
        || op.downcast::<Concat>().is_some()
        || op.downcast::<Pad>().is_some()
        || op.downcast::<Scatter>().is_some_and(|scatter| matches!(scatter.combine, None | Some(Reduction::Sum)))
        || op.downcast::<UpdateSlice>().is_some()
}

/// The axes along which each entry of the result, which has `rank` axes, comes from the same entry of `operand` alone.
pub(super) fn axes_kept_apart(op: &dyn Primitive, operand: usize, rank: usize) -> Dims {
    if op.downcast::<MatMul>().is_some() || op.downcast::<WideMatMul>().is_some() {
        return shape::others(rank, &[rank - 1 - operand]);
    }
    if op.downcast::<QuantizedMatMul>().is_some() {
        return (0..rank - if operand == 0 { 1 } else { 2 }).collect();
    }
    if let Some(conv) = op.downcast::<Conv>() {
        return match (conv.gives, operand) {
            (Role::Input | Role::Output, 0) => Dims::from_slice(&[0]),
            (Role::Kernel | Role::Output, 1) => Dims::from_slice(&[rank - 1]),
            _ => Dims::new(),
        };
    }
    if let Some(attention) = op.downcast::<Attention>() {
        return (0..rank - 2 + usize::from(attention.keeps_queries_apart(operand))).collect();
    }
    #[cfg(feature = "fft")]
    if let Some(fourier) = op.downcast::<crate::ops::Fourier>() {
        return shape::others(rank, &[fourier.axis]);
    }
    let mixed = match () {
        () if op.downcast::<Part>().is_some() || op.downcast::<Complex>().is_some() => 0,
        () if op.downcast::<SoftmaxTangent>().is_some() || op.downcast::<NormalizeTangent>().is_some() => 1,
        () if op.downcast::<TriangularSolve>().is_some() || op.downcast::<Solve>().is_some() => 2,
        () => rank,
    };
    (0..rank - mixed).collect()
}
