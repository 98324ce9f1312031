//! The integration tests, as one binary.

mod array;
#[cfg(feature = "safetensors")]
mod checkpoints;
mod data;
mod devices;
#[cfg(feature = "safetensors")]
mod layers;
#[cfg(feature = "safetensors")]
mod optimizers;
#[cfg(feature = "safetensors")]
mod pytorch;
mod random;
mod sharding;
mod support;
