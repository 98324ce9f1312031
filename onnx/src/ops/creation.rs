//! Ops that make tensors from constants and shapes.

use tracewright::prelude::*;
use tracewright::{Result, eagerly};

use crate::call::{Call, read, single, sizes};
use crate::graph::Attribute;
use crate::run::Value;
use crate::{ensure, invalid};

super::table! { |n|
    "Constant" 0 [value value_float value_floats value_int value_ints] => constant(n)?,
    "ConstantOfShape" 1 [value] => filling(n).reshape(()).broadcast_to(sizes(&n.required_setting(0, "shape")?)?),
    "EyeLike" 1 [dtype k] => eye(n)?,
    "Range" 3 [stash_type] => range(n)?,
    "Shape" 1 [start end] => shape(n),
    "Size" 1 => Value::Known(Tensor::from(n.x().size() as i64)),
}

fn constant(n: &Call) -> Result<Tensor> {
    let (name, attribute) = n.attributes.first_key_value().ok_or_else(|| invalid!("it has no value"))?;
    let list = match attribute {
        Attribute::Tensor(tensor) => return Ok(tensor.clone()),
        Attribute::Ints(values) => Tensor::from(&values[..]),
        Attribute::Floats(values) => Tensor::from(&values[..]),
        _ => return Err(invalid!("`{name}` is not a tensor or numbers")),
    };
    Ok(if name.ends_with('s') { list } else { list.reshape(()) })
}

fn filling(n: &Call) -> Tensor {
    if let Some(Attribute::Tensor(value)) = n.attributes.get("value") { value.clone() } else { Tensor::from(0f32) }
}

fn eye(n: &Call) -> Result<Tensor> {
    ensure!(n.x().rank() == 2, "it needs a matrix, not {:?}", n.x().shape());
    Ok(Tensor::eye_offset(
        n.x().dim(0),
        n.x().dim(1),
        n.int("k", 0) as isize,
        n.dtype("dtype")?.unwrap_or(n.x().dtype()),
    ))
}

fn range(n: &Call) -> Result<Tensor> {
    fn counted<T: Element + Operand>(n: &Call) -> Result<Tensor> {
        let number = |position: usize, name: &str| single(name, &read::<T>(n.value(position)?)?);
        Ok(Tensor::arange_step(number(0, "start")?, number(1, "limit")?, number(2, "delta")?, n.x().dtype()))
    }
    if n.x().dtype().is_float() { counted::<f64>(n) } else { counted::<i64>(n) }
}

fn shape(n: &Call) -> Value {
    let rank = n.x().rank() as i64;
    let [start, end] =
        [n.int("start", 0), n.int("end", rank)].map(|at| (if at < 0 { at + rank } else { at }).clamp(0, rank) as usize);
    Value::Known(eagerly(|| n.x().shape()[start..end.max(start)].iter().map(|&size| size as i64).collect()))
}
