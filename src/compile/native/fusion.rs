//! Turning a `Fusion` node into a program for the row engine.

use smallvec::SmallVec;

use super::planner::Planner;
use super::{Kernel, Operand};
use crate::base::{Array, DType, Dims, Result, shape};
use crate::ir::{Graph, Node, Op};
use crate::kernels::{Arithmetic, Extent, RowBuilder, RowValue, convert_kernel};
use crate::ops::{Binary, Class, Id, Iota, Normalize, NormalizeTangent, Reduce, Reshape, Softmax, Unary};
use crate::passes::Folding;

/// From this many elements on, a transposed operand is copied before it is read.
const TRANSPOSE_FIRST: usize = 1 << 10;

/// From this many elements on, an iota is computed tile by tile instead of being stored.
const LONG_IOTA: usize = 1 << 14;

/// A value of the fusion's body.
#[derive(Clone)]
enum Value {
    Stored(Operand),
    Computed(RowValue),
    /// A sum, which goes straight to an output.
    Summed,
}

impl Planner {
    pub fn fusion(&mut self, body: &Graph, args: Vec<Operand>) -> Result<Vec<Operand>> {
        let mut values = vec![None; body.value_count()];
        let overwriting = std::mem::take(&mut self.overwriting);
        let mut last = Vec::new();
        body.inputs().iter().zip(args).for_each(|(input, arg)| values[input.index()] = Some(Value::Stored(arg)));
        // Views of inputs and constants come first, since they decide the columns if nothing else does.
        let len = space_len(body);
        for (position, node) in body.nodes().enumerate() {
            if !matches!(node.op.class(), Class::Source | Class::View) || counts_elements(body, position, len) {
                continue;
            }
            if let Some(args) = node.args.iter().map(|arg| stored(&values, *arg).cloned()).collect() {
                values[node.result().index()] = self.node(body, node, args)?.pop().map(Value::Stored);
            }
        }
        let [rows, columns] = space(body, &values, len);
        // Taken now, since an op before the product may load a factor too, and then it is no longer a stored value.
        let product = body.nodes().filter(|node| matches!(Folding::of(body, node), Some(Folding::Product(_))));
        let factors: Vec<Operand> =
            product.flat_map(|node| &node.args).filter_map(|&arg| stored(&values, arg).cloned()).collect();
        let mut writer = Writer {
            planner: self,
            body,
            values,
            rows,
            columns,
            builder: RowBuilder::new(rows, columns),
            inputs: Vec::new(),
        };
        for node in body.nodes() {
            match Folding::of(body, node) {
                Some(Folding::Product(_)) => {
                    writer.values[node.result().index()] = Some(Value::Computed(writer.builder.product()));
                }
                Some(folding) => writer.node(node, folding),
                None if node.op.downcast::<Iota>().is_some() && writer.values[node.result().index()].is_none() => {
                    let positions = writer.builder.positions();
                    let dtype = body.ty(node.result()).dtype;
                    let iota = writer.builder.map(convert_kernel(DType::I64, dtype), &[positions], dtype);
                    writer.values[node.result().index()] = Some(Value::Computed(iota));
                }
                // A view of a computed value changes neither its order nor its row.
                None if writer.values[node.result().index()].is_none() => {
                    writer.values[node.result().index()] = writer.values[node.args[0].index()].clone();
                }
                None => {}
            }
        }
        for (position, &output) in body.outputs().iter().enumerate() {
            if let Some(Value::Computed(value)) = writer.values[output.index()] {
                let extent = writer.extent(output);
                if overwriting[position] && extent == Extent::FULL {
                    writer.builder.store_last(value, position);
                    last.push(position);
                } else {
                    writer.builder.store(value, extent, position);
                }
            }
        }
        let Writer { builder, mut inputs, .. } = writer;
        let kernel =
            if factors.is_empty() { Kernel::Rows(builder.finish()) } else { Kernel::ProductRows(builder.finish()) };
        inputs.extend(factors);
        let results = self.step(kernel, inputs, body.output_types());
        self.written_last.extend(last.into_iter().filter_map(|position| results[position].buffer));
        Ok(results)
    }
}

fn stored(values: &[Option<Value>], value: Id) -> Option<&Operand> {
    if let Some(Value::Stored(operand)) = &values[value.index()] { Some(operand) } else { None }
}

fn foldings(body: &Graph) -> impl Iterator<Item = (&Node, Folding)> {
    body.nodes().filter_map(|node| Some((node, Folding::of(body, node)?)))
}

/// The elements of the body's space.
fn space_len(body: &Graph) -> usize {
    let covered = |(node, folding): (&Node, Folding)| {
        body.ty(if let Folding::Product(_) = folding { node.result() } else { node.args[0] }).len()
    };
    foldings(body).map(covered).max().expect("a fusion has an op")
}

/// Whether a node is a long iota that is only read as the positions in a space of `len` elements.
fn counts_elements(body: &Graph, position: usize, len: usize) -> bool {
    let is_whole = |iota: &Iota| iota.shape[..] == [len] && len >= LONG_IOTA;
    body.node(position).op.downcast().is_some_and(is_whole) && is_read_in_order(body, position)
}

fn is_read_in_order(body: &Graph, position: usize) -> bool {
    body.users(position).all(|user| match Folding::of(body, body.node(user)) {
        Some(folding) => !matches!(folding, Folding::Product(_)),
        None => body.node(user).op.downcast::<Reshape>().is_some() && is_read_in_order(body, user),
    })
}

/// The rows and columns of the body's space.
fn space(body: &Graph, values: &[Option<Value>], len: usize) -> [usize; 2] {
    let operands = foldings(body).flat_map(|(node, _)| &node.args).filter_map(|&arg| stored(values, arg));
    let columns = foldings(body).find_map(|(_, folding)| folding.columns());
    let columns = columns.or_else(|| operands.map(|operand| innermost_run(&operand.layout)).min()).unwrap_or(len);
    [len / columns, columns]
}

/// The number of last elements that are evenly spaced.
fn innermost_run(layout: &Array) -> usize {
    let mut axes = layout.shape().iter().zip(layout.strides()).rev().filter(|&(&size, _)| size != 1).peekable();
    let step = axes.peek().map_or(0, |axis| *axis.1);
    let mut run = 1;
    while let Some((size, _)) = axes.next_if(|&(_, &stride)| stride == step * run) {
        run *= size;
    }
    run
}

struct Writer<'a> {
    planner: &'a mut Planner,
    body: &'a Graph,
    values: Vec<Option<Value>>,
    rows: usize,
    columns: usize,
    builder: RowBuilder,
    inputs: Vec<Operand>,
}

impl Writer<'_> {
    fn node(&mut self, node: &Node, folding: Folding) {
        let (Op::Primitive(op), result) = (&node.op, node.result()) else { unreachable!("only primitives are fused") };
        let args: SmallVec<[RowValue; 3]> = node.args.iter().map(|&arg| self.read(arg)).collect();
        let extent = self.extent(node.args[0]);
        let builder = &mut self.builder;
        let dtype = self.body.ty(result).dtype;
        let computed = match folding {
            Folding::Elementwise => match arithmetic(&node.op).filter(|_| matches!(dtype, DType::F32 | DType::F64)) {
                Some(arithmetic) => builder.arithmetic(arithmetic, &args),
                None => {
                    let dtypes = [0, args.len() - 1].map(|index| builder.dtype(args[index]));
                    builder.map(op.kernel(&dtypes).expect("an elementwise op has a kernel"), &args, dtype)
                }
            },
            Folding::PerRow(_) => builder.reduce(op.downcast::<Reduce>().expect("only it reduces rows").kind, args[0]),
            Folding::Rows(_) => match (op.downcast::<Softmax>(), op.downcast::<Normalize>()) {
                (Some(Softmax { log: true }), _) => builder.log_softmax(args[0]),
                (Some(_), _) => builder.softmax(args[0]),
                (_, Some(normalize)) => {
                    let (rows, scale) = builder.normalize(args[0], normalize.centre, normalize.epsilon());
                    self.values[result.index() + 1] = Some(Value::Computed(scale));
                    rows
                }
                _ => match op.downcast() {
                    Some(&NormalizeTangent(centre)) => builder.normalize_tangent(args[0], args[1], args[2], centre),
                    None => builder.softmax_tangent(args[0], args[1]),
                },
            },
            Folding::PerColumn(_) | Folding::Total => {
                let output = self
                    .body
                    .outputs()
                    .iter()
                    .position(|&output| output == result)
                    .expect("nothing in a fusion reads a sum");
                if folding == Folding::Total {
                    builder.store_sum(args[0], extent, output)
                } else {
                    builder.store_column_sums(args[0], output)
                }
                self.values[result.index()] = Some(Value::Summed);
                return;
            }
            Folding::Product(_) => unreachable!("the product is not a step of the program"),
        };
        self.values[result.index()] = Some(Value::Computed(computed));
    }

    fn extent(&self, value: Id) -> Extent {
        if self.body.ty(value).len() == self.rows * self.columns { Extent::FULL } else { Extent::PER_ROW }
    }

    fn read(&mut self, value: Id) -> RowValue {
        let operand = match self.values[value.index()].clone() {
            Some(Value::Computed(computed)) => return computed,
            Some(Value::Stored(operand)) => operand,
            _ => unreachable!("a value is made before it is read"),
        };
        let per_row = self.extent(value) != Extent::FULL;
        let in_rows = |layout: &Array| match per_row {
            true => Some(
                layout.broadcast(&shape::join(&[layout.shape(), &[self.columns]]), &Dims::from_iter(0..layout.rank())),
            ),
            false => split_at_columns(layout, self.columns),
        };
        let operand = if is_far_strided(&operand.layout) { self.planner.compact(operand) } else { operand };
        let (operand, layout) = match in_rows(&operand.layout) {
            Some(layout) => (operand, layout),
            None => {
                let dense = self.planner.dense(operand);
                let layout = in_rows(&dense.layout).expect("row-major memory takes any shape");
                (dense, layout)
            }
        };
        let loaded = match operand.buffer {
            Some(_) => self.builder.load(self.inputs.len(), layout.dtype(), layout.shape(), layout.strides(), 0),
            None => self.builder.array(&layout),
        };
        self.inputs.extend(operand.buffer.map(|_| operand));
        self.values[value.index()] = Some(Value::Computed(loaded));
        loaded
    }
}

fn arithmetic(op: &Op) -> Option<Arithmetic> {
    Some(match (op.downcast(), op.downcast()) {
        (Some(Binary::Add), _) => Arithmetic::Add,
        (Some(Binary::Sub), _) => Arithmetic::Sub,
        (Some(Binary::Mul), _) => Arithmetic::Mul,
        (Some(Binary::Div), _) => Arithmetic::Div,
        (_, Some(Unary::Neg)) => Arithmetic::Neg,
        (_, Some(Unary::Abs)) => Arithmetic::Abs,
        (_, Some(Unary::Sqrt)) => Arithmetic::Sqrt,
        (_, Some(Unary::Rsqrt)) => Arithmetic::Rsqrt,
        (_, Some(Unary::Relu)) => Arithmetic::Relu,
        _ => return None,
    })
}

/// `layout` with last axes that make up exactly `columns`, if strides can express that.
fn split_at_columns(layout: &Array, columns: usize) -> Option<Array> {
    let mut sizes = Dims::from_slice(layout.shape());
    let mut left = columns;
    for axis in (0..sizes.len()).rev() {
        if sizes[axis].is_multiple_of(left) {
            sizes[axis] /= left;
            sizes.insert(axis + 1, left);
            return layout.reshape(&sizes);
        }
        if !left.is_multiple_of(sizes[axis]) {
            break;
        }
        left /= sizes[axis];
    }
    layout.reshape(&[layout.len() / columns, columns])
}

/// Whether it is worth copying first: its rows are strided, and it is transposed or read many times.
fn is_far_strided(layout: &Array) -> bool {
    let strides =
        || layout.shape().iter().zip(layout.strides()).rev().filter(|&(&size, _)| size > 1).map(|(_, &stride)| stride);
    layout.len() >= TRANSPOSE_FIRST && strides().next() > Some(1) && strides().any(|stride| stride <= 1)
}
