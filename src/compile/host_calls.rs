//! The functions that a program calls on the host: its `Native` nodes, and the user's closures.

use super::native::Plan;
use crate::base::{Array, Output, Result, TensorType};
use crate::ir::{Op, refs};
use crate::ops::Results;
use crate::runtime::{HostCall, HostCalls};

pub(super) fn table(ops: &[Op]) -> Result<HostCalls> {
    HostCalls::new(ops.iter().map(entry).collect::<Result<_>>()?)
}

fn entry(op: &Op) -> Result<HostCall> {
    Ok(match op.clone() {
        Op::Nested(op) => {
            let plan = Plan::new(&op)?;
            Box::new(move |args: &[Array], outputs: &mut [Output]| plan.run(args, outputs))
        }
        Op::Primitive(op) => Box::new(move |args: &[Array], outputs: &mut [Output]| {
            let types: Vec<TensorType> = outputs.iter().map(|out| TensorType::new(out.dtype(), out.shape())).collect();
            op.eval(&refs(args), &mut Results::over(&types, outputs))
        }),
    })
}

/// The working memory that the most demanding `Native` node needs.
pub(super) fn working_bytes(ops: &[Op]) -> Result<usize> {
    ops.iter().filter_map(Op::nested).try_fold(0, |most, op| Ok(Plan::new(op)?.bytes.max(most)))
}
