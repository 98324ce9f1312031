//! A lowered program, and where it runs.

use sha2::{Digest, Sha256};
use xla_shim::{Parameter, Program, Shape};

use super::Flag;
use super::backend::{default_device, element_of};
use crate::base::{Placement, TensorType};

/// StableHLO text, with all else that is needed to compile and call it.
pub(crate) struct Module {
    pub text: String,
    /// The digest of the text without its source locations.
    pub digest: [u8; 32],
    pub inputs: Vec<TensorType>,
    pub outputs: Vec<TensorType>,
    /// The device or mesh that it runs on, or else the host.
    pub site: Placement,
    /// For each input, whether the text lets an output take its memory.
    pub aliased: Vec<bool>,
    /// XLA's flags, by name.
    pub overrides: Vec<(&'static str, Flag)>,
}

impl Module {
    /// Equal for two modules only if one's executable can stand in for the other's.
    pub fn key(&self) -> [u8; 32] {
        let placements: Vec<_> = self.inputs.iter().chain(&self.outputs).map(|ty| &ty.placement).collect();
        let rest = format!("{:?}", (placements, &self.aliased, &self.overrides, &self.site, self.devices()));
        Sha256::new().chain_update(self.digest).chain_update(rest).finalize().into()
    }

    /// `site`, with the default device in place of the host.
    fn devices(&self) -> Placement {
        if self.site == Placement::Host { Placement::Device(default_device().unwrap_or(0)) } else { self.site.clone() }
    }

    /// Where the program has each of `types`.
    pub(super) fn placements(&self, types: &[TensorType]) -> Vec<Placement> {
        let devices = self.devices();
        types.iter().map(|ty| ty.placement.within(&devices).clone()).collect()
    }

    /// What each device has of a value.
    pub(super) fn shard(&self, ty: &TensorType) -> Shape {
        Shape::new(element_of(ty.dtype), &ty.placement.within(&self.site).shard_shape(&ty.shape))
    }

    pub(super) fn program(&self) -> Program<'_> {
        let parameter = |(ty, &aliased): (&TensorType, &bool)| {
            let mut parameter = Parameter::new(self.shard(ty));
            parameter.donatable = aliased;
            parameter
        };
        let mut program = Program::new(&self.text, self.inputs.iter().zip(&self.aliased).map(parameter).collect());
        program.devices = self.devices().devices().to_vec();
        program.partitioned = matches!(self.site, Placement::Sharded(_));
        program.flags.extend(self.overrides.iter().cloned());
        program
    }
}
