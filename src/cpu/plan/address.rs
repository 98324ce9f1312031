//! Where a plan's buffers are in one run. All are found before the first step, since a small loop does little else.

use std::ops::Range;

use smallvec::SmallVec;

use crate::cpu::buffers::{Buffers, Home, Operand};

/// First the address of each buffer, and then those that steps have asked for.
pub(in crate::cpu) struct AddressTable(Vec<Entry>);

/// The table for one run.
pub(in crate::cpu) type Resolved = SmallVec<[*mut u8; 64]>;

#[derive(Clone, Copy)]
struct Entry {
    base: Base,
    offset: usize,
}

#[derive(Clone, Copy)]
enum Base {
    Input(usize),
    Output(usize),
    Arena,
    /// Of a constant, which the plan's buffers own; or null, for a buffer that exists only tile by tile.
    Fixed(usize),
}

impl AddressTable {
    pub(super) fn new(buffers: &Buffers) -> Self {
        let of_buffer = |buffer: usize| match &buffers[buffer].home {
            Some(Home::Input(position)) => Entry { base: Base::Input(*position), offset: 0 },
            Some(Home::Output(position)) => Entry { base: Base::Output(*position), offset: 0 },
            Some(Home::Arena(offset)) => Entry { base: Base::Arena, offset: *offset },
            Some(Home::Constant(array)) => {
                Entry { base: Base::Fixed(array.raw_bytes().expose_provenance()), offset: 0 }
            }
            None => Entry { base: Base::Fixed(0), offset: 0 },
        };
        Self((0..buffers.len()).map(of_buffer).collect())
    }

    /// The positions at which these buffers will be, one after another.
    pub(super) fn list(&mut self, buffers: &[usize]) -> Range<usize> {
        let first = self.0.len();
        buffers.iter().for_each(|&buffer| self.0.push(self.0[buffer]));
        first..self.0.len()
    }

    /// The position at which the first element of `operand` will be.
    pub(super) fn start_of(&mut self, operand: &Operand) -> usize {
        let Entry { base, offset } = self.0[operand.buffer];
        self.0.push(Entry { base, offset: offset + operand.byte_offset() });
        self.0.len() - 1
    }

    pub fn resolve(&self, arena: *mut u8, inputs: &[*mut u8], outputs: &[*mut u8]) -> Resolved {
        let base = |base: Base| match base {
            Base::Input(position) => inputs[position],
            Base::Output(position) => outputs[position],
            Base::Arena => arena,
            Base::Fixed(address) => std::ptr::with_exposed_provenance_mut(address),
        };
        self.0.iter().map(|entry| base(entry.base).wrapping_add(entry.offset)).collect()
    }
}
