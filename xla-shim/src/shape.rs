//! Element types and array shapes.

use std::fmt;

use smallvec::SmallVec;

use crate::{Error, Result};

/// The most bytes in one array. XLA aborts the process when a size overflows, so this stays far below that.
const MAX_BYTES: usize = 1 << 56;

/// The type of an array's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum ElementType {
    Bool = 1,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    F32,
    F64,
    BF16,
    C64,
    C128,
}

impl ElementType {
    /// The size of one element in bytes.
    pub fn size(self) -> usize {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::BF16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 | Self::C64 => 8,
            Self::C128 => 16,
        }
    }

    /// The type that PJRT numbers `code`.
    pub(crate) fn from_code(code: i32) -> Option<Self> {
        use ElementType::*;
        let all = [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, F32, F64, BF16, C64, C128];
        all.get(usize::try_from(code).ok()?.checked_sub(1)?).copied()
    }
}

/// An element type and the sizes of an array's axes.
#[derive(Debug, Eq)]
pub struct Shape {
    element: ElementType,
    dims: SmallVec<[usize; 4]>,
}

impl Shape {
    /// An array of `element`s with these sizes.
    #[inline]
    pub fn new(element: ElementType, dims: &[usize]) -> Self {
        Self { element, dims: SmallVec::from_slice(dims) }
    }

    /// The type of the elements.
    pub fn element(&self) -> ElementType {
        self.element
    }

    /// The sizes of the axes.
    pub fn dims(&self) -> &[usize] {
        &self.dims
    }

    /// The size of the array in bytes, or an error if it is too large for XLA.
    pub fn bytes(&self) -> Result<usize> {
        // Empty axes count as 1 here, because XLA multiplies the other axes all the same.
        let span = self.dims.iter().fold(self.element.size(), |bytes, &size| bytes.saturating_mul(size.max(1)));
        if span > MAX_BYTES {
            return Err(Error::invalid(format!("{self} is larger than the limit of 2^56 bytes")));
        }
        Ok(if self.dims.contains(&0) { 0 } else { span })
    }
}

/// Written out because the derived `clone` copies the sizes one by one, on the path of every call.
impl Clone for Shape {
    #[inline]
    fn clone(&self) -> Self {
        Self::new(self.element, &self.dims)
    }
}

/// Written out because the derived `eq` calls `memcmp`, which costs more than comparing a few sizes.
impl PartialEq for Shape {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.element == other.element && self.dims.iter().eq(&other.dims)
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", format!("{:?}", self.element).to_lowercase(), self.dims)
    }
}
