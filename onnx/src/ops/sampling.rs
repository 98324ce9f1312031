//! Reading images at places that a tensor gives.

use tracewright::Result;
use tracewright::prelude::*;

use crate::call::{Call, along, stashed};
use crate::{ensure, invalid};

super::table! { |n|
    "GridSample" 2 [align_corners mode padding_mode] => grid_sample(n)?,
}

/// Along one axis: an entry for each place, and its weight.
type Tap = [Tensor; 2];

fn grid_sample(n: &Call) -> Result<Tensor> {
    let x = n.x();
    let grid = stashed(n.input(1));
    let axes = x.rank().saturating_sub(2);
    ensure!(
        (1..=3).contains(&axes) && grid.rank() == x.rank() && grid.dim(-1) == axes,
        "{:?} is not a grid for {:?}",
        grid.shape(),
        x.shape()
    );
    let batch = along(&Tensor::arange(x.dim(0), DType::I64), 0, axes + 1);
    let mut corners = vec![(vec![batch], Tensor::ones([], grid.dtype()))];
    for axis in 0..axes {
        // The grid gives the last axis first.
        let taps = taps(n, &grid.take(axes - 1 - axis, -1), x.dim(2 + axis))?;
        let extended = |(indices, product): &(Vec<Tensor>, Tensor)| {
            Vec::from_iter(
                taps.iter()
                    .map(|[index, weight]| ([&indices[..], std::slice::from_ref(index)].concat(), product * weight)),
            )
        };
        corners = corners.iter().flat_map(extended).collect();
    }
    let pixels = x.cast(grid.dtype()).moveaxis(1, -1);
    let term =
        |(indices, weight): &(Vec<Tensor>, Tensor)| pixels.at(&indices[..]).clamped().get() * weight.expand_dims(-1);
    Ok(corners.iter().map(term).sum::<Tensor>().moveaxis(-1, 1).cast(x.dtype()))
}

/// For `places` from -1 to 1 on an axis of this `size`.
fn taps(n: &Call, places: &Tensor, size: usize) -> Result<Vec<Tap>> {
    let last = size as f64 - 1.0;
    let margin = if n.flag("align_corners", false) { 0.0 } else { 0.5 };
    let span = last + 2.0 * margin;
    let place = (places + 1) * (span / 2.0) - margin;
    let place = match n.text("padding_mode", "zeros") {
        "zeros" => place,
        "border" => place.clip(0, last),
        "reflection" if span == 0.0 => place.zeros_like(),
        "reflection" => (span - ((place + margin).remainder(2.0 * span) - span).abs() - margin).clip(0, last),
        _ => return Err(n.unknown("padding_mode")),
    };
    let tap = |entry: Tensor, weight: Tensor| {
        [entry.clip(0, last).cast(DType::I64), (entry.ge(0) & entry.le(last)).select(weight, 0)]
    };
    let below = place.floor();
    match n.text("mode", "linear") {
        "nearest" => Ok(vec![tap(place.round(), place.ones_like())]),
        "linear" | "bilinear" => Ok(vec![tap(below.clone(), &below + 1 - &place), tap(&below + 1, &place - &below)]),
        mode => Err(invalid!("the mode {mode} is not supported")),
    }
}
