//! Who runs what in a program for the host: XLA's own code, or a `Native` node.
//!
//! The choice depends only on the graph, its donations and the machine. XLA keeps effects, work so small that crossing
//! over would cost more than it gains, and the updates that only it can make in place.

use super::plan::Plan;
use super::regroup::{Group, regroup};
use super::updates::continues;
use super::views::Views;
use super::{cost, emit};
use crate::base::Result;
use crate::ir::{Form, Graph, Node};
use crate::ops::{Class, Convert, Structure};

/// Crossing to a native node and back costs about as much as XLA takes for this many elements.
const CROSSING: usize = 1_000;
const UNOPTIMIZED_CROSSING: usize = 50 * CROSSING;
/// Up to this many elements, copying what is updated costs less than changing sides.
const WORTH_COPYING: usize = 1 << 14;
/// The same holds for an update of more than one element in so many.
const SMALL_PART: usize = 16;

/// Who may overwrite an input.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Overwriter {
    Nobody,
    Xla,
    /// A native node too, if it gives the output that takes the input's place.
    Either,
}

/// `overwriter` is asked about each input, by its position.
pub(crate) fn partition(graph: &Graph, overwriter: &dyn Fn(usize) -> Overwriter) -> Result<Graph> {
    let is_worth_crossing = work(graph) >= CROSSING;
    let native_nodes = |graph: &Graph| {
        let overwrites = updates_for_xla(graph, overwriter);
        let is_native =
            |(node, overwrites): (&Node, bool)| is_worth_crossing && !overwrites && obstacle(node).is_none();
        Vec::from_iter(graph.nodes().zip(overwrites).map(is_native))
    };
    let is_native = native_nodes(graph);
    let is_native_node = |node: &Node| {
        node.results().next().and_then(|result| graph.source(result)).is_some_and(|position| is_native[position])
    };
    let graph = graph.rewrite(|builder, node, args| {
        let Some(op) = node.op.nested().filter(|_| !is_native_node(node)) else { return Ok(None) };
        let op = op
            .form
            .with(op.bodies.iter().map(|body| partition(body, &|_| Overwriter::Xla)).collect::<Result<Vec<_>>>()?);
        Ok(Some(builder.push(op.share(), args.into(), node.at)?.into_vec()))
    })?;
    if !is_worth_crossing {
        return Ok(graph);
    }
    // The two sides take turns, and each node goes in its side's first turn that has its operands.
    let is_native = native_nodes(&graph);
    let views = Views::of(&graph);
    let mut turn_of = vec![0; graph.nodes().len()];
    let computing = Vec::from_iter((0..graph.nodes().len()).filter(|&position| !views.is_free(position)));
    let sources =
        |position: usize| graph.node(position).args.iter().filter_map(|&arg| graph.source(views.get(arg).root?));
    let mut last_effect = 0;
    for &position in &computing {
        let node = graph.node(position);
        let has_effect = node.op.class() == Class::Effect;
        let earliest =
            sources(position).map(|source| turn_of[source]).chain(has_effect.then_some(last_effect)).max().unwrap_or(0);
        let turn = earliest + usize::from((earliest % 2 == 0) != is_native[position]);
        last_effect = if has_effect { turn } else { last_effect };
        turn_of[position] = turn;
    }
    // A conversion then waits for its first user, if that is on its side, so that the two can fuse. A weight that is widened for
    // a product would otherwise be stored wide in the first turn.
    let mut first_use = vec![usize::MAX; graph.nodes().len()];
    for &position in computing.iter().rev() {
        let node = graph.node(position);
        let is_conversion = node.op.downcast::<Convert>().is_some();
        if is_conversion && first_use[position] != usize::MAX && first_use[position] % 2 == turn_of[position] % 2 {
            turn_of[position] = first_use[position];
        }
        sources(position).for_each(|source| first_use[source] = first_use[source].min(turn_of[position]));
    }
    let mut turns = vec![Vec::new(); turn_of.iter().max().map_or(0, |last| last + 1)];
    computing.into_iter().for_each(|position| turns[turn_of[position]].push(position));
    let group = |(turn, nodes): (usize, Vec<usize>)| {
        let work = nodes.iter().map(|&node| work_of(&graph, graph.node(node))).fold(0, usize::saturating_add);
        Group { nodes, form: (turn % 2 == 0 && work >= CROSSING).then_some(Form::Native { in_place: 0 }) }
    };
    let groups = Vec::from_iter(turns.into_iter().enumerate().map(group).filter(|group| !group.nodes.is_empty()));
    regroup(&graph, &views, &groups)
}

/// Whether one plan can run all of `graph`.
pub(crate) fn can_run_all(graph: &Graph) -> bool {
    emit::is_available() && graph.nodes().all(|node| obstacle(node).is_none())
}

/// Whether `graph` is better planned than left to XLA even where our own Rust is unoptimised: it must be emitted code
/// alone, and if it `crosses` from an XLA program, enough of that to hide a slow crossing.
pub(crate) fn needs_no_kernels(graph: &Graph, crosses: bool) -> Result<bool> {
    let is_enough = !crosses || work(graph) >= UNOPTIMIZED_CROSSING;
    Ok(emit::is_available() && is_enough && is_all_nests(graph) && !Plan::of(graph, Vec::new())?.calls_kernels())
}

/// Each step of a loop passes through our own Rust too.
fn is_all_nests(graph: &Graph) -> bool {
    graph.nodes().all(|node| match (node.op.structure(), node.op.nested()) {
        (_, Some(op)) => {
            op.bodies.iter().all(is_all_nests) && op.bodies.iter().any(|body| work(body) >= UNOPTIMIZED_CROSSING)
        }
        (structure, None) => structure.is_for_nests() || matches!(structure.class(), Class::Source | Class::View),
    })
}

/// Whether `partition` would leave XLA nothing of `graph` to compute.
pub(crate) fn takes_all(graph: &Graph, overwriter: &dyn Fn(usize) -> Overwriter) -> bool {
    can_run_all(graph) && work(graph) >= CROSSING && !updates_for_xla(graph, overwriter).contains(&true)
}

/// For a node that `partition` left outside the native ones.
pub(super) fn why_left_to_xla(graph: &Graph, node: &Node) -> &'static str {
    obstacle(node).unwrap_or(match is_worth_not_copying(graph, node) {
        true => "XLA updates it in place",
        false => "there is too little work to cross over for",
    })
}

/// Why XLA runs this node however much work there is.
fn obstacle(node: &Node) -> Option<&'static str> {
    match (node.op.structure(), node.op.nested()) {
        (Structure::Effect, _) => Some("it has an effect"),
        (Structure::Unavailable, _) => Some("it cannot be run"),
        (_, Some(op)) => {
            let is_mixed = |body: &Graph| body.nodes().any(|inner| obstacle(inner).is_some());
            // A native branch would copy what it updates.
            let updates = |body: &Graph| op.form == Form::Cond && overwriting(body, &|_| true).contains(&true);
            (op.is_native() || op.bodies.iter().any(|body| is_mixed(body) || updates(body)))
                .then_some("XLA runs a part of it")
        }
        (structure, _) if structure.is_for_nests() && !emit::is_available() => {
            Some("there is no emitter for this system")
        }
        _ => None,
    }
}

/// For each node, whether it is an update that XLA makes in place. There are none if one native node can be the whole
/// program and make them all, which saves a decoder two crossings for each layer.
fn updates_for_xla(graph: &Graph, overwriter: &dyn Fn(usize) -> Overwriter) -> Vec<bool> {
    let is_update = overwriting(graph, &|input| overwriter(input) != Overwriter::Nobody);
    let nodes =
        |updates: bool| graph.nodes().zip(&is_update).filter(move |&(_, &is)| is == updates).map(|(node, _)| node);
    let goes_straight_through = |update: &Node| {
        let input = graph.inputs().iter().position(|&input| input == update.args[0]);
        update.op.nested().is_none()
            && input.is_some_and(|input| overwriter(input) == Overwriter::Either)
            && graph.outputs().contains(&update.result())
    };
    let other_work = || nodes(false).map(|node| work_of(graph, node)).fold(0, usize::saturating_add);
    let is_all_native = nodes(true).all(goes_straight_through) && can_run_all(graph) && other_work() >= CROSSING;
    if is_all_native { vec![false; is_update.len()] } else { is_update }
}

/// For each node, whether it changes a small part of a large input that is `donated`.
fn overwriting(graph: &Graph, donated: &dyn Fn(usize) -> bool) -> Vec<bool> {
    let mut is_donated = vec![false; graph.value_count()];
    for (position, &input) in graph.inputs().iter().enumerate() {
        is_donated[input.index()] = donated(position) && graph.ty(input).len() > WORTH_COPYING;
    }
    let overwrites = |node: &Node| {
        let pairs = node.args.iter().zip(node.results()).enumerate();
        let mut passes_on = false;
        for (position, (arg, result)) in pairs {
            is_donated[result.index()] = is_donated[arg.index()] && continues(node, position);
            passes_on |= is_donated[result.index()];
        }
        passes_on && is_worth_not_copying(graph, node)
    };
    graph.nodes().map(overwrites).collect()
}

fn is_worth_not_copying(graph: &Graph, node: &Node) -> bool {
    match node.op.nested() {
        Some(op) => op.bodies.iter().any(|body| body.nodes().any(|inner| is_worth_not_copying(body, inner))),
        None if matches!(node.op.structure(), Structure::Update) => {
            let whole = graph.ty(node.args[0]).len();
            whole > WORTH_COPYING && node.args[1..].iter().all(|&arg| graph.ty(arg).len() < whole / SMALL_PART)
        }
        None => false,
    }
}

fn work(graph: &Graph) -> usize {
    graph.nodes().map(|node| work_of(graph, node)).fold(0, usize::saturating_add)
}

/// In elements, or multiply-adds.
fn work_of(graph: &Graph, node: &Node) -> usize {
    match (node.op.structure(), node.op.nested()) {
        (_, Some(op)) => {
            op.bodies.iter().map(work).fold(0, usize::saturating_add).saturating_mul(cost::repeats(op.form))
        }
        (Structure::Constant | Structure::Positions(_) | Structure::Fence, _) => 0,
        (Structure::View(_) | Structure::Lookup(_) | Structure::Window(_), _) => graph.ty(node.result()).len(),
        (Structure::Contraction, _) => cost::multiply_adds(graph, node),
        _ => cost::largest_value(graph, node),
    }
}
