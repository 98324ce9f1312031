//! Meshes and shardings, as the Shardy partitioner spells them. A module has at most one mesh.

use super::{list, quoted};
use crate::base::Sharding;

/// The declaration of the module's mesh.
pub(crate) fn mesh(sharding: &Sharding) -> String {
    let axes = list(sharding.mesh.iter().map(|(name, size)| format!("{}={size}", quoted(name))));
    format!("  sdy.mesh @mesh = <[{axes}]>\n")
}

/// How a tensor of this rank is split over the module's mesh.
pub(crate) fn sharding(sharding: &Sharding, rank: usize) -> String {
    let split = |axis: usize| sharding.splits.get(axis).copied().flatten().map(|over| quoted(&sharding.mesh[over].0));
    format!(
        "#sdy.sharding<@mesh, [{}]>",
        list((0..rank).map(|axis| format!("{{{}}}", split(axis).unwrap_or_default())))
    )
}
