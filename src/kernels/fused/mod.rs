//! Fused regions: many elementwise and row-wise ops as one pass over a `[rows, columns]` space, a tile at a time, so
//! that intermediate values stay in the caches, or in registers along a `chain` of arithmetic.
//!
//! A `RowBuilder` collects instructions, `schedule` gives their values buffers, and the `RowProgram` runs them.

mod builder;
mod chain;
mod instruction;
mod links;
mod machine;
mod program;
mod schedule;
mod source;
mod sums;

pub(crate) use builder::RowBuilder;
pub(crate) use chain::Arithmetic;
pub(crate) use instruction::{Extent, Value};
pub(crate) use program::RowProgram;
