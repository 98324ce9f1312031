//! Choosing which ops of a program for the host run on the native kernels, and gathering them into `Native` nodes.
//!
//! The choice depends only on the graph. XLA keeps programs of small tensors, where compiled code wins, and branches,
//! loops of unknown length, updates in place and whatever else the kernels do no better.

use super::Folding;
use super::regroup::{Group, regroup};
use super::views::Views;
use crate::base::{DType, Result, TensorType};
use crate::ir::{Form, Graph, Node};
use crate::ops::{Binary, Class, Concat, Conv, Convert, MatMul, Scatter, Unary, UpdateSlice};

/// Below this much work XLA runs a program on the calling thread, and is hard to beat.
const LEAST_WORK: usize = 1_000;
/// Starting a native op costs about as much as this many elements.
const OP_COST: usize = 128;
/// XLA's hand-off to its threads costs about as much as starting this many native ops. A loop's body does not pay it.
const HAND_OFF_OPS: usize = 250;
/// Up to this many elements, which side runs an op matters less than not changing sides.
const SMALL: usize = 1 << 14;

const TINY_ROW: usize = 4;

pub(super) fn run(graph: &Graph) -> Result<Graph> {
    split(graph, HAND_OFF_OPS)
}

fn split(graph: &Graph, free_ops: usize) -> Result<Graph> {
    let pays = pays(graph, free_ops);
    let graph = graph.rewrite(|builder, node, args| {
        let Some(op) = node.op.nested().filter(|op| op.form != Form::Fusion && !(pays && suits(graph, node))) else {
            return Ok(None);
        };
        let op = op.form.with(op.bodies.iter().map(|body| split(body, 0)).collect::<Result<Vec<_>>>()?);
        Ok(Some(builder.push(op.share(), args.into(), node.at)?.into_vec()))
    })?;
    if !pays {
        return Ok(graph);
    }
    // The two sides take turns, and each node goes in its side's first turn that has its operands.
    let (views, mut turn_of, mut turns) = (Views::of(&graph), vec![0; graph.nodes().len()], Vec::new());
    let mut last_effect = 0;
    for (position, node) in graph.nodes().enumerate().filter(|&(position, _)| !views.is_free(position)) {
        let sources = node.args.iter().filter_map(|&arg| graph.source(views.get(arg).root?));
        let has_effect = node.op.class() == Class::Effect;
        let earliest =
            sources.map(|source| turn_of[source]).chain(has_effect.then_some(last_effect)).max().unwrap_or(0);
        let turn = earliest + usize::from((earliest % 2 == 0) != suits(&graph, node));
        last_effect = if has_effect { turn } else { last_effect };
        turn_of[position] = turn;
        turns.resize(turns.len().max(turn + 1), Vec::new());
        turns[turn].push(position);
    }
    let group = |(turn, nodes): (usize, Vec<usize>)| Group {
        nodes,
        form: (turn % 2 == 0).then_some(Form::Native { in_place: 0 }),
    };
    regroup(
        &graph,
        &views,
        &turns.into_iter().enumerate().map(group).filter(|group| !group.nodes.is_empty()).collect::<Vec<_>>(),
    )
}

/// Whether the ops that suit the kernels are large enough to be worth starting one by one.
fn pays(graph: &Graph, free_ops: usize) -> bool {
    let (mut ops, mut work) = (0usize, 0usize);
    for node in graph.nodes().filter(|node| suits(graph, node)) {
        let (count, amount) = cost(graph, node);
        (ops, work) = (ops + count, work.saturating_add(amount));
    }
    work >= LEAST_WORK && work >= ops.saturating_sub(free_ops) * OP_COST
}

/// How many kernels a node starts, and its work in elements or multiply-adds.
fn cost(graph: &Graph, node: &Node) -> (usize, usize) {
    let len = |index: usize| graph.ty(node.args[index]).len();
    let largest = node.results().chain(node.args.iter().copied()).map(|value| graph.ty(value).len()).max().unwrap_or(0);
    if let Some(op) = node.op.nested() {
        let steps = if let Form::Scan(scan) = op.form { scan.length } else { 1 };
        let costs = op.body().nodes().map(|inner| cost(op.body(), inner));
        return costs
            .fold((0, 0), |total, (ops, work)| (total.0 + ops, total.1.saturating_add(work.saturating_mul(steps))));
    }
    match node.op.class() {
        Class::Source | Class::View => (0, 0),
        _ if node.op.downcast::<MatMul>().is_some() => {
            (1, len(0).saturating_mul(*graph.ty(node.result()).shape.last().unwrap_or(&1)))
        }
        _ => (1, largest.saturating_mul(node.op.downcast::<Conv>().map_or(1, |conv| conv.sliding.taps()))),
    }
}

/// Whether the kernels run this node at least as well as XLA.
fn suits(graph: &Graph, node: &Node) -> bool {
    if node.op.class() == Class::Effect || node.op.name() == "underivable" {
        return false;
    }
    if let Some(op) = node.op.nested() {
        let all_suit = || op.body().nodes().all(|inner| suits(op.body(), inner));
        return match op.form {
            // The product decides, if there is one.
            Form::Fusion => match op.body().nodes().find(|inner| inner.op.downcast::<MatMul>().is_some()) {
                Some(product) => suits(op.body(), product),
                None => all_suit() && !is_integer_work(op.body()),
            },
            Form::Scan(_) => all_suit() && pays(op.body(), 0),
            _ => false,
        };
    }
    // A scatter of many single elements.
    if node.op.downcast::<Scatter>().is_some()
        && graph.ty(node.args[1]).len() >= graph.ty(node.args[2]).len().max(SMALL)
    {
        return false;
    }
    let Some(x) = node.args.first().map(|&arg| graph.ty(arg)).filter(|x| x.len() > SMALL) else { return true };
    if node.op.downcast::<UpdateSlice>().is_some() || node.op.downcast::<Scatter>().is_some() {
        // XLA updates in place, unless what is updated has to be written out anyway.
        return graph.producer(node.args[0]).is_some_and(|source| source.op.class() == Class::View);
    }
    if has_tiny_rows(graph, node) {
        return false;
    }
    // XLA has vector code for these, where the kernels take an element at a time.
    let is_scalar = match node.op.downcast::<Unary>() {
        Some(Unary::ErfInv) => x.dtype == DType::F64,
        Some(Unary::Lgamma | Unary::Digamma | Unary::Erfc) => true,
        _ => x.dtype.is_integer() && matches!(node.op.downcast(), Some(Binary::Div | Binary::Rem | Binary::Pow)),
    };
    // The kernels widen and narrow 16-bit floats around each op.
    let is_widened =
        x.dtype.is_half() && node.op.class() == Class::Elementwise && node.op.downcast::<Convert>().is_none();
    !is_scalar && !is_widened
}

/// Whether a fusion is a long run of integer ops, such as random bits, which gains the most from being one compiled loop.
fn is_integer_work(body: &Graph) -> bool {
    let is_large = |ty: &TensorType| ty.dtype.is_integer() && ty.len() > 4 * SMALL;
    let count =
        body.nodes().filter(|node| node.op.downcast::<Binary>().is_some() && is_large(body.ty(node.result()))).count();
    count >= 3 && !body.nodes().any(|node| matches!(Folding::of(body, node), Some(Folding::Rows(_))))
}

/// Whether the op works on a few elements at a time. XLA compiles a loop for that size, where the kernels start one for each.
fn has_tiny_rows(graph: &Graph, node: &Node) -> bool {
    let (x, y) = (graph.ty(node.args[0]), graph.ty(node.result()));
    if node.op.downcast::<MatMul>().is_some() {
        let [m, k, n] = [x.shape[x.rank() - 2], x.shape[x.rank() - 1], y.shape[y.rank() - 1]];
        return m.min(n) == 1 && m.max(n).max(k) <= TINY_ROW;
    }
    match (node.op.downcast(), Folding::of(graph, node)) {
        (Some(Concat(axis)), _) => y.shape[*axis..].iter().product::<usize>() <= TINY_ROW,
        (_, Some(Folding::PerRow(len))) => (2..=TINY_ROW).contains(&len),
        _ => false,
    }
}
