//! ONNX's ops, as rows of tables.

mod attention;
mod control;
mod creation;
mod elementwise;
mod indexing;
mod losses;
mod normalization;
mod products;
mod quantization;
mod recurrent;
mod reduce;
mod resize;
mod sampling;
mod sequences;
mod shape;
mod signal;
mod window;

use std::collections::HashMap;
use std::sync::LazyLock;

use tracewright::{Result, Tensor};

use crate::call::Call;
use crate::run::Value;
pub(crate) use attention::GUARDED_ATTENTION;
pub(crate) use normalization::STANDARDIZE;

pub(crate) struct Op {
    pub name: &'static str,
    /// How many of its first inputs must be there, and be tensors.
    pub required: usize,
    /// Those that it understands. A node with any other is refused.
    pub attributes: &'static [&'static str],
    pub run: fn(&Call) -> Result<Vec<Value>>,
}

pub(crate) fn named(name: &str) -> Option<&'static Op> {
    static BY_NAME: LazyLock<HashMap<&str, &Op>> = LazyLock::new(|| {
        let tables = [
            attention::OPS,
            control::OPS,
            creation::OPS,
            elementwise::OPS,
            indexing::OPS,
            losses::OPS,
            normalization::OPS,
            products::OPS,
            quantization::OPS,
            recurrent::OPS,
            reduce::OPS,
            resize::OPS,
            sampling::OPS,
            sequences::OPS,
            shape::OPS,
            signal::OPS,
            window::OPS,
        ];
        tables.into_iter().flatten().map(|op| (op.name, op)).collect()
    });
    BY_NAME.get(name).copied()
}

/// Before this opset, the op had other inputs.
pub(crate) fn first_opset(op: &Op) -> i64 {
    if op.name == "Scan" { 9 } else { 0 }
}

/// An `Op`, from `|call| "Name" required [attributes] => outputs`.
macro_rules! op {
    (|$call:ident| $name:literal $required:literal [$($attribute:ident)*] => $outputs:expr) => {
        $crate::ops::Op {
            name: $name,
            required: $required,
            attributes: &[$(stringify!($attribute)),*],
            run: |$call| Ok($crate::ops::Outputs::values($outputs)),
        }
    };
}
use op;

/// A module's `OPS`, from rows like that of `op`.
macro_rules! table {
    (|$call:ident| $($name:literal $required:literal $([$($attribute:ident)*])? => $outputs:expr,)*) => {
        pub(super) const OPS: &[$crate::ops::Op] = &[$($crate::ops::op!(|$call| $name $required [$($($attribute)*)?] => $outputs)),*];
    };
}
use table;

trait Outputs {
    fn values(self) -> Vec<Value>;
}

impl Outputs for Tensor {
    fn values(self) -> Vec<Value> {
        vec![Value::Tensor(self)]
    }
}

impl Outputs for Value {
    fn values(self) -> Vec<Value> {
        vec![self]
    }
}

impl<T: Outputs> Outputs for Vec<T> {
    fn values(self) -> Vec<Value> {
        self.into_iter().flat_map(T::values).collect()
    }
}
