//! Taking the checks out of a graph, before any other pass sees it.
//!
//! A check that cannot fail is dropped. One that needs little but the inputs is made before the program starts, when
//! nothing has been overwritten. The rest become ordinary ops, which give the first failure as one more output.

mod proof;
mod ranges;
mod status;

use rustc_hash::FxHashSet;

use super::simplify;
use crate::base::Result;
use crate::ir::{Graph, Node};
use crate::ops::{Check, Class, Id};
pub(crate) use status::{Numbered, failure};

/// The most ops that are run ahead of a program for one check. The program repeats those that it needs.
const EARLY_OPS: usize = 32;

/// Up to this many elements, repeating an op costs less than another output does.
const SMALL: usize = 1 << 12;

pub(crate) struct Separated {
    /// Has no checks. If there are `late` ones, its last output is the status that [`failure`] reads.
    pub graph: Graph,
    pub early: Option<EarlyChecks>,
    pub late: Numbered,
}

/// Checks to interpret before the program runs.
pub(crate) struct EarlyChecks {
    pub graph: Graph,
    /// The positions of the program's inputs that it takes.
    pub inputs: Vec<usize>,
}

/// Which checks to make early.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Early {
    /// Reading an input would wait for a device.
    None,
    WhereFaster,
    /// The program updates what its caller must keep, so a late check costs a copy of all that.
    WherePossible,
}

pub(crate) fn separate(graph: &Graph, early: Early) -> Result<Separated> {
    if !graph.has_checks() {
        return Ok(Separated { graph: graph.clone(), early: None, late: Vec::new() });
    }
    let graph = proof::without_proven(&simplify::inline(graph)?)?;
    // What is printed before a check fails is often why it was printed.
    let before_effects = graph.nodes().take_while(|node| node.op.class() != Class::Effect);
    let is_early = |node: &&Node| node.op.downcast::<Check>().is_some() && is_cheap(&graph, node, early);
    let early: Vec<Id> = before_effects.filter(is_early).map(Node::result).collect();
    let moved = graph.marks(&early);
    let is_moved = |node: &Node| node.results().any(|result| moved[result.index()]);
    let rest = graph.rewrite(|_, node, args| Ok(is_moved(node).then(|| args.to_vec())))?;
    let (rest, late) = if rest.has_checks() { status::tracked(&rest)? } else { (rest, Vec::new()) };
    Ok(Separated { graph: rest, early: (!early.is_empty()).then(|| EarlyChecks::of(&graph, &early)), late })
}

/// `graph` as a program that has no way to fail runs it.
pub(crate) fn without_checks(graph: &Graph) -> Result<Graph> {
    if !graph.has_checks() {
        return Ok(graph.clone());
    }
    let graph = simplify::inline(graph)?.map_bodies(without_checks)?;
    graph.rewrite(|_, node, args| Ok(node.op.downcast::<Check>().map(|_| args.to_vec())))
}

impl EarlyChecks {
    fn of(graph: &Graph, checks: &[Id]) -> Self {
        let needed = graph.needed(&[], checks, false);
        let (inputs, values): (Vec<usize>, Vec<Id>) =
            graph.inputs().iter().enumerate().filter(|(_, input)| needed[input.index()]).unzip();
        Self { graph: graph.extract(&values, checks), inputs }
    }
}

/// Whether little stands between the inputs and `check`.
fn is_cheap(graph: &Graph, check: &Node, early: Early) -> bool {
    let (mut unvisited, mut seen, mut ops) = (check.args.to_vec(), FxHashSet::default(), 0);
    while let Some(value) = unvisited.pop() {
        let Some(node) = graph.producer(value).filter(|_| seen.insert(value)) else { continue };
        let is_worthwhile = || {
            early == Early::WherePossible
                || node.args.iter().chain([&value]).all(|&value| graph.ty(value).len() <= SMALL)
        };
        let is_light = match node.op.class() {
            Class::Source | Class::View => true,
            Class::Elementwise | Class::Reduction => is_worthwhile(),
            Class::Opaque => node.op.nested().is_none() && !graph.ty(value).dtype.is_float() && is_worthwhile(),
            Class::Effect => false,
        };
        ops += usize::from(!matches!(node.op.class(), Class::Source | Class::View));
        if !is_light || ops > EARLY_OPS {
            return false;
        }
        unvisited.extend(&node.args);
    }
    early != Early::None
}
