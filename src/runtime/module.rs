//! A lowered program, and where it runs.

use std::sync::Arc;

use sha2::{Digest, Sha256};
use xla_shim::{Parameter, Program, Shape};

use super::Flag;
use super::backend::element_of;
use crate::base::{Placement, Sharding, TensorType};

/// StableHLO text, with all else that is needed to compile and call it.
pub(crate) struct Module {
    pub text: String,
    /// The digest of the text without its source locations.
    pub digest: [u8; 32],
    pub inputs: Vec<TensorType>,
    pub outputs: Vec<TensorType>,
    /// For each input, whether the text lets an output take its memory.
    pub aliased: Vec<bool>,
    /// XLA's flags, by name.
    pub overrides: Vec<(&'static str, Flag)>,
}

impl Module {
    /// Equal for two modules only if one's executable can stand in for the other's.
    pub fn key(&self) -> [u8; 32] {
        let placements: Vec<_> = self.inputs.iter().chain(&self.outputs).map(|ty| &ty.placement).collect();
        let rest = format!("{:?}", (placements, &self.aliased, self.program().flags));
        Sha256::new().chain_update(self.digest).chain_update(rest).finalize().into()
    }

    /// The placement of the first input or output that is not on the host. The others have the same devices.
    fn lead_placement(&self) -> Option<&Placement> {
        self.inputs.iter().chain(&self.outputs).map(|ty| &ty.placement).find(|&placement| *placement != Placement::Host)
    }

    pub(super) fn is_all_on_host(&self) -> bool {
        self.lead_placement().is_none()
    }

    /// Where the program has each of `types`. It has a host value whole on each of its devices.
    pub(super) fn placements(&self, types: &[TensorType]) -> Vec<Placement> {
        let whole = self.whole_placement();
        types.iter().map(|ty| if ty.placement == Placement::Host { &whole } else { &ty.placement }.clone()).collect()
    }

    fn whole_placement(&self) -> Placement {
        match self.lead_placement() {
            Some(Placement::Sharded(sharding)) => {
                Placement::Sharded(Arc::new(Sharding { splits: Vec::new(), ..Sharding::clone(sharding) }))
            }
            other => other.cloned().unwrap_or(Placement::Device(0)),
        }
    }

    pub(super) fn program(&self) -> Program<'_> {
        let parameter = |(ty, &aliased): (&TensorType, &bool)| {
            let mut parameter = Parameter::new(Shape::new(element_of(ty.dtype), &ty.placement.shard_shape(&ty.shape)));
            parameter.donatable = aliased;
            parameter
        };
        let mut program = Program::new(&self.text, self.inputs.iter().zip(&self.aliased).map(parameter).collect());
        let whole = self.whole_placement();
        program.devices = whole.devices().to_vec();
        program.partitioned = matches!(whole, Placement::Sharded(_));
        program.flags.extend(self.overrides.iter().cloned());
        program
    }
}
