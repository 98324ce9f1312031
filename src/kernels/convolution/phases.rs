//! Splitting the input gradient of a strided convolution into convolutions without a stride: input positions that are
//! a stride apart are reached by the same taps.

use crate::kernels::Window;

/// Input positions `first + j * stride` for `j < count`. Position `j` takes tap `last_tap - t * tap_step` times the
/// gradient at `j + first_read + t * read_step`, for `t < taps`.
pub(super) struct Phase {
    pub first: usize,
    pub count: usize,
    pub taps: usize,
    pub last_tap: usize,
    pub tap_step: usize,
    pub first_read: isize,
    pub read_step: usize,
}

impl Phase {
    /// One past the last position of the gradient that is read.
    pub fn end_of_reads(&self) -> isize {
        self.first_read + (self.count + (self.taps - 1) * self.read_step) as isize
    }
}

/// The phases that any tap reaches, along an input axis of `size`.
pub(super) fn phases(window: &Window, axis: usize, size: usize) -> Vec<Phase> {
    let (stride, dilation) = (window.stride[axis], window.dilation[axis]);
    let phase = |first: usize| {
        let distance = |tap: usize| (first + window.pad_low[axis]) as isize - (tap * dilation) as isize;
        let taps: Vec<usize> = (0..window.size[axis]).filter(|&tap| distance(tap) % stride as isize == 0).collect();
        let last_tap = *taps.last()?;
        let tap_step = taps.get(1).map_or(0, |second| second - taps[0]);
        let (count, first_read) = ((size - first).div_ceil(stride), distance(last_tap) / stride as isize);
        Some(Phase {
            first,
            count,
            taps: taps.len(),
            last_tap,
            tap_step,
            first_read,
            read_step: tap_step * dilation / stride,
        })
    };
    (0..stride.min(size)).filter_map(phase).collect()
}
