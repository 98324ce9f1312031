//! One node with its inputs, as an op sees it.

use std::ops::Deref;

use tracewright::{DType, Element, Result, Tensor, eagerly};

use crate::graph::{Attribute, Graph, Node};
use crate::load::dtype_of;
use crate::run::{Scope, Value};
use crate::{ensure, invalid};

/// No size, count or stride is past this, so that sums of a few cannot overflow.
const MAX_SIZE: i64 = 1 << 48;

pub(crate) struct Call<'a> {
    node: &'a Node,
    /// `None` is an optional input that is left out.
    pub args: Vec<Option<Value>>,
    pub scope: &'a Scope<'a>,
}

impl Deref for Call<'_> {
    type Target = Node;

    fn deref(&self) -> &Node {
        self.node
    }
}

impl<'a> Call<'a> {
    pub fn new(node: &'a Node, args: Vec<Option<Value>>, scope: &'a Scope<'a>) -> Result<Self> {
        // Loading has checked that the op's required inputs are there.
        args.iter().take(node.op.required).flatten().try_for_each(|value| value.tensor().map(drop))?;
        Ok(Self { node, args, scope })
    }

    pub fn values(&self) -> impl Iterator<Item = &Value> {
        self.args.iter().flatten()
    }

    pub fn value(&self, position: usize) -> Result<&Value> {
        self.args.get(position).and_then(Option::as_ref).ok_or_else(|| invalid!("input {position} is missing"))
    }

    pub fn x(&self) -> &Tensor {
        self.input(0)
    }

    /// One of the op's required inputs.
    pub fn input(&self, position: usize) -> &Tensor {
        self.optional(position).expect("the op's row requires this input")
    }

    pub fn optional(&self, position: usize) -> Option<&Tensor> {
        self.args.get(position)?.as_ref()?.tensor().ok()
    }

    pub fn tensors(&self) -> Result<Vec<&Tensor>> {
        self.values().map(Value::tensor).collect()
    }

    /// The elements of an optional input. Unless it is known, this splits a traced function.
    pub fn read<T: Element>(&self, position: usize) -> Result<Option<Vec<T>>> {
        self.args.get(position).and_then(Option::as_ref).map(read).transpose()
    }

    /// The elements of an input, or of the attribute `name` that earlier opsets had in its place.
    pub fn setting(&self, position: usize, name: &str) -> Result<Option<Vec<i64>>> {
        Ok(self.read(position)?.or_else(|| self.ints(name).map(Vec::from)))
    }

    pub fn required_setting(&self, position: usize, name: &str) -> Result<Vec<i64>> {
        self.setting(position, name)?.ok_or_else(|| invalid!("`{name}` is missing"))
    }

    /// A setting that is one number.
    pub fn single_setting(&self, position: usize, name: &str) -> Result<Option<i64>> {
        self.setting(position, name)?.map(|values| single(name, &values)).transpose()
    }

    /// The attribute `axis`, counted from the front of the first input.
    pub fn axis(&self, default: i64) -> Result<usize> {
        from_front(self.int("axis", default), self.x().rank())
    }

    /// An attribute that is a count, and at least 1.
    pub fn count(&self, name: &str, default: i64) -> Result<usize> {
        let count = self.int(name, default);
        ensure!((1..=i32::MAX.into()).contains(&count), "`{name}` cannot be {count}");
        Ok(count as usize)
    }

    pub fn dtype(&self, name: &str) -> Result<Option<DType>> {
        Some(self.int(name, 0)).filter(|&code| code != 0).map(dtype_of).transpose()
    }

    pub fn graph(&self, name: &str) -> Result<&'a Graph> {
        let Some(Attribute::Graph(graph)) = self.node.attributes.get(name) else {
            return Err(invalid!("`{name}` is missing"));
        };
        Ok(graph)
    }

    /// The error for a text attribute that has none of its known values.
    pub fn unknown(&self, name: &str) -> tracewright::Error {
        invalid!("`{name}` cannot be {:?}", self.text(name, ""))
    }
}

/// The elements of a tensor, converted.
pub(crate) fn read<T: Element>(value: &Value) -> Result<Vec<T>> {
    let tensor = value.tensor()?;
    let elements = || tensor.cast(T::DTYPE).to_vec();
    if value.is_known() { eagerly(elements) } else { elements() }
}

pub(crate) fn single<T: Copy>(what: &str, values: &[T]) -> Result<T> {
    ensure!(values.len() == 1, "`{what}` has {} elements, not one", values.len());
    Ok(values[0])
}

pub(crate) fn from_front(axis: i64, rank: usize) -> Result<usize> {
    let rank = rank as i64;
    ensure!((-rank..rank).contains(&axis), "there is no axis {axis} among {rank}");
    Ok(axis.rem_euclid(rank) as usize)
}

pub(crate) fn sizes(values: &[i64]) -> Result<Vec<usize>> {
    ensure!(values.iter().all(|value| (0..=MAX_SIZE).contains(value)), "{values:?} are not sizes");
    Ok(values.iter().map(|&value| value as usize).collect())
}

/// 16-bit floats as `F32`, in which ONNX computes its composed ops.
pub(crate) fn stashed(x: &Tensor) -> Tensor {
    if matches!(x.dtype(), DType::F16 | DType::BF16) { x.cast(DType::F32) } else { x.clone() }
}

/// A vector along `axis` of a tensor of this `rank`, ready to broadcast against it.
pub(crate) fn along(vector: &Tensor, axis: usize, rank: usize) -> Tensor {
    vector.reshape(Vec::from_iter((axis..rank).map(|other| if other == axis { vector.size() } else { 1 })))
}
