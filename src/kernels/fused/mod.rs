//! Fused regions: many elementwise and row-wise ops as one pass over a `[rows, columns]` space, a tile at a time, so
//! that intermediate values stay in the first-level cache.
//!
//! A `RowBuilder` collects instructions, `schedule` gives their values buffers, and the `RowProgram` runs them.

mod arithmetic;
mod builder;
mod instruction;
mod machine;
mod program;
mod schedule;
mod source;

pub(crate) use arithmetic::Arithmetic;
pub(crate) use builder::RowBuilder;
pub(crate) use instruction::{Extent, Value};
pub(crate) use program::RowProgram;
