//! Running sums, products and extremes.

use super::on_host::eval_on_parts;
use super::reduce::{check_dtype, combining, neutral};
use super::view::linear_jvp;
use super::*;
use crate::base::{Array, DType, Dims, Result, TensorType, ensure, shape};
use crate::hlo;
use crate::kernels::{self, Reduction};

#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Cumulative {
    pub kind: Reduction,
    pub axis: usize,
    pub reverse: bool,
}

impl Cumulative {
    /// Moves `x` on by `distance` in the direction of accumulation, and fills the gap.
    pub(super) fn shift<'e>(&self, x: Val<'e>, distance: usize, fill: Val<'e>) -> Val<'e> {
        let (none, len) = (Dims::from_elem(0, x.rank()), x.shape()[self.axis] - distance);
        let gap = shape::resized(&none, self.axis, distance);
        let (start, low, high) = if self.reverse { (distance, none.clone(), gap) } else { (0, gap, none.clone()) };
        x.narrow(self.axis, start, len).apply(&Pad { low, high, interior: none }, &[fill])
    }
}

impl Primitive for Cumulative {
    fn name(&self) -> &'static str {
        "cumulative"
    }

    fn structure(&self) -> Structure<'_> {
        Structure::Library
    }

    fn infer(&self, args: &[&TensorType]) -> Result<Types> {
        ensure!(self.axis < args[0].rank(), "cumulative: {} has no axis {}", args[0], self.axis);
        check_dtype("cumulative", self.kind, args[0])?;
        Ok(one(args[0].clone()))
    }

    fn eval(&self, args: &[&Array], out: &mut Results) -> Result<()> {
        if args[0].dtype().is_complex() {
            return eval_on_parts(self, args, out);
        }
        out.write(|out| kernels::cumulative(self.kind, args[0], self.axis, self.reverse, out))
    }

    fn lower<'e>(&self, to: &'e Lowering, args: &[Val<'e>], types: &[TensorType]) -> Vals<'e> {
        let (x, ty) = (args[0], &types[0]);
        if ty.len() == 0 {
            return one(x);
        }
        if ty.dtype.is_half() {
            return one(x.convert(DType::F32).apply(self, &[]).convert(ty.dtype));
        }
        let len = ty.shape[self.axis];
        let padding = |axis| match self.reverse {
            _ if axis != self.axis => "[0, 0]".into(),
            true => format!("[0, {}]", len - 1),
            false => format!("[{}, 0]", len - 1),
        };
        let attributes = format!(
            "window_dimensions = {}, padding = dense<[{}]> : tensor<{}x2xi64>",
            hlo::integers(&shape::resized(&Dims::from_elem(1, ty.rank()), self.axis, len)),
            hlo::list((0..ty.rank()).map(padding)),
            ty.rank()
        );
        let operands = [x, neutral(to, self.kind, ty.dtype)];
        let combine = to.combiner(ty.dtype, |a, b| a.binary(combining(self.kind), b));
        to.op_with_regions("stablehlo.reduce_window", &operands, &attributes, &[combine], types)
    }

    fn jvp<'e>(&self, args: &[Val<'e>], _: &[Val<'e>], tangents: &[Option<Val<'e>>]) -> Tangents<'e> {
        if self.kind == Reduction::Sum {
            return linear_jvp(self, args, tangents);
        }
        // The derivative of a scan by doubling, which needs no division.
        let (mut y, mut t, op) = (args[0], tangents[0], combining(self.kind));
        let (len, fill) = (y.shape()[self.axis], neutral(y.to, self.kind, y.dtype()));
        for distance in
            std::iter::successors(Some(1), |distance| Some(distance * 2)).take_while(|&distance| distance < len)
        {
            let earlier = self.shift(y, distance, fill);
            let next = y.binary(op, earlier);
            t = op.jvp(&[y, earlier], &[next], &[t, t.map(|t| self.shift(t, distance, fill.full(0.0)))])[0];
            y = next;
        }
        one(t)
    }

    fn transpose<'e>(&self, _: &[Linear<'e>], cotangent: Val<'e>) -> Tangents<'e> {
        one(cotangent.apply(&Self { reverse: !self.reverse, ..*self }, &[]))
    }

    fn batch<'e>(&self, args: &Lanes<'_, 'e>) -> Vals<'e> {
        args.apply(&Self { axis: self.axis + 1, ..*self })
    }
}
