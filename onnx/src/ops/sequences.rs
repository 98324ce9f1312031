//! Lists of tensors, whose lengths are known while tracing.

use tracewright::Result;
use tracewright::prelude::*;

use super::shape::cut;
use crate::call::{Call, from_front, single, sizes};
use crate::run::Value;
use crate::{ensure, invalid};

super::table! { |n|
    "ConcatFromSequence" 0 [axis new_axis] => match n.flag("new_axis", false) {
        true => Tensor::stack(items(n)?, n.int("axis", 0)),
        false => Tensor::concat(items(n)?, n.int("axis", 0)),
    },
    "SequenceAt" 0 => items(n)?[position(n)?].clone(),
    "SequenceConstruct" 1 => construct(n)?,
    "SequenceEmpty" 0 [dtype] => construct(n)?,
    "SequenceErase" 0 => Value::Sequence([&items(n)?[..position(n)?], &items(n)?[position(n)? + 1..]].concat()),
    "SequenceInsert" 0 => insert(n)?,
    "SequenceLength" 0 => Value::Known(Tensor::from(items(n)?.len() as i64)),
    "SplitToSequence" 1 [axis keepdims] => Value::Sequence(split(n)?),
}

fn construct(n: &Call) -> Result<Value> {
    Ok(Value::Sequence(n.tensors()?.into_iter().cloned().collect()))
}

fn items<'a>(n: &'a Call) -> Result<&'a [Tensor]> {
    let Value::Sequence(items) = n.value(0)? else { return Err(invalid!("its first input is not a sequence")) };
    Ok(items)
}

fn position(n: &Call) -> Result<usize> {
    let position = n.single_setting(1, "position")?.unwrap_or(-1);
    let len = items(n)?.len();
    from_front(position, len).map_err(|_| invalid!("a sequence of {len} has no position {position}"))
}

fn insert(n: &Call) -> Result<Value> {
    let mut items = items(n)?.to_vec();
    let len = items.len() as i64;
    let position = n.single_setting(2, "position")?.unwrap_or(len);
    ensure!((-len..=len).contains(&position), "a sequence of {len} has no position {position}");
    items.insert((if position < 0 { position + len } else { position }) as usize, n.value(1)?.tensor()?.clone());
    Ok(Value::Sequence(items))
}

fn split(n: &Call) -> Result<Vec<Tensor>> {
    let axis = n.axis(0)?;
    let lengths = sizes(&n.setting(1, "split")?.unwrap_or(vec![1]))?;
    match n.optional(1).map(Tensor::rank) {
        None if !n.flag("keepdims", true) => Ok(n.x().unstack(axis)),
        None | Some(0) => {
            let length = single("split", &lengths)?;
            ensure!(length > 0, "its pieces cannot be empty");
            Ok(n.x().split_at(Vec::from_iter((length..n.x().dim(axis)).step_by(length)), axis))
        }
        Some(_) => cut(n.x(), axis, &lengths),
    }
}
