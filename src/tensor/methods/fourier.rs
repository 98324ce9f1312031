//! Fourier transforms, scaled as NumPy's are, and their frequencies.

use super::arguments::Axes;
use super::check::{self, Kind, require};
use crate::base::{DType, Dims, shape};
use crate::ops::{Direction, Fourier};
use crate::raw;
use crate::tensor::{Tensor, bind};

impl Tensor {
    /// The discrete Fourier transform along one axis or several, of any length. It is `C128` for `F64` and `C128`, and `C64`
    /// for other floats and `C64`.
    ///
    /// ```
    /// use tracewright::prelude::*;
    ///
    /// let spectrum = Tensor::from([1f32, 2.0, 1.0, 0.0]).fft(0);
    /// assert_eq!(spectrum.imag().to_vec::<f32>()?, [0.0, -2.0, 0.0, 2.0]);
    /// # tracewright::Result::<()>::Ok(())
    /// ```
    #[doc(alias = "fft2", alias = "fftn")]
    #[track_caller]
    pub fn fft(&self, axes: impl Axes) -> Tensor {
        self.along_each(Direction::Forward, &self.fourier_axes("fft", Kind::Inexact, &axes))
    }

    /// The inverse of [`fft`](Tensor::fft).
    #[doc(alias = "ifft2", alias = "ifftn")]
    #[track_caller]
    pub fn ifft(&self, axes: impl Axes) -> Tensor {
        self.along_each(Direction::Inverse, &self.fourier_axes("ifft", Kind::Inexact, &axes))
    }

    /// [`fft`](Tensor::fft) of real numbers, with only the first `n / 2 + 1` entries of the last of `axes`. The others are
    /// their conjugates.
    #[doc(alias = "rfft2", alias = "rfftn")]
    #[track_caller]
    pub fn rfft(&self, axes: impl Axes) -> Tensor {
        let mut axes = self.fourier_axes("rfft", Kind::Float, &axes);
        let axis = axes.pop().expect("there is an axis");
        bind(&Fourier { direction: Direction::FromReal, axis }, &[&self.widened()])
            .along_each(Direction::Forward, &axes)
    }

    /// The inverse of [`rfft`](Tensor::rfft), with `n` entries along the last of `axes`. That axis is first cut, or padded with
    /// zeros, to `n / 2 + 1`.
    #[doc(alias = "irfft2", alias = "irfftn")]
    #[track_caller]
    pub fn irfft(&self, n: usize, axes: impl Axes) -> Tensor {
        let mut axes = self.fourier_axes("irfft", Kind::Inexact, &axes);
        let axis = axes.pop().expect("there is an axis");
        require!(n > 0, "irfft: cannot give 0 entries"; "pass the length that `rfft` was given");
        check::limits("irfft", self.dtype(), &shape::resized(self.shape(), axis, n));
        let bins = n / 2 + 1;
        let given = self.dim(axis).min(bins);
        let mut spectrum = self.narrowed(axis, 0, given).along_each(Direction::Inverse, &axes);
        if given < bins {
            let zeros = Tensor::zeros(&shape::resized(self.shape(), axis, bins - given)[..], spectrum.dtype());
            spectrum = raw::concat(&[&spectrum, &zeros], axis);
        }
        bind(&Fourier { direction: Direction::ToReal(n), axis }, &[&spectrum])
    }

    /// The short-time transform of the last axis, which becomes two: a frame for every `hop` entries, and that frame's
    /// [`rfft`](Tensor::rfft), or [`fft`](Tensor::fft) if this tensor is complex. A frame is as long as `window`, a real vector,
    /// and is multiplied by it. Only whole frames are taken: to centre them, pad first.
    #[doc(alias = "spectrogram")]
    #[track_caller]
    pub fn stft(&self, window: &Tensor, hop: usize) -> Tensor {
        Kind::Inexact.expect("stft", self);
        check::least_rank("stft", self, 1);
        let len = window.size();
        require!(
            window.rank() == 1 && window.dtype() == self.dtype().real() && (1..=self.dim(-1)).contains(&len),
            "stft: {} is not a window for {}", window.ty(), self.ty();
            "give a vector of {} that is not empty, and no longer than the signal", self.dtype().real()
        );
        require!(hop > 0, "stft: the frames cannot be 0 entries apart"; "a quarter of the window is usual");
        let places = [(self.dim(-1) - len) / hop + 1, len];
        check::limits("stft", self.dtype(), &shape::join(&[&self.shape()[..self.rank() - 1], &places]));
        let positions = raw::iota(&places, 0, DType::I64) * hop.min(self.dim(-1)) + raw::iota(&places, 1, DType::I64);
        let frames = self.take(&positions, -1).widened().scaled(&window.widened());
        if self.dtype().is_complex() { frames.fft(-1) } else { frames.rfft(-1) }
    }

    /// The frequency of each entry of the [`fft`](Tensor::fft) of `n` samples that are `spacing` apart, in cycles for each unit.
    #[track_caller]
    pub fn fftfreq(n: usize, spacing: f64, dtype: DType) -> Tensor {
        let cycles = whole_cycles("fftfreq", n, n, dtype);
        (cycles.lt(n.div_ceil(2)).select(&cycles, &cycles - n) / (n as f64 * spacing)).cast(dtype)
    }

    /// [`fftfreq`](Tensor::fftfreq) for [`rfft`](Tensor::rfft).
    #[track_caller]
    pub fn rfftfreq(n: usize, spacing: f64, dtype: DType) -> Tensor {
        (whole_cycles("rfftfreq", n, n / 2 + 1, dtype) / (n as f64 * spacing)).cast(dtype)
    }

    /// Rolls each of `axes` so that the frequency 0 is in its middle.
    #[track_caller]
    pub fn fftshift(&self, axes: impl Axes) -> Tensor {
        self.rolled_halfway(1, &check::axes("fftshift", self, &axes))
    }

    /// The inverse of [`fftshift`](Tensor::fftshift).
    #[track_caller]
    pub fn ifftshift(&self, axes: impl Axes) -> Tensor {
        self.rolled_halfway(-1, &check::axes("ifftshift", self, &axes))
    }

    #[track_caller]
    fn rolled_halfway(&self, direction: isize, axes: &[usize]) -> Tensor {
        let mut x = self.clone();
        for &axis in axes {
            x = x.roll(direction * (x.dim(axis) / 2) as isize, axis);
        }
        x
    }

    #[track_caller]
    fn fourier_axes(&self, op: &str, kind: Kind, axes: &impl Axes) -> Dims {
        kind.expect(op, self);
        let axes = check::axes(op, self, axes);
        require!(
            !axes.is_empty() && axes.iter().all(|&axis| self.shape()[axis] > 0),
            "{op}: {} has nothing to transform along the axes {axes:?}", self.ty(); "name one or more axes that are not empty"
        );
        axes
    }

    #[track_caller]
    fn along_each(&self, direction: Direction, axes: &[usize]) -> Tensor {
        let mut x = self.cast(self.dtype().complex());
        for &axis in axes.iter().rev() {
            x = bind(&Fourier { direction, axis }, &[&x]);
        }
        x
    }
}

/// `0..count` as `F64`, after the checks for a transform of `n` samples.
#[track_caller]
fn whole_cycles(op: &str, n: usize, count: usize, dtype: DType) -> Tensor {
    Kind::Float.expect_dtype(op, dtype);
    require!(n > 0, "{op}: a transform of 0 samples has no frequencies"; "pass the length of the signal");
    check::limits(op, dtype, &[count]);
    raw::iota(&[count], 0, DType::F64)
}
