//! Taking the checks out of a graph, before any other pass sees it.
//!
//! A check that cannot fail is dropped. One that needs little but the inputs is made before the program starts, when
//! nothing has been overwritten. The rest become ordinary ops, which give the first failure as one more output.

mod proof;
mod ranges;
mod status;

use rustc_hash::FxHashSet;

use super::simplify;
use crate::base::{Placement, Result};
use crate::ir::{Graph, Node};
use crate::ops::{Check, Class, DynamicSlice, Gather, Id};
pub(crate) use status::{Numbered, failure};

/// The most ops that are run ahead of a program for one check. The program repeats those that it needs.
const EARLY_OPS: usize = 32;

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

/// A check is made early if that reads and writes at most `early_bytes`, besides its one pass over what it checks.
pub(crate) fn separate(graph: &Graph, early_bytes: Option<usize>) -> Result<Separated> {
    if !graph.has_checks() {
        return Ok(Separated { graph: graph.clone(), early: None, late: Vec::new() });
    }
    let graph = proof::without_proven(&simplify::inline(graph)?)?;
    // What is printed before a check fails is often why it was printed.
    let before_effects = graph.nodes().take_while(|node| node.op.class() != Class::Effect);
    let is_cheap = |node: &Node| bytes_behind(&graph, node).zip(early_bytes).is_some_and(|(bytes, most)| bytes <= most);
    let is_early = |node: &&Node| node.op.downcast::<Check>().is_some() && is_cheap(node);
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

/// The bytes that are read and written to give `check` its operand on the host, if a few light ops do that.
fn bytes_behind(graph: &Graph, check: &Node) -> Option<usize> {
    let mut unvisited = check.args.to_vec();
    let mut seen = FxHashSet::default();
    let mut ops = 0;
    let mut bytes = 0usize;
    while let Some(value) = unvisited.pop() {
        if !seen.insert(value) {
            continue;
        }
        let ty = graph.ty(value);
        let Some(node) = graph.producer(value) else {
            bytes = bytes.saturating_add(if ty.placement == Placement::Host { 0 } else { ty.bytes() });
            continue;
        };
        let picks = node.op.downcast::<Gather>().is_some() || node.op.downcast::<DynamicSlice>().is_some();
        let read = node.args.iter().skip(picks.into()).map(|&arg| graph.ty(arg).bytes());
        match node.op.class() {
            Class::View => {}
            Class::Source => bytes = bytes.saturating_add(ty.bytes()),
            Class::Effect => return None,
            Class::Opaque if node.op.nested().is_some() || ty.dtype.is_float() => return None,
            Class::Elementwise | Class::Reduction | Class::Opaque => {
                bytes = read.fold(bytes.saturating_add(ty.bytes()), usize::saturating_add);
                ops += 1;
            }
        }
        if ops > EARLY_OPS {
            return None;
        }
        unvisited.extend(&node.args);
    }
    Some(bytes)
}
