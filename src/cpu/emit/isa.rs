//! The vector instructions that are used, by their fields in a VEX or an EVEX encoding.

/// The bytes of the parts of a register that most shuffles keep to.
pub(super) const SECTION: usize = 16;

/// The instruction set of one function.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Width {
    #[default]
    Avx2,
    Avx512,
}

impl Width {
    /// Of a vector register.
    pub const fn bytes(self) -> usize {
        if self.has_masks() { 64 } else { 32 }
    }

    pub const fn registers(self) -> usize {
        if self.has_masks() { 32 } else { 16 }
    }

    pub const fn lanes(self, is_long: bool) -> usize {
        self.bytes() / if is_long { 8 } else { 4 }
    }

    /// Whether there are mask registers. Only one is used, right after it is set.
    pub const fn has_masks(self) -> bool {
        matches!(self, Self::Avx512)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Instruction {
    /// 1 for `0F`, 2 for `0F 38` and 3 for `0F 3A`.
    pub map: u8,
    /// 0 for none, 1 for `66` and 2 for `F3`.
    pub prefix: u8,
    pub opcode: u8,
    /// Where the opcode alone says that lanes have 64 bits, EVEX needs this and VEX ignores it.
    pub w: bool,
    pub is_whole: bool,
    pub is_masked: bool,
    pub operands: Operands,
    pub immediate: Option<u8>,
}

/// Where an instruction's result and sources go in its encoding.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Operands {
    One,
    /// The second may be in memory.
    Two,
    /// Either may.
    Commuting,
    /// By an immediate count, with this extension of the opcode.
    Shift(u8),
    /// One source, whose place in the encoding is the one that a result usually has.
    Extract,
    /// What to take where a mask is clear, what where it is set, and the mask.
    Blend,
    /// Two factors and an addend, of which one is overwritten. The opcode is that of the order 132.
    Fused,
    /// Only the mask register.
    Mask,
}
use Operands::*;

impl Instruction {
    const fn new(map: u8, prefix: u8, opcode: u8, operands: Operands) -> Self {
        Self { map, prefix, opcode, w: false, is_whole: true, is_masked: false, operands, immediate: None }
    }

    pub const fn with(self, immediate: u8) -> Self {
        Self { immediate: Some(immediate), ..self }
    }

    /// On the first section of its registers.
    const fn on_section(self) -> Self {
        Self { is_whole: false, ..self }
    }

    /// On the lanes that the mask register has.
    pub const fn masked(self) -> Self {
        Self { is_masked: true, ..self }
    }

    const fn long(self) -> Self {
        Self { w: true, ..self }
    }
}

/// An instruction on lanes of 32 bits, and the one on lanes of 64.
pub(super) type ByWidth = [Instruction; 2];

const fn float(opcode: u8, operands: Operands) -> ByWidth {
    [Instruction::new(1, 0, opcode, operands), Instruction::new(1, 1, opcode, operands).long()]
}

const fn by_w(opcode: u8, operands: Operands) -> ByWidth {
    [integer(2, opcode, operands), integer(2, opcode, operands).long()]
}

const fn integer(map: u8, opcode: u8, operands: Operands) -> Instruction {
    Instruction::new(map, 1, opcode, operands)
}

pub(super) const FLOAT_ADD: ByWidth = float(0x58, Commuting);
pub(super) const FLOAT_MUL: ByWidth = float(0x59, Commuting);
pub(super) const FLOAT_SUB: ByWidth = float(0x5c, Two);
pub(super) const FLOAT_DIV: ByWidth = float(0x5e, Two);
pub(super) const IF_LESS: ByWidth = float(0x5d, Two);
pub(super) const IF_GREATER: ByWidth = float(0x5f, Two);
pub(super) const SQRT: ByWidth = float(0x51, One);
pub(super) const COMPARE: ByWidth = float(0xc2, Two);
pub(super) const EQUAL_TO: u8 = 0;
pub(super) const LESS_THAN: u8 = 1;
pub(super) const UP_TO: u8 = 2;
pub(super) const UNORDERED: u8 = 3;
pub(super) const ROUND: ByWidth = [integer(3, 0x08, One), integer(3, 0x09, One).long()];
pub(super) const TO_NEAREST: u8 = 8;
pub(super) const DOWN: u8 = 9;
pub(super) const UP: u8 = 10;
pub(super) const MUL_ADD: ByWidth = by_w(0x98, Fused);
pub(super) const MUL_SUB: ByWidth = by_w(0x9a, Fused);
pub(super) const NEG_MUL_ADD: ByWidth = by_w(0x9c, Fused);

pub(super) const ADD: ByWidth = [integer(1, 0xfe, Commuting), integer(1, 0xd4, Commuting).long()];
pub(super) const SUB: ByWidth = [integer(1, 0xfa, Two), integer(1, 0xfb, Two).long()];
pub(super) const EQUAL: ByWidth = [integer(1, 0x76, Commuting), integer(2, 0x29, Commuting).long()];
pub(super) const GREATER: ByWidth = [integer(1, 0x66, Two), integer(2, 0x37, Two).long()];
/// The 64-bit products of the low halves of each lane.
pub(super) const MUL_LOW_HALVES: Instruction = integer(1, 0xf4, Commuting).long();
pub(super) const LEFT: ByWidth = by_w(0x47, Two);
pub(super) const RIGHT: ByWidth = by_w(0x45, Two);
pub(super) const LEFT_BY: ByWidth = [integer(1, 0x72, Shift(6)), integer(1, 0x73, Shift(6)).long()];
pub(super) const RIGHT_BY: ByWidth = [integer(1, 0x72, Shift(2)), integer(1, 0x73, Shift(2)).long()];
// AVX2 has these only for words.
pub(super) const MUL: ByWidth = by_w(0x40, Commuting);
pub(super) const MIN: ByWidth = by_w(0x39, Commuting);
pub(super) const MAX: ByWidth = by_w(0x3d, Commuting);
pub(super) const UNSIGNED_MIN: ByWidth = by_w(0x3b, Commuting);
pub(super) const UNSIGNED_MAX: ByWidth = by_w(0x3f, Commuting);
pub(super) const SIGNED_RIGHT: ByWidth = by_w(0x46, Two);
pub(super) const SIGNED_RIGHT_BY: ByWidth = [integer(1, 0x72, Shift(4)), integer(1, 0x72, Shift(4)).long()];

pub(super) const AND: Instruction = integer(1, 0xdb, Commuting);
/// The second, where the first is clear.
pub(super) const AND_NOT: Instruction = integer(1, 0xdf, Two);
pub(super) const OR: Instruction = integer(1, 0xeb, Commuting);
pub(super) const XOR: Instruction = integer(1, 0xef, Commuting);

// Only AVX2 has these.
pub(super) const BLEND: Instruction = integer(3, 0x4a, Blend);
/// The second's words where the immediate has a bit, and the first's elsewhere.
pub(super) const BLEND_WORDS: Instruction = integer(3, 0x02, Two);
/// Sets the zero flag if its operands share no bit.
pub(super) const TEST: Instruction = integer(2, 0x17, One);
pub(super) const PERMUTE_LONGS: Instruction = integer(3, 0x00, One).long();

// Only AVX-512 has these. Its comparisons set the mask register.
/// Compares whether two lanes share a bit.
pub(super) const OVERLAP: ByWidth = by_w(0x27, Commuting);
/// All ones on the lanes that the mask register has.
pub(super) const FROM_MASK: ByWidth = [Instruction::new(2, 2, 0x38, Mask), Instruction::new(2, 2, 0x38, Mask).long()];

/// The second's lanes of these many bytes where the mask register has a bit, and the first's elsewhere. It reads no
/// other memory.
pub(super) const fn blend_masked(bytes: usize) -> Instruction {
    let blend = integer(2, if bytes < 4 { 0x66 } else { 0x64 }, Two).masked();
    if bytes == 2 || bytes == 8 { blend.long() } else { blend }
}

/// From words to elements of 1 or 2 bytes, or from 64 bits to words.
pub(super) const fn truncate(bytes: usize) -> Instruction {
    Instruction::new(2, 2, 0x31 + 2 * bytes.ilog2() as u8, Extract)
}

// These widen the low half of their source, or narrow into the low half of their result.
pub(super) const SINGLE_TO_DOUBLE: Instruction = Instruction::new(1, 0, 0x5a, One);
pub(super) const DOUBLE_TO_SINGLE: Instruction = integer(1, 0x5a, One).long();
pub(super) const INT_TO_DOUBLE: Instruction = Instruction::new(1, 2, 0xe6, One);
pub(super) const DOUBLE_TO_INT: Instruction = integer(1, 0xe6, One).long();
pub(super) const HALF_TO_SINGLE: Instruction = integer(2, 0x13, One);
pub(super) const SINGLE_TO_HALF: Instruction = integer(3, 0x1d, Extract).with(0);
pub(super) const INT_TO_SINGLE: Instruction = Instruction::new(1, 0, 0x5b, One);
pub(super) const SINGLE_TO_INT: Instruction = Instruction::new(1, 2, 0x5b, One);

/// From elements of 1 or 2 bytes to words, or from words to 64 bits.
pub(super) const fn extend(bytes: usize, is_signed: bool) -> Instruction {
    integer(2, if is_signed { 0x21 } else { 0x31 } + 2 * bytes.ilog2() as u8, One)
}

pub(super) const MOVE: Instruction = Instruction::new(1, 2, 0x6f, One);
pub(super) const STORE: Instruction = Instruction::new(1, 2, 0x7f, Extract);

/// The first's low half, and then the second's.
pub(super) const fn join_halves(width: Width) -> Instruction {
    if width.has_masks() { integer(3, 0x3a, Two).with(1) } else { insert_section(1) }
}

pub(super) const fn high_half(width: Width) -> Instruction {
    if width.has_masks() { integer(3, 0x3b, Extract).with(1) } else { section(1) }
}

pub(super) const fn insert_section(position: usize) -> Instruction {
    integer(3, 0x38, Two).with(position as u8)
}

pub(super) const fn section(position: usize) -> Instruction {
    integer(3, 0x39, Extract).with(position as u8)
}

/// The second's words, in the order that the first gives.
pub(super) const PERMUTE_WORDS: Instruction = integer(2, 0x36, Two);
// These work within each section.
pub(super) const SHUFFLE_BYTES: Instruction = integer(2, 0x00, Two);
pub(super) const SHUFFLE_WORDS: Instruction = integer(1, 0x70, One);
pub(super) const SHUFFLE_TWO: Instruction = Instruction::new(1, 0, 0xc6, Two);

/// Fills a register with these many bytes of memory, up to a section, repeated.
pub(super) const fn broadcast(bytes: usize) -> Instruction {
    integer(2, [0x78, 0x79, 0x58, 0x59, 0x5a][bytes.ilog2() as usize], One)
}

/// Puts these many bytes of memory at a position in the first section, and clears the others.
pub(super) const fn insert(bytes: usize, position: usize) -> Instruction {
    match bytes {
        1 => integer(3, 0x20, Two),
        2 => integer(1, 0xc4, Two),
        4 => integer(3, 0x22, Two),
        _ => integer(3, 0x22, Two).long(),
    }
    .on_section()
    .with((position / bytes) as u8)
}

/// Writes these many bytes from a position in the first section.
pub(super) const fn store_part(bytes: usize, position: usize) -> Instruction {
    let lane = (position / bytes) as u8;
    match (bytes, lane) {
        (SECTION, _) => STORE,
        (8, 0) => integer(1, 0xd6, Extract).long(),
        (4, 0) => integer(1, 0x7e, Extract),
        (8, _) => integer(3, 0x16, Extract).long().with(lane),
        _ => integer(3, 0x14 + bytes.ilog2() as u8, Extract).with(lane),
    }
    .on_section()
}
