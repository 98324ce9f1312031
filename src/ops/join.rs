//! Ops that build a larger tensor from parts.

use smallvec::smallvec;

use super::view::prepend;
use super::*;
use crate::base::{Array, DType, Dims, Result, TensorType, ensure, misuse, shape};
use crate::{hlo, kernels};

/// Joins its operands along this axis.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Concat(pub usize);

impl Primitive for Concat {
    fn name(&self) -> &'static str {
        "concat"
    }

    fn structure(&self) -> Structure<'_> {
        Structure::Joined(self.0)
    }

    fn infer(&self, args: &[&TensorType]) -> Result<Types> {
        ensure!(!args.is_empty(), "concat: there are no tensors to join");
        let (first, axis) = (args[0], self.0);
        ensure!(axis < first.rank(), "concat: {first} has no axis {axis}");
        let mut size = 0usize;
        for part in args {
            if part.dtype != first.dtype {
                return Err(
                    misuse!("concat: the dtypes of {first} and {part} differ").help("convert one of them with `cast`")
                );
            }
            ensure!(
                part.rank() == first.rank() && shape::resized(&first.shape, axis, part.shape[axis]) == part.shape,
                "concat: cannot join {first} and {part} along axis {axis}: their other axes differ"
            );
            size = size.saturating_add(part.shape[axis]);
        }
        let ty = first.with_shape(&shape::resized(&first.shape, axis, size));
        ty.check_limits("concat")?;
        Ok(one(ty))
    }

    fn eval(&self, args: &[&Array], out: &mut Results) -> Result<()> {
        out.write(|out| kernels::concat(args, self.0, out))
    }

    fn lower<'e>(&self, to: &'e Lowering, args: &[Val<'e>], types: &[TensorType]) -> Vals<'e> {
        to.op("stablehlo.concatenate", args, &format!("dimension = {} : i64", self.0), types)
    }

    fn jvp<'e>(&self, args: &[Val<'e>], _: &[Val<'e>], tangents: &[Option<Val<'e>>]) -> Tangents<'e> {
        one(Val::concat(&args.iter().zip(tangents).map(|(x, &t)| x.or_zeros(t)).collect::<Vals>(), self.0))
    }

    fn transpose<'e>(&self, args: &[Linear<'e>], cotangent: Val<'e>) -> Tangents<'e> {
        let mut end = 0;
        let part = |arg: &Linear<'e>| {
            let len = arg.ty().shape[self.0];
            end += len;
            arg.wants(|| cotangent.narrow(self.0, end - len, len))
        };
        args.iter().map(part).collect()
    }

    fn batch<'e>(&self, args: &Lanes<'_, 'e>) -> Vals<'e> {
        args.apply(&Self(self.0 + 1))
    }
}

/// Puts its second operand, a scalar, before, after and between the entries of the first.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Pad {
    pub low: Dims,
    pub high: Dims,
    pub interior: Dims,
}

impl Pad {
    /// The length of `size` entries with `gap` between each two.
    pub fn spread(size: usize, gap: usize) -> usize {
        size.saturating_sub(1).saturating_mul(gap).saturating_add(size)
    }

    /// Which elements of the result come from an operand of `shape`.
    fn interior_mask<'e>(&self, to: &'e dyn Emit, shape: &[usize]) -> Val<'e> {
        let mask = |value, shape| Val::filled(to, value, &TensorType::new(DType::Bool, shape));
        mask(1.0, shape).apply(self, &[mask(0.0, &[])])
    }
}

impl Primitive for Pad {
    fn name(&self) -> &'static str {
        "pad"
    }

    fn structure(&self) -> Structure<'_> {
        if self.interior.iter().all(|&gap| gap == 0) { Structure::Bordered(&self.low) } else { Structure::Library }
    }

    fn infer(&self, args: &[&TensorType]) -> Result<Types> {
        let (x, fill, Self { low, high, interior }) = (args[0], args[1], self);
        ensure!(
            fill.matches(&x.with_shape(&[])),
            "pad: cannot fill {x} with {fill}, which must be a scalar of its dtype"
        );
        ensure!(
            [low, high, interior].iter().all(|list| list.len() == x.rank()),
            "pad: {x} needs a width for each axis"
        );
        let size = |axis: usize| {
            Self::spread(x.shape[axis], interior[axis]).saturating_add(low[axis]).saturating_add(high[axis])
        };
        let ty = x.with_shape(&(0..x.rank()).map(size).collect::<Dims>());
        ty.check_limits("pad")?;
        Ok(one(ty))
    }

    fn eval(&self, args: &[&Array], out: &mut Results) -> Result<()> {
        out.write(|out| kernels::pad(args[0], args[1], &self.low, &self.interior, out))
    }

    fn lower<'e>(&self, to: &'e Lowering, args: &[Val<'e>], types: &[TensorType]) -> Vals<'e> {
        let [low, high, interior] = [&self.low, &self.high, &self.interior].map(|list| hlo::integers(list));
        let attributes = format!("edge_padding_low = {low}, edge_padding_high = {high}, interior_padding = {interior}");
        to.op("stablehlo.pad", args, &attributes, types)
    }

    fn jvp<'e>(&self, args: &[Val<'e>], _: &[Val<'e>], tangents: &[Option<Val<'e>>]) -> Tangents<'e> {
        one(args[0].or_zeros(tangents[0]).apply(self, &[args[1].or_zeros(tangents[1])]))
    }

    fn transpose<'e>(&self, args: &[Linear<'e>], cotangent: Val<'e>) -> Tangents<'e> {
        let limits = cotangent.shape().iter().zip(&self.high).map(|(size, high)| size - high).collect();
        let inside =
            Slice { starts: self.low.clone(), limits, steps: self.interior.iter().map(|gap| gap + 1).collect() };
        let border = || {
            let inside = self.interior_mask(cotangent.to, &args[0].ty().shape);
            inside.select(cotangent.full(0.0), cotangent).sum(&shape::others(cotangent.rank(), &[]))
        };
        smallvec![args[0].wants(|| cotangent.apply(&inside, &[])), args[1].wants(border)]
    }

    fn batch<'e>(&self, args: &Lanes<'_, 'e>) -> Vals<'e> {
        let pad =
            Self { low: prepend(0, &self.low), high: prepend(0, &self.high), interior: prepend(0, &self.interior) };
        let (x, fill) = (args.get(0), args.values[1]);
        if !args.batched[1] {
            return one(x.apply(&pad, &[fill]));
        }
        let padded = x.apply(&pad, &[Val::filled(x.to, 0.0, &x.ty().with_shape(&[]))]);
        one(pad.interior_mask(x.to, &x.shape()).select(padded, fill.broadcast(&padded.shape(), &[0])))
    }
}
