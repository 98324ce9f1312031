//! Comparing and choosing. A mask is a vector of all ones or all zeros in either instruction set, but AVX-512 compares into
//! its mask register and chooses by that, so there a choice repeats its comparison.

use super::isa::{self, Instruction};
use super::listing::{Listing, Op, Vector};

impl Listing {
    pub fn compare(&mut self, instruction: Instruction, args: [Vector; 2]) -> Vector {
        if !self.width.has_masks() {
            return self.compute(instruction, &args);
        }
        self.ops.push(Op::Compare(instruction, args));
        let mask = self.compute(isa::FROM_MASK[usize::from(instruction.w)], &[]);
        self.comparisons.insert(mask, (instruction, args));
        mask
    }

    pub fn select(&mut self, mask: Vector, if_set: Vector, if_clear: Vector) -> Vector {
        if !self.width.has_masks() {
            return self.compute(isa::BLEND, &[if_clear, if_set, mask]);
        }
        let (instruction, args) = self.comparisons.get(&mask).copied().unwrap_or((isa::OVERLAP[0], [mask; 2]));
        self.ops.push(Op::Compare(instruction, args));
        self.compute(isa::blend_masked(if instruction.w { 8 } else { 4 }), &[if_clear, if_set])
    }

    /// The `words` of `chosen`, with a bit for each, and the others of `rest`.
    pub fn blend_words(&mut self, words: u16, chosen: Vector, rest: Vector) -> Vector {
        if !self.width.has_masks() {
            return self.compute(isa::BLEND_WORDS.with(words as u8), &[rest, chosen]);
        }
        self.ops.push(Op::Mask(words));
        self.compute(isa::blend_masked(4), &[rest, chosen])
    }

    /// Drops the comparisons that only choices needed.
    pub fn drop_unread_masks(&mut self) {
        let mut is_read = vec![false; self.vectors];
        self.ops.iter().flat_map(Op::sources).for_each(|source| is_read[source.0] = true);
        for op in std::mem::take(&mut self.ops) {
            match op.result() {
                Some(mask) if !is_read[mask.0] && self.comparisons.contains_key(&mask) => drop(self.ops.pop()),
                _ => self.ops.push(op),
            }
        }
    }
}

/// A bit for each word of these bytes of a register.
pub(super) fn word_bits(position: usize, bytes: usize) -> u16 {
    first_bits(bytes / 4) << (position / 4)
}

pub(super) fn first_bits(count: usize) -> u16 {
    ((1u32 << count) - 1) as u16
}
