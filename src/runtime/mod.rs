//! Devices, the memory of computed tensors, and executables. This is the only user of `xla-shim`.

mod backend;
mod data;
mod executable;
#[cfg(feature = "safetensors")]
mod foreign;
mod host_calls;
mod module;
mod shards;
#[cfg(test)]
mod tests;
mod verdict;

pub(crate) use backend::{device_kinds, has_plugin, host_is_device, identity, is_cpu};
pub(crate) use data::Data;
pub(crate) use executable::{Executable, Input};
#[cfg(feature = "safetensors")]
pub(crate) use foreign::platform;
pub(crate) use host_calls::{HostCall, HostCalls, inside_host_call};
pub(crate) use module::Module;
pub(crate) use verdict::Verdicts;
pub(crate) use xla_shim::{Value as Flag, cache_home, outlast_plugin_loads};
