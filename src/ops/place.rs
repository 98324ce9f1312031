//! Moving a value to a device, a mesh or the host.

use std::sync::Arc;

use super::*;
use crate::base::{Array, Placement, Result, TensorType, ensure, misuse};
use crate::hlo;

/// Its operand, elsewhere. Inside a program on a mesh, this is a constraint for XLA's partitioner.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Place(pub Placement);

impl Primitive for Place {
    fn name(&self) -> &'static str {
        "to_device"
    }

    fn structure(&self) -> Structure<'_> {
        Structure::Fence
    }

    fn infer(&self, args: &[&TensorType]) -> Result<Types> {
        let x = args[0];
        let Placement::Sharded(sharding) = &self.0 else {
            return Ok(one(TensorType { placement: self.0.clone(), ..x.clone() }));
        };
        let count = sharding.splits.len();
        ensure!(count <= x.rank(), "to_device: {x} has no axis {} to split", count - 1);
        for (axis, over) in sharding.split_axes() {
            let (name, parts) = &sharding.mesh[over];
            let size = x.shape[axis];
            if !size.is_multiple_of(*parts) {
                let error = misuse!(
                    "to_device: cannot split axis {axis} of {x} over the mesh axis {name:?}: {parts} does not divide {size}"
                );
                return Err(
                    error.help(format_args!("pad or trim that axis to a multiple of {parts}, as `batch_exact` does"))
                );
            }
        }
        let placement = if x.len() == 0 { self.0.whole() } else { self.0.clone() };
        Ok(one(TensorType { placement, ..x.clone() }))
    }

    fn eval(&self, args: &[&Array], out: &mut Results) -> Result<()> {
        out.view(args[0].clone())
    }

    fn lower<'e>(&self, to: &'e Lowering, args: &[Val<'e>], types: &[TensorType]) -> Vals<'e> {
        // A program has one site. Its caller moves the values that belong elsewhere.
        match &types[0].placement {
            placement @ Placement::Sharded(sharding) if placement.has_same_site(to.site()) => {
                let attribute = format!("sharding = {}", hlo::sharding(sharding, types[0].rank()));
                to.op("sdy.sharding_constraint", args, &attribute, types)
            }
            _ => args.into(),
        }
    }

    fn jvp<'e>(&self, _: &[Val<'e>], _: &[Val<'e>], tangents: &[Option<Val<'e>>]) -> Tangents<'e> {
        one(tangents[0].map(|tangent| tangent.apply(self, &[])))
    }

    fn transpose<'e>(&self, args: &[Linear<'e>], cotangent: Val<'e>) -> Tangents<'e> {
        let from = args[0].ty().placement;
        one(cotangent.apply(&if from.has_same_site(&self.0) { self.clone() } else { Self(from) }, &[]))
    }

    fn batch<'e>(&self, args: &Lanes<'_, 'e>) -> Vals<'e> {
        let Placement::Sharded(sharding) = &self.0 else { return args.apply(self) };
        let splits = [None].into_iter().chain(sharding.splits.iter().copied()).collect();
        args.apply(&Self(Placement::Sharded(Arc::new(sharding.with_splits(splits)))))
    }
}
