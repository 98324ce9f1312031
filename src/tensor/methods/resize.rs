//! Resampling. Each axis in turn is gathered at a few taps for each new entry, which are then weighed and summed.

use super::arguments::{Axes, Shape};
use super::check::{self, Kind, require};
use crate::base::{DType, Dims, Error, ErrorKind, raise};
use crate::tensor::Tensor;

/// How [`Tensor::resize`] makes new entries. Each is a mode of PyTorch's `interpolate`, with `align_corners=False`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ResizeMode {
    /// The old entry in which the new one starts: `"nearest"`.
    Nearest,
    /// The old entry under the new one's centre: `"nearest-exact"`.
    NearestExact,
    /// From the two nearest entries of each axis: `"linear"`, `"bilinear"` and `"trilinear"`.
    Linear,
    /// From the four nearest entries of each axis: `"bicubic"`. It can overshoot the range of the input.
    Cubic,
    /// `Linear` with `antialias=True`, which is Pillow's filter: it widens when shrinking, so that every entry counts.
    LinearAntialiased,
    /// `Cubic` with `antialias=True`, which is Pillow's filter. It is softer than `Cubic` when enlarging too.
    CubicAntialiased,
}

impl Tensor {
    /// Resamples `axes` to `sizes`, one for each.
    ///
    /// The nearest modes take any dtype. The others compute integers as floats, then round them and clip them to their
    /// dtype's range. A NaN or an infinity reaches only the entries in which it has a weight.
    ///
    /// ```
    /// use tracewright::prelude::*;
    ///
    /// assert_eq!(Tensor::from([0f32, 4.0]).resize([4], 0, ResizeMode::Linear).to_vec::<f32>()?, [0.0, 1.0, 3.0, 4.0]);
    /// let photo = Tensor::zeros([48, 64, 3], DType::U8);
    /// assert_eq!(photo.resize([24, 24], [0, 1], ResizeMode::CubicAntialiased).shape(), [24, 24, 3]);
    /// # tracewright::Result::<()>::Ok(())
    /// ```
    #[doc(alias = "interpolate", alias = "upsample")]
    #[track_caller]
    pub fn resize(&self, sizes: impl Shape, axes: impl Axes, mode: ResizeMode) -> Tensor {
        let mut axes = check::axes("resize", self, &axes);
        let shape = self.resized_shape(sizes.sizes(), &axes);
        let filter = Filter::of(mode);
        if filter.is_some() {
            Kind::Number.expect("resize", self);
        }
        if shape.contains(&0) {
            return Tensor::zeros(&shape[..], self.dtype());
        }
        axes.retain(|axis| shape[*axis] != self.dim(*axis));
        // Shrinking first leaves less for the other axes to do.
        let growth = |axis: usize| shape[axis] as f64 / self.shape()[axis] as f64;
        axes.sort_by(|&a, &b| growth(a).total_cmp(&growth(b)));

        let mut x = self.clone();
        for axis in axes {
            x = match &filter {
                Some(filter) => filter.resample(&x, axis, shape[axis]),
                None => x.take(nearest(x.dim(axis), shape[axis], mode == ResizeMode::NearestExact), axis),
            };
        }
        if x.dtype().is_float() && self.dtype().is_integer() { x.round() } else { x }.cast(self.dtype())
    }

    #[track_caller]
    fn resized_shape(&self, sizes: &[usize], axes: &[usize]) -> Dims {
        require!(
            sizes.len() == axes.len(), "resize: the sizes {sizes:?} do not suit axes {axes:?} of {}", self.ty();
            "give one size for each axis"
        );
        let mut shape = Dims::from_slice(self.shape());
        for (&axis, &size) in axes.iter().zip(sizes) {
            require!(shape[axis] > 0 || size == 0, "resize: axis {axis} of {} has no entry to resample", self.ty());
            shape[axis] = size;
        }
        check::limits("resize", self.dtype(), &shape);
        shape
    }
}

/// The old entry that each new one copies.
#[track_caller]
fn nearest(old: usize, new: usize, centred: bool) -> Tensor {
    // PyTorch works in f32, whose rounding decides the entries that fall on a border.
    let scale = old as f32 / new as f32;
    let offset = if centred { 0.5 } else { 0.0 };
    let mut sources = table(new);
    for (index, source) in sources.iter_mut().enumerate() {
        *source = (((index as f32 + offset) * scale) as i64).min(old as i64 - 1);
    }
    Tensor::from_vec(sources, [new])
}

/// The weights of old entries, by their distance from a new one.
struct Filter {
    weight: fn(f64) -> f64,
    /// The distance from which the weight is 0.
    radius: f64,
    antialiased: bool,
}

impl Filter {
    fn of(mode: ResizeMode) -> Option<Self> {
        let (weight, radius): (fn(f64) -> f64, f64) = match mode {
            ResizeMode::Nearest | ResizeMode::NearestExact => return None,
            ResizeMode::Linear | ResizeMode::LinearAntialiased => (|distance| 1.0 - distance, 1.0),
            ResizeMode::Cubic => (|distance| cubic(distance, -0.75), 2.0),
            ResizeMode::CubicAntialiased => (|distance| cubic(distance, -0.5), 2.0),
        };
        let antialiased = matches!(mode, ResizeMode::LinearAntialiased | ResizeMode::CubicAntialiased);
        Some(Self { weight, radius, antialiased })
    }

    /// `x` with `new` entries along `axis`, as `F32` or `F64`.
    #[track_caller]
    fn resample(&self, x: &Tensor, axis: usize, new: usize) -> Tensor {
        let dtype = if x.dtype() == DType::F32 || x.dtype().size() <= 2 { DType::F32 } else { DType::F64 };
        let (sources, weights) = self.tables(x.dim(axis), new);
        let mut spread = weights.shape().to_vec();
        spread.resize(x.rank() - axis + 1, 1);
        // Casting first has the backward pass add up in the wide dtype.
        (x.cast(dtype).take(sources, axis) * weights.cast(dtype).reshape(spread)).sum(axis)
    }

    /// The old entries that each new one reads, and their weights, both `[taps, new]`.
    #[track_caller]
    fn tables(&self, old: usize, new: usize) -> (Tensor, Tensor) {
        let scale = old as f64 / new as f64;
        let stretch = if self.antialiased { scale.max(1.0) } else { 1.0 };
        let count = ((2.0 * self.radius * stretch).ceil() as usize).min(old);
        let mut sources = table(count * new);
        let mut weights = table(count * new);
        for index in 0..new {
            let mut taps = self.taps((index as f64 + 0.5) * scale - 0.5, stretch, old);
            let total: f64 = taps.iter().map(|&(_, weight)| weight).sum();
            // Short lists are filled by halving taps, since a weight of 0 would make NaN of an infinity.
            for split in 0..count - taps.len() {
                taps[split].1 /= 2.0;
                taps.push(taps[split]);
            }
            for (tap, (source, weight)) in taps.into_iter().enumerate() {
                sources[tap * new + index] = source;
                weights[tap * new + index] = weight / total;
            }
        }
        (Tensor::from_vec(sources, [count, new]), Tensor::from_vec(weights, [count, new]))
    }

    /// The distinct old entries that have a weight at `centre`. Past the ends, an antialiased filter is cut off, and the
    /// others see the edge repeated.
    fn taps(&self, centre: f64, stretch: f64, old: usize) -> Vec<(i64, f64)> {
        let reach = self.radius * stretch;
        let first = (centre - reach).floor() as i64 + 1;
        let mut taps: Vec<(i64, f64)> = Vec::new();
        for position in first..first + (2.0 * reach).ceil() as i64 {
            let distance = (position as f64 - centre).abs() / stretch;
            let weight = (self.weight)(distance.min(self.radius));
            let source = position.clamp(0, old as i64 - 1);
            // The rounding of `centre` leaves about this much where the weight is 0.
            if weight.abs() < 1e-12 || (self.antialiased && source != position) {
                continue;
            }
            match taps.last_mut() {
                Some((last, sum)) if *last == source => *sum += weight,
                _ => taps.push((source, weight)),
            }
        }
        taps
    }
}

/// Keys' cubic, up to a distance of 2, with this slope at a distance of 1.
fn cubic(distance: f64, slope: f64) -> f64 {
    if distance < 1.0 {
        ((slope + 2.0) * distance - (slope + 3.0)) * distance * distance + 1.0
    } else {
        (((distance - 5.0) * distance + 8.0) * distance - 4.0) * slope
    }
}

/// Zeros, or an error where `vec!` would abort.
#[track_caller]
fn table<T: Clone + Default>(len: usize) -> Vec<T> {
    let mut table = Vec::new();
    if table.try_reserve_exact(len).is_err() {
        raise(Error::new(ErrorKind::OutOfMemory, format_args!("resize: cannot allocate a table of {len} entries")));
    }
    table.resize(len, T::default());
    table
}
