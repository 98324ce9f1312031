//! Appending to a graph.

use std::cell::RefCell;

use petgraph::graph::DiGraph;
use smallvec::SmallVec;

use super::graph::Parts;
use super::{Form, Graph, Nested, Node, Op, Stage, Values};
use crate::base::{Error, ErrorKind, Location, Result, TensorType};
use crate::ops::{Class, Id, Ids, Primitive};

/// The most ops in a graph, counting those of subgraphs.
const MAX_OPS: usize = 2_000_000;

/// The most levels of subgraphs. Transforms recurse into them, so this bounds the stack.
pub(crate) const MAX_NESTING: usize = 128;

/// The stage that records ops.
#[derive(Default)]
pub(crate) struct Builder(RefCell<Parts>);

impl Builder {
    /// With room for a graph like this one.
    pub fn sized_for(graph: &Graph) -> Self {
        let dag = &graph.parts().dag;
        let dag = DiGraph::with_capacity(dag.node_count(), dag.edge_count());
        Self(Parts { dag, values: Vec::with_capacity(graph.value_count()), ..Parts::default() }.into())
    }

    pub fn input(&self, ty: TensorType) -> Id {
        let mut parts = self.0.borrow_mut();
        let id = Id(parts.values.len() as u32);
        parts.values.push((ty, None));
        parts.inputs.push(id);
        id
    }

    pub fn inputs(&self, types: impl IntoIterator<Item = TensorType>) -> Vec<Id> {
        types.into_iter().map(|ty| self.input(ty)).collect()
    }

    /// What `look` finds in the node that makes `value`, unless that is an input.
    pub fn producer<R>(&self, value: Id, look: impl FnOnce(&Node) -> Option<R>) -> Option<R> {
        let parts = self.0.borrow();
        look(&parts.dag[parts.values[value.index()].1?])
    }

    pub fn push(&self, op: Op, args: Ids, at: Location) -> Result<Values<Id>> {
        let parts = &mut *self.0.borrow_mut();
        let mut arg_types = SmallVec::<[&TensorType; 4]>::new();
        args.iter().for_each(|arg| arg_types.push(&parts.values[arg.index()].0));
        let types = op.infer(&arg_types)?;
        drop(arg_types);
        append(parts, op, args, types.into_iter(), at)
    }

    /// Appends a node of `graph`, on `args` of the types that its operands have there.
    pub(super) fn push_copy(&self, graph: &Graph, node: &Node, args: Ids) -> Result<Values<Id>> {
        let types = node.results().map(|result| graph.ty(result).clone());
        append(&mut self.0.borrow_mut(), node.op.clone(), args, types, node.at)
    }

    /// Appends a `While`, and gives its last carries. `test` and `step` each take the carries and the constants.
    pub fn while_loop(
        &self,
        init: &[Id],
        constants: &[Id],
        test: impl FnOnce(&Self, &[Id], &[Id]) -> Result<Vec<Id>>,
        step: impl FnOnce(&Self, &[Id], &[Id]) -> Result<Vec<Id>>,
        at: Location,
    ) -> Result<Vec<Id>> {
        let carries = init.len();
        let args: Ids = init.iter().chain(constants).copied().collect();
        let types = || args.iter().map(|arg| self.ty(arg));
        let test = Graph::build(types(), |builder, state| test(builder, &state[..carries], &state[carries..]))?;
        let step = Graph::build(types(), |builder, state| step(builder, &state[..carries], &state[carries..]))?;
        Ok(self.push(Form::While { carries }.with([test, step]).share(), args, at)?.into_vec())
    }

    pub fn has_effects_or_checks(&self) -> bool {
        let parts = self.0.borrow();
        parts.has_effects || parts.has_checks
    }

    /// Takes what has been built, and leaves the builder empty.
    pub fn finish(&self, outputs: impl Into<Vec<Id>>) -> Graph {
        Graph::new(self.0.take(), outputs.into())
    }
}

fn append(
    parts: &mut Parts,
    op: Op,
    args: Ids,
    types: impl ExactSizeIterator<Item = TensorType>,
    at: Location,
) -> Result<Values<Id>> {
    count(parts, &op)?;
    let results = parts.values.len() as u32..(parts.values.len() + types.len()) as u32;
    let node = parts.dag.add_node(Node { op, args: Ids::from_slice(&args), results: results.clone(), at });
    for source in args.iter().filter_map(|arg| parts.values[arg.index()].1) {
        parts.dag.add_edge(source, node, ());
    }
    parts.values.extend(types.map(|ty| (ty, Some(node))));
    let mut ids = Values::new();
    results.for_each(|result| ids.push(Id(result)));
    Ok(ids)
}

/// Adds `op` to the graph's totals, which have limits.
fn count(parts: &mut Parts, op: &Op) -> Result<()> {
    parts.has_effects |= op.class() == Class::Effect;
    parts.has_checks |= op.has_checks();
    parts.op_count += 1;
    for body in op.nested().iter().flat_map(|op| &op.bodies) {
        parts.op_count += body.op_count();
        parts.nesting = parts.nesting.max(body.parts().nesting + 1);
    }
    let refuse = |what: String| {
        Err(Error::new(ErrorKind::Trace, what).help("write long loops and recursion with `scan` or `while_loop`"))
    };
    match parts {
        Parts { op_count: MAX_OPS.., .. } => refuse(format!("the trace has reached the limit of {MAX_OPS} ops")),
        _ if parts.nesting > MAX_NESTING => {
            refuse(format!("the trace nests deeper than the limit of {MAX_NESTING} levels"))
        }
        _ => Ok(()),
    }
}

impl Stage for Builder {
    type Value = Id;

    fn ty(&self, value: &Id) -> TensorType {
        self.0.borrow().values[value.index()].0.clone()
    }

    fn primitive(&self, op: &dyn Primitive, args: &[&Id], at: Location) -> Result<Values<Id>> {
        self.apply(&Op::Primitive(op.share()), args, at)
    }

    fn nested(&self, op: &Nested, args: &[&Id], at: Location) -> Result<Values<Id>> {
        self.apply(&op.share(), args, at)
    }

    fn apply(&self, op: &Op, args: &[&Id], at: Location) -> Result<Values<Id>> {
        self.push(op.clone(), args.iter().map(|&&arg| arg).collect(), at)
    }
}

impl Graph {
    /// The graph that `body` builds from inputs of these types.
    pub fn build(
        inputs: impl IntoIterator<Item = TensorType>,
        body: impl FnOnce(&Builder, &[Id]) -> Result<Vec<Id>>,
    ) -> Result<Self> {
        let builder = Builder::default();
        let outputs = body(&builder, &builder.inputs(inputs))?;
        Ok(builder.finish(outputs))
    }

    /// A copy in which `replace` may build other results for a node, from the copies of its operands.
    pub fn rewrite(&self, replace: impl Fn(&Builder, &Node, &[Id]) -> Result<Option<Vec<Id>>>) -> Result<Self> {
        let builder = Builder::sized_for(self);
        let mut copies = vec![Id(0); self.value_count()];
        self.inputs().iter().for_each(|&input| copies[input.index()] = builder.input(self.ty(input).clone()));
        for node in self.nodes() {
            let args: Ids = node.args.iter().map(|arg| copies[arg.index()]).collect();
            let results = match replace(&builder, node, &args)? {
                Some(results) => results.into(),
                None => builder.push(node.op.clone(), args, node.at)?,
            };
            node.results().zip(results).for_each(|(result, copy)| copies[result.index()] = copy);
        }
        Ok(builder.finish(Vec::from_iter(self.outputs().iter().map(|output| copies[output.index()]))))
    }

    /// A copy with `pass` applied to the bodies of its branches and loops.
    pub fn map_bodies(&self, pass: impl Fn(&Self) -> Result<Self>) -> Result<Self> {
        let is_control = |op: &&Nested| matches!(op.form, Form::Cond | Form::While { .. } | Form::Scan(_));
        if !self.nodes().any(|node| node.op.nested().filter(is_control).is_some()) {
            return Ok(self.clone());
        }
        self.rewrite(|builder, node, args| {
            let Some(op) = node.op.nested().filter(is_control) else { return Ok(None) };
            let op = op.form.with(op.bodies.iter().map(&pass).collect::<Result<Vec<_>>>()?);
            Ok(Some(builder.push(op.share(), args.into(), node.at)?.into_vec()))
        })
    }

    /// A graph of one op.
    pub fn of(op: Op, inputs: impl IntoIterator<Item = TensorType>, at: Location) -> Result<Self> {
        Self::build(inputs, |builder, args| Ok(builder.push(op, args.into(), at)?.into_vec()))
    }
}
