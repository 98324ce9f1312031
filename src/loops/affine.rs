//! Index maps: a constant plus a multiple of the position on each axis.

use std::ops::{Add, Mul, Range};

use smallvec::SmallVec;

/// For each axis, the positions that it can have at some place in a nest. None is empty.
pub(crate) type Ranges = SmallVec<[Range<i64>; 4]>;

#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Affine {
    pub offset: i64,
    /// It never ends with a 0, so that equal maps compare equal.
    strides: SmallVec<[i64; 4]>,
}

/// A `SmallVec` clones element by element, which is several times as slow.
impl Clone for Affine {
    fn clone(&self) -> Self {
        Self { offset: self.offset, strides: SmallVec::from_slice(&self.strides) }
    }
}

impl Affine {
    pub fn new(offset: i64, strides: impl IntoIterator<Item = i64>) -> Self {
        let mut strides: SmallVec<_> = strides.into_iter().collect();
        while strides.last() == Some(&0) {
            strides.pop();
        }
        Self { offset, strides }
    }

    pub fn constant(offset: i64) -> Self {
        Self { offset, strides: SmallVec::new() }
    }

    /// The position on `axis`.
    pub fn axis(axis: usize) -> Self {
        Self::new(0, (0..=axis).map(|other| i64::from(other == axis)))
    }

    /// The row-major position of these coordinates in `shape`.
    pub fn flatten(coordinates: &[Self], shape: &[usize]) -> Self {
        coordinates.iter().zip(shape).fold(Self::default(), |flat, (at, &size)| &(&flat * size as i64) + at)
    }

    pub fn stride(&self, axis: usize) -> i64 {
        self.strides.get(axis).copied().unwrap_or(0)
    }

    /// The axes that it depends on, with their strides.
    pub fn terms(&self) -> impl Iterator<Item = (usize, i64)> + Clone {
        self.strides.iter().copied().enumerate().filter(|&(_, stride)| stride != 0)
    }

    pub fn as_constant(&self) -> Option<i64> {
        self.strides.is_empty().then_some(self.offset)
    }

    pub fn moved(&self, by: i64) -> Self {
        Self { offset: self.offset + by, strides: self.strides.clone() }
    }

    /// In terms of other axes, given each of its own in those terms.
    pub fn substituted(&self, axes: &[Self]) -> Self {
        self.terms().fold(Self::constant(self.offset), |sum, (axis, stride)| &sum + &(&axes[axis] * stride))
    }

    /// Its least and greatest values.
    pub fn bounds(&self, ranges: &[Range<i64>]) -> (i64, i64) {
        self.terms().fold((self.offset, self.offset), |(least, greatest), (axis, stride)| {
            let first = stride * ranges[axis].start;
            let last = stride * (ranges[axis].end - 1);
            (least + first.min(last), greatest + first.max(last))
        })
    }

    /// Its quotient and remainder by `divisor`, if both are affine within `ranges`.
    pub fn divided(&self, divisor: i64, ranges: &[Range<i64>]) -> Option<(Self, Self)> {
        let rest = Self::new(self.offset, self.strides.iter().map(|stride| stride % divisor));
        let (least, greatest) = rest.bounds(ranges);
        let carry = least.div_euclid(divisor);
        (greatest.div_euclid(divisor) == carry).then(|| {
            (Self::new(carry, self.strides.iter().map(|stride| stride / divisor)), rest.moved(-carry * divisor))
        })
    }

    /// For a map of one axis: that axis, the position from which `self < bound` changes, and whether it holds before.
    pub fn crossing(&self, bound: i64) -> Option<(usize, i64, bool)> {
        let mut terms = self.terms();
        let (axis, stride) = terms.next().filter(|_| terms.next().is_none())?;
        Some(match stride > 0 {
            true => (axis, (bound - self.offset + stride - 1).div_euclid(stride), true),
            false => (axis, (self.offset - bound).div_euclid(-stride) + 1, false),
        })
    }
}

impl Add for &Affine {
    type Output = Affine;

    fn add(self, other: Self) -> Affine {
        let axes = 0..self.strides.len().max(other.strides.len());
        Affine::new(self.offset + other.offset, axes.map(|axis| self.stride(axis) + other.stride(axis)))
    }
}

impl Mul<i64> for &Affine {
    type Output = Affine;

    fn mul(self, factor: i64) -> Affine {
        Affine::new(self.offset * factor, self.strides.iter().map(|stride| stride * factor))
    }
}
