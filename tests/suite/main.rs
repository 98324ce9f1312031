//! The integration tests, as one binary.

mod array;
mod data;
mod random;
mod support;
