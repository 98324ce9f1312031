//! The StableHLO text writer. It knows MLIR's generic syntax, and nothing of graphs or primitives.

mod shardy;
mod syntax;
mod writer;

pub(crate) use shardy::{mesh, sharding};
pub(crate) use syntax::{dense, integers, list, quoted, row_major, tensor_type};
pub(crate) use writer::{Region, Signature, Writer, digest};
