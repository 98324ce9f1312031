//! Which output takes the memory of which donated input.

use crate::ir::{Form, Graph};
use crate::ops::Id;

/// How far back from an output to look for the input that it updates.
const REACH: usize = 16;

/// For each input, the output that may overwrite it.
pub(super) fn choose(graph: &Graph, spare: &[bool]) -> Vec<Option<usize>> {
    let mut free = vec![None; graph.value_count()];
    graph
        .inputs()
        .iter()
        .enumerate()
        .filter(|&(position, _)| spare[position])
        .for_each(|(position, input)| free[input.index()] = Some(position));
    let (mut aliases, mut unmatched) = (vec![None; spare.len()], Vec::new());
    // An output that is an update of one input is made in place only in that input's memory.
    // XLA would copy the input before letting a native kernel write over it.
    let is_native =
        |output: Id| graph.producer(output).and_then(|node| node.op.nested()).is_some_and(|op| op.form == Form::Native);
    for (position, &output) in graph.outputs().iter().enumerate().filter(|&(_, &output)| !is_native(output)) {
        match updated(graph, output, &free).and_then(|input| free[input.index()].take()) {
            Some(input) => aliases[input] = Some(position),
            None => unmatched.push(position),
        }
    }
    for position in unmatched {
        let fits =
            |input: &&Id| free[input.index()].is_some() && graph.ty(**input) == graph.ty(graph.outputs()[position]);
        if let Some(input) = graph.inputs().iter().find(fits).and_then(|input| free[input.index()].take()) {
            aliases[input] = Some(position);
        }
    }
    aliases
}

/// The nearest free input that `output` is computed from through values of its own type.
fn updated(graph: &Graph, output: Id, free: &[Option<usize>]) -> Option<Id> {
    let mut seen = vec![output];
    for next in 0..REACH {
        let value = *seen.get(next)?;
        if free[value.index()].is_some() {
            return Some(value);
        }
        seen.extend(
            graph.producer(value).iter().flat_map(|node| &node.args).filter(|&&arg| graph.ty(arg) == graph.ty(output)),
        );
    }
    None
}
