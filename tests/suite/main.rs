//! The integration tests, as one binary.

mod array;
mod data;
mod devices;
mod random;
mod sharding;
mod support;
