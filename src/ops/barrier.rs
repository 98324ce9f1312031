//! Ops that compute nothing, but stop autodiff or an optimiser.

use super::*;
use crate::base::{Array, Error, ErrorKind, Result, TensorType, raise};

/// Its operand, with no tangent.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct StopGradient;

impl Primitive for StopGradient {
    fn name(&self) -> &'static str {
        "stop_gradient"
    }

    fn structure(&self) -> Structure<'_> {
        Structure::View(View::Reshaped)
    }

    fn infer(&self, args: &[&TensorType]) -> Result<Types> {
        Ok(one(args[0].clone()))
    }

    fn eval(&self, args: &[&Array], out: &mut Results) -> Result<()> {
        out.view(args[0].clone())
    }

    fn lower<'e>(&self, _: &'e Lowering, args: &[Val<'e>], _: &[TensorType]) -> Vals<'e> {
        args.into()
    }

    fn jvp<'e>(&self, _: &[Val<'e>], _: &[Val<'e>], _: &[Option<Val<'e>>]) -> Tangents<'e> {
        Tangents::new()
    }

    fn batch<'e>(&self, args: &Lanes<'_, 'e>) -> Vals<'e> {
        args.apply(self)
    }
}

/// Its operands, none of which can be used until all are ready. No optimiser looks through it.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Barrier;

impl Primitive for Barrier {
    fn name(&self) -> &'static str {
        "barrier"
    }

    fn structure(&self) -> Structure<'_> {
        Structure::Fence
    }

    fn infer(&self, args: &[&TensorType]) -> Result<Types> {
        Ok(args.iter().copied().cloned().collect())
    }

    fn eval(&self, args: &[&Array], out: &mut Results) -> Result<()> {
        args.iter().try_for_each(|&arg| out.view(arg.clone()))
    }

    fn lower<'e>(&self, to: &'e Lowering, args: &[Val<'e>], types: &[TensorType]) -> Vals<'e> {
        to.op("stablehlo.optimization_barrier", args, "", types)
    }

    fn jvp<'e>(&self, _: &[Val<'e>], _: &[Val<'e>], tangents: &[Option<Val<'e>>]) -> Tangents<'e> {
        tangents.into()
    }

    fn batch<'e>(&self, args: &Lanes<'_, 'e>) -> Vals<'e> {
        args.apply(self)
    }
}

/// Stands for a tangent that cannot be computed from its operands. It is an error only once something needs it.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Underivable {
    pub ty: TensorType,
    pub why: &'static str,
    pub remedy: &'static str,
}

impl Underivable {
    fn error(&self) -> Error {
        Error::new(ErrorKind::Trace, self.why).help(self.remedy)
    }
}

impl Primitive for Underivable {
    fn name(&self) -> &'static str {
        "underivable"
    }

    fn structure(&self) -> Structure<'_> {
        Structure::Unavailable
    }

    fn infer(&self, _: &[&TensorType]) -> Result<Types> {
        Ok(one(self.ty.clone()))
    }

    fn eval(&self, _: &[&Array], _: &mut Results) -> Result<()> {
        Err(self.error())
    }

    fn lower<'e>(&self, to: &'e Lowering, _: &[Val<'e>], _: &[TensorType]) -> Vals<'e> {
        raise(self.error().at(to.location()))
    }

    fn jvp<'e>(&self, args: &[Val<'e>], _: &[Val<'e>], tangents: &[Option<Val<'e>>]) -> Tangents<'e> {
        one(args[0].emit(self, &tangents.iter().flatten().copied().collect::<Vals>())[0])
    }

    fn transpose<'e>(&self, _: &[Linear<'e>], cotangent: Val<'e>) -> Tangents<'e> {
        raise(self.error().at(cotangent.to.location()))
    }

    fn batch<'e>(&self, args: &Lanes<'_, 'e>) -> Vals<'e> {
        one(args.values[0].emit(self, args.values)[0].repeat(args.size))
    }
}
