//! What takes a user's closure: jit, lazy mode, transforms and control flow.

mod buckets;
pub(crate) mod control;
pub(crate) mod devices;
mod grad;
mod implicit;
mod jacobian;
pub(crate) mod jit;
mod lazy;
pub(crate) mod like;
mod rules;
mod vmap;

pub use buckets::bucketed;
pub use control::{cond, fori_loop, scan, while_loop};
pub use devices::{Destination, Device, Mesh, Sharding, Transfer, devices};
pub use grad::{Objective, Pullback, grad, jvp, value_and_grad, vjp};
pub use implicit::{custom_linear_solve, custom_root, custom_root_with};
pub use jacobian::{hessian, jacobian};
pub use lazy::{barrier, eagerly, lazy};
pub use rules::{checkpoint, custom_jvp, custom_vjp};
pub use vmap::vmap;
