//! Where a tensor's memory is.

use std::fmt;
use std::sync::Arc;

use super::{Dims, Result, TensorType, misuse};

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

impl Placement {
    /// The devices that hold a part or a copy.
    #[inline]
    pub fn devices(&self) -> &[usize] {
        match self {
            Self::Host => &[],
            Self::Device(index) => std::slice::from_ref(index),
            Self::Sharded(sharding) => &sharding.devices,
        }
    }

    /// The shape of each device's part of a tensor of `shape`.
    pub fn shard_shape(&self, shape: &[usize]) -> Dims {
        let mut part = Dims::from_slice(shape);
        if let Self::Sharded(sharding) = self {
            for (size, split) in part.iter_mut().zip(&sharding.splits) {
                *size /= split.map_or(1, |axis| sharding.mesh[axis].1);
            }
        }
        part
    }

    /// The index, in a tensor of `shape`, of the first element that `devices()[position]` holds.
    pub fn shard_start(&self, shape: &[usize], position: usize) -> Dims {
        let mut start = Dims::from_elem(0, shape.len());
        if let Self::Sharded(sharding) = self {
            for ((start, size), split) in start.iter_mut().zip(self.shard_shape(shape)).zip(&sharding.splits) {
                let Some(axis) = *split else { continue };
                let inner: usize = sharding.mesh[axis + 1..].iter().map(|(_, size)| size).product();
                *start = position / inner % sharding.mesh[axis].1 * size;
            }
        }
        start
    }

    /// Places an op's `results` with its operands. Host operands go wherever the others are.
    pub fn assign(op: &str, args: &[&TensorType], results: &mut [TensorType]) -> Result<()> {
        let mut placed = args.iter().map(|arg| &arg.placement).filter(|&placement| *placement != Self::Host);
        let Some(first) = placed.next() else { return Ok(()) };
        if let Some(other) = placed.find(|&other| other != first) {
            return Err(
                misuse!("{op}: one operand is on {first} and another on {other}").help("move one with `to_device`")
            );
        }
        results.iter_mut().for_each(|result| result.placement = first.clone());
        Ok(())
    }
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
