//! Elementwise kernels: loops over contiguous blocks, and `map`, which feeds them from strided arrays.

pub(crate) mod complex;
mod convert;
pub(crate) mod loops;
mod map;
mod neighbour;
pub(crate) mod retry;
mod threefry;

pub(super) use convert::{convert, in_f32, widened};
pub(crate) use convert::{convert_kernel, mapped};
pub(crate) use loops::{kernel, select_kernel};
pub(crate) use map::map;
pub(crate) use neighbour::next_after_kernel;
pub(crate) use retry::retried;
pub(crate) use threefry::threefry_kernel;

/// Computes a contiguous block of results from operand blocks with as many elements.
pub(crate) type Kernel = fn(&[&[u8]], &mut [u8]);
