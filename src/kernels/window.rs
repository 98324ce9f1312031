//! Sliding windows over channels-last arrays, `[batch, spatial.., channels]`.

use crate::base::Dims;

/// How a window moves, with one entry for each spatial axis. Output position `o` and tap `k` read the input at
/// `o * stride + k * dilation - pad_low`; what lies outside the input is padding. The output's shape implies the rest.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Window {
    pub size: Dims,
    pub stride: Dims,
    pub dilation: Dims,
    pub pad_low: Dims,
}

impl Window {
    /// How many entries of an axis lie from the window's first tap to its last.
    pub fn reach(&self, axis: usize) -> usize {
        (self.size[axis] - 1) * self.dilation[axis] + 1
    }
}
