//! Reading tiles of a strided input: in place where they are laid out well, and otherwise through a copy.

use std::ops::Range;
use std::slice;

use super::Extent;
use crate::base::{Array, Plain, shape};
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
    /// Whether it is laid out as an output is, and so may be overwritten by one.
    is_row_major: bool,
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
        let mut start = 0;
        let mut within = positions.start;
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
        let rows = Lines::new(&shape[..split], &strides[..split]);
        let columns = Lines::new(&shape[split..], &strides[split..]);
        let mut steps = shape.iter().zip(strides).zip(shape::row_major(shape));
        let is_row_major = steps.all(|((&size, &stride), dense)| size == 1 || stride == dense);
        Self { origin, offset, rows, columns, reach, is_row_major }
    }

    pub fn extent(&self) -> Extent {
        Extent { rows: self.rows.varies(), columns: self.columns.varies() }
    }

    /// The start of the memory that is read, which is checked to hold all of it as elements of `size` bytes.
    #[inline]
    pub fn start(&self, inputs: &[Array], size: usize) -> *const u8 {
        let bytes = match &self.origin {
            Origin::Input(index) => inputs[*index].raw_bytes(),
            Origin::Kept(array) => array.raw_bytes(),
        };
        assert!(self.reach * size <= bytes.len() && bytes.addr().is_multiple_of(size));
        bytes.cast()
    }

    /// The offset and row stride of a tile that can be read where it is. With `dense`, rows may not have gaps.
    #[inline]
    pub fn in_place(&self, rows: &Range<usize>, columns: &Range<usize>, dense: bool) -> Option<(usize, usize)> {
        let (down, height) = self.rows.locate(rows);
        let (across, width) = self.columns.locate(columns);
        let stride = if height == 1 { width } else { self.rows.line.strides[0] };
        let is_whole = height == rows.len() && width == columns.len();
        let is_contiguous = width == 1 || self.columns.line.strides == [1];
        let is_worthwhile = stride == width || (width >= LONG_ROW && !dense);
        (is_whole && is_contiguous && is_worthwhile).then_some((self.offset + down + across, stride))
    }

    /// Copies a tile to dense rows. Rows that repeat earlier ones are copied from those, in long runs.
    ///
    /// # Safety
    /// `start` must be this source's, and the tile within it. Nothing may write the tile meanwhile, nor any other part
    /// unless the source is row-major.
    pub unsafe fn gather<T: Plain>(
        &self,
        start: *const T,
        rows: Range<usize>,
        columns: Range<usize>,
        target: &mut [T],
    ) {
        let repeats = self.rows.starts.axes.iter().all(|axis| axis.strides == [0]);
        let distinct = if repeats { rows.len().min(self.rows.line.size) } else { rows.len() };
        let mut done = distinct * columns.len();
        let len = rows.len() * columns.len();
        // SAFETY: the caller's promise.
        unsafe { self.gather_rows(start, rows.start..rows.start + distinct, columns, target) };
        while done < len {
            target.copy_within(..done.min(len - done), done);
            done *= 2;
        }
    }

    /// # Safety
    /// As for `gather`.
    unsafe fn gather_rows<T: Plain>(
        &self,
        start: *const T,
        mut rows: Range<usize>,
        columns: Range<usize>,
        mut target: &mut [T],
    ) {
        let strides = [self.rows.line.strides[0], self.columns.line.strides[0]];
        while !rows.is_empty() {
            let (down, height) = self.rows.locate(&rows);
            let mut left = columns.clone();
            while !left.is_empty() {
                let (across, width) = self.columns.locate(&left);
                let first = start.wrapping_add(self.offset + down + across);
                let to = &mut target[left.start - columns.start..];
                if self.is_row_major {
                    // Other tasks may be overwriting what lies between these rows.
                    for row in 0..height {
                        // SAFETY: these elements are in the tile.
                        let from = unsafe { slice::from_raw_parts(first.add(row * strides[0]), width) };
                        to[row * columns.len()..][..width].copy_from_slice(from);
                    }
                } else {
                    let span = (height - 1) * strides[0] + (width - 1) * strides[1] + 1;
                    // SAFETY: this is from one element of the source to another, and none of the source is written.
                    copy_matrix(
                        unsafe { slice::from_raw_parts(first, span) },
                        strides,
                        [height, width],
                        to,
                        columns.len(),
                    );
                }
                left.start += width;
            }
            (rows.start, target) = (rows.start + height, &mut target[height * columns.len()..]);
        }
    }
}
