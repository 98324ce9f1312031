//! Padding, with a constant or with the tensor's own entries.

use super::check::{self, require};
use super::operand::Operand;
use crate::base::{DType, Dims};
use crate::raw;
use crate::tensor::Tensor;

/// Where [`Tensor::pad_with`] takes new entries from. The examples pad `1 2 3` by two on each side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PadMode {
    /// `1 1 1 2 3 3 3`
    Edge,
    /// `3 2 1 2 3 2 1`
    Reflect,
    /// `2 1 1 2 3 3 2`
    Symmetric,
    /// `2 3 1 2 3 1 2`
    Wrap,
}

impl Tensor {
    /// Adds `value`, a scalar or rank-0 tensor, around the edges. `widths` holds a `(before, after)` pair for each axis,
    /// or one pair for all of them.
    #[track_caller]
    pub fn pad(&self, widths: impl AsRef<[(usize, usize)]>, value: impl Operand) -> Tensor {
        let (before, after) = self.pad_widths("pad", widths.as_ref());
        let fill = value.value().conform("pad", self.dtype(), &[]);
        if before.iter().chain(&after).all(|&width| width == 0) {
            return self.clone();
        }
        raw::pad(self, &fill, &before, &after, &Dims::from_elem(0, self.rank()))
    }

    /// Extends the edges with this tensor's own entries. `widths` is as for [`pad`](Tensor::pad).
    #[track_caller]
    pub fn pad_with(&self, widths: impl AsRef<[(usize, usize)]>, mode: PadMode) -> Tensor {
        let (before, after) = self.pad_widths("pad_with", widths.as_ref());
        let mut x = self.clone();
        for (axis, &size) in self.shape().iter().enumerate().filter(|&(axis, _)| before[axis] + after[axis] > 0) {
            require!(size > 0, "pad_with: axis {axis} of {} has no entry to extend", self.ty(); "`pad` with a constant");
            let low = mode.sources(Tensor::arange(before[axis], DType::I64) - before[axis], size);
            let high = mode.sources(Tensor::arange(after[axis], DType::I64) + size, size);
            x = Tensor::concat([&x.take(low, axis), &x, &x.take(high, axis)], axis);
        }
        x
    }

    #[track_caller]
    fn pad_widths(&self, op: &str, widths: &[(usize, usize)]) -> (Dims, Dims) {
        require!(
            widths.len() == self.rank() || widths.len() == 1, "{op}: {} pairs of widths do not suit {}", widths.len(), self.ty();
            "give a (before, after) pair for each axis, or one for all"
        );
        let widths = widths.iter().cycle().take(self.rank());
        let padded =
            widths.clone().zip(self.shape()).map(|(&(low, high), size)| size.saturating_add(low).saturating_add(high));
        check::limits(op, self.dtype(), &padded.collect::<Dims>());
        widths.copied().unzip()
    }
}

impl PadMode {
    /// The entries that stand at `positions` outside an axis of `size`.
    #[track_caller]
    fn sources(self, positions: Tensor, size: usize) -> Tensor {
        let (period, mirror) = match self {
            Self::Edge => return positions.clip(0, size - 1),
            Self::Wrap => return positions.remainder(size),
            Self::Reflect => ((2 * size - 2).max(1), 2 * size - 2),
            Self::Symmetric => (2 * size, 2 * size - 1),
        };
        let phase = positions.remainder(period);
        phase.minimum(phase.full_like(mirror) - &phase)
    }
}
