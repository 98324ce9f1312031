//! Taking the checks out of a graph, before any other pass sees it.
//!
//! A check that cannot fail is dropped. One that needs little but the inputs is made before the program starts, when
//! nothing has been overwritten. The rest become ordinary ops, which give the first failure as one more output.

mod early;
mod proof;
mod ranges;
mod status;

use super::simplify;
use crate::base::Result;
use crate::ir::{Graph, Node};
use crate::ops::{Check, Class};
pub(crate) use early::EarlyChecks;
pub(crate) use status::{Numbered, failure};

pub(crate) struct Separated {
    /// Has no checks. If there are `late` ones, its last output is the status that [`failure`] reads.
    pub graph: Graph,
    pub early: EarlyChecks,
    pub late: Numbered,
}

/// A check is made early if that reads and writes at most `early_bytes`, besides its one pass over what it checks.
pub(crate) fn separate(graph: &Graph, early_bytes: Option<usize>) -> Result<Separated> {
    if !graph.has_checks() {
        return Ok(Separated { graph: graph.clone(), early: EarlyChecks::default(), late: Vec::new() });
    }
    let graph = proof::without_proven(&simplify::inline(graph)?)?;
    // What is printed before a check fails is often why it was printed.
    let before_effects = graph.nodes().take_while(|node| node.op.class() != Class::Effect);
    let is_cheap =
        |node: &Node| early::bytes_behind(&graph, node).zip(early_bytes).is_some_and(|(bytes, most)| bytes <= most);
    let is_early = |node: &&Node| node.op.downcast::<Check>().is_some() && is_cheap(node);
    let early: Vec<&Node> = before_effects.filter(is_early).collect();
    let moved = graph.marks(&Vec::from_iter(early.iter().map(|node| node.result())));
    let is_moved = |node: &Node| node.results().any(|result| moved[result.index()]);
    let without_early = || graph.rewrite(|_, node, args| Ok(is_moved(node).then(|| args.to_vec())));
    let rest = if early.is_empty() { graph.clone() } else { without_early()? };
    let (rest, late) = if rest.has_checks() { status::tracked(&rest)? } else { (rest, Vec::new()) };
    Ok(Separated { graph: rest, early: EarlyChecks::of(&graph, &early), late })
}

/// `graph` as a program that has no way to fail runs it.
pub(crate) fn without_checks(graph: &Graph) -> Result<Graph> {
    if !graph.has_checks() {
        return Ok(graph.clone());
    }
    let graph = simplify::inline(graph)?.map_bodies(without_checks)?;
    graph.rewrite(|_, node, args| Ok(node.op.downcast::<Check>().map(|_| args.to_vec())))
}
