//! Tensors that run eagerly, lazily, or traced and compiled by XLA.

mod base;
mod compile;
mod kernels;
mod runtime;

pub use base::{Config, DType, Element, Error, ErrorKind, LogLevel, Result, catch};
pub use compile::{Report, Stats, assert_no_compiles, report, stats};
