//! Pooling over channels-last arrays with one to three spatial axes. A window's taps are numbered in row-major order.

use std::array;
use std::hint::select_unpredictable;

use smallvec::SmallVec;

use super::elementwise::{in_f32, widened};
use super::fold::Sum;
use super::lanes::{LANES, accumulate, keep_loop_as_written, update};
use super::movement::contiguous;
use super::number::{Float, Number, with_float, with_number};
use super::order::beats;
use super::transfer::copy_run;
use super::{Window, parallel, simd};
use crate::base::{Array, Output};

/// The greatest value in each window, and in `chosen` (`i32`) the first tap that has it. Padding is the least value.
pub(crate) fn max_pool(x: &Array, window: &Window, out: &mut Output, chosen: &mut Output) {
    in_f32(out, |out| {
        let sweep = Sweep::new(window, x.shape(), out.shape());
        let x = widened(x);
        let x = contiguous(&x);
        with_number!(x.dtype(), T => sweep.maximize::<T>(x.data(), out.data_mut(), chosen.data_mut()));
    });
}

/// Reads the chosen tap of each window of floats, or the sum of all its taps. Padding is 0.
pub(crate) fn window_gather(x: &Array, chosen: Option<&Array>, window: &Window, out: &mut Output) {
    in_f32(out, |out| {
        let sweep = Sweep::new(window, x.shape(), out.shape());
        let (x, chosen) = (widened(x), chosen.map(contiguous));
        let (x, chosen) = (contiguous(&x), chosen.as_deref().map(Array::data));
        with_float!(x.dtype(), T => sweep.gather::<T>(x.data(), chosen, out.data_mut()));
    });
}

/// The transpose of `window_gather`: adds each value to the chosen tap of its window, or to all its taps.
pub(crate) fn window_scatter(values: &Array, chosen: Option<&Array>, window: &Window, out: &mut Output) {
    in_f32(out, |out| {
        let sweep = Sweep::new(window, out.shape(), values.shape());
        let (values, chosen) = (widened(values), chosen.map(contiguous));
        let (values, chosen) = (contiguous(&values), chosen.as_deref().map(Array::data));
        with_float!(values.dtype(), T => sweep.scatter::<T>(values.data(), chosen, out.data_mut()));
    });
}

/// The greatest value so far in each lane, and the first tap that had it.
struct Peaks<T> {
    values: [T; LANES],
    taps: [i32; LANES],
}

impl<T: Number> Peaks<T> {
    #[inline(always)]
    fn new() -> Self {
        Self { values: [T::LOWEST; LANES], taps: [0; LANES] }
    }

    #[inline(always)]
    fn meet(&mut self, values: [T; LANES], tap: i32) {
        let mut lane = 0;
        while lane < LANES {
            let wins = beats::<T, true>(values[lane], self.values[lane]);
            self.taps[lane] = select_unpredictable(wins, tap, self.taps[lane]);
            self.values[lane] = self.values[lane].greater(values[lane]);
            lane += 1;
        }
        keep_loop_as_written();
    }
}

/// A window's travel along one axis.
#[derive(Clone, Copy)]
struct Travel {
    input: usize,
    output: usize,
    size: usize,
    stride: usize,
    dilation: usize,
    pad_low: usize,
}

impl Travel {
    const NONE: Self = Self { input: 1, output: 1, size: 1, stride: 1, dilation: 1, pad_low: 0 };

    /// Where in the input a tap of the window at `position` falls, unless that is padding.
    #[inline(always)]
    fn source(&self, position: usize, tap: usize) -> Option<usize> {
        Some((position * self.stride + tap * self.dilation).wrapping_sub(self.pad_low)).filter(|&at| at < self.input)
    }
}

/// A window's travel over depth, height and width. A line is the output along the width, with its channels.
struct Sweep {
    axes: [Travel; 3],
    channels: usize,
    line: usize,
    /// The work on one line.
    cost: usize,
}

impl Sweep {
    fn new(window: &Window, input: &[usize], output: &[usize]) -> Self {
        let axes = array::from_fn(|axis| {
            (axis + window.size.len()).checked_sub(3).map_or(Travel::NONE, |axis| Travel {
                input: input[axis + 1],
                output: output[axis + 1],
                size: window.size[axis],
                stride: window.stride[axis],
                dilation: window.dilation[axis],
                pad_low: window.pad_low[axis],
            })
        });
        let channels = input[input.len() - 1];
        let line = axes[2].output * channels;
        Self { axes, channels, line, cost: line.saturating_mul(window.size.iter().product()) }
    }

    /// Visits the rows of the input that one line's windows read, in order. `visit` gets the number of the row's first
    /// tap, and that of its first position in the input.
    #[inline(always)]
    fn for_each_row(&self, line: usize, mut visit: impl FnMut(usize, usize)) {
        let [depth, height, width] = self.axes;
        let (plane, y) = (line / height.output, line % height.output);
        let (image, z) = (plane / depth.output, plane % depth.output);
        for z_tap in 0..depth.size {
            for y_tap in 0..height.size {
                let (Some(z), Some(y)) = (depth.source(z, z_tap), height.source(y, y_tap)) else { continue };
                let row = (image * depth.input + z) * height.input + y;
                visit((z_tap * height.size + y_tap) * width.size, row * width.input);
            }
        }
    }

    /// Visits the taps of one line's windows that are not padding, each window's in order. `visit` gets the tap's
    /// number, and where its channels start in the line and in the input.
    #[inline(always)]
    fn for_each_tap(&self, line: usize, mut visit: impl FnMut(i32, usize, usize)) {
        let width = self.axes[2];
        self.for_each_row(
            line,
            #[inline(always)]
            |first_tap, row| {
                for x_tap in 0..width.size {
                    for position in 0..width.output {
                        if let Some(x) = width.source(position, x_tap) {
                            visit((first_tap + x_tap) as i32, position * self.channels, (row + x) * self.channels);
                        }
                    }
                }
            },
        );
    }

    /// Lists the input's rows that one line's windows read: the number of each one's first tap, and where it starts.
    fn list_rows(&self, line: usize, rows: &mut Vec<(i32, usize)>) {
        rows.clear();
        self.for_each_row(line, |tap, start| rows.push((tap as i32, start * self.channels)));
    }

    fn maximize<T: Number>(&self, x: &[T], out: &mut [T], chosen: &mut [i32]) {
        parallel::for_each_row_pair((out, self.line), (chosen, self.line), self.cost, |first, out, chosen| {
            let mut rows = Vec::new();
            for ((out, chosen), line) in out.chunks_mut(self.line).zip(chosen.chunks_mut(self.line)).zip(first..) {
                self.list_rows(line, &mut rows);
                simd::wide_for::<T, _>(
                    #[inline(always)]
                    || {
                        if self.channels >= LANES {
                            self.maximize_by_channels(x, &rows, out, chosen);
                        } else {
                            self.maximize_across_windows(x, &rows, out, chosen);
                        }
                    },
                );
            }
        });
    }

    /// Lanes are channels of one window. The last group may overlap the one before.
    #[inline(always)]
    fn maximize_by_channels<T: Number>(&self, x: &[T], rows: &[(i32, usize)], out: &mut [T], chosen: &mut [i32]) {
        let width = self.axes[2];
        let mut taps = SmallVec::<[(i32, usize); 32]>::new();
        for position in 0..width.output {
            taps.clear();
            for &(first_tap, start) in rows {
                for tap in 0..width.size {
                    if let Some(column) = width.source(position, tap) {
                        taps.push((first_tap + tap as i32, start + column * self.channels));
                    }
                }
            }
            let taps = taps.as_slice();
            for channel in (0..self.channels).step_by(LANES).map(|channel| channel.min(self.channels - LANES)) {
                let mut peaks = Peaks::new();
                for &(tap, start) in taps {
                    peaks.meet(*x[start + channel..].first_chunk().expect("a whole group is left"), tap);
                }
                let at = position * self.channels + channel;
                out[at..][..LANES].copy_from_slice(&peaks.values);
                chosen[at..][..LANES].copy_from_slice(&peaks.taps);
            }
        }
    }

    /// Lanes are neighbouring elements of the line, for channels that are too few to fill them.
    #[inline(always)]
    fn maximize_across_windows<T: Number>(&self, x: &[T], rows: &[(i32, usize)], out: &mut [T], chosen: &mut [i32]) {
        let width = self.axes[2];
        // Offsets in a row wrap, so that those in the padding on either side are past its end.
        let mut window = (width.pad_low * self.channels).wrapping_neg();
        let mut channel = 0;
        for (out, chosen) in out.chunks_mut(LANES).zip(chosen.chunks_mut(LANES)) {
            let mut starts = [0; LANES];
            for start in &mut starts {
                *start = window.wrapping_add(channel);
                channel += 1;
                if channel == self.channels {
                    channel = 0;
                    window = window.wrapping_add(width.stride.wrapping_mul(self.channels));
                }
            }
            let mut peaks = Peaks::new();
            for &(first_tap, start) in rows {
                let row = &x[start..][..width.input * self.channels];
                for tap in 0..width.size {
                    let shift = tap * width.dilation * self.channels;
                    let read = |lane: usize| *row.get(starts[lane].wrapping_add(shift)).unwrap_or(&T::LOWEST);
                    let side_by_side = row.get(starts[0].wrapping_add(shift)..).and_then(<[T]>::first_chunk);
                    let values = match side_by_side {
                        Some(&values) if width.stride == 1 => values,
                        _ => array::from_fn(read),
                    };
                    peaks.meet(values, first_tap + tap as i32);
                }
            }
            copy_run(&peaks.values, out);
            copy_run(&peaks.taps, chosen);
        }
    }

    fn gather<T: Float>(&self, x: &[T], chosen: Option<&[i32]>, out: &mut [T]) {
        parallel::for_each_rows(out, self.line, self.cost, |first, out| {
            for (out, line) in out.chunks_mut(self.line).zip(first..) {
                out.fill(T::ZERO);
                self.add_line::<T, false>(line, x, chosen, out, 0);
            }
        });
    }

    /// Windows may overlap, so threads share the work by whole images.
    fn scatter<T: Float>(&self, values: &[T], chosen: Option<&[i32]>, out: &mut [T]) {
        let [depth, height, width] = self.axes;
        let (image, lines) = (depth.input * height.input * width.input * self.channels, depth.output * height.output);
        parallel::for_each_rows(out, image, image.max(self.cost.saturating_mul(lines)), |first, out| {
            for (out, index) in out.chunks_mut(image).zip(first..) {
                out.fill(T::ZERO);
                for line in index * lines..(index + 1) * lines {
                    self.add_line::<T, true>(line, &values[line * self.line..], chosen, out, index * image);
                }
            }
        });
    }

    /// Adds the input to a line or, to `SPREAD`, a line to the part of the input that starts at `origin`.
    fn add_line<T: Float, const SPREAD: bool>(
        &self,
        line: usize,
        source: &[T],
        chosen: Option<&[i32]>,
        target: &mut [T],
        origin: usize,
    ) {
        let chosen = chosen.map(|chosen| &chosen[line * self.line..]);
        simd::wide(
            #[inline(always)]
            || {
                self.for_each_tap(
                    line,
                    #[inline(always)]
                    |tap, in_line, in_input| {
                        let (from, to) = if SPREAD { (in_line, in_input - origin) } else { (in_input, in_line) };
                        let (totals, values) = (&mut target[to..][..self.channels], &source[from..]);
                        let add = |total, value, choice| total + if choice == tap { value } else { T::ZERO };
                        match chosen {
                            Some(chosen) => update(totals, values, &chosen[in_line..], add),
                            None => accumulate::<Sum, T>(totals, values),
                        }
                    },
                );
            },
        );
    }
}
