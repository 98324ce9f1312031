//! The integration tests, as one binary.

mod array;
#[cfg(feature = "safetensors")]
mod checkpoints;
mod compare;
mod data;
mod devices;
mod disk_cache;
mod groups;
mod jit;
#[cfg(feature = "safetensors")]
mod layers;
#[cfg(feature = "safetensors")]
mod optimizers;
mod primitives;
#[cfg(feature = "safetensors")]
mod pytorch;
mod random;
mod random_programs;
mod sharding;
mod stress;
mod support;
mod windows_and_solving;
