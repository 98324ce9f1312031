//! Resampling, one axis at a time. Which entries each result mixes is worked out while tracing.

use tracewright::Result;
use tracewright::prelude::*;

use crate::call::{Call, along, from_front, sizes, stashed};
use crate::ensure;

/// The most entries that the results along one axis may mix, in all.
const MOST_TAPS: f64 = (1 << 26) as f64;

super::table! { |n|
    "Resize" 1 [
        antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value keep_aspect_ratio_policy mode nearest_mode
    ] => resize(n)?,
    "Upsample" 1 [mode scales] => resize(n)?,
}

/// What happens to one axis.
struct Stretch {
    axis: usize,
    from: usize,
    to: usize,
    scale: f64,
    /// The part that `tf_crop_and_resize` takes, as fractions.
    region: [f64; 2],
}

fn resize(n: &Call) -> Result<Tensor> {
    let is_nearest = n.text("mode", "nearest") == "nearest";
    let mut x = match n.x().dtype() {
        _ if is_nearest => n.x().clone(),
        dtype if dtype.is_float() => stashed(n.x()),
        _ => n.x().cast(DType::F64),
    };
    let mut is_outside = None;
    for stretch in stretches(n)? {
        ensure!(stretch.from > 0 || stretch.to == 0, "it cannot fill {} entries from none", stretch.to);
        ensure!(stretch.to as f64 <= MOST_TAPS, "{} entries are too many for one axis", stretch.to);
        let places: Vec<f64> = (0..stretch.to).map(|index| stretch.source(n, index as f64)).collect::<Result<_>>()?;
        if stretch.from == stretch.to && places.iter().enumerate().all(|(index, &place)| place == index as f64) {
            continue;
        }
        x = if is_nearest { stretch.nearest(n, &x, &places)? } else { stretch.mixed(n, &x, &places)? };
        if coordinates(n) == "tf_crop_and_resize" {
            let own: Tensor = places.iter().map(|&place| place < 0.0 || place > stretch.from as f64 - 1.0).collect();
            let own = along(&own, stretch.axis, x.rank());
            is_outside = Some(is_outside.map_or(own.clone(), |earlier: Tensor| earlier | own));
        }
    }
    if let Some(is_outside) = is_outside {
        x = is_outside.select(Tensor::from(n.float("extrapolation_value", 0.0)).cast(x.dtype()), &x);
    }
    Ok(if is_nearest || n.x().dtype().is_float() { x } else { x.round() }.cast(n.x().dtype()))
}

/// Before opset 11 the op took only scales, and had one way to place its results.
fn is_old(n: &Call) -> bool {
    n.opset < 11 || n.op.name == "Upsample"
}

fn coordinates<'a>(n: &'a Call) -> &'a str {
    n.text("coordinate_transformation_mode", if is_old(n) { "asymmetric" } else { "half_pixel" })
}

fn stretches(n: &Call) -> Result<Vec<Stretch>> {
    let shape = n.x().shape();
    let axes: Vec<usize> = match n.ints("axes") {
        Some(axes) => axes.iter().map(|&axis| from_front(axis, shape.len())).collect::<Result<_>>()?,
        None => (0..shape.len()).collect(),
    };
    let attribute = || Some(n.floats("scales")?.iter().map(|&scale| scale.into()).collect());
    let mut scales: Vec<f64> = n.read(if is_old(n) { 1 } else { 2 })?.or_else(attribute).unwrap_or_default();
    let mut lengths = sizes(&n.read(3)?.unwrap_or_default())?;
    if lengths.is_empty() {
        ensure!(
            scales.len() == axes.len() && scales.iter().all(|&scale| scale > 0.0),
            "{scales:?} are not scales for {} axes",
            axes.len()
        );
        // As in ONNX Runtime the product is an `f32`, so that 10 times 0.7 is 7.
        lengths.extend(axes.iter().zip(&scales).map(|(&axis, &scale)| (shape[axis] as f64 * scale) as f32 as usize));
    } else {
        ensure!(lengths.len() == axes.len(), "{lengths:?} are not sizes for {} axes", axes.len());
        scales = axes.iter().zip(&lengths).map(|(&axis, &length)| length as f64 / shape[axis] as f64).collect();
        let common = match n.text("keep_aspect_ratio_policy", "stretch") {
            "stretch" => None,
            "not_larger" => scales.iter().copied().reduce(f64::min),
            "not_smaller" => scales.iter().copied().reduce(f64::max),
            _ => return Err(n.unknown("keep_aspect_ratio_policy")),
        };
        if let Some(scale) = common {
            scales.fill(scale);
            lengths = axes.iter().map(|&axis| (shape[axis] as f64 * scale).round() as usize).collect();
        }
    }
    let region: Vec<f64> =
        if coordinates(n) == "tf_crop_and_resize" { n.read(1)?.unwrap_or_default() } else { Vec::new() };
    let stretch = |(position, &axis): (usize, &usize)| {
        let region = [
            region.get(position).map_or(0.0, |&start| start),
            region.get(axes.len() + position).map_or(1.0, |&end| end),
        ];
        Stretch { axis, from: shape[axis], to: lengths[position], scale: scales[position], region }
    };
    Ok(axes.iter().enumerate().map(stretch).collect())
}

impl Stretch {
    /// Where in the input an entry of the result lies.
    fn source(&self, n: &Call, index: f64) -> Result<f64> {
        let last = self.from as f64 - 1.0;
        let exact_length = self.scale * self.from as f64;
        let centred = (index + 0.5) / self.scale - 0.5;
        let [start, end] = self.region;
        Ok(match (coordinates(n), self.to) {
            ("half_pixel", _) | ("pytorch_half_pixel", 2..) => centred,
            ("half_pixel_symmetric", _) => centred + self.from as f64 / 2.0 * (1.0 - self.to as f64 / exact_length),
            ("pytorch_half_pixel", _) | ("align_corners", 1) => 0.0,
            ("align_corners", _) => index * last / (self.to - 1) as f64,
            ("asymmetric", _) => index / self.scale,
            ("tf_half_pixel_for_nn", _) => centred + 0.5,
            ("tf_crop_and_resize", 1) => (start + end) / 2.0 * last,
            ("tf_crop_and_resize", _) => start * last + index * (end - start) * last / (self.to - 1) as f64,
            _ => return Err(n.unknown("coordinate_transformation_mode")),
        })
    }

    fn clamped(&self, place: f64) -> i64 {
        (place as i64).clamp(0, self.from as i64 - 1)
    }

    fn nearest(&self, n: &Call, x: &Tensor, places: &[f64]) -> Result<Tensor> {
        let old_rounding = if self.scale < 1.0 { "ceil" } else { "floor" };
        let usual = if is_old(n) { old_rounding } else { "round_prefer_floor" };
        let round: fn(f64) -> f64 = match n.text("nearest_mode", usual) {
            "round_prefer_floor" => |place| (place - 0.5).ceil(),
            "round_prefer_ceil" => |place| (place + 0.5).floor(),
            "floor" => f64::floor,
            "ceil" => f64::ceil,
            _ => return Err(n.unknown("nearest_mode")),
        };
        // Rounding to `f32` first keeps a place that should be whole from falling just short.
        let indices = Vec::from_iter(places.iter().map(|&place| self.clamped(round((place as f32).into()))));
        let copies = self.to / self.from.max(1);
        let repeats = copies > 0
            && self.to == copies * self.from
            && indices.iter().enumerate().all(|(at, &index)| index as usize == at / copies);
        Ok(if repeats { x.repeat(copies, self.axis) } else { x.take(Tensor::from(indices), self.axis) })
    }

    fn mixed(&self, n: &Call, x: &Tensor, places: &[f64]) -> Result<Tensor> {
        let (radius, filter): (f64, fn(f64, f64) -> f64) = match n.text("mode", "") {
            "linear" | "bilinear" => (1.0, |distance, _| (1.0 - distance).max(0.0)),
            "cubic" => (2.0, cubic),
            _ => return Err(n.unknown("mode")),
        };
        let width = if n.flag("antialias", false) { self.scale.recip().max(1.0) } else { 1.0 };
        let reach = (radius * width).ceil();
        ensure!(2.0 * reach * self.to.max(1) as f64 <= MOST_TAPS, "it would mix too many entries");
        let taps = 2 * reach as usize;
        let mut indices = Vec::new();
        let mut weights = Vec::new();
        for &place in places {
            let sources = (0..taps).map(|tap| place.floor() - reach + 1.0 + tap as f64);
            let weight = |source: f64| match n.flag("exclude_outside", false) && self.clamped(source) as f64 != source {
                true => 0.0,
                false => filter((source - place).abs() / width, n.float("cubic_coeff_a", -0.75)),
            };
            let total: f64 = sources.clone().map(weight).sum();
            indices.extend(sources.clone().map(|source| self.clamped(source)));
            weights.extend(sources.map(|source| weight(source) / total));
        }
        let indices = Tensor::from_vec(indices, [self.to, taps]);
        let weights = Tensor::from_vec(weights, [self.to, taps]).cast(x.dtype());
        Ok((0..taps)
            .map(|tap| x.take(indices.i((.., tap)), self.axis) * along(&weights.i((.., tap)), self.axis, x.rank()))
            .sum())
    }
}

/// Keys's filter, whose slope at 1 is `slope`.
fn cubic(distance: f64, slope: f64) -> f64 {
    match distance {
        ..=1.0 => ((slope + 2.0) * distance - (slope + 3.0)) * distance * distance + 1.0,
        ..2.0 => slope * (distance - 1.0) * (distance - 2.0).powi(2),
        _ => 0.0,
    }
}
