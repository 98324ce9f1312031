//! `jit` and `#[trace]`: functions that are traced once for each signature, and then run as compiled programs.

mod argument;
mod cache;
mod ending;
mod flight;
mod function;
mod handle;
mod history;
mod list;
mod open_claim;
mod readers;
mod recursion;
mod referent;
mod rehearsal;
mod signature;
mod site;
#[cfg(test)]
mod tests;
mod tree;

pub use argument::{Exclusive, Owned, Shared};
pub use handle::{Jit, jit};
pub use list::Named;
pub use rehearsal::{compile_for, lower};
pub use site::{Site, SiteOptions, stats_of};
/// Traces a function or method once for each signature, and runs it as a program compiled by XLA.
///
/// The signature is the arguments' structure, dtypes, shapes, placements and static values. Arguments are
/// [`TensorGroup`](crate::TensorGroup)s, owned, `&` or `&mut`, or slices of groups, `&str`, or an `Option` of one of
/// these. What the body does to a `&mut` argument is written back. The memory of owned and `&mut` tensors is reused
/// for results when nothing else holds it.
///
/// The result is a group, or a `Result` of one whose error converts from [`Error`](crate::Error). Such a function
/// returns misuse and failures instead of panicking. An `Err` is never cached, and leaves `&mut` arguments as they were.
///
/// The body may read values, and branch or loop on them. It is then split into several programs, and runs again only for
/// a value that is new.
///
/// | Option | Does |
/// |---|---|
/// | `whole` | makes a read an error, so that the function is one program |
/// | `background` | answers from the eager kernels while XLA compiles on another thread |
/// | `cache_limit = n` | keeps `n` signatures instead of 128 |
///
/// [`stats_of`], [`compile_for`] and [`lower`] do what the methods of a [`Jit`] do.
///
/// ```
/// use tracewright::prelude::*;
///
/// #[trace]
/// fn accumulate(total: &mut Tensor, x: &Tensor) -> Tensor {
///     *total = &*total + x;
///     total.sum(..)
/// }
///
/// let (mut total, x) = (Tensor::zeros([2], DType::F32), Tensor::from([1f32, 2.]));
/// accumulate(&mut total, &x); // traces, compiles and runs
/// assert_eq!(accumulate(&mut total, &x).item::<f32>()?, 6.0); // only runs
/// # Ok::<(), tracewright::Error>(())
/// ```
pub use tracewright_macros::trace;
