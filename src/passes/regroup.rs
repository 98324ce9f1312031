//! Rebuilding a graph with groups of its nodes as subgraphs. Views and constants belong to no group: each is repeated
//! wherever it is used.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::LONGEST_FUSION;
use super::views::Views;
use crate::base::Result;
use crate::ir::{Builder, Form, Graph};
use crate::ops::{Class, Id, Ids};

pub(super) struct Group {
    /// The positions of its nodes, in order.
    pub nodes: Vec<usize>,
    /// The op to wrap them in, if any.
    pub form: Option<Form>,
}

/// Every node that is not free is in one of the `groups`, which do not depend on each other in a cycle.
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
    for index in order(
        graph,
        groups,
        &places(graph, groups, &inputs),
        inputs.iter().map(|inputs| inputs.iter().filter_map(|&input| owner(input)).collect()),
    ) {
        let (Group { nodes, form }, inputs) = (&groups[index], Vec::from_iter(inputs[index].iter().copied()));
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

/// Each group belongs at its first node. But one that gives an output like an input it reads, as an update does, belongs
/// after the other readers of that input, so that it can be made in place.
fn places(graph: &Graph, groups: &[Group], inputs: &[IndexSet<Id, FxBuildHasher>]) -> Vec<usize> {
    let (returned, mut last_read) = (graph.marks(graph.outputs()), vec![0; graph.value_count()]);
    for (group, inputs) in groups.iter().zip(inputs) {
        inputs.iter().for_each(|input| last_read[input.index()] = last_read[input.index()].max(2 * group.nodes[0]));
    }
    let place = |(group, inputs): (&Group, &IndexSet<Id, FxBuildHasher>)| {
        let outputs = || {
            group.nodes.iter().flat_map(|&node| graph.node(node).results()).filter(|result| returned[result.index()])
        };
        let is_updated = |&&input: &&Id| {
            graph.source(input).is_none() && outputs().any(|output| graph.ty(output) == graph.ty(input))
        };
        let is_small = group.nodes.len() <= LONGEST_FUSION;
        inputs
            .iter()
            .filter(|_| is_small)
            .filter(is_updated)
            .map(|input| last_read[input.index()] + 1)
            .fold(2 * group.nodes[0], usize::max)
    };
    groups.iter().zip(inputs).map(place).collect()
}

/// The groups, each as near to its place as the groups that it `needs` allow.
fn order(graph: &Graph, groups: &[Group], places: &[usize], needs: impl Iterator<Item = Vec<usize>>) -> Vec<usize> {
    let (mut waiting, mut followers) = (vec![0; groups.len()], vec![Vec::new(); groups.len()]);
    let mut last_effect = None;
    for (index, mut needs) in needs.enumerate() {
        if groups[index].nodes.iter().any(|&node| graph.node(node).op.class() == Class::Effect) {
            needs.extend(last_effect.replace(index));
        }
        waiting[index] = needs.len();
        needs.into_iter().for_each(|earlier| followers[earlier].push(index));
    }
    let entry = |index: usize| Reverse((places[index], index));
    let mut ready: BinaryHeap<_> = (0..groups.len()).filter(|&index| waiting[index] == 0).map(entry).collect();
    let mut order = Vec::new();
    while let Some(Reverse((_, index))) = ready.pop() {
        order.push(index);
        for &follower in &followers[index] {
            waiting[follower] -= 1;
            ready.extend((waiting[follower] == 0).then(|| entry(follower)));
        }
    }
    assert_eq!(order.len(), groups.len(), "the groups depend on each other in a cycle");
    order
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
