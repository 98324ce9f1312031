//! Changing dtype: by value, or by bits.

use super::unary::eval_elementwise;
use super::*;
use crate::base::{Array, DType, Result, TensorType, ensure};
use crate::kernels::{self, Kernel};
use crate::loops::Lane;

#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Convert(pub DType);

impl Primitive for Convert {
    fn name(&self) -> &'static str {
        "cast"
    }

    fn structure(&self) -> Structure<'_> {
        Structure::Map
    }

    fn infer(&self, args: &[&TensorType]) -> Result<Types> {
        Ok(one(args[0].with_dtype(self.0)))
    }

    fn eval(&self, args: &[&Array], out: &mut Results) -> Result<()> {
        eval_elementwise(self, args, out)
    }

    fn lower<'e>(&self, to: &'e Lowering, args: &[Val<'e>], types: &[TensorType]) -> Vals<'e> {
        // Backends differ on whether a wide number is rounded to `f32` first. The kernels do that.
        if self.0.is_half() && args[0].dtype().size() >= 4 && args[0].dtype() != DType::F32 {
            return one(args[0].convert(DType::F32).convert(self.0));
        }
        let convert = |x| to.op("stablehlo.convert", &[x], "", types)[0];
        if to.compiler == Compiler::Any && args[0].dtype().is_float() && self.0.is_integer() {
            return one(plain_bits::saturated(args[0], self.0, convert));
        }
        one(convert(args[0]))
    }

    fn jvp<'e>(&self, _: &[Val<'e>], _: &[Val<'e>], tangents: &[Option<Val<'e>>]) -> Tangents<'e> {
        one(tangents[0].map(|t| t.convert(self.0)))
    }

    fn transpose<'e>(&self, args: &[Linear<'e>], cotangent: Val<'e>) -> Tangents<'e> {
        one(cotangent.convert(args[0].ty().dtype))
    }

    fn batch<'e>(&self, args: &Lanes<'_, 'e>) -> Vals<'e> {
        args.apply(self)
    }

    fn kernel(&self, dtypes: &[DType]) -> Option<Kernel> {
        Some(kernels::convert_kernel(dtypes[0], self.0))
    }

    fn body<'b>(&self, args: &[Lane<'b>]) -> Lane<'b> {
        args[0].cast(self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Bitcast(pub DType);

impl Primitive for Bitcast {
    fn name(&self) -> &'static str {
        "bitcast"
    }

    fn structure(&self) -> Structure<'_> {
        Structure::Map
    }

    fn infer(&self, args: &[&TensorType]) -> Result<Types> {
        let (x, dtype) = (args[0], self.0);
        ensure!(x.dtype.size() == dtype.size(), "bitcast: the elements of {x} are not the size of {dtype}");
        ensure!(
            x.dtype != DType::Bool && dtype != DType::Bool,
            "bitcast: cannot turn {x} into {dtype}; for bool, use `cast`"
        );
        ensure!(
            !x.dtype.is_complex() && !dtype.is_complex(),
            "bitcast: cannot turn {x} into {dtype}; take the parts apart"
        );
        Ok(one(x.with_dtype(dtype)))
    }

    fn eval(&self, args: &[&Array], out: &mut Results) -> Result<()> {
        out.view(args[0].reinterpret(self.0))
    }

    fn lower<'e>(&self, to: &'e Lowering, args: &[Val<'e>], types: &[TensorType]) -> Vals<'e> {
        to.op("stablehlo.bitcast_convert", args, "", types)
    }

    fn jvp<'e>(&self, args: &[Val<'e>], _: &[Val<'e>], tangents: &[Option<Val<'e>>]) -> Tangents<'e> {
        one(tangents[0].filter(|_| args[0].dtype() == self.0))
    }

    fn batch<'e>(&self, args: &Lanes<'_, 'e>) -> Vals<'e> {
        args.apply(self)
    }

    fn body<'b>(&self, args: &[Lane<'b>]) -> Lane<'b> {
        args[0].reinterpret(self.0)
    }
}
