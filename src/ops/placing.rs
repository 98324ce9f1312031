//! Where the results of an op are.

use std::sync::Arc;

use super::{Place, Primitive};
use crate::base::{Placement, Result, Sharding, TensorType};

/// Places an op's `results` with its operands, which must not be on different devices or meshes.
///
/// On a mesh, a result is split along the axes that come from split axes of the operands. This decides only how values
/// leave a program: inside one, XLA's partitioner makes its own choices.
#[inline]
pub(crate) fn place_results(op: &dyn Primitive, args: &[&TensorType], results: &mut [TensorType]) -> Result<()> {
    if args.iter().all(|arg| arg.placement == Placement::Host) || op.downcast::<Place>().is_some() {
        return Ok(());
    }
    let site = Placement::common_site(op.name(), args)?;
    for result in results {
        result.placement = match &site {
            Placement::Sharded(mesh) if result.len() > 0 => {
                Placement::Sharded(Arc::new(spread(op, args, result, mesh)))
            }
            _ => site.clone(),
        };
    }
    Ok(())
}

/// Where operands disagree, the earlier one wins.
fn spread(op: &dyn Primitive, args: &[&TensorType], result: &TensorType, mesh: &Sharding) -> Sharding {
    let mut splits = vec![None; result.rank()];
    for (operand, arg) in args.iter().enumerate() {
        let Placement::Sharded(sharding) = &arg.placement else { continue };
        for (axis, over) in sharding.split_axes() {
            let Some(to) = op.follow_axis(args, operand, axis) else { continue };
            let divides = result.shape.get(to).is_some_and(|size| size.is_multiple_of(mesh.mesh[over].1));
            if divides && !splits.contains(&Some(over)) {
                splits[to].get_or_insert(over);
            }
        }
    }
    mesh.with_splits(splits)
}
