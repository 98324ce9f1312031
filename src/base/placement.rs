//! Where a tensor's memory is.

use std::fmt;
use std::sync::Arc;

use super::Dims;

/// Where a tensor lives.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Placement {
    /// Host memory, which native kernels and the CPU plugin share.
    #[default]
    Host,
    /// One of the plugin's devices, by index.
    Device(usize),
    /// Spread over the devices of a mesh.
    Sharded(Arc<Sharding>),
}

/// How a tensor is split over a mesh of devices.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Sharding {
    /// The mesh's axes, by name and size.
    pub mesh: Vec<(String, usize)>,
    /// Device indices, row-major over the mesh.
    pub devices: Dims,
    /// For each leading tensor axis, the mesh axis that splits it. The remaining axes are whole.
    pub splits: Vec<Option<usize>>,
}

impl fmt::Display for Placement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host => write!(f, "the host"),
            Self::Device(index) => write!(f, "device {index}"),
            Self::Sharded(sharding) => write!(f, "the mesh {:?} of devices {:?}", sharding.mesh, sharding.devices),
        }
    }
}
