//! Tensors that run eagerly, lazily, or traced and compiled by XLA.

mod base;
mod kernels;

pub use base::{Config, DType, Element, Error, ErrorKind, Result, catch};
