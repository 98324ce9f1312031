//! Cholesky factors.

use super::matrices::{hermitian_part, part, region};
use super::*;
use crate::base::{Array, DType, Result, TensorType};
use crate::kernels::{Reduction, linalg};

/// The lower factor of Hermitian matrices. Where a matrix is not positive definite, that triangle is NaN.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Cholesky {
    /// Whether a matrix is averaged with its adjoint. Otherwise only its lower triangle is read.
    pub is_averaged: bool,
}

impl Cholesky {
    /// The matrix that `a` stands for.
    fn hermitian<'e>(&self, a: Val<'e>) -> Val<'e> {
        if self.is_averaged {
            return hermitian_part(a);
        }
        let mirrored = region(a, Binary::Ge).select(a, a.adjoint());
        if a.dtype().is_complex() {
            region(a, Binary::Eq).select(a.real().convert(a.dtype()), mirrored)
        } else {
            mirrored
        }
    }
}

impl Primitive for Cholesky {
    fn name(&self) -> &'static str {
        "cholesky"
    }

    fn structure(&self) -> Structure<'_> {
        Structure::Library
    }

    fn infer(&self, args: &[&TensorType]) -> Result<Types> {
        side(self.name(), args[0]).map(|_| one(args[0].clone()))
    }

    fn eval(&self, args: &[&Array], out: &mut Results) -> Result<()> {
        #[cfg(feature = "linalg")]
        if linalg::large::takes(args[0]) {
            return out.view(linalg::large::cholesky(args[0], self.is_averaged));
        }
        out.write(|out| linalg::small::cholesky(args[0], self.is_averaged, out))
    }

    fn lower<'e>(&self, to: &'e Lowering, args: &[Val<'e>], types: &[TensorType]) -> Vals<'e> {
        let (a, ty) = (args[0], &types[0]);
        if ty.len() == 0 {
            return one(a);
        }
        if ty.dtype.is_half() {
            return one(a.convert(DType::F32).apply(self, &[]).convert(ty.dtype));
        }
        let factor = to.op("stablehlo.cholesky", &[part(self.hermitian(a), Binary::Ge)], "lower = true", types)[0];
        let axes = [ty.rank() - 2, ty.rank() - 1];
        let definite =
            (factor.real().gt(0.0) | region(a, Binary::Ne)).reduce(Reduction::Min, &axes).unreduce(&ty.shape, &axes);
        one(part(definite.select(factor, f64::NAN), Binary::Ge))
    }

    fn jvp<'e>(&self, _: &[Val<'e>], results: &[Val<'e>], tangents: &[Option<Val<'e>>]) -> Tangents<'e> {
        let (factor, solve) = (results[0], TriangularSolve { lower: true, unit_diagonal: false });
        one(tangents[0].map(|t| {
            let inner = factor.apply(&solve, &[factor.apply(&solve, &[self.hermitian(t)]).adjoint()]);
            factor.matmul(region(inner, Binary::Eq).select(inner * 0.5, part(inner, Binary::Gt)))
        }))
    }

    fn batch<'e>(&self, args: &Lanes<'_, 'e>) -> Vals<'e> {
        args.apply(self)
    }
}
