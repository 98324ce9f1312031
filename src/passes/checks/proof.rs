//! Dropping the checks that cannot fail.

use smallvec::SmallVec;

use super::ranges::{self, Range};
use crate::base::Result;
use crate::ir::{Form, Graph, Nested, Node, Op, Stage};
use crate::ops::{Broadcast, Check, Convert, Id, Ids, Reshape, Reverse, Transpose};

/// `graph`, whose only subgraphs are branches and loops, with just the checks that may fail. Nothing uses their results.
pub(super) fn without_proven(graph: &Graph) -> Result<Graph> {
    given(graph, &vec![None; graph.inputs().len()])
}

/// The same, where something may be known of the inputs.
fn given(graph: &Graph, inputs: &[Option<Range>]) -> Result<Graph> {
    let mut known = Vec::from_iter((0..graph.value_count() as u32).map(|value| Range::of(graph.ty(Id(value)).dtype)));
    for (input, range) in graph.inputs().iter().zip(inputs) {
        known[input.index()] = range.unwrap_or(known[input.index()]);
    }
    let proven = Graph::build(graph.input_types(), |builder, inputs| {
        let mut copies = vec![Id(0); graph.value_count()];
        graph.inputs().iter().zip(inputs).for_each(|(input, &copy)| copies[input.index()] = copy);
        for node in graph.nodes() {
            let args: Ids = node.args.iter().map(|arg| copies[arg.index()]).collect();
            let arg_ranges: SmallVec<[Range; 4]> = node.args.iter().map(|arg| known[arg.index()]).collect();
            if let Some(check) = node.op.downcast::<Check>() {
                let operand = node.args[0];
                let allowed = Range::from(&check.allowed);
                let source = with_same_elements(graph, operand);
                let range = known[operand.index()].meet(known[source.index()]);
                if graph.ty(operand).len() > 0 && !allowed.holds(range) {
                    builder.primitive(check, &[&copies[source.index()]], node.at)?;
                }
                // Whatever follows a failure is thrown away, so later checks may take this one as passed.
                if graph.ty(operand).len() > 0 {
                    [source, operand, node.result()]
                        .iter()
                        .for_each(|value| known[value.index()] = range.meet(allowed));
                }
                copies[node.result().index()] = args[0];
                continue;
            }
            let op = match node.op.nested().filter(|_| node.op.has_checks()) {
                Some(op) => within(op, &arg_ranges)?,
                None => node.op.clone(),
            };
            node.results().zip(builder.push(op, args, node.at)?).for_each(|(value, copy)| copies[value.index()] = copy);
            if let Some(range) = ranges::of_result(graph, node, &arg_ranges) {
                known[node.result().index()] = range;
            }
        }
        Ok(graph.outputs().iter().map(|output| copies[output.index()]).collect())
    })?;
    Ok(proven.pruned())
}

/// What is known of a branch's or a loop's operands holds inside it, but for the carries.
fn within(op: &Nested, args: &[Range]) -> Result<Op> {
    let (args, carries) = match op.form {
        Form::While { carries } => (args, carries),
        Form::Scan(scan) => (args, scan.carries),
        _ => (&args[1..], 0),
    };
    let inputs =
        Vec::from_iter(args.iter().enumerate().map(|(position, &range)| (position >= carries).then_some(range)));
    Ok(op.form.with(op.bodies.iter().map(|body| given(body, &inputs)).collect::<Result<Vec<_>>>()?).share())
}

/// The earliest value that has the elements of `value`, in any order and any number of times.
fn with_same_elements(graph: &Graph, mut value: Id) -> Id {
    let keeps_elements = |node: &&Node| {
        let op = &node.op;
        let is_exact = |Convert(to): &Convert| {
            let from = graph.ty(node.args[0]).dtype;
            from.is_integer() && Range::of(*to).holds(Range::of(from))
        };
        let moves = op.downcast::<Reshape>().is_some() || op.downcast::<Transpose>().is_some();
        moves
            || op.downcast::<Reverse>().is_some()
            || op.downcast::<Broadcast>().is_some()
            || op.downcast().is_some_and(is_exact)
    };
    while let Some(node) = graph.producer(value).filter(keeps_elements) {
        value = node.args[0];
    }
    value
}
