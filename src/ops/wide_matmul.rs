//! Matrix products whose sums are wider than their factors.

use super::*;
use crate::base::{Array, DType, Result, TensorType, ensure};
use crate::kernels;

/// `MatMul` of two factors that are first converted to this dtype, which the kernel does as it reads them.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct WideMatMul(pub DType);

impl WideMatMul {
    /// Whether it takes a factor of this dtype.
    pub fn takes(&self, factor: DType) -> bool {
        match self.0 {
            DType::I32 => matches!(factor, DType::I8 | DType::U8 | DType::I16),
            to => to == DType::F32 && (factor == to || kernels::widens_exactly(factor, to)),
        }
    }
}

impl Primitive for WideMatMul {
    fn name(&self) -> &'static str {
        "wide_matmul"
    }

    fn structure(&self) -> Structure<'_> {
        Structure::Library
    }

    fn infer(&self, args: &[&TensorType]) -> Result<Types> {
        let &[a, b] = args else { unreachable!("it has two factors") };
        ensure!(self.takes(a.dtype) && self.takes(b.dtype), "matmul: cannot multiply {a} by {b} as {}", self.0);
        MatMul.infer(&[&a.with_dtype(self.0), &b.with_dtype(self.0)])
    }

    fn follow_axis(&self, args: &[&TensorType], operand: usize, axis: usize) -> Option<usize> {
        MatMul.follow_axis(args, operand, axis)
    }

    fn eval(&self, args: &[&Array], out: &mut Results) -> Result<()> {
        MatMul.eval(args, out)
    }

    fn decompose<'e>(&self, args: &[Val<'e>]) -> Option<Vals<'e>> {
        Some(one(args[0].convert(self.0).matmul(args[1].convert(self.0))))
    }

    fn jvp<'e>(&self, args: &[Val<'e>], _: &[Val<'e>], tangents: &[Option<Val<'e>>]) -> Tangents<'e> {
        let term = |a: Val<'e>, b: Val<'e>| a.convert(self.0).matmul(b.convert(self.0));
        one(Val::total([tangents[0].map(|t| term(t, args[1])), tangents[1].map(|t| term(args[0], t))]))
    }

    fn batch<'e>(&self, args: &Lanes<'_, 'e>) -> Vals<'e> {
        // The kernel makes more rows of the axes along which the second factor repeats.
        args.apply(self)
    }
}
