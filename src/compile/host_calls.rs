//! The functions that a program calls on the host.

use crate::base::{Array, Output, Result, TensorType};
use crate::ir::{Op, refs};
use crate::ops::Results;
use crate::runtime::{HostCall, HostCalls};

pub(super) fn table(ops: &[Op]) -> Result<HostCalls> {
    HostCalls::new(ops.iter().map(entry).collect())
}

fn entry(op: &Op) -> HostCall {
    let Op::Primitive(op) = op.clone() else { unreachable!("only primitives run on the host") };
    Box::new(move |args: &[Array], outputs: &mut [Output]| {
        let types: Vec<TensorType> = outputs.iter().map(|out| TensorType::new(out.dtype(), out.shape())).collect();
        op.eval(&refs(args), &mut Results::over(&types, outputs))
    })
}
