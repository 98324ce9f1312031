//! What takes a user's closure: jit, lazy mode, transforms and control flow.

mod backward;
mod buckets;
pub(crate) mod control;
pub(crate) mod devices;
mod grad;
pub(crate) mod jit;
mod lazy;
pub(crate) mod like;
mod vmap;

pub use backward::{checkpoint, custom_vjp};
pub use buckets::bucketed;
pub use control::{cond, fori_loop, scan, while_loop};
pub use devices::{Destination, Device, Mesh, Sharding, Transfer, devices};
pub use grad::{Objective, Pullback, grad, hessian, jacobian, jvp, value_and_grad, vjp};
pub use lazy::{barrier, lazy};
pub use vmap::vmap;
