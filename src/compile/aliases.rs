//! Which output takes the memory of which donated input.

use indexmap::IndexSet;

use crate::base::{Result, TensorType};
use crate::ir::{Form, Graph, Stage, refs};
use crate::ops::Id;

/// How many values back from an output to look for the input that it updates.
const REACH: usize = 32;

/// From this many bytes on, a result goes into recycled memory. What XLA allocates returns to the system when it is freed,
/// and faulting it in again can cost more than the program.
const SPARE_FROM: usize = 64 << 10;

/// Whether callers give an argument's memory up. When an aliased input cannot be donated after all, it is copied first.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Donation {
    Never,
    /// It is passed by value, but the first caller kept a clone.
    Possible,
    Likely,
    /// It is passed as `&mut`: likely to be given up, but it must be as it was if the call fails.
    UnlessFailed,
}

/// For each input, the output that may overwrite it; and the graph with its native nodes told so.
pub(super) fn choose(graph: &Graph, donations: &[Donation]) -> Result<(Graph, Vec<Option<usize>>)> {
    let mut free = vec![None; graph.value_count()];
    for (position, input) in
        graph.inputs().iter().enumerate().filter(|&(position, _)| donations[position] != Donation::Never)
    {
        free[input.index()] = Some(position);
    }
    let mut aliases = vec![None; donations.len()];
    let mut unmatched = Vec::new();
    let mut in_place = vec![None; graph.value_count()];
    // An output that is an update of one input is made in place only in that input's memory.
    for (position, &output) in graph.outputs().iter().enumerate() {
        let native = graph.producer(output).filter(|node| node.op.nested().is_some_and(|op| op.is_native()));
        let suits = |input: &Id| {
            free[input.index()].is_some_and(|at| {
                native.is_none_or(|node| donations[at] != Donation::Possible && node.args.contains(input))
            })
        };
        match updated(graph, output).into_iter().find(suits) {
            Some(input) => {
                free[input.index()].take().into_iter().for_each(|input| aliases[input] = Some(position));
                in_place[output.index()] = native.map(|_| input);
            }
            None => unmatched.extend(native.is_none().then_some(position)),
        }
    }
    for position in unmatched {
        let fits =
            |input: &&Id| free[input.index()].is_some() && graph.ty(**input) == graph.ty(graph.outputs()[position]);
        if let Some(input) = graph.inputs().iter().find(fits).and_then(|input| free[input.index()].take()) {
            aliases[input] = Some(position);
        }
    }
    Ok((mark_native(graph, &in_place)?, aliases))
}

/// The positions of the inputs that have `aliases` and are as large as a spare.
pub(super) fn large_overwritten(graph: &Graph, aliases: &[Option<usize>]) -> Vec<usize> {
    let is_large = |input: usize| graph.ty(graph.inputs()[input]).bytes() >= SPARE_FROM;
    (0..aliases.len()).filter(|&input| aliases[input].is_some() && is_large(input)).collect()
}

/// Gives each large output that overwrites no input a spare input of its own, after the others. Returns their types.
pub(super) fn add_spares(graph: &Graph, aliases: &mut Vec<Option<usize>>) -> Vec<TensorType> {
    let wants_spare =
        |(output, ty): &(usize, TensorType)| ty.bytes() >= SPARE_FROM && !aliases.contains(&Some(*output));
    let (outputs, types): (Vec<usize>, _) = graph.output_types().into_iter().enumerate().filter(wants_spare).unzip();
    aliases.extend(outputs.into_iter().map(Some));
    types
}

/// The inputs that `output` is computed from through values of its own type, nearest first.
fn updated(graph: &Graph, output: Id) -> Vec<Id> {
    let mut seen = IndexSet::from([output]);
    for next in 0..REACH {
        let Some(&value) = seen.get_index(next) else { break };
        let Some(node) = graph.producer(value) else { continue };
        match node.op.nested().filter(|op| op.is_native()).map(|op| op.body()) {
            Some(body) => {
                let inner = updated(body, body.outputs()[value.index() - node.result().index()]);
                seen.extend(
                    inner
                        .iter()
                        .filter_map(|input| Some(node.args[body.inputs().iter().position(|other| other == input)?])),
                );
            }
            None => seen.extend(node.args.iter().filter(|&&arg| graph.ty(arg) == graph.ty(output))),
        }
    }
    seen.into_iter().filter(|&value| graph.source(value).is_none()).collect()
}

/// Puts first each native node's results that go `in_place` of an operand, and those operands.
fn mark_native(graph: &Graph, in_place: &[Option<Id>]) -> Result<Graph> {
    if in_place.iter().all(Option::is_none) {
        return Ok(graph.clone());
    }
    graph.rewrite(|builder, node, args| {
        let pair = |(index, result): (usize, Id)| {
            Some((node.args.iter().position(|&arg| Some(arg) == in_place[result.index()])?, index))
        };
        let (operands, results): (IndexSet<usize>, IndexSet<usize>) =
            node.results().enumerate().filter_map(pair).unzip();
        let Some(body) = node.op.nested().map(|op| op.body()).filter(|_| !results.is_empty()) else { return Ok(None) };
        let form = Form::Native { in_place: results.len() };
        let all = |first: IndexSet<usize>, count: usize| first.into_iter().chain(0..count).collect::<IndexSet<usize>>();
        let operands = all(operands, args.len());
        let results = all(results, body.outputs().len());
        let pick = |values: &[Id], order: &IndexSet<usize>| Vec::from_iter(order.iter().map(|&index| values[index]));
        let body = body.extract(&pick(body.inputs(), &operands), &pick(body.outputs(), &results));
        let made = builder.nested(&form.with([body]), &refs(&pick(args, &operands)), node.at)?;
        Ok(Some((0..made.len()).filter_map(|index| Some(made[results.get_index_of(&index)?])).collect()))
    })
}
