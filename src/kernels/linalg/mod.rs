//! Factoring and solving stacks of matrices: small ones in our own loops, and the others on faer.
//!
//! faer shares one large matrix among the threads, so its last bits may depend on their number.

mod entry;
#[cfg(feature = "linalg")]
pub(crate) mod large;
#[cfg(feature = "linalg")]
pub(crate) mod orthogonal;
pub(crate) mod small;
#[cfg(feature = "linalg")]
mod stacks;

/// The number of columns.
fn side(matrices: &crate::base::Array) -> usize {
    matrices.shape()[matrices.rank() - 1]
}
