//! What a fused program is made of.

use smallvec::SmallVec;

use super::Arithmetic;
use super::source::Source;
use crate::base::DType;
use crate::kernels::Kernel;
use crate::kernels::rows::RowFunction;

/// The result of an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Value(pub(super) usize);

/// The axes of the space along which a value varies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Extent {
    pub rows: bool,
    pub columns: bool,
}

impl Extent {
    pub const FULL: Self = Self { rows: true, columns: true };
    pub const PER_ROW: Self = Self { rows: true, columns: false };
    pub const SCALAR: Self = Self { rows: false, columns: false };

    pub(super) fn union(self, other: Self) -> Self {
        Self { rows: self.rows || other.rows, columns: self.columns || other.columns }
    }

    /// The part of a rectangle that holds distinct values.
    #[inline]
    pub(super) fn of(self, [rows, columns]: [usize; 2]) -> [usize; 2] {
        [if self.rows { rows } else { 1 }, if self.columns { columns } else { 1 }]
    }
}

pub(super) struct Instruction {
    pub op: Op,
    pub args: SmallVec<[Value; 3]>,
    /// Of the result, or of what is stored.
    pub dtype: DType,
    pub extent: Extent,
}

pub(super) enum Op {
    Load(Box<Source>),
    /// The product that the program is an epilogue of.
    Product,
    /// The row-major position of each element of the space, as `i64`.
    Positions,
    /// Repeats the operand to a larger extent.
    Expand,
    /// With operands of the result's extent.
    Map(Kernel),
    /// With operands of any extent.
    Arithmetic(Arithmetic),
    Rows(RowFunction),
    /// Room for the second result of the instruction that has it as its last operand.
    Second,
    Store(usize),
    /// Adds to one of the program's `Total`s.
    Add(usize),
}

/// An output that is a sum over all rows. Each task has a subtotal, and those are added in order.
#[derive(Clone, Copy)]
pub(super) struct Total {
    pub output: usize,
    pub dtype: DType,
    pub per_column: bool,
}

impl Op {
    pub fn is_effect(&self) -> bool {
        matches!(self, Self::Store(_) | Self::Add(_))
    }

    /// The rough work on one element, where an addition is 1.
    pub fn cost(&self) -> usize {
        match self {
            Self::Map(_) => 4,
            Self::Rows(RowFunction::Reduce(_)) => 1,
            Self::Rows(_) => 8,
            _ => 1,
        }
    }
}
