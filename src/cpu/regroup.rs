//! Rebuilding a graph with groups of its nodes as subgraphs. Views and constants belong to no group: each is repeated
//! wherever it is used.

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::views::Views;
use crate::base::Result;
use crate::ir::{Builder, Form, Graph};
use crate::ops::{Id, Ids};

pub(super) struct Group {
    /// The positions of its nodes, in order.
    pub nodes: Vec<usize>,
    /// The op to wrap them in, if any.
    pub form: Option<Form>,
}

/// Every node that is not free is in one of the `groups`, which are in an order that they can run in.
pub(super) fn regroup(graph: &Graph, views: &Views, groups: &[Group]) -> Result<Graph> {
    let mut group_of = vec![usize::MAX; graph.nodes().len()];
    groups.iter().enumerate().for_each(|(index, group)| group.nodes.iter().for_each(|&node| group_of[node] = index));
    let owner = |value: Id| graph.source(value).map(|node| group_of[node]);
    let inputs_of = |(index, group): (usize, &Group)| {
        let roots = group.nodes.iter().flat_map(|&node| &graph.node(node).args).filter_map(|&arg| views.get(arg).root);
        roots.filter(|&root| owner(root) != Some(index)).collect::<IndexSet<Id, FxBuildHasher>>()
    };
    let inputs: Vec<_> = groups.iter().enumerate().map(inputs_of).collect();
    let returned = graph.outputs().iter().filter_map(|&output| views.get(output).root);
    let shared = graph.marks(&inputs.iter().flatten().copied().chain(returned).collect::<Vec<_>>());

    let mut outer = Copier::new(graph, graph.inputs());
    for index in 0..groups.len() {
        let Group { nodes, form } = &groups[index];
        let inputs = Vec::from_iter(inputs[index].iter().copied());
        let Some(form) = form else {
            nodes.iter().try_for_each(|&node| outer.node(node))?;
            continue;
        };
        let mut inner = Copier::new(graph, &inputs);
        nodes.iter().try_for_each(|&node| inner.node(node))?;
        let outputs: Vec<Id> =
            nodes.iter().flat_map(|&node| graph.node(node).results()).filter(|result| shared[result.index()]).collect();
        let (op, args) = (form.with([inner.finish(&outputs)?]).share(), outer.values(&inputs)?);
        outer.copies.extend(outputs.into_iter().zip(outer.builder.push(op, args, graph.node(nodes[0]).at)?));
    }
    outer.finish(graph.outputs())
}

struct Copier<'g> {
    graph: &'g Graph,
    builder: Builder,
    copies: FxHashMap<Id, Id>,
}

impl<'g> Copier<'g> {
    fn new(graph: &'g Graph, inputs: &[Id]) -> Self {
        let builder = Builder::default();
        let copies = inputs.iter().map(|&input| (input, builder.input(graph.ty(input).clone()))).collect();
        Self { graph, builder, copies }
    }

    fn node(&mut self, position: usize) -> Result<()> {
        let node = self.graph.node(position);
        let args = self.values(&node.args)?;
        self.copies.extend(node.results().zip(self.builder.push(node.op.clone(), args, node.at)?));
        Ok(())
    }

    /// Those that have no copy yet are free, and get one now.
    fn values(&mut self, values: &[Id]) -> Result<Ids> {
        for value in values {
            if !self.copies.contains_key(value) {
                self.node(self.graph.source(*value).expect("inputs are copied first"))?;
            }
        }
        Ok(values.iter().map(|value| self.copies[value]).collect())
    }

    fn finish(mut self, outputs: &[Id]) -> Result<Graph> {
        let outputs = self.values(outputs)?;
        Ok(self.builder.finish(outputs.into_vec()))
    }
}
