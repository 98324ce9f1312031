//! What can be told of an op's result from the ranges of its operands.

use std::ops::RangeInclusive;

use crate::base::{DType, Scalar};
use crate::ir::{Graph, Node, Op};
use crate::kernels::{self, Reduction};
use crate::ops::{
    ArgReduce, ArgSort, Binary, Class, Concat, Constant, Convert, DynamicSlice, Gather, Iota, Pad, Primitive, Reduce,
    Reverse, SearchSorted, Select, Unary, UpdateSlice,
};

/// Whole numbers that no element is below or above. A float may also be NaN.
#[derive(Clone, Copy)]
pub(super) struct Range {
    low: i128,
    high: i128,
}

impl From<&RangeInclusive<i128>> for Range {
    fn from(range: &RangeInclusive<i128>) -> Self {
        Self { low: *range.start(), high: *range.end() }
    }
}

impl Range {
    /// All that `dtype` can hold. Floats beyond the range of `i128` count as its ends.
    pub fn of(dtype: DType) -> Self {
        Self::around(dtype.lowest()).join(Self::around(dtype.highest()))
    }

    pub fn holds(self, other: Self) -> bool {
        self.low <= other.low && other.high <= self.high
    }

    pub fn meet(self, other: Self) -> Self {
        Self { low: self.low.max(other.low), high: self.high.min(other.high) }
    }

    fn join(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    fn around(value: Scalar) -> Self {
        match value {
            Scalar::Int(value) => Self::exactly(value),
            Scalar::Float(value) | Scalar::Complex(value, _) => {
                Self { low: value.floor() as i128, high: value.ceil() as i128 }
            }
        }
    }

    fn exactly(value: i128) -> Self {
        Self { low: value, high: value }
    }

    fn below(count: usize) -> Self {
        Self { low: 0, high: count as i128 - 1 }
    }

    /// The range of an `operation` that has its extremes where its operands have theirs.
    fn at_corners(self, other: Self, operation: impl Fn(i128, i128) -> Option<i128>) -> Option<Self> {
        let along = |a| Some(Self::exactly(operation(a, other.low)?).join(Self::exactly(operation(a, other.high)?)));
        Some(along(self.low)?.join(along(self.high)?))
    }
}

/// The range of `node`'s first result, if anything is known of it.
pub(super) fn of_result(graph: &Graph, node: &Node, args: &[Range]) -> Option<Range> {
    let Op::Primitive(op) = &node.op else { return None };
    let dtype = graph.ty(node.results().next()?).dtype;
    if dtype.is_complex() || node.args.iter().any(|&arg| graph.ty(arg).dtype.is_complex()) {
        return None;
    }
    let range = of_any_dtype(&**op, args).or_else(|| of_integers(graph, node, args).filter(|_| !dtype.is_float()))?;
    // Integers that do not fit have wrapped around.
    Some(range).filter(|&range| Range::of(dtype).holds(range))
}

/// Ops that only choose among values, or round them.
fn of_any_dtype(op: &dyn Primitive, args: &[Range]) -> Option<Range> {
    let any_of = |args: &[Range]| args.iter().copied().reduce(Range::join);
    if let Some(Constant(array)) = op.downcast() {
        return match array.dtype().is_float() {
            true => (array.len() == 1).then(|| Range::around(array.get(0))),
            false => kernels::extremes(array).as_ref().map(Range::from),
        };
    }
    let picks = op.downcast::<Gather>().is_some() || op.downcast::<DynamicSlice>().is_some();
    let rounds = matches!(op.downcast(), Some(Unary::Floor | Unary::Ceil | Unary::Round));
    match op.downcast() {
        Some(Binary::Max) => args[0].at_corners(args[1], |a, b| Some(a.max(b))),
        Some(Binary::Min) => args[0].at_corners(args[1], |a, b| Some(a.min(b))),
        _ if op.class() == Class::View || op.downcast::<Reverse>().is_some() || picks || rounds => Some(args[0]),
        _ if op.downcast::<Concat>().is_some() || op.downcast::<Pad>().is_some() => any_of(args),
        _ if op.downcast::<UpdateSlice>().is_some() => any_of(&args[..2]),
        _ => op.downcast::<Select>().and_then(|_| match (args[0].low, args[0].high) {
            (1, 1) => Some(args[1]),
            (0, 0) => Some(args[2]),
            _ => any_of(&args[1..]),
        }),
    }
}

/// Ops that give integers or bools.
fn of_integers(graph: &Graph, node: &Node, args: &[Range]) -> Option<Range> {
    if let Some(Iota { shape, axis, .. }) = node.op.downcast() {
        return Some(Range::below(shape[*axis]));
    }
    let op = &node.op;
    let x = graph.ty(*node.args.first()?);
    if let Some(ArgReduce { axis, .. }) = op.downcast() {
        return Some(Range::below(x.shape[*axis]));
    }
    if op.downcast::<SearchSorted>().is_some() {
        return Some(Range::below(x.shape[x.rank() - 1] + 1));
    }
    if op.downcast::<ArgSort>().is_some() {
        return Some(Range::below(*x.shape.last()?));
    }
    if x.dtype.is_float() {
        // NaN becomes 0.
        let is_cast = op.downcast().is_some_and(|Convert(to)| to.is_integer());
        return is_cast.then(|| args[0].join(Range::exactly(0)));
    }
    if let Some(Reduce { kind, .. }) = op.downcast().filter(|_| x.len() > 0) {
        let terms = Range::exactly((x.len() / graph.ty(node.result()).len()) as i128);
        return match kind {
            Reduction::Max | Reduction::Min => Some(args[0]),
            Reduction::Sum => args[0].at_corners(terms, i128::checked_mul),
            Reduction::Prod => None,
        };
    }
    match op.downcast() {
        Some(Unary::Neg) => Range::exactly(0).at_corners(args[0], i128::checked_sub),
        _ if op.downcast::<Convert>().is_some() => Some(args[0]),
        _ => of_binary(*op.downcast()?, args[0], args[1]),
    }
}

fn of_binary(op: Binary, a: Range, b: Range) -> Option<Range> {
    match op {
        Binary::Add => a.at_corners(b, i128::checked_add),
        Binary::Sub => a.at_corners(b, i128::checked_sub),
        Binary::Mul => a.at_corners(b, i128::checked_mul),
        Binary::Div if b.low > 0 => a.at_corners(b, i128::checked_div),
        Binary::Rem if b.low > 0 => Some(Range { low: a.low.clamp(1 - b.high, 0), high: a.high.clamp(0, b.high - 1) }),
        Binary::And => {
            [a, b].iter().filter(|mask| mask.low >= 0).map(|mask| Range { low: 0, ..*mask }).reduce(Range::meet)
        }
        Binary::ShiftRight if b.low >= 0 && b.high < 64 => a.at_corners(b, |value, bits| Some(value >> bits)),
        Binary::Lt => a.at_corners(b, |a, b| Some((a < b).into())),
        Binary::Le => a.at_corners(b, |a, b| Some((a <= b).into())),
        Binary::Gt => a.at_corners(b, |a, b| Some((a > b).into())),
        Binary::Ge => a.at_corners(b, |a, b| Some((a >= b).into())),
        _ => None,
    }
}
