//! Gathers and scatters.

use tracewright::Result;
use tracewright::prelude::*;

use crate::call::{Call, along, from_front, sizes, stashed};
use crate::{ensure, invalid};

super::table! { |n|
    "Compress" 2 [axis] => compress(n)?,
    "Gather" 2 [axis] => gather(n)?,
    "GatherElements" 2 [axis] => n.x().i(element_coordinates(n)?),
    "GatherND" 2 [batch_dims] => n.x().expand_dims(0).i(tuple_coordinates(n.input(1), n.int("batch_dims", 0))?),
    "NonZero" 1 => n.x().argwhere().transpose(),
    "OneHot" 3 [axis] => one_hot(n)?,
    "Scatter" 3 [axis] => scatter(n, n.x(), &element_coordinates(n)?)?,
    "ScatterElements" 3 [axis reduction] => scatter(n, n.x(), &element_coordinates(n)?)?,
    "ScatterND" 3 [reduction] => scatter(n, &n.x().expand_dims(0), &tuple_coordinates(n.input(1), 0)?)?.squeeze(0),
}

fn gather(n: &Call) -> Result<Tensor> {
    // One known entry is a view.
    if n.input(1).rank() == 0 && n.value(1)?.is_known() {
        return Ok(n.x().take(n.required_setting(1, "indices")?[0], n.axis(0)?));
    }
    Ok(n.x().take(n.input(1), n.axis(0)?))
}

fn compress(n: &Call) -> Result<Tensor> {
    let chosen = n.input(1).flatten().argwhere().squeeze(1);
    Ok(if n.ints("axis").is_some() { n.x().take(&chosen, n.axis(0)?) } else { n.x().flatten().i(&chosen) })
}

/// The positions along one axis of `shape`, ready to broadcast against it.
fn positions(shape: &[usize], axis: usize) -> Tensor {
    along(&Tensor::arange(shape[axis], DType::I64), axis, shape.len())
}

/// The indices may be shorter than the data on the other axes, so this is not quite `take_along_axis`.
fn element_coordinates(n: &Call) -> Result<Vec<Tensor>> {
    let indices = n.input(1);
    let indexed = n.axis(0)?;
    ensure!(indices.rank() == n.x().rank(), "its data and its indices differ in rank");
    Ok((0..indices.rank())
        .map(|axis| if axis == indexed { indices.clone() } else { positions(indices.shape(), axis) })
        .collect())
}

/// Coordinates into the data with a new first axis, which gives the result its shape even when the tuples are empty.
fn tuple_coordinates(indices: &Tensor, batch_axes: i64) -> Result<Vec<Tensor>> {
    ensure!(
        (0..indices.rank() as i64).contains(&batch_axes),
        "indices of {:?} cannot have {batch_axes} batch axes",
        indices.shape()
    );
    let shape = &indices.shape()[..indices.rank() - 1];
    let batch = (0..batch_axes as usize).map(|axis| positions(shape, axis));
    Ok([Tensor::zeros(shape, DType::I64)].into_iter().chain(batch).chain(indices.unstack(-1)).collect())
}

fn scatter(n: &Call, data: &Tensor, coordinates: &[Tensor]) -> Result<Tensor> {
    let at = data.at(coordinates);
    let updates = n.input(2);
    Ok(match (n.text("reduction", "none"), data.dtype()) {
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
        _ => return Err(n.unknown("reduction")),
    })
}

fn one_hot(n: &Call) -> Result<Tensor> {
    let depth = sizes(&[n.single_setting(1, "depth")?.ok_or_else(|| invalid!("`depth` is missing"))?])?[0];
    let indices = n.x().cast(DType::I64);
    let values = n.input(2);
    // An index outside the depth, on either side, gives a row that is all off.
    let labels = indices.lt(0).select(&indices + depth, &indices);
    let hot = labels.lt(depth).select(&labels, -1).one_hot(depth, DType::Bool);
    Ok(hot.moveaxis(-1, from_front(n.int("axis", -1), hot.rank())?).select(values.i(1), values.i(0)))
}
