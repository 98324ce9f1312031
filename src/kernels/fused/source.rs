//! Reading tiles of a strided input: in place where they are laid out well, and otherwise through a copy.

use std::ops::Range;

use bytemuck::cast_slice;

use super::Extent;
use crate::base::{Array, Plain};
use crate::kernels::layout::{Axis, Layout};
use crate::kernels::transfer::copy_matrix;

/// Rows from this length up are worth a kernel call each, which saves gathering them.
const LONG_ROW: usize = 128;

pub(super) enum Origin {
    Input(usize),
    Kept(Array),
}

/// A view of memory as `[rows, columns]`, where both may span several axes.
pub(super) struct Source {
    origin: Origin,
    offset: usize,
    rows: Lines,
    columns: Lines,
    /// How many elements the memory must have.
    reach: usize,
}

/// Evenly spaced positions, in lines that may lie anywhere.
struct Lines {
    starts: Layout<1>,
    line: Axis<1>,
}

impl Lines {
    fn new(shape: &[usize], strides: &[usize]) -> Self {
        let mut starts = Layout::new(shape, [strides]);
        let line = starts.axes.pop().unwrap_or(Axis { size: 1, strides: [0] });
        Self { starts, line }
    }

    fn varies(&self) -> bool {
        self.starts.axes.iter().chain([&self.line]).any(|axis| axis.strides != [0])
    }

    /// The offset of the first of `positions`, and how many of them are on its line.
    #[inline]
    fn locate(&self, positions: &Range<usize>) -> (usize, usize) {
        let (mut start, mut within) = (0, positions.start);
        if within >= self.line.size {
            ([start], within) = (self.starts.offsets(within / self.line.size), within % self.line.size);
        }
        (start + within * self.line.strides[0], positions.len().min(self.line.size - within))
    }
}

impl Source {
    pub fn new(origin: Origin, size: [usize; 2], shape: &[usize], strides: &[usize], offset: usize) -> Self {
        let splits_there =
            |&at: &usize| [&shape[..at], &shape[at..]].map(|part| part.iter().product::<usize>()) == size;
        let split = (0..=shape.len()).find(splits_there).unwrap_or_else(|| panic!("{shape:?} is not {size:?}"));
        let reach = offset + 1 + shape.iter().zip(strides).map(|(size, stride)| (size - 1) * stride).sum::<usize>();
        let (rows, columns) =
            (Lines::new(&shape[..split], &strides[..split]), Lines::new(&shape[split..], &strides[split..]));
        Self { origin, offset, rows, columns, reach }
    }

    pub fn extent(&self) -> Extent {
        Extent { rows: self.rows.varies(), columns: self.columns.varies() }
    }

    /// All the memory that is read, as elements of `size` bytes.
    #[inline]
    pub fn bytes<'a>(&'a self, inputs: &'a [Array], size: usize) -> &'a [u8] {
        let array = match &self.origin {
            Origin::Input(index) => &inputs[*index],
            Origin::Kept(array) => array,
        };
        &array.bytes()[..self.reach * size]
    }

    /// The offset and row stride of a tile that can be read where it is. With `dense`, rows may not have gaps.
    #[inline]
    pub fn in_place(&self, rows: &Range<usize>, columns: &Range<usize>, dense: bool) -> Option<(usize, usize)> {
        let ((down, height), (across, width)) = (self.rows.locate(rows), self.columns.locate(columns));
        let stride = if height == 1 { width } else { self.rows.line.strides[0] };
        let is_whole = height == rows.len() && width == columns.len();
        let is_contiguous = width == 1 || self.columns.line.strides == [1];
        let is_worthwhile = stride == width || (width >= LONG_ROW && !dense);
        (is_whole && is_contiguous && is_worthwhile).then_some((self.offset + down + across, stride))
    }

    /// Copies a tile to dense rows. Rows that repeat earlier ones are copied from those, in long runs.
    pub fn gather<T: Plain>(&self, bytes: &[u8], rows: Range<usize>, columns: Range<usize>, target: &mut [T]) {
        let repeats = self.rows.starts.axes.iter().all(|axis| axis.strides == [0]);
        let distinct = if repeats { rows.len().min(self.rows.line.size) } else { rows.len() };
        let (mut done, len) = (distinct * columns.len(), rows.len() * columns.len());
        self.gather_rows(bytes, rows.start..rows.start + distinct, columns, target);
        while done < len {
            target.copy_within(..done.min(len - done), done);
            done *= 2;
        }
    }

    fn gather_rows<T: Plain>(&self, bytes: &[u8], mut rows: Range<usize>, columns: Range<usize>, mut target: &mut [T]) {
        let strides = [self.rows.line.strides[0], self.columns.line.strides[0]];
        while !rows.is_empty() {
            let ((down, height), mut left) = (self.rows.locate(&rows), columns.clone());
            while !left.is_empty() {
                let (across, width) = self.columns.locate(&left);
                let (from, to) =
                    (&cast_slice(bytes)[self.offset + down + across..], &mut target[left.start - columns.start..]);
                copy_matrix(from, strides, [height, width], to, columns.len());
                left.start += width;
            }
            (rows.start, target) = (rows.start + height, &mut target[height * columns.len()..]);
        }
    }
}
