//! Turning indices into offsets, a block at a time. That loop is vectorised and knows no element type, and the loops
//! that use the offsets are left with nothing else to do.

use std::borrow::Cow;
use std::ops::Range;

use crate::base::{Array, DType};
use crate::kernels::elementwise::convert;
use crate::kernels::layout::Layout;
use crate::kernels::movement::contiguous;
use crate::kernels::simd;

/// The most picks in a block.
pub(super) const BLOCK: usize = 256;

/// Where each pick starts. Picks are numbered across the batch.
pub(super) struct Picks<'a> {
    /// Contiguous, and of a dtype that `resolve` reads.
    indices: Cow<'a, Array>,
    /// Otherwise what reads as negative is huge.
    signed: bool,
    sizes: &'a [usize],
    strides: &'a [usize],
    batches: Layout<1>,
    pub per_batch: usize,
    /// The first axis of a slice, and its element count.
    pub slice_axis: usize,
    pub width: usize,
}

impl<'a> Picks<'a> {
    pub fn new(shape: &'a [usize], strides: &'a [usize], indices: &'a Array, batch: usize) -> Self {
        let (&depth, picks) = indices.shape()[batch..].split_last().expect("indices have an axis for their entries");
        let slice_axis = batch + depth;
        let readable = match indices.dtype() {
            DType::U8 | DType::U32 | DType::I32 | DType::I64 => contiguous(indices),
            _ => Cow::Owned(contiguous(&convert(indices, DType::I64)).into_owned()),
        };
        Self {
            indices: readable,
            signed: indices.dtype().is_signed_integer(),
            sizes: &shape[batch..slice_axis],
            strides: &strides[batch..slice_axis],
            batches: Layout::new(&shape[..batch], [strides]),
            per_batch: picks.iter().product(),
            slice_axis,
            width: shape[slice_axis..].iter().product(),
        }
    }

    /// The indices, if entries are long and each index that is below an entry's length is its offset there.
    pub fn as_offsets(&self) -> Option<&[u32]> {
        const LONG_ENTRY: usize = 32;
        let is_word = matches!(self.indices.dtype(), DType::I32 | DType::U32);
        // A negative index must not read as one in range.
        let is_plain = self.width == 1 && self.strides == [1] && i32::try_from(self.sizes[0]).is_ok();
        (is_word && is_plain && self.per_batch >= LONG_ENTRY).then(|| self.indices.data())
    }

    /// Gives `visit` the number of each block's first pick, and the block's offsets from `origin`, which wrap.
    pub fn for_each_block(&self, picks: Range<usize>, origin: usize, visit: &mut dyn FnMut(usize, &[usize])) {
        let mut offsets = [0; BLOCK];
        for first in picks.clone().step_by(BLOCK) {
            let offsets = &mut offsets[..BLOCK.min(picks.end - first)];
            match self.indices.dtype() {
                DType::U8 => self.resolve::<u8>(self.indices.data(), first, offsets),
                DType::U32 => self.resolve::<u32>(self.indices.data(), first, offsets),
                DType::I32 => self.resolve::<i32>(self.indices.data(), first, offsets),
                _ => self.resolve::<i64>(self.indices.data(), first, offsets),
            }
            if origin != 0 || !self.batches.axes.is_empty() {
                self.add_batch_starts(first, origin, offsets);
            }
            visit(first, offsets);
        }
    }

    /// The offsets of the picks from `first` on, each within its batch entry.
    fn resolve<I: Copy + Into<i64>>(&self, indices: &[I], first: usize, offsets: &mut [usize]) {
        let depth = self.sizes.len();
        let indices = &indices[first * depth..][..offsets.len() * depth];
        let all_in_range = simd::wide(
            #[inline(always)]
            || match (self.sizes, self.strides) {
                (&[size], [1]) => try_in_range(indices, [size], [1], offsets),
                (&[size], &[stride]) => try_in_range(indices, [size], [stride], offsets),
                (&[rows, columns], &[down, across]) => try_in_range(indices, [rows, columns], [down, across], offsets),
                _ => false,
            },
        );
        if all_in_range {
            return;
        }
        for (offset, pick) in offsets.iter_mut().zip(indices.chunks_exact(depth)) {
            let axes = pick.iter().zip(self.sizes).zip(self.strides);
            *offset = axes.map(|((&index, &size), stride)| self.position(index.into(), size) * stride).sum();
        }
    }

    #[inline(always)]
    fn position(&self, index: i64, size: usize) -> usize {
        let from_start = if index < 0 && self.signed { (index + size as i64).max(0) } else { index };
        (from_start as u64).min(size as u64 - 1) as usize
    }

    fn add_batch_starts(&self, first: usize, origin: usize, mut offsets: &mut [usize]) {
        let starts = self.batches.walk(first / self.per_batch).map(|[start]| start.wrapping_sub(origin));
        if self.per_batch == 1 {
            return offsets.iter_mut().zip(starts).for_each(|(offset, start)| *offset = offset.wrapping_add(start));
        }
        let mut left_in_entry = self.per_batch - first % self.per_batch;
        for start in starts {
            let (run, rest) = offsets.split_at_mut(left_in_entry.min(offsets.len()));
            run.iter_mut().for_each(|offset| *offset = offset.wrapping_add(start));
            if rest.is_empty() {
                return;
            }
            offsets = rest;
            left_in_entry = self.per_batch;
        }
    }
}

/// Writes the offsets as they are if no index needs wrapping or clamping, and tells whether that is so.
#[inline(always)]
fn try_in_range<I: Copy + Into<i64>, const DEPTH: usize>(
    indices: &[I],
    sizes: [usize; DEPTH],
    strides: [usize; DEPTH],
    offsets: &mut [usize],
) -> bool {
    // Negative once any index is, or any index's distance to the last position.
    let mut signs = 0;
    for (offset, pick) in offsets.iter_mut().zip(indices.as_chunks::<DEPTH>().0) {
        let mut sum = 0usize;
        for axis in 0..DEPTH {
            let index: i64 = pick[axis].into();
            signs |= index | (sizes[axis] as i64 - 1).wrapping_sub(index);
            sum = sum.wrapping_add((index as usize).wrapping_mul(strides[axis]));
        }
        *offset = sum;
    }
    signs >= 0
}
