//! Choosing between two tensors, element by element.

use smallvec::smallvec;

use super::unary::eval_elementwise;
use super::*;
use crate::base::{Array, DType, Result, TensorType, ensure, misuse};
use crate::kernels::{self, Kernel};
use crate::loops::Lane;

/// Operands: a mask, the values where it is set, and the values elsewhere.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Select;

impl Primitive for Select {
    fn name(&self) -> &'static str {
        "select"
    }

    fn structure(&self) -> Structure<'_> {
        Structure::Map
    }

    fn infer(&self, args: &[&TensorType]) -> Result<Types> {
        let mask = args[0];
        let a = args[1];
        let b = args[2];
        if mask.dtype != DType::Bool {
            return Err(
                misuse!("select: the mask is {mask}, but must be bool").help("make it with a comparison such as `gt`")
            );
        }
        if a.dtype != b.dtype {
            return Err(misuse!("select: the dtypes of {a} and {b} differ").help("convert one of them with `cast`"));
        }
        ensure!(mask.shape == a.shape && a.shape == b.shape, "select: the shapes of {mask}, {a} and {b} differ");
        Ok(one(a.clone()))
    }

    fn eval(&self, args: &[&Array], out: &mut Results) -> Result<()> {
        eval_elementwise(self, args, out)
    }

    fn lower<'e>(&self, to: &'e Lowering, args: &[Val<'e>], types: &[TensorType]) -> Vals<'e> {
        to.op("stablehlo.select", args, "", types)
    }

    fn jvp<'e>(&self, args: &[Val<'e>], _: &[Val<'e>], tangents: &[Option<Val<'e>>]) -> Tangents<'e> {
        one(args[0].select(args[1].or_zeros(tangents[1]), args[2].or_zeros(tangents[2])))
    }

    fn transpose<'e>(&self, args: &[Linear<'e>], cotangent: Val<'e>) -> Tangents<'e> {
        let mask = args[0].known();
        let zeros = cotangent.full(0.0);
        smallvec![
            None,
            args[1].wants(|| mask.select(cotangent, zeros)),
            args[2].wants(|| mask.select(zeros, cotangent))
        ]
    }

    fn batch<'e>(&self, args: &Lanes<'_, 'e>) -> Vals<'e> {
        args.apply(self)
    }

    fn kernel(&self, dtypes: &[DType]) -> Option<Kernel> {
        Some(kernels::select_kernel(dtypes[1]))
    }

    fn body<'b>(&self, args: &[Lane<'b>]) -> Lane<'b> {
        args[0].select(args[1], args[2])
    }
}

/// As [`Select`], but it stands for a branch: an element that is not chosen has no cotangent, rather than a zero that an
/// infinite slope would turn into NaN.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Choose;

impl Primitive for Choose {
    fn name(&self) -> &'static str {
        "choose"
    }

    fn structure(&self) -> Structure<'_> {
        Structure::Map
    }

    fn infer(&self, args: &[&TensorType]) -> Result<Types> {
        Select.infer(args)
    }

    fn eval(&self, args: &[&Array], out: &mut Results) -> Result<()> {
        Select.eval(args, out)
    }

    fn lower<'e>(&self, to: &'e Lowering, args: &[Val<'e>], types: &[TensorType]) -> Vals<'e> {
        Select.lower(to, args, types)
    }

    fn jvp<'e>(&self, args: &[Val<'e>], _: &[Val<'e>], tangents: &[Option<Val<'e>>]) -> Tangents<'e> {
        one(args[0].choose(args[1].or_zeros(tangents[1]), args[2].or_zeros(tangents[2])))
    }

    fn transpose<'e>(&self, args: &[Linear<'e>], cotangent: Val<'e>) -> Tangents<'e> {
        let mask = args[0].known();
        let zeros = cotangent.full(0.0);
        smallvec![
            None,
            args[1].wants(|| mask.choose(cotangent, zeros)),
            args[2].wants(|| mask.choose(zeros, cotangent))
        ]
    }

    fn batch<'e>(&self, args: &Lanes<'_, 'e>) -> Vals<'e> {
        args.apply(self)
    }

    fn body<'b>(&self, args: &[Lane<'b>]) -> Lane<'b> {
        Select.body(args)
    }
}
