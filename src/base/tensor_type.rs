//! The static description of a tensor.

use std::fmt;

use super::shape::{MAX_ELEMENTS, MAX_RANK};
use super::{DType, Dims, Placement, Result, ensure};

/// A dtype, a shape and a placement: all that is known of a value while it is traced.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct TensorType {
    pub dtype: DType,
    pub shape: Dims,
    pub placement: Placement,
}

impl TensorType {
    pub fn new(dtype: DType, shape: &[usize]) -> Self {
        Self { dtype, shape: Dims::from_slice(shape), placement: Placement::Host }
    }

    pub fn with_shape(&self, shape: &[usize]) -> Self {
        Self::new(self.dtype, shape)
    }

    pub fn with_dtype(&self, dtype: DType) -> Self {
        Self::new(dtype, &self.shape)
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn bytes(&self) -> usize {
        self.len() * self.dtype.size()
    }

    /// Whether dtype and shape agree, wherever the two are placed.
    pub fn matches(&self, other: &Self) -> bool {
        self.dtype == other.dtype && self.shape == other.shape
    }

    /// Refuses a type past the limits on rank and element count.
    pub fn check_limits(&self, op: &str) -> Result<()> {
        ensure!(self.rank() <= MAX_RANK, "{op}: {} axes are more than the limit of {MAX_RANK}", self.rank());
        // Empty axes count as 1, since the strides of the other axes must not overflow either.
        let count = self.shape.iter().fold(1usize, |count, &size| count.saturating_mul(size.max(1)));
        ensure!(count <= MAX_ELEMENTS, "{op}: {self} has more elements than the limit of 2^48");
        Ok(())
    }
}

/// By hand, because `SmallVec`'s own `clone` copies an element at a time, and every op clones types.
impl Clone for TensorType {
    #[inline]
    fn clone(&self) -> Self {
        Self { dtype: self.dtype, shape: Dims::from_slice(&self.shape), placement: self.placement.clone() }
    }
}

impl fmt::Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype, self.shape)?;
        match &self.placement {
            Placement::Host => Ok(()),
            placement => write!(f, " on {placement}"),
        }
    }
}

impl fmt::Debug for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
