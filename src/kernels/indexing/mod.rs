//! Reading and writing slices at positions that an array gives.
//!
//! The indexed array is `[batch.., indexed.., slice..]`, and the integer indices are `[batch.., picks.., k]` with one
//! entry for each of the `k` indexed axes. A negative index counts from the end, and then all are clamped.

mod gather;
mod picks;
mod scatter;

pub(crate) use gather::gather;
pub(crate) use scatter::scatter;
