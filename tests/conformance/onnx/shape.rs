//! ONNX's ops that make, rearrange, cut and pad tensors.

use tracewright::PadMode;
use tracewright::prelude::*;

use super::case::{Node, from_front, sizes};

super::mappings! { |n|
    "Concat" => Tensor::concat(n.all_inputs(), n.axis(0)),
    "Expand" => Tensor::broadcast_arrays([n.x(), &Tensor::zeros(sizes(&n.known(1, "shape").unwrap()), DType::Bool)]).remove(0),
    "Flatten" => n.x().reshape((n.x().shape()[..n.axis(1)].iter().product::<usize>(), n.x().shape()[n.axis(1)..].iter().product::<usize>())),
    "Squeeze" => n.known(1, "axes").map_or_else(|| n.x().squeeze(..), |axes| n.x().squeeze(axes)),
    "Unsqueeze" => n.x().expand_dims(n.known(1, "axes").unwrap()),
    "Transpose" => n.ints("perm").map_or_else(|| n.x().transpose(), |order| n.x().permute_dims(order)),
    "Tile" => n.x().tile(sizes(&n.known(1, "repeats").unwrap())),
    "Reshape" => reshape(n),
    "Trilu" => triangle(n),
    "Range" => range(n),
    "Slice" => slice(n),
    "Pad" => pad(n),
    many "Split" => split(n),
}

fn reshape(n: &Node) -> Tensor {
    let mut shape = n.known(1, "shape").unwrap();
    for (axis, size) in shape.iter_mut().enumerate().filter(|(_, size)| **size == 0 && !n.flag("allowzero", false)) {
        *size = n.x().dim(axis) as i64;
    }
    n.x().reshape(shape)
}

fn triangle(n: &Node) -> Tensor {
    let offset = n.known(1, "k").map_or(0, |k| k[0] as isize);
    if n.flag("upper", true) { n.x().triu(offset) } else { n.x().tril(offset) }
}

fn range(n: &Node) -> Tensor {
    let dtype = n.x().dtype();
    if dtype.is_float() {
        return Tensor::arange_step(n.known_float(0), n.known_float(1), n.known_float(2), dtype);
    }
    let [start, limit, delta] = [0, 1, 2].map(|position| n.known(position, "").unwrap()[0]);
    Tensor::arange_step(start, limit, delta, dtype)
}

/// ONNX clamps the bounds, which `take` would refuse.
fn slice(n: &Node) -> Tensor {
    let (starts, ends) = (n.known(1, "starts").unwrap(), n.known(2, "ends").unwrap());
    let axes = n.known(3, "axes").unwrap_or_else(|| (0..starts.len() as i64).collect());
    let steps = n.known(4, "steps").unwrap_or_else(|| vec![1; starts.len()]);
    let mut x = n.x().clone();
    for (position, &axis) in axes.iter().enumerate() {
        let (size, step) = (x.dim(axis) as i64, steps[position] as isize);
        let [start, end] = [starts[position], ends[position]].map(|bound| if bound < 0 { bound + size } else { bound });
        x = if step > 0 || size == 0 {
            let start = start.clamp(0, size);
            x.take(Step(start..end.clamp(start, size), step.abs()), axis)
        } else {
            let start = start.clamp(0, size - 1);
            if end < 0 { x.take(Step(start.., step), axis) } else { x.take(Step(start..end.min(start), step), axis) }
        };
    }
    x
}

fn pad(n: &Node) -> Tensor {
    let (x, pads) = (n.x(), n.known(1, "pads").unwrap());
    let axes = n.known(3, "axes").unwrap_or_else(|| (0..x.rank() as i64).collect());
    let mut widths = vec![(0, 0); x.rank()];
    for (position, &axis) in axes.iter().enumerate() {
        widths[from_front(axis, x.rank())] = (pads[position], pads[axes.len() + position]);
    }
    // Negative widths crop: after a constant is added, but before the other modes look at the edges.
    let added: Vec<_> = widths.iter().map(|&(low, high)| (low.max(0) as usize, high.max(0) as usize)).collect();
    let crop = |x: &Tensor| {
        widths
            .iter()
            .enumerate()
            .fold(x.clone(), |x, (axis, &(low, high))| x.take(-low.min(0)..x.dim(axis) as i64 + high.min(0), axis))
    };
    match (n.text("mode", "constant"), n.optional(2)) {
        ("constant", Some(value)) => crop(&x.pad(added, value.reshape(()))),
        ("constant", None) => crop(&x.pad(added, n.float("value", 0.0))),
        ("edge", _) => crop(x).pad_with(added, PadMode::Edge),
        ("reflect", _) => crop(x).pad_with(added, PadMode::Reflect),
        ("wrap", _) => crop(x).pad_with(added, PadMode::Wrap),
        (other, _) => panic!("Pad has no mode {other}"),
    }
}

fn split(n: &Node) -> Vec<Tensor> {
    let (axis, parts) = (n.axis(0), n.int("num_outputs", n.output_count() as i64) as usize);
    let size = n.x().dim(axis);
    let cuts: Vec<usize> = match n.known(1, "split") {
        Some(lengths) => (1..lengths.len()).map(|part| sizes(&lengths[..part]).iter().sum()).collect(),
        None if size.is_multiple_of(parts) => return n.x().split(parts, axis),
        None => (1..parts).map(|part| size.min(part * size.div_ceil(parts))).collect(),
    };
    n.x().split_at(cuts, axis)
}
