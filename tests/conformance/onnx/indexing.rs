//! ONNX's gathers and scatters.

use tracewright::prelude::*;

use super::case::{Node, from_front, stashed};

super::mappings! { |n|
    "Gather" => n.x().take(n.input(1), n.axis(0)),
    "GatherElements" => n.x().i(element_coordinates(n)),
    "GatherND" => gather_nd(n),
    "ScatterElements" => scatter(n, n.x(), &element_coordinates(n)),
    "ScatterND" => scatter(n, &n.x().expand_dims(0), &tuple_coordinates(n.input(1), 0)).squeeze(0),
    "OneHot" => one_hot(n),
}

/// The positions along one axis of `shape`, ready to broadcast against it.
fn positions(shape: &[usize], axis: usize) -> Tensor {
    Tensor::arange(shape[axis], DType::I64).expand_dims((1..shape.len() - axis).collect::<Vec<_>>())
}

/// The indices may be shorter than the data on the other axes, so this is not quite `take_along_axis`.
fn element_coordinates(n: &Node) -> Vec<Tensor> {
    let indices = n.input(1);
    (0..indices.rank())
        .map(|axis| if axis == n.axis(0) { indices.clone() } else { positions(indices.shape(), axis) })
        .collect()
}

/// Coordinates into the data with a new first axis, which gives the result its shape even when the tuples are empty.
fn tuple_coordinates(indices: &Tensor, batch_axes: usize) -> Vec<Tensor> {
    let shape = &indices.shape()[..indices.rank() - 1];
    let batch = (0..batch_axes).map(|axis| positions(shape, axis));
    [Tensor::zeros(shape, DType::I64)].into_iter().chain(batch).chain(indices.unstack(-1)).collect()
}

fn gather_nd(n: &Node) -> Tensor {
    n.x().expand_dims(0).i(tuple_coordinates(n.input(1), n.int("batch_dims", 0) as usize))
}

fn scatter(n: &Node, data: &Tensor, coordinates: &[Tensor]) -> Tensor {
    let (at, updates) = (data.at(coordinates), n.input(2));
    match (n.text("reduction", "none"), data.dtype()) {
        ("none", _) => at.set(updates),
        ("max", _) | ("add", DType::Bool) => at.max(updates),
        ("min", _) | ("mul", DType::Bool) => at.min(updates),
        ("add", _) => at.add(updates),
        ("mul", _) => at.mul(updates),
        ("mean", dtype) => {
            let wide =
                |x: &Tensor| if dtype.is_integer() && dtype != DType::U64 { x.cast(DType::I64) } else { stashed(x) };
            let total = wide(data).at(coordinates).add(wide(updates));
            let count = total.ones_like().at(coordinates).add(1);
            if dtype.is_float() { total / count } else { total.floor_divide(count) }.cast(dtype)
        }
        (other, _) => panic!("a scatter has no reduction {other}"),
    }
}

fn one_hot(n: &Node) -> Tensor {
    let (indices, depth, values) = (n.x().cast(DType::I64), n.known(1, "depth").unwrap()[0], n.input(2));
    // An index outside the depth, on either side, gives a row that is all off.
    let labels = indices.lt(0).select(&indices + depth, &indices);
    let hot = labels.lt(depth).select(&labels, -1).one_hot(depth as usize, DType::Bool);
    hot.moveaxis(-1, from_front(n.int("axis", -1), hot.rank())).select(values.i(1), values.i(0))
}
