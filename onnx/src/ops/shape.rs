//! Ops that rearrange, cut and pad tensors.

use tracewright::Result;
use tracewright::prelude::*;

use crate::call::{Call, along, from_front, sizes};
use crate::ensure;

super::table! { |n|
    "Concat" 1 [axis] => concat(n)?,
    "DepthToSpace" 1 [blocksize mode] => depth_to_space(n)?,
    "Expand" 2 => expand(n)?,
    "Flatten" 1 [axis] => flatten(n)?,
    "Pad" 1 [mode pads value] => pad(n)?,
    "Reshape" 2 [allowzero] => reshape(n)?,
    "ReverseSequence" 2 [batch_axis time_axis] => reverse_sequence(n)?,
    "Slice" 1 [starts ends axes] => slice(n)?,
    "SpaceToDepth" 1 [blocksize mode] => space_to_depth(n)?,
    "Split" 1 [axis num_outputs split] => split(n)?,
    "Squeeze" 1 [axes] => n.setting(1, "axes")?.map_or_else(|| n.x().squeeze(..), |axes| n.x().squeeze(axes)),
    "Tile" 2 => n.x().tile(sizes(&n.required_setting(1, "repeats")?)?),
    "Transpose" 1 [perm] => n.ints("perm").map_or_else(|| n.x().transpose(), |order| n.x().permute_dims(order)),
    "Trilu" 1 [upper] => triangle(n)?,
    "Unsqueeze" 1 [axes] => n.x().expand_dims(n.required_setting(1, "axes")?),
}

/// A decoder's first call may be given an empty past of any shape.
fn concat(n: &Call) -> Result<Tensor> {
    let mut parts = n.tensors()?;
    if parts.iter().any(|part| part.size() > 0) {
        parts.retain(|part| part.size() > 0);
    }
    let axis = from_front(n.int("axis", 0), parts[0].rank())?;
    Ok(Tensor::concat(parts, axis))
}

fn expand(n: &Call) -> Result<Tensor> {
    let like = Tensor::from(false).broadcast_to(sizes(&n.required_setting(1, "shape")?)?);
    Ok(Tensor::broadcast_arrays([n.x(), &like]).remove(0))
}

fn flatten(n: &Call) -> Result<Tensor> {
    let shape = n.x().shape();
    let axis = if n.int("axis", 1) == shape.len() as i64 { shape.len() } else { n.axis(1)? };
    Ok(n.x().reshape([&shape[..axis], &shape[axis..]].map(|sizes| sizes.iter().product::<usize>())))
}

fn reshape(n: &Call) -> Result<Tensor> {
    let mut shape = n.required_setting(1, "shape")?;
    for (axis, size) in shape.iter_mut().enumerate().filter(|(_, size)| **size == 0 && !n.flag("allowzero", false)) {
        *size = n.x().dim(axis) as i64;
    }
    Ok(n.x().reshape(shape))
}

fn triangle(n: &Call) -> Result<Tensor> {
    let offset = n.single_setting(1, "k")?.unwrap_or(0) as isize;
    Ok(if n.flag("upper", true) { n.x().triu(offset) } else { n.x().tril(offset) })
}

/// ONNX clamps the bounds, which `take` would refuse.
fn slice(n: &Call) -> Result<Tensor> {
    let starts = n.required_setting(1, "starts")?;
    let ends = n.required_setting(2, "ends")?;
    let axes = n.setting(3, "axes")?.unwrap_or_else(|| (0..starts.len() as i64).collect());
    let steps = n.setting(4, "steps")?.unwrap_or_else(|| vec![1; starts.len()]);
    ensure!(
        [&ends, &axes, &steps].iter().all(|list| list.len() == starts.len()),
        "its starts, ends, axes and steps differ in number"
    );
    let mut x = n.x().clone();
    for (position, &axis) in axes.iter().enumerate() {
        let size = x.dim(axis) as i64;
        let step = steps[position].clamp(-size.max(1), size.max(1)) as isize;
        let [start, end] = [starts[position], ends[position]].map(|bound| if bound < 0 { bound + size } else { bound });
        x = if step > 0 || size == 0 {
            let start = start.clamp(0, size);
            x.take(Step(start..end.clamp(start, size), step.abs()), axis)
        } else {
            let start = start.clamp(0, size - 1);
            if end < 0 { x.take(Step(start.., step), axis) } else { x.take(Step(start..end.min(start), step), axis) }
        };
    }
    Ok(x)
}

fn pad(n: &Call) -> Result<Tensor> {
    let x = n.x();
    let pads = n.required_setting(1, "pads")?;
    let axes = n.setting(3, "axes")?.unwrap_or_else(|| (0..x.rank() as i64).collect());
    ensure!(pads.len() == 2 * axes.len(), "{pads:?} are not two widths for each of {} axes", axes.len());
    let mut widths = vec![(0, 0); x.rank()];
    for (position, &axis) in axes.iter().enumerate() {
        widths[from_front(axis, x.rank())?] = (pads[position], pads[axes.len() + position]);
    }
    // Negative widths crop: after a constant is added, but before the other modes look at the edges.
    let added = Vec::from_iter(widths.iter().map(|&(low, high)| (low.max(0) as usize, high.max(0) as usize)));
    let crop = |x: &Tensor| {
        let cropped = |x: Tensor, (axis, &(low, high)): (usize, &(i64, i64))| {
            x.take(low.min(0).unsigned_abs()..(x.dim(axis) as u64).saturating_add_signed(high.min(0)), axis)
        };
        widths.iter().enumerate().fold(x.clone(), cropped)
    };
    Ok(match (n.text("mode", "constant"), n.optional(2)) {
        ("constant", Some(value)) => crop(&x.pad(added, value.reshape(()))),
        ("constant", None) => crop(&x.pad(added, n.float("value", 0.0))),
        ("edge", _) => crop(x).pad_with(added, PadMode::Edge),
        ("reflect", _) => crop(x).pad_with(added, PadMode::Reflect),
        ("wrap", _) => crop(x).pad_with(added, PadMode::Wrap),
        _ => return Err(n.unknown("mode")),
    })
}

fn split(n: &Call) -> Result<Vec<Tensor>> {
    let axis = n.axis(0)?;
    if let Some(lengths) = n.setting(1, "split")? {
        return cut(n.x(), axis, &sizes(&lengths)?);
    }
    let size = n.x().dim(axis);
    let parts = n.outputs.len();
    ensure!(n.count("num_outputs", parts as i64)? == parts, "`num_outputs` is not the number of its outputs");
    Ok(n.x().split_at(Vec::from_iter((1..parts).map(|part| size.min(part * size.div_ceil(parts)))), axis))
}

/// `x` in pieces of these `lengths`.
pub(super) fn cut(x: &Tensor, axis: usize, lengths: &[usize]) -> Result<Vec<Tensor>> {
    let mut end = 0usize;
    let mut ends = Vec::new();
    for &length in lengths {
        end = end.saturating_add(length);
        ends.push(end);
    }
    ensure!(ends.pop() == Some(x.dim(axis)), "the lengths {lengths:?} do not add up to {}", x.dim(axis));
    Ok(x.split_at(ends, axis))
}

/// The sizes of a batch of images, and the side of a block.
fn blocks(n: &Call) -> Result<([usize; 4], usize)> {
    ensure!(n.x().rank() == 4, "it needs four axes, not {:?}", n.x().shape());
    Ok(([0, 1, 2, 3].map(|axis| n.x().dim(axis)), n.count("blocksize", 0)?))
}

fn depth_to_space(n: &Call) -> Result<Tensor> {
    let ([batch, channels, height, width], side) = blocks(n)?;
    let depth = channels / (side * side);
    let placed = match n.text("mode", "DCR") {
        "DCR" => n.x().reshape([batch, side, side, depth, height, width]).permute_dims([0, 3, 4, 1, 5, 2]),
        "CRD" => n.x().reshape([batch, depth, side, side, height, width]).permute_dims([0, 1, 4, 2, 5, 3]),
        _ => return Err(n.unknown("mode")),
    };
    Ok(placed.reshape([batch, depth, height * side, width * side]))
}

fn space_to_depth(n: &Call) -> Result<Tensor> {
    let ([batch, channels, height, width], side) = blocks(n)?;
    let order = match n.text("mode", "DCR") {
        "DCR" => [0, 3, 5, 1, 2, 4],
        "CRD" => [0, 1, 3, 5, 2, 4],
        _ => return Err(n.unknown("mode")),
    };
    let stacked = n.x().reshape([batch, channels, height / side, side, width / side, side]).permute_dims(order);
    Ok(stacked.reshape([batch, channels * side * side, height / side, width / side]))
}

fn reverse_sequence(n: &Call) -> Result<Tensor> {
    let x = n.x();
    let time = from_front(n.int("time_axis", 0), x.rank())?;
    let lengths = along(&n.input(1).cast(DType::I64), from_front(n.int("batch_axis", 1), x.rank())?, x.rank());
    let steps = along(&Tensor::arange(x.dim(time), DType::I64), time, x.rank());
    Ok(x.take_along_axis(&steps.lt(&lengths).select(lengths - 1 - &steps, &steps).broadcast_to(x.shape()), time))
}
