//! Matrix products.

use smallvec::smallvec;

use super::on_host::eval_on_parts;
use super::*;
use crate::base::{Array, DType, Result, TensorType, ensure, misuse, shape};
use crate::{hlo, kernels};

/// `[B.., M, K]` by `[B.., K, N]`.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct MatMul;

impl Primitive for MatMul {
    fn name(&self) -> &'static str {
        "matmul"
    }

    fn structure(&self) -> Structure<'_> {
        Structure::Contraction
    }

    fn infer(&self, args: &[&TensorType]) -> Result<Types> {
        let a = args[0];
        let b = args[1];
        let refuse = |why: &str| misuse!("matmul: cannot multiply {a} by {b}: {why}");
        let ([batch @ .., m, k], [other_batch @ .., other_k, n]) = (&a.shape[..], &b.shape[..]) else {
            return Err(refuse("each needs two axes"));
        };
        if a.dtype != b.dtype || a.dtype == DType::Bool {
            return Err(refuse("they need one numeric dtype").help("convert with `cast`"));
        }
        if k != other_k {
            let error = refuse(&format!("the inner sizes {k} and {other_k} differ"));
            return Err(if k == n { error.help("transpose the second operand") } else { error });
        }
        ensure!(batch == other_batch, "matmul: cannot multiply {a} by {b}: their batch axes differ");
        let ty = a.with_shape(&shape::join(&[batch, &[*m, *n]]));
        ty.check_limits("matmul")?;
        Ok(one(ty))
    }

    fn follow_axis(&self, args: &[&TensorType], operand: usize, axis: usize) -> Option<usize> {
        (axis != args[0].rank() - 1 - operand).then_some(axis)
    }

    fn eval(&self, args: &[&Array], out: &mut Results) -> Result<()> {
        if args[0].dtype().is_complex() {
            return eval_on_parts(self, args, out);
        }
        out.write(|out| kernels::matmul(args[0], args[1], out))
    }

    fn lower<'e>(&self, to: &'e Lowering, args: &[Val<'e>], types: &[TensorType]) -> Vals<'e> {
        // The plugin kills the process on some products over an empty axis.
        if args.iter().any(|arg| arg.ty().len() == 0) {
            return one(Val::filled(to, 0.0, &types[0]));
        }
        let count = types[0].rank() - 2;
        let attributes = format!(
            "dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = [{batch}], rhs_batching_dimensions = [{batch}], \
             lhs_contracting_dimensions = [{}], rhs_contracting_dimensions = [{count}]>",
            count + 1,
            batch = hlo::list(0..count),
        );
        to.op("stablehlo.dot_general", args, &(attributes + to.precision()), types)
    }

    /// Over the space `[B.., M, K, N]`. A 16-bit float's terms would be rounded.
    fn decompose<'e>(&self, args: &[Val<'e>]) -> Option<Vals<'e>> {
        let a = Some(args[0]).filter(|a| !a.dtype().is_half())?;
        let b = args[1];
        // Nests fold only whole words. These wrap to the same low bits.
        if a.dtype().size() < 4 {
            return Some(one(self.decompose(&[a, b].map(|factor| factor.convert(DType::I32)))?[0].convert(a.dtype())));
        }
        let depth_axis = a.rank() - 1;
        let space = shape::join(&[&a.shape(), &[b.shape()[depth_axis]]]);
        let terms = a.unreduce(&space, &[depth_axis + 1]) * b.unreduce(&space, &[depth_axis - 1]);
        Some(one(match space[depth_axis] {
            // A sum starts from +0.
            1 => terms.reshape(&shape::pick(&space, &shape::others(space.len(), &[depth_axis]))) + 0.0,
            _ => terms.sum(&[depth_axis]),
        }))
    }

    fn jvp<'e>(&self, args: &[Val<'e>], _: &[Val<'e>], tangents: &[Option<Val<'e>>]) -> Tangents<'e> {
        one(Val::total([tangents[0].map(|t| t.matmul(args[1])), tangents[1].map(|t| args[0].matmul(t))]))
    }

    fn transpose<'e>(&self, args: &[Linear<'e>], cotangent: Val<'e>) -> Tangents<'e> {
        let flipped = |index: usize| args[index].known().matrix_transpose();
        smallvec![args[0].wants(|| cotangent.matmul(flipped(1))), args[1].wants(|| flipped(0).matmul(cotangent))]
    }

    fn batch<'e>(&self, args: &Lanes<'_, 'e>) -> Vals<'e> {
        // A shared operand is not repeated: the other one's batch joins its rows.
        let by_shared = |a: Val<'e>, b: Val<'e>| {
            let rows = b.rank() - 2;
            let from = a.shape();
            let outer = &from[1..=rows];
            let m = from[rows + 1];
            let k = from[rows + 2];
            let product = a.move_axis(0, rows).reshape(&shape::join(&[outer, &[args.size * m, k]])).matmul(b);
            product.reshape(&shape::join(&[outer, &[args.size, m, b.shape()[rows + 1]]])).move_axis(rows, 0)
        };
        let a = args.values[0];
        let b = args.values[1];
        match args.batched {
            [true, false] => one(by_shared(a, b)),
            [false, true] => one(by_shared(b.matrix_transpose(), a.matrix_transpose()).matrix_transpose()),
            _ => args.apply(self),
        }
    }
}
