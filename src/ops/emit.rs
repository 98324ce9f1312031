//! Where a rule's ops go: into a graph, into StableHLO, or straight to the kernels.

use smallvec::SmallVec;

use super::Primitive;
use crate::base::{Location, TensorType};

/// A value, as numbered by whatever holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Id(pub u32);

impl Id {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

pub(crate) type Ids = SmallVec<[Id; 4]>;

/// Takes the ops that a rule is written with.
pub(crate) trait Emit {
    fn emit(&self, op: &dyn Primitive, args: &[Id]) -> Ids;
    fn ty(&self, value: Id) -> TensorType;
    /// The source line that the ops are for.
    fn location(&self) -> Location;
}
