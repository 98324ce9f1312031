//! Running a graph, in whatever mode the caller is in.
//!
//! Shapes are fixed in a trace, so the arithmetic on them is done at once, outside it. An op that needs the values of any other
//! tensor reads them, which splits a traced function.

use std::collections::HashMap;

use tracewright::{Result, Tensor, catch, eagerly};

use crate::call::Call;
use crate::graph::{Graph, Node};
use crate::{ensure, invalid, within};

/// The most elements of a known value. A larger one would be an operand of each program, and kept with it.
pub(crate) const KNOWN_ELEMENTS: usize = 4096;

#[derive(Clone)]
pub(crate) enum Value {
    Tensor(Tensor),
    /// A small tensor that depends only on constants and shapes, and is in no trace.
    Known(Tensor),
    Sequence(Vec<Tensor>),
}

impl Value {
    /// For a tensor that is in no trace.
    pub fn constant(tensor: Tensor) -> Self {
        if tensor.size() <= KNOWN_ELEMENTS { Self::Known(tensor) } else { Self::Tensor(tensor) }
    }

    pub fn tensor(&self) -> Result<&Tensor> {
        match self {
            Self::Tensor(tensor) | Self::Known(tensor) => Ok(tensor),
            Self::Sequence(_) => Err(invalid!("there is a sequence where a tensor is needed")),
        }
    }

    pub fn is_known(&self) -> bool {
        matches!(self, Self::Known(_))
    }
}

/// The values of one run of a graph.
pub(crate) struct Scope<'a> {
    values: HashMap<&'a str, Value>,
    outer: Option<&'a Scope<'a>>,
}

impl<'a> Scope<'a> {
    pub fn of(tensors: impl Iterator<Item = (&'a String, &'a Tensor)>) -> Self {
        Self {
            values: tensors.map(|(name, tensor)| (name.as_str(), Value::Tensor(tensor.clone()))).collect(),
            outer: None,
        }
    }

    /// The outputs of a `graph` within this scope.
    pub fn run(&self, graph: &Graph, args: Vec<Value>) -> Result<Vec<Value>> {
        ensure!(args.len() == graph.inputs.len(), "a subgraph takes {} inputs, not {}", graph.inputs.len(), args.len());
        let constants = graph.constants.iter().map(|(name, tensor)| (name.as_str(), Value::constant(tensor.clone())));
        let values = constants.chain(graph.inputs.iter().map(String::as_str).zip(args)).collect();
        let mut scope = Scope { values, outer: Some(self) };

        let reads =
            graph.nodes.iter().enumerate().flat_map(|(position, node)| node.reads().map(move |name| (name, position)));
        let last_reads: HashMap<&str, usize> =
            reads.chain(graph.outputs.iter().map(|name| (name.as_str(), usize::MAX))).collect();
        for (position, node) in graph.nodes.iter().enumerate() {
            let results = scope.apply(node).map_err(|error| within(node, &error))?;
            for name in node.reads().filter(|name| last_reads[name] == position) {
                scope.values.remove(name);
            }
            let named = node.outputs.iter().map(String::as_str).zip(results);
            scope.values.extend(named.filter(|(name, _)| last_reads.contains_key(name)));
        }
        graph.outputs.iter().map(|name| scope.get(name)).collect()
    }

    fn get(&self, name: &str) -> Result<Value> {
        let found = std::iter::successors(Some(self), |scope| scope.outer).find_map(|scope| scope.values.get(name));
        found.cloned().ok_or_else(|| invalid!("there is no value `{name}`"))
    }

    fn apply(&self, node: &Node) -> Result<Vec<Value>> {
        let inputs = node.inputs.iter().map(|name| (!name.is_empty()).then(|| self.get(name)).transpose());
        let call = Call::new(node, inputs.collect::<Result<_>>()?, self)?;
        let run = || {
            let results = catch(|| (node.op.run)(&call))??;
            let wanted = node.outputs.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
            ensure!(results.len() >= wanted, "it gives {} outputs, not {wanted}", results.len());
            Ok(results)
        };
        if call.values().all(Value::is_known) && node.subgraphs().next().is_none() {
            let known = |value: Value| {
                value.tensor().ok().filter(|tensor| tensor.size() <= KNOWN_ELEMENTS).cloned().map(Value::Known)
            };
            if let Some(results) = eagerly(run)?.into_iter().map(known).collect() {
                return Ok(results);
            }
        }
        run()
    }
}
