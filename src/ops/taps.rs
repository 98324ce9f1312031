//! Pooling in other ops' terms: one strided slice of the padded input for each tap of the window.

use super::sliding::with_spatial;
use super::*;
use crate::base::{DType, Dims, Scalar, shape};

/// Windows of up to this many taps are written out, so that XLA fuses them. Larger ones loop.
const UNROLLED_TAPS: usize = 32;

pub(super) fn zero(x: Val) -> Val {
    Val::scalar(x.to, Scalar::Int(0), x.dtype())
}

/// A tap's row-major number in its window.
#[derive(Clone, Copy)]
pub(super) enum Tap<'e> {
    Fixed(usize),
    /// A loop's counter.
    Counted(Val<'e>),
}

impl<'e> Tap<'e> {
    /// The number, as a tensor of `other`'s type.
    pub(super) fn like(self, other: Val<'e>) -> Val<'e> {
        match self {
            Self::Fixed(tap) => other.full(tap as f64),
            Self::Counted(tap) => tap.convert(other.dtype()).broadcast(&other.shape(), &[]),
        }
    }
}

impl Sliding {
    /// A large window is a loop, if there is a lowering for `looping`.
    pub(super) fn for_each_tap<'e>(
        &self,
        looping: Option<&'e Lowering>,
        start: &[Val<'e>],
        step: impl Fn(Tap<'e>, &[Val<'e>]) -> Vals<'e>,
    ) -> Vals<'e> {
        if let Some(to) = looping.filter(|_| self.taps() > UNROLLED_TAPS) {
            return to.repeat(self.taps(), start, |tap, state| step(Tap::Counted(tap), state));
        }
        (0..self.taps()).fold(start.into(), |state: Vals, tap| step(Tap::Fixed(tap), &state))
    }

    /// A list with `entry` for each spatial axis, and `rest` for the batch and the channels.
    fn per_axis(&self, rest: usize, entry: impl Fn(usize) -> usize) -> Dims {
        with_spatial(&[rest], &(0..self.rank()).map(entry).collect::<Dims>())
    }

    /// `x`, with `low` entries of `fill` before it, and then cut or filled to `sizes` from `start`.
    fn frame<'e>(&self, x: Val<'e>, fill: Val<'e>, low: &[usize], start: &[usize], sizes: &[usize]) -> Val<'e> {
        let (shape, none) = (x.shape(), self.per_axis(0, |_| 0));
        let high = self.per_axis(0, |axis| (start[axis] + sizes[axis]).saturating_sub(low[axis] + shape[axis + 1]));
        let pad = Pad { low: with_spatial(&[0], low), high, interior: none.clone() };
        let padded = if pad.low == none && pad.high == none { x } else { x.apply(&pad, &[fill]) };
        (0..self.rank()).fold(padded, |x, axis| x.narrow(axis + 1, start[axis], sizes[axis]))
    }

    /// Just what the windows cover.
    pub(super) fn pad<'e>(&self, x: Val<'e>, fill: Val<'e>) -> Val<'e> {
        self.frame(x, fill, &self.window.pad_low, &Dims::from_elem(0, self.rank()), &self.extent())
    }

    pub(super) fn unpad<'e>(&self, padded: Val<'e>) -> Val<'e> {
        self.frame(padded, zero(padded), &Dims::from_elem(0, self.rank()), &self.window.pad_low, &self.input)
    }

    /// How far apart the first and last windows' taps are on an axis, both included.
    fn span(&self, axis: usize) -> usize {
        Pad::spread(self.output[axis], self.window.stride[axis] - 1)
    }

    fn fixed_start(&self, tap: usize, axis: usize) -> usize {
        tap / shape::row_major(&self.window.size)[axis] % self.window.size[axis] * self.window.dilation[axis]
    }

    fn counted_start<'e>(&self, tap: Val<'e>, axis: usize) -> Val<'e> {
        let outer = tap / shape::row_major(&self.window.size)[axis] as f64;
        outer.binary(Binary::Rem, self.window.size[axis] as f64) * self.window.dilation[axis] as f64
    }

    /// One tap of every window.
    pub(super) fn read<'e>(&self, mut padded: Val<'e>, tap: Tap<'e>) -> Val<'e> {
        let mut starts = self.per_axis(0, |_| 0);
        for axis in 0..self.rank() {
            match tap {
                Tap::Fixed(tap) => starts[axis + 1] = self.fixed_start(tap, axis),
                Tap::Counted(tap) => {
                    let run = DynamicSlice { axis: axis + 1, len: self.span(axis) };
                    padded = padded.apply(&run, &[self.counted_start(tap, axis)]);
                }
            }
        }
        let ends: Dims = (0..self.rank()).map(|axis| starts[axis + 1] + self.span(axis)).collect();
        let (limits, steps) = (with_spatial(&padded.shape(), &ends), with_spatial(&[1], &self.window.stride));
        padded.apply(&Slice { starts, limits, steps }, &[])
    }

    /// The transpose of `read`.
    pub(super) fn write<'e>(&self, values: Val<'e>, tap: Tap<'e>) -> Val<'e> {
        let (extent, interior) = (self.extent(), self.per_axis(0, |axis| self.window.stride[axis] - 1));
        let spread = |low, high| values.apply(&Pad { low, high, interior }, &[zero(values)]);
        match tap {
            Tap::Fixed(tap) => {
                let after = |axis: usize| extent[axis] - self.span(axis) - self.fixed_start(tap, axis);
                spread(self.per_axis(0, |axis| self.fixed_start(tap, axis)), self.per_axis(0, after))
            }
            Tap::Counted(tap) => {
                (0..self.rank()).fold(spread(self.per_axis(0, |_| 0), self.per_axis(0, |_| 0)), |run, axis| {
                    let zeros = zero(run).broadcast(&shape::resized(&run.shape(), axis + 1, extent[axis]), &[]);
                    zeros.apply(&UpdateSlice { axis: axis + 1 }, &[run, self.counted_start(tap, axis)])
                })
            }
        }
    }

    /// Whether the windows cover the padded input with no gap or overlap.
    pub(super) fn is_tiling(&self) -> bool {
        let Self { window, output, .. } = self;
        let abut = |axis: usize| output[axis] == 1 || window.stride[axis] == window.size[axis];
        (0..self.rank()).all(|axis| window.reach(axis) == window.size[axis] && abut(axis))
    }

    /// Repeats each value over its window, or its chosen tap, as `[N, output, size, output, size.., C]`.
    pub(super) fn tile<'e>(&self, values: Val<'e>, chosen: Option<Val<'e>>) -> Val<'e> {
        let pairs: Dims =
            self.output.iter().zip(&self.window.size).flat_map(|(&output, &size)| [output, size]).collect();
        let tiles = with_spatial(&values.shape(), &pairs);
        let taps: Dims = (1..=self.rank()).map(|axis| 2 * axis).collect();
        let repeated = values.unreduce(&tiles, &taps);
        chosen.map_or(repeated, |chosen| {
            let numbers = Val::iota(values.to, DType::I32, &[self.taps()], 0).reshape(&self.window.size);
            chosen.unreduce(&tiles, &taps).eq(numbers.broadcast(&tiles, &taps)).select(repeated, 0.0)
        })
    }
}
