//! The loop IR: a `Nest` runs a body of scalar instructions at each point of a box, and stores or folds its results.
//!
//! Instructions know only widths. `Lane` gives them the meaning of each dtype, and `Symbol` records the functions of
//! `kernels::math`, so that compiled loops give the bits that the eager kernels do.

mod affine;
mod builder;
mod cast;
mod division;
pub(crate) mod domain;
#[cfg(test)]
mod interpreter;
mod lane;
mod nest;
mod opcode;
mod peephole;
mod print;
mod reindex;
mod symbol;
mod verify;

pub(crate) use affine::{Affine, Ranges};
pub(crate) use builder::Builder;
pub(crate) use lane::Lane;
pub(crate) use nest::{Access, Axes, Call, Expr, Kind, Nest, Shift, Store, Value};
pub(crate) use opcode::Opcode;
pub(crate) use symbol::{Symbol, real};
