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
    /// For each leading tensor axis, the mesh axis that splits it. The remaining axes are whole, so that the last
    /// entry is never `None`.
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

    /// The same device or mesh, with nothing split.
    pub fn whole(&self) -> Self {
        match self {
            Self::Sharded(sharding) => Self::Sharded(Arc::new(sharding.with_splits(Vec::new()))),
            other => other.clone(),
        }
    }

    /// Whether both are on the same device or mesh, however they are split.
    pub fn has_same_site(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Sharded(a), Self::Sharded(b)) => a.mesh == b.mesh && a.devices == b.devices,
            _ => self == other,
        }
    }

    /// Where an op on `args` runs. Host operands go wherever the others are.
    pub fn common_site(op: &str, args: &[&TensorType]) -> Result<Self> {
        let mut placed = args.iter().map(|arg| &arg.placement).filter(|&placement| *placement != Self::Host);
        let Some(first) = placed.next() else { return Ok(Self::Host) };
        match placed.find(|other| !other.has_same_site(first)) {
            None => Ok(first.whole()),
            Some(other) => {
                Err(misuse!("{op}: one operand is on {first} and another on {other}").help("move one with `to_device`"))
            }
        }
    }

    /// Where a program that runs at `site` has a value that belongs here. What belongs elsewhere, it has whole.
    pub fn within<'a>(&'a self, site: &'a Self) -> &'a Self {
        if self.has_same_site(site) { self } else { site }
    }
}

impl Sharding {
    /// Each tensor axis that is split, with its mesh axis.
    pub fn split_axes(&self) -> impl Iterator<Item = (usize, usize)> {
        self.splits.iter().enumerate().filter_map(|(axis, over)| Some((axis, (*over)?)))
    }

    /// The same mesh with other splits.
    pub fn with_splits(&self, mut splits: Vec<Option<usize>>) -> Self {
        splits.truncate(splits.iter().rposition(Option::is_some).map_or(0, |last| last + 1));
        Self { mesh: self.mesh.clone(), devices: self.devices.clone(), splits }
    }
}

impl fmt::Display for Placement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host => write!(f, "the host"),
            Self::Device(index) => write!(f, "device {index}"),
            Self::Sharded(sharding) => sharding.fmt(f),
        }
    }
}

impl fmt::Display for Sharding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let axes: Vec<String> = self.mesh.iter().map(|(name, size)| format!("{name}={size}")).collect();
        write!(f, "the mesh ({}) of devices {:?}", axes.join(", "), self.devices)?;
        self.split_axes().try_for_each(|(axis, over)| write!(f, ", axis {axis} split over {}", self.mesh[over].0))
    }
}
