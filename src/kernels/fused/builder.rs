//! Writing a fused program. Operands of different extents are broadcast to each other, and what no output needs is
//! dropped.

use super::instruction::{Instruction, Op, Total};
use super::source::{Origin, Source};
use super::{Arithmetic, Extent, RowProgram, Value};
use crate::base::{Array, DType};
use crate::kernels::rows::{Centre, RowFunction};
use crate::kernels::{Kernel, Reduction};

const SHORT_ROW: usize = 64;

pub(crate) struct RowBuilder {
    size: [usize; 2],
    instructions: Vec<Instruction>,
    totals: Vec<Total>,
    late_outputs: Vec<usize>,
}

impl RowBuilder {
    /// A program over a space that is not empty. Without row-wise ops, long rows are cut, so one row will do.
    pub fn new(rows: usize, columns: usize) -> Self {
        assert!(rows > 0 && columns > 0, "a fused program needs elements");
        Self { size: [rows, columns], instructions: Vec::new(), totals: Vec::new(), late_outputs: Vec::new() }
    }

    pub fn extent(&self, value: Value) -> Extent {
        self.instructions[value.0].extent
    }

    pub fn dtype(&self, value: Value) -> DType {
        self.instructions[value.0].dtype
    }

    /// A view of input number `input`, with `strides` and `offset` in elements of its `Array::bytes`. The last axes of
    /// `shape` make up the columns and the others the rows. Strides of 0 give the value a smaller extent. A transposed
    /// view is gathered an element at a time, so a large one is better copied first.
    pub fn load(&mut self, input: usize, dtype: DType, shape: &[usize], strides: &[usize], offset: usize) -> Value {
        self.read(Source::new(Origin::Input(input), self.size, shape, strides, offset), dtype)
    }

    /// An array that the program keeps, broadcast to a shape as `load` takes it. Constants and iotas are made so.
    pub fn array(&mut self, array: &Array) -> Value {
        self.read(Source::new(Origin::Kept(array.clone()), self.size, array.shape(), array.strides(), 0), array.dtype())
    }

    /// The `f32` product that `RowProgram::run_on_product` computes.
    pub fn product(&mut self) -> Value {
        self.push(Op::Product, &[], DType::F32, Extent::FULL)
    }

    /// The row-major position of each element, as `i64`.
    pub fn positions(&mut self) -> Value {
        self.push(Op::Positions, &[], DType::I64, Extent::FULL)
    }

    /// An elementwise kernel of one to three operands, whose results are of `dtype`.
    pub fn map(&mut self, kernel: Kernel, args: &[Value], dtype: DType) -> Value {
        let extent = self.joint_extent(args);
        let args: Vec<Value> = args.iter().map(|&arg| self.expand(arg, extent)).collect();
        self.push(Op::Map(kernel), &args, dtype, extent)
    }

    /// Like `map` on `f32` or `f64` operands, but broadcasts them without copies and keeps results in registers.
    pub fn arithmetic(&mut self, op: Arithmetic, args: &[Value]) -> Value {
        let dtype = self.dtype(args[0]);
        let extent = self.joint_extent(args);
        assert!(is_wide_float(dtype) && args.iter().all(|&arg| self.dtype(arg) == dtype));
        // Short rows would leave vectors partly empty, while repeating them down a tile is done only once.
        let is_short = self.size[1] < SHORT_ROW;
        let filled = |&arg: &Value| if is_short && self.extent(arg).columns { self.expand(arg, extent) } else { arg };
        let args: Vec<Value> = args.iter().map(filled).collect();
        self.push(Op::Arithmetic(op), &args, dtype, extent)
    }

    /// Combines each row. This and all that follow, up to `store`, take `f32` or `f64`.
    pub fn reduce(&mut self, kind: Reduction, x: Value) -> Value {
        let x = self.full_floats(x);
        self.push(Op::Rows(RowFunction::Reduce(kind)), &[x], self.dtype(x), Extent::PER_ROW)
    }

    pub fn softmax(&mut self, x: Value) -> Value {
        self.rows(RowFunction::Softmax, &[x], None)
    }

    pub fn log_softmax(&mut self, x: Value) -> Value {
        self.rows(RowFunction::LogSoftmax, &[x], None)
    }

    pub fn softmax_tangent(&mut self, y: Value, tangent: Value) -> Value {
        self.rows(RowFunction::SoftmaxTangent, &[y, tangent], None)
    }

    /// The normalised rows, and the scale of each.
    pub fn normalize(&mut self, x: Value, centre: Centre, eps: f64) -> (Value, Value) {
        let scale = self.push(Op::Second, &[], self.dtype(x), Extent::PER_ROW);
        (self.rows(RowFunction::Normalize(centre, eps), &[x], Some(scale)), scale)
    }

    pub fn normalize_tangent(&mut self, y: Value, scale: Value, tangent: Value, centre: Centre) -> Value {
        assert_eq!(self.dtype(y), self.dtype(scale));
        let scale = self.expand(scale, Extent::PER_ROW);
        self.rows(RowFunction::NormalizeTangent(centre), &[y, tangent], Some(scale))
    }

    /// Makes output number `output` the sum of each column of `x`.
    pub fn store_column_sums(&mut self, x: Value, output: usize) {
        let x = self.full_floats(x);
        self.total(x, output, true);
    }

    /// Makes output number `output` the sum of `x` over `extent`, which is `FULL` or `PER_ROW`.
    pub fn store_sum(&mut self, x: Value, extent: Extent, output: usize) {
        assert!(extent.rows && is_wide_float(self.dtype(x)));
        let x = self.expand(x, extent);
        self.total(x, output, false);
    }

    /// Makes output number `output` the values of `x` over `extent`, row-major. Outputs may not overlap inputs.
    pub fn store(&mut self, x: Value, extent: Extent, output: usize) {
        let x = self.expand(x, extent);
        self.push(Op::Store(output), &[x], self.dtype(x), self.extent(x));
    }

    /// Stores all of `x` after every load that comes before this, tile by tile. So the output may be where an input is
    /// that is only read at the same places.
    pub fn store_last(&mut self, x: Value, output: usize) {
        self.store(x, Extent::FULL, output);
        self.late_outputs.push(output);
    }

    pub fn finish(self) -> RowProgram {
        RowProgram::new(self.size, self.instructions, self.totals, &self.late_outputs)
    }

    fn push(&mut self, op: Op, args: &[Value], dtype: DType, extent: Extent) -> Value {
        self.instructions.push(Instruction { op, args: args.into(), dtype, extent: self.widest(extent) });
        Value(self.instructions.len() - 1)
    }

    fn joint_extent(&self, args: &[Value]) -> Extent {
        args.iter().fold(Extent::SCALAR, |extent, &arg| extent.union(self.extent(arg)))
    }

    /// Along an axis of size 1 there is nothing to broadcast, so all values count as varying there.
    fn widest(&self, extent: Extent) -> Extent {
        extent.union(Extent { rows: self.size[0] == 1 && extent.columns, columns: self.size[1] == 1 })
    }

    fn read(&mut self, source: Source, dtype: DType) -> Value {
        let extent = source.extent();
        self.push(Op::Load(source.into()), &[], dtype, extent)
    }

    fn expand(&mut self, x: Value, extent: Extent) -> Value {
        let extent =
            self.widest(extent.union(Extent { rows: self.size[0] == 1 && self.extent(x).rows, columns: false }));
        assert_eq!(extent.union(self.extent(x)), extent, "a value cannot lose an axis");
        if self.extent(x) == extent {
            return x;
        }
        let is_it = |made: &Instruction| matches!(made.op, Op::Expand) && made.args[0] == x && made.extent == extent;
        let made = self.instructions[x.0..].iter().position(is_it);
        made.map_or_else(|| self.push(Op::Expand, &[x], self.dtype(x), extent), |later| Value(x.0 + later))
    }

    fn full_floats(&mut self, x: Value) -> Value {
        assert!(is_wide_float(self.dtype(x)));
        self.expand(x, Extent::FULL)
    }

    fn rows(&mut self, function: RowFunction, args: &[Value], scale: Option<Value>) -> Value {
        let dtype = self.dtype(args[0]);
        assert!(args.iter().all(|&arg| self.dtype(arg) == dtype));
        let args: Vec<Value> = args.iter().map(|&arg| self.full_floats(arg)).chain(scale).collect();
        self.push(Op::Rows(function), &args, dtype, Extent::FULL)
    }

    fn total(&mut self, x: Value, output: usize, per_column: bool) {
        self.push(Op::Add(self.totals.len()), &[x], self.dtype(x), self.extent(x));
        self.totals.push(Total { output, dtype: self.dtype(x), per_column });
    }
}

fn is_wide_float(dtype: DType) -> bool {
    matches!(dtype, DType::F32 | DType::F64)
}
