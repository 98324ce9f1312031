//! Grids of devices, and how a tensor is laid over one.

use std::fmt;
use std::sync::Arc;

use super::Device;
use super::sealed::{Destination, Target};
use crate::base::shape::MAX_RANK;
use crate::base::{self, OrRaise, Placement, Result, ensure, misuse};
use tracewright_macros::TensorGroup;

/// A grid of devices with named axes.
///
/// ```
/// use tracewright::prelude::*;
///
/// let devices = devices()?;
/// let mesh = Mesh::new(&devices, &[("data", devices.len())]);
/// let x = Tensor::ones([8 * devices.len(), 3], DType::F32).to_device(mesh.split(0, "data"));
/// assert_eq!(x.shard_shape(), [8, 3]);
/// # Ok::<(), tracewright::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash, TensorGroup)]
pub struct Mesh(Sharding);

/// How a tensor lies on a [`Mesh`]: some of its axes are each split over an axis of the mesh, and along the mesh's other
/// axes it is repeated.
#[derive(Clone, PartialEq, Eq, Hash, TensorGroup)]
pub struct Sharding(#[group(static)] pub(super) Arc<base::Sharding>);

impl Mesh {
    /// Arranges `devices` in row-major order along `axes`, each a name and a size.
    #[track_caller]
    pub fn new(devices: &[Device], axes: &[(&str, usize)]) -> Self {
        check_mesh(devices, axes).or_raise();
        let mesh = axes.iter().map(|&(name, size)| (name.to_owned(), size)).collect();
        let devices = devices.iter().map(|device| device.index()).collect();
        Self(Sharding(Arc::new(base::Sharding { mesh, devices, splits: Vec::new() })))
    }

    /// A whole copy on every device.
    pub fn replicated(&self) -> Sharding {
        self.0.clone()
    }

    /// A tensor's `axis` in equal parts along the mesh axis named `over`.
    #[track_caller]
    pub fn split(&self, axis: usize, over: &str) -> Sharding {
        self.0.split(axis, over)
    }
}

impl Sharding {
    /// This sharding, with one more of the tensor's axes split over another axis of the mesh.
    #[track_caller]
    pub fn split(&self, axis: usize, over: &str) -> Self {
        self.try_split(axis, over).or_raise()
    }

    /// The mesh that it is on.
    pub fn mesh(&self) -> Mesh {
        Mesh(Self(Arc::new(self.0.with_splits(Vec::new()))))
    }

    fn try_split(&self, axis: usize, over: &str) -> Result<Self> {
        let position = self.0.mesh.iter().position(|(name, _)| name == over);
        let position = position.ok_or_else(|| misuse!("split: there is no axis {over:?} in {}", self.0))?;
        ensure!(axis < MAX_RANK, "split: no tensor has an axis {axis}");
        let is_free = self.0.split_axes().all(|taken| taken.0 != axis && taken.1 != position);
        ensure!(is_free, "split: axis {axis} or the mesh axis {over:?} is already taken in {}", self.0);
        let mut splits = self.0.splits.clone();
        splits.resize(MAX_RANK, None);
        splits[axis] = Some(position);
        Ok(Self(Arc::new(self.0.with_splits(splits))))
    }
}

impl fmt::Debug for Sharding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

impl Destination for Sharding {
    fn target(&self) -> Target {
        Target(Placement::Sharded(self.0.clone()))
    }
}

impl Destination for Mesh {
    fn target(&self) -> Target {
        self.0.target()
    }
}

fn check_mesh(devices: &[Device], axes: &[(&str, usize)]) -> Result<()> {
    ensure!(!axes.is_empty() && !devices.is_empty(), "Mesh::new: a mesh needs at least one axis and one device");
    let needed = axes.iter().fold(1usize, |count, axis| count.saturating_mul(axis.1));
    ensure!(needed == devices.len(), "Mesh::new: the axes {axes:?} take {needed} devices, not {}", devices.len());
    for (position, (name, _)) in axes.iter().enumerate() {
        let is_new = axes[..position].iter().all(|axis| axis.0 != *name);
        ensure!(is_new && !name.is_empty(), "Mesh::new: each of the axes {axes:?} needs a name of its own");
    }
    for (position, device) in devices.iter().enumerate() {
        ensure!(!devices[..position].contains(device), "Mesh::new: {device} is given twice");
    }
    Ok(())
}
