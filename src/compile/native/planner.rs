//! Turning a graph into steps. Views become strides, and what depends on no input is computed here, once.

use super::{Home, Kernel, Operand, Plan, Step, memory};
use crate::base::{ALIGNMENT, Array, DType, Dims, Result, TensorType, shape};
use crate::ir::{Form, Graph, Interpreter, Nested, Node, Op, Stage, refs};
use crate::ops::{Barrier, Class, Id, Iota, MatMul, Reshape, StopGradient, Transpose};
use crate::passes::views;

/// The most bytes of a constant that a plan keeps.
const KEPT_BYTES: usize = 1 << 18;

#[derive(Default)]
pub(super) struct Planner {
    steps: Vec<Step>,
    /// Each buffer's size, and its home if that is settled.
    buffers: Vec<(usize, Option<Home>)>,
    /// For each result of the node being planned, whether it is to go where an input is.
    pub overwriting: Vec<bool>,
    /// The buffers whose step writes each element only after it has read that element of every operand.
    pub written_last: Vec<usize>,
}

impl Plan {
    /// For the body of a `Native` node, or of a loop in one.
    pub fn new(op: &Nested) -> Result<Self> {
        let (graph, in_place) = (op.body(), if let Form::Native { in_place } = op.form { in_place } else { 0 });
        let (mut planner, mut values, uses) = (Planner::default(), vec![None; graph.value_count()], graph.use_counts());
        for (position, &input) in graph.inputs().iter().enumerate() {
            values[input.index()] = Some(planner.buffer(graph.ty(input), Some(Home::Input(position))));
        }
        let overwrites = graph.marks(&graph.outputs()[..in_place]);
        let operand = |values: &[Option<Operand>], value: &Id| values[value.index()].clone().expect("made before use");
        for (position, node) in graph.nodes().enumerate() {
            if node.results().all(|result| values[result.index()].is_some()) {
                continue;
            }
            let args: Vec<Operand> = node.args.iter().map(|arg| operand(&values, arg)).collect();
            planner.overwriting = node.results().map(|result| overwrites[result.index()]).collect();
            if let Some((order, transposed)) = flattened_order(graph, position, &uses) {
                let results = planner.step(Kernel::PermutedProduct(order.0.clone()), args, graph.types(&[transposed]));
                values[transposed.index()] = results.into_iter().next();
                continue;
            }
            node.results()
                .zip(planner.node(graph, node, args)?)
                .for_each(|(result, value)| values[result.index()] = Some(value));
        }
        planner.give(graph.outputs().iter().map(|output| operand(&values, output)).collect(), in_place);
        let (homes, bytes) = memory::assign(&planner.steps, &planner.buffers);
        Ok(Self { steps: planner.steps, homes, bytes })
    }
}

/// For a product that is only transposed and then reshaped, that transpose and its result: writing the product in that
/// order saves a copy.
fn flattened_order<'g>(graph: &'g Graph, product: usize, uses: &[u32]) -> Option<(&'g Transpose, Id)> {
    let only_user =
        |position: usize| graph.users(position).next().filter(|_| uses[graph.node(position).result().index()] == 1);
    let transpose = graph.node(product).op.downcast::<MatMul>().and_then(|_| only_user(product))?;
    let order = graph
        .node(transpose)
        .op
        .downcast::<Transpose>()
        .filter(|order| order.0.last() == Some(&(order.0.len() - 1)))?;
    graph.node(only_user(transpose)?).op.downcast::<Reshape>().map(|_| (order, graph.node(transpose).result()))
}

impl Planner {
    pub fn node(&mut self, graph: &Graph, node: &Node, args: Vec<Operand>) -> Result<Vec<Operand>> {
        let mut types: Vec<TensorType> = node.results().map(|result| graph.ty(result).clone()).collect();
        if node.op.downcast::<Barrier>().is_some() || node.op.downcast::<StopGradient>().is_some() {
            return Ok(args);
        }
        if let Some(layout) = args.first().and_then(|x| views::view(graph, node, &x.layout)) {
            return Ok(vec![Operand { layout, buffer: args[0].buffer }]);
        }
        if let Some(Iota { dtype, shape, axis }) = node.op.downcast().filter(|iota: &&Iota| iota.shape.len() > 1) {
            let line =
                Op::Primitive(std::sync::Arc::new(Iota { dtype: *dtype, shape: [shape[*axis]][..].into(), axis: 0 }));
            let graph = Graph::of(line, [], node.at)?;
            let Operand { buffer, layout } = self.node(&graph, graph.node(0), args)?.swap_remove(0);
            return Ok(vec![Operand { buffer, layout: layout.broadcast(shape, &[*axis]) }]);
        }
        let is_small =
            types.iter().cloned().chain(args.iter().map(|arg| arg.layout.ty())).all(|ty| ty.bytes() <= KEPT_BYTES);
        let is_loop = node.op.nested().is_some_and(|op| op.form != Form::Fusion);
        if is_small && !is_loop && node.op.class() != Class::Effect && args.iter().all(|arg| arg.buffer.is_none()) {
            let constants: Vec<Array> = args.into_iter().map(|arg| arg.layout).collect();
            let results = Interpreter::default().apply(&node.op, &refs(&constants), node.at)?;
            return Ok(results.into_iter().map(|layout| Operand { buffer: None, layout }).collect());
        }
        Ok(match &node.op {
            Op::Primitive(op) => self.step(Kernel::Primitive(op.clone()), args, types),
            Op::Nested(op) => match op.form {
                Form::Fusion => self.fusion(op.body(), args)?,
                Form::Scan(scan) => {
                    let (body, args) = (Plan::new(op)?, args.into_iter().map(|arg| self.dense(arg)).collect());
                    let carries: usize =
                        types[..scan.carries].iter().map(|ty| ty.bytes().next_multiple_of(ALIGNMENT)).sum();
                    types.push(TensorType::new(DType::U8, &[body.bytes + carries]));
                    self.step(Kernel::Scan(scan, Box::new(body)), args, types)
                }
                form => unreachable!("a {} is never left to the kernels", form.name()),
            },
        })
    }

    pub fn step(&mut self, kernel: Kernel, args: Vec<Operand>, types: Vec<TensorType>) -> Vec<Operand> {
        let results: Vec<Operand> = types.iter().map(|ty| self.buffer(ty, None)).collect();
        self.steps.push(Step {
            kernel,
            args,
            results: results.iter().filter_map(|result| result.buffer).collect(),
            types,
        });
        results
    }

    /// `x` in row-major order.
    pub fn dense(&mut self, x: Operand) -> Operand {
        if x.layout.is_contiguous() { x } else { self.copy(x) }
    }

    /// `x` with what it repeats in row-major order.
    pub fn compact(&mut self, x: Operand) -> Operand {
        let (sizes, strides) = (x.layout.shape(), x.layout.strides());
        let axes: Dims = (0..sizes.len()).filter(|&axis| strides[axis] != 0).collect();
        let layout = x.layout.view(shape::pick(sizes, &axes), shape::pick(strides, &axes), 0);
        let dense = self.dense(Operand { buffer: x.buffer, layout });
        Operand { layout: dense.layout.broadcast(sizes, &axes), ..dense }
    }

    fn copy(&mut self, x: Operand) -> Operand {
        let ty = x.layout.ty();
        self.step(Kernel::Copy, vec![x], vec![ty]).swap_remove(0)
    }

    fn buffer(&mut self, ty: &TensorType, home: Option<Home>) -> Operand {
        self.buffers.push((ty.bytes(), home));
        Operand { buffer: Some(self.buffers.len() - 1), layout: views::dense(ty) }
    }

    /// Makes these the outputs, each without a copy if it can be. The first `in_place` lie where as many inputs do.
    fn give(&mut self, mut outputs: Vec<Operand>, in_place: usize) {
        // Whatever else reads an input must do so before it is overwritten.
        for x in &mut outputs[..in_place] {
            if x.buffer.is_some_and(|buffer| self.buffers[buffer].1.is_some()) {
                *x = self.copy(x.clone());
            }
        }
        for (position, x) in outputs.into_iter().enumerate().rev() {
            let is_whole =
                |&buffer: &usize| x.layout.is_contiguous() && self.buffers[buffer] == (x.layout.ty().bytes(), None);
            let direct = x
                .buffer
                .filter(is_whole)
                .filter(|&buffer| position >= in_place || self.may_overwrite(buffer, position));
            let buffer = direct.or_else(|| self.copy(x).buffer).expect("a copy is in a buffer");
            self.buffers[buffer].1 = Some(Home::Output(position));
        }
    }

    /// Whether `buffer` can be written where the buffer `input` is, without spoiling a read of that.
    fn may_overwrite(&self, buffer: usize, input: usize) -> bool {
        let is_read = |arg: &&Operand| arg.buffer == Some(input);
        let mut steps = self.steps.iter().skip_while(|step| !step.results.contains(&buffer));
        let writer = steps.next().expect("a buffer without a home is a result");
        let factors = if matches!(writer.kernel, Kernel::ProductRows(_)) { 2 } else { 0 };
        let (elementwise, factors) = writer.args.split_at(writer.args.len() - factors);
        let in_step = |arg: &Operand| {
            self.written_last.contains(&buffer)
                && arg.layout.is_contiguous()
                && arg.layout.ty().bytes() == self.buffers[input].0
        };
        elementwise.iter().filter(is_read).all(in_step)
            && !factors.iter().chain(steps.flat_map(|step| &step.args)).any(|arg| is_read(&arg))
    }
}
