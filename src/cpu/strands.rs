//! Splitting a scan whose steps are too small to share among threads, as those of a recurrent network on a small batch
//! or of a `vmap` are. If the rows of its carries never meet, each run of rows is a strand: a scan of its own. The strands
//! are the steps of an outer scan that carries nothing, and so go to any threads.

use super::cost;
use crate::base::{DType, Location, Result, TensorType, shape};
use crate::ir::{Builder, Form, Graph, Node, Op, Scan, Scope, Stage, refs};
use crate::ops::{DynamicSlice, Id, Slice, Structure, Val, Vals, View};

const MOST_STRANDS: usize = 64;
/// The least cycles of a strand's step, beside which starting its nests and kernels costs little.
const STEP_CYCLES: f64 = 1_000.0;
/// The least cycles of a scan that repay joining its strands' results.
const SCAN_CYCLES: f64 = 100_000.0;
/// A product of fewer rows is bound by loading its other factor.
const PRODUCT_ROWS: usize = 4;
/// How much more the strands may compute together, since each computes what does not depend on the rows.
const MOST_WORK: f64 = 1.25;
/// The most elements of a result of a step that every strand gives alike.
const REPEATED_RESULT: usize = 64;

/// The count of strands depends only on the graph, since kernels may round differently on fewer rows.
pub(super) fn split(graph: &Graph) -> Result<Graph> {
    if graph.nodes().all(|node| node.op.nested().is_none()) {
        return Ok(graph.clone());
    }
    graph.map_bodies(split)?.rewrite(|builder, node, args| {
        let Some((Form::Scan(scan), body)) = node.op.nested().map(|op| (op.form, op.body())) else { return Ok(None) };
        Strands::of(scan, body, node.at)?.map(|strands| strands.run(builder, args, node.at)).transpose()
    })
}

struct Strands {
    scan: Scan,
    count: usize,
    /// A strand's step. It takes the strand's number last.
    step: Graph,
    /// For each of that step's outputs, whether it is a run of rows. Any other is the same in every strand.
    is_part: Vec<bool>,
}

impl Strands {
    fn of(scan: Scan, body: &Graph, at: Location) -> Result<Option<Self>> {
        let types = body.input_types();
        let largest_carry = types[..scan.carries].iter().max_by_key(|ty| ty.len());
        let Some(&rows) = largest_carry.and_then(|ty| ty.shape.first()) else { return Ok(None) };
        let Some(cycles) = cost::on_one_thread(body).filter(|cycles| cycles * scan.length as f64 >= SCAN_CYCLES) else {
            return Ok(None);
        };
        let has_product = body.nodes().any(|node| matches!(node.op.structure(), Structure::Contraction));
        let most = ((cycles / STEP_CYCLES) as usize).min(rows / if has_product { PRODUCT_ROWS } else { 1 });
        let counts = (2..=most.min(MOST_STRANDS)).filter(|&count| rows.is_multiple_of(count));
        // An even count suits two threads.
        let Some(count) = counts.max_by_key(|&count| (count % 2 == 0, count)) else { return Ok(None) };

        let mut is_part = vec![false; body.value_count()];
        for &input in &body.inputs()[..scan.constants()] {
            is_part[input.index()] = body.ty(input).shape.first() == Some(&rows);
        }
        for node in body.nodes() {
            if node.args.iter().any(|arg| is_part[arg.index()]) {
                if parted_operands(body, node, &is_part, count).is_none() {
                    return Ok(None);
                }
                node.results().for_each(|result| is_part[result.index()] = true);
            }
        }
        let mut gives_part = Vec::from_iter(body.outputs().iter().map(|output| is_part[output.index()]));
        for (gives_part, carry) in gives_part.iter_mut().zip(&body.inputs()[..scan.carries]) {
            if std::mem::replace(gives_part, is_part[carry.index()]) && !is_part[carry.index()] {
                return Ok(None);
            }
        }
        // The strands' results are stacked twice: by step, and by strand.
        let stacks_well = |(&output, &is_part): (&Id, &bool)| {
            body.ty(output).rank() + 2 <= shape::MAX_RANK && (is_part || body.ty(output).len() <= REPEATED_RESULT)
        };
        if !body.outputs().iter().zip(&gives_part).all(stacks_well) {
            return Ok(None);
        }
        let step = step(scan, body, &is_part, &gives_part, count, at)?;
        let repeats_little = cost::on_one_thread(&step).is_some_and(|own| own * count as f64 <= MOST_WORK * cycles);
        Ok(repeats_little.then_some(Self { scan, count, step, is_part: gives_part }))
    }

    /// The results of the whole scan on `args`.
    fn run(&self, builder: &Builder, args: &[Id], at: Location) -> Result<Vec<Id>> {
        let Self { scan, count, .. } = *self;
        let types = [number_type()].into_iter().chain(args.iter().map(|arg| builder.ty(arg)));
        let strand = Graph::build(types, |builder, inputs| {
            let mut args = [&inputs[1..], &inputs[..1]].concat();
            for carry in (0..scan.carries).filter(|&carry| self.is_part[carry]) {
                args[carry] = builder.compute(&[&args[carry], &inputs[0]], at, |_, x| part(x[0], x[1], count));
            }
            Ok(builder.nested(&Form::Scan(scan).with([self.step.clone()]), &refs(&args), at)?.into_vec())
        })?;
        let numbers = builder.compute(&[], at, |to, _| Val::iota(to, number_type().dtype, &[count], 0));
        let all = Form::Scan(Scan { carries: 0, sequences: 1, length: count, reverse: false }).with([strand]);
        let stacks = builder.nested(&all, &refs(&[&[numbers], args].concat()), at)?;
        let joined = |(position, stack): (usize, &Id)| {
            builder.compute(&[stack], at, |_, x| {
                let of_one = &x[0].shape()[1..];
                let rows = usize::from(position >= scan.carries);
                match self.is_part[position] {
                    true => x[0].move_axis(0, rows).reshape(&shape::resized(of_one, rows, count * of_one[rows])),
                    false => x[0].narrow(0, 0, 1).reshape(of_one),
                }
            })
        };
        Ok(stacks.iter().enumerate().map(joined).collect())
    }
}

fn number_type() -> TensorType {
    TensorType::new(DType::I64, &[])
}

/// The rows of the strand of this `number`, of `count`.
fn part<'e>(whole: Val<'e>, number: Val<'e>, count: usize) -> Val<'e> {
    let len = whole.shape()[0] / count;
    whole.apply(&DynamicSlice { axis: 0, len }, &[number * len as f64])
}

/// For a node that reads a part, which operands it takes parts of, to give a part of its results. `None` if rows meet in it.
fn parted_operands(graph: &Graph, node: &Node, is_part: &[bool], count: usize) -> Option<Vec<bool>> {
    let from = &graph.ty(node.args[0]).shape;
    let to = &graph.ty(node.results().next()?).shape;
    let keeps_rows = from.first() == to.first();
    let (is_apart, parted) = match node.op.structure() {
        Structure::Map => (true, 0..node.args.len()),
        Structure::Rows(_) => (from.len() > 1, 0..node.args.len()),
        Structure::Joined(axis) => (axis > 0, 0..node.args.len()),
        Structure::Contraction => (true, 0..if from.len() > 2 { 2 } else { 1 }),
        Structure::Fold(_, axes) | Structure::Reversed(axes) => (!axes.contains(&0), 0..1),
        Structure::Bordered(_) | Structure::View(View::Stepped { .. }) => (keeps_rows, 0..1),
        Structure::Window(axis) => (axis > 0, 0..1),
        Structure::Lookup(batch) => (graph.ty(node.args[1]).rank() > 1, usize::from(batch == 0)..2),
        Structure::View(View::Reshaped) => (to.first().is_some_and(|rows| rows.is_multiple_of(count)), 0..1),
        Structure::View(View::Repeated(axes) | View::Permuted(axes)) => (keeps_rows && axes[0] == 0, 0..1),
        _ => return None,
    };
    let parted = Vec::from_iter((0..node.args.len()).map(|position| parted.contains(&position)));
    let has_the_rest_whole = node.args.iter().zip(&parted).all(|(arg, &parted)| parted || !is_part[arg.index()]);
    (is_apart && has_the_rest_whole).then_some(parted)
}

/// `body` on a strand's rows. Its sequences stay whole, and it `gives_part` of some outputs.
fn step(scan: Scan, body: &Graph, is_part: &[bool], gives_part: &[bool], count: usize, at: Location) -> Result<Graph> {
    let cut = |ty: &TensorType| ty.with_shape(&shape::resized(&ty.shape, 0, ty.shape[0] / count));
    let mut types = body.input_types();
    (0..scan.carries).filter(|&carry| gives_part[carry]).for_each(|carry| types[carry] = cut(&types[carry]));
    let step = Graph::build(types.into_iter().chain([number_type()]), |builder, inputs| {
        let scope = Scope::new(builder, at);
        let number = scope.val(inputs[inputs.len() - 1]);
        let mut copies = vec![number; body.value_count()];
        for (position, (input, &copy)) in body.inputs().iter().zip(inputs).enumerate() {
            let is_cut_here = position >= scan.carries && is_part[input.index()];
            copies[input.index()] = if is_cut_here { part(scope.val(copy), number, count) } else { scope.val(copy) };
        }
        let copy = |copies: &[_], value: Id, wants_part: bool| {
            let repeated =
                body.producer(value).filter(|node| matches!(node.op.structure(), Structure::View(View::Repeated([]))));
            match repeated {
                _ if !wants_part || is_part[value.index()] => copies[value.index()],
                // A scalar stays one, which nests know more of than of what they load.
                Some(node) => Val::broadcast(copies[node.args[0].index()], &cut(body.ty(value)).shape, &[]),
                None => part(copies[value.index()], number, count),
            }
        };
        for node in body.nodes() {
            let is_cut = node.results().any(|result| is_part[result.index()]);
            let parted = is_cut.then(|| parted_operands(body, node, is_part, count).expect("it was checked"));
            let wants_part = |position: usize| parted.as_ref().is_some_and(|parted| parted[position]);
            let args: Vals =
                node.args.iter().enumerate().map(|(position, &arg)| copy(&copies, arg, wants_part(position))).collect();
            let results = match &node.op {
                Op::Primitive(_)
                    if is_cut && let Some(view) = cut_view(node, args[0], &cut(body.ty(node.result())).shape) =>
                {
                    [view][..].into()
                }
                op => {
                    let args = args.iter().map(|&arg| scope.get(arg)).collect();
                    Vals::from_iter(
                        builder.push(op.clone(), args, node.at)?.into_iter().map(|result| scope.val(result)),
                    )
                }
            };
            node.results().zip(results).for_each(|(result, copy)| copies[result.index()] = copy);
        }
        let outputs = body.outputs().iter().zip(gives_part);
        Ok(outputs.map(|(&output, &wants_part)| scope.get(copy(&copies, output, wants_part))).collect())
    })?;
    Ok(step.pruned())
}

/// `node` on a `part`, if it is a view that states the count of its rows. Its result has `shape`.
fn cut_view<'e>(node: &Node, part: Val<'e>, shape: &[usize]) -> Option<Val<'e>> {
    match node.op.structure() {
        Structure::View(View::Reshaped) => Some(part.reshape(shape)),
        Structure::View(View::Repeated(axes)) => Some(part.broadcast(shape, axes)),
        _ => {
            let slice: &Slice = node.op.downcast()?;
            Some(part.apply(&Slice { limits: shape::resized(&slice.limits, 0, shape[0]), ..slice.clone() }, &[]))
        }
    }
}
