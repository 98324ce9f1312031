//! A loaded model.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use tracewright::{Error, ErrorKind, Result, Tensor, TensorGroup};

use crate::graph::Graph;
use crate::run::{Scope, Value};
use crate::{Port, load, within};

/// A model's tensors, by their names in the file, and the function that uses them.
///
/// As a [`TensorGroup`] it can be an argument of a traced function, be differentiated, trained, saved and moved to a device.
#[derive(Clone, TensorGroup)]
pub struct Model {
    /// What optimizers train: the file's floats, but for running statistics and the settings of ops.
    #[group(transparent)]
    pub weights: BTreeMap<String, Tensor>,
    /// The other tensors, but for small constants, which are part of the function.
    #[group(buffer)]
    pub buffers: BTreeMap<String, Tensor>,
    #[group(static)]
    function: Shared,
}

/// The parts of a model that never change.
pub(crate) struct Function {
    pub graph: Graph,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    pub opset: i64,
    pub op_counts: BTreeMap<String, usize>,
}

/// Equal only to its own clones.
#[derive(Clone)]
struct Shared(Arc<Function>);

impl PartialEq for Shared {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Model {
    /// Reads a `.onnx` file, and any files of external data that it names within its folder.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let read = || Self::new(std::fs::read(path)?, Some(&std::path::absolute(path)?));
        read().map_err(|error| within(format_args!("cannot load {}", path.display()), &error))
    }

    /// Reads the contents of a `.onnx` file that has no external data.
    pub fn from_bytes(bytes: impl Into<Vec<u8>>) -> Result<Self> {
        Self::new(bytes.into(), None)
    }

    fn new(bytes: Vec<u8>, path: Option<&Path>) -> Result<Self> {
        let (function, load::Tensors { weights, buffers }) = tracewright::eagerly(|| load::model(bytes, path))?;
        Ok(Self { weights, buffers, function: Shared(Arc::new(function)) })
    }

    /// What [`forward`](Self::forward) takes, in the file's order.
    pub fn inputs(&self) -> &[Port] {
        &self.function.0.inputs
    }

    /// What it gives.
    pub fn outputs(&self) -> &[Port] {
        &self.function.0.outputs
    }

    /// The version of ONNX's ops that the file uses.
    pub fn opset(&self) -> i64 {
        self.function.0.opset
    }

    /// How many nodes of each op the file has.
    pub fn op_counts(&self) -> &BTreeMap<String, usize> {
        &self.function.0.op_counts
    }

    /// Makes buffers of the weights whose names are `chosen`, so that optimizers leave them alone.
    #[must_use]
    pub fn freeze(mut self, mut chosen: impl FnMut(&str) -> bool) -> Self {
        self.buffers.extend(self.weights.extract_if(.., |name, _| chosen(name)));
        self
    }

    /// All the outputs, by name, for a map or a list of named inputs. Like any tensor code, it runs op by op unless it is traced.
    pub fn forward(
        &self,
        inputs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<Tensor>)>,
    ) -> Result<BTreeMap<String, Tensor>> {
        let misuse = |fault: fmt::Arguments| {
            let wanted = Vec::from_iter(self.inputs().iter().map(Port::to_string)).join("; ");
            Error::new(ErrorKind::Misuse, format_args!("{fault}: the model takes {wanted}"))
        };
        let mut given = vec![None; self.inputs().len()];
        for (name, tensor) in inputs {
            let name = name.as_ref();
            let position = self.inputs().iter().position(|port| port.name == name);
            let position = position.ok_or_else(|| misuse(format_args!("there is no input `{name}`")))?;
            self.inputs()[position].check(tensor.as_ref())?;
            if given[position].replace(Value::Tensor(tensor.as_ref().clone())).is_some() {
                return Err(misuse(format_args!("the input `{name}` is given twice")));
            }
        }
        let present = |(value, port): (Option<Value>, &Port)| {
            value.ok_or_else(|| misuse(format_args!("the input `{}` is missing", port.name)))
        };
        let args = given.into_iter().zip(self.inputs()).map(present).collect::<Result<_>>()?;
        let tensors = Scope::of(self.weights.iter().chain(&self.buffers));
        let results = tensors.run(&self.function.0.graph, args)?;
        self.outputs()
            .iter()
            .zip(results)
            .map(|(port, value)| Ok((port.name.clone(), value.tensor()?.clone())))
            .collect()
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model")
            .field("inputs", &self.inputs())
            .field("outputs", &self.outputs())
            .finish_non_exhaustive()
    }
}
