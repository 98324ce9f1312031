//! Finding a buffer without a branch, since a small loop does little else: each lies at an offset from one of the
//! starts that a run is given.

use crate::cpu::buffers::{Buffers, Home};

/// The starts of a run are null, for constants; the working memory; the inputs; and then the outputs.
pub(in crate::cpu) const FIRST_INPUT: usize = 2;

#[derive(Clone, Copy)]
pub(in crate::cpu) struct Address {
    start: usize,
    offset: usize,
}

impl Address {
    /// One for each buffer of a plan with so many `inputs`. Resolving that of a buffer without a home panics.
    pub(super) fn all(buffers: &Buffers, inputs: usize) -> Vec<Self> {
        let of_buffer = |buffer: usize| match &buffers[buffer].home {
            Some(Home::Constant(array)) => Self { start: 0, offset: array.raw_bytes().expose_provenance() },
            Some(Home::Arena(offset)) => Self { start: 1, offset: *offset },
            Some(Home::Input(position)) => Self { start: FIRST_INPUT + position, offset: 0 },
            Some(Home::Output(position)) => Self { start: FIRST_INPUT + inputs + position, offset: 0 },
            None => Self { start: usize::MAX, offset: 0 },
        };
        (0..buffers.len()).map(of_buffer).collect()
    }

    pub(super) fn plus(self, bytes: usize) -> Self {
        Self { offset: self.offset + bytes, ..self }
    }

    #[inline]
    pub fn resolve(self, starts: &[*mut u8]) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(starts[self.start].expose_provenance() + self.offset)
    }
}
