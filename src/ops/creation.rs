//! Ops without operands.

use std::fmt;
use std::hash::{Hash, Hasher};

use super::*;
use crate::base::{Array, DType, Dims, Result, TensorType, ensure};
use crate::{hlo, kernels};

/// A small array written into the program. Two are equal when their bits are.
#[derive(Clone)]
pub(crate) struct Constant(pub Array);

impl Constant {
    pub fn is(&self, array: &Array) -> bool {
        (self.0.dtype(), self.0.shape()) == (array.dtype(), array.shape())
            && kernels::contiguous(&self.0).bytes() == kernels::contiguous(array).bytes()
    }
}

impl PartialEq for Constant {
    fn eq(&self, other: &Self) -> bool {
        self.is(&other.0)
    }
}

impl Hash for Constant {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (self.0.dtype(), self.0.shape(), kernels::contiguous(&self.0).bytes()).hash(hasher);
    }
}

impl fmt::Debug for Constant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let element = |position| match self.0.dtype() {
            DType::F32 => format!("{:?}", self.0.get(position).to_f64() as f32),
            _ => self.0.get(position).to_string(),
        };
        write!(f, "Constant({})", hlo::list((0..self.0.len()).map(element)))
    }
}

impl Primitive for Constant {
    fn name(&self) -> &'static str {
        "constant"
    }

    fn structure(&self) -> Structure<'_> {
        Structure::Constant
    }

    fn infer(&self, _: &[&TensorType]) -> Result<Types> {
        Ok(one(self.0.ty()))
    }

    fn eval(&self, _: &[&Array], out: &mut Results) -> Result<()> {
        out.view(self.0.clone())
    }

    fn lower<'e>(&self, to: &'e Lowering, _: &[Val<'e>], types: &[TensorType]) -> Vals<'e> {
        to.op("stablehlo.constant", &[], &format!("value = {}", hlo::dense(&self.0)), types)
    }

    fn jvp<'e>(&self, _: &[Val<'e>], _: &[Val<'e>], _: &[Option<Val<'e>>]) -> Tangents<'e> {
        unreachable!("no operand has a tangent")
    }

    fn batch<'e>(&self, _: &Lanes<'_, 'e>) -> Vals<'e> {
        unreachable!("no operand is batched")
    }
}

/// Each element's index along `axis`.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Iota {
    pub dtype: DType,
    pub shape: Dims,
    pub axis: usize,
}

impl Primitive for Iota {
    fn name(&self) -> &'static str {
        "iota"
    }

    fn structure(&self) -> Structure<'_> {
        Structure::Positions(self.axis)
    }

    fn infer(&self, _: &[&TensorType]) -> Result<Types> {
        let ty = TensorType::new(self.dtype, &self.shape);
        ty.check_limits("iota")?;
        ensure!(self.axis < ty.rank(), "iota: {ty} has no axis {}", self.axis);
        ensure!(self.dtype != DType::Bool && !self.dtype.is_complex(), "iota: cannot count in {}", self.dtype);
        Ok(one(ty))
    }

    fn eval(&self, _: &[&Array], out: &mut Results) -> Result<()> {
        out.write(|out| kernels::iota(self.axis, out))
    }

    fn lower<'e>(&self, to: &'e Lowering, _: &[Val<'e>], types: &[TensorType]) -> Vals<'e> {
        to.op("stablehlo.iota", &[], &format!("iota_dimension = {} : i64", self.axis), types)
    }

    fn jvp<'e>(&self, _: &[Val<'e>], _: &[Val<'e>], _: &[Option<Val<'e>>]) -> Tangents<'e> {
        unreachable!("no operand has a tangent")
    }

    fn batch<'e>(&self, _: &Lanes<'_, 'e>) -> Vals<'e> {
        unreachable!("no operand is batched")
    }
}
