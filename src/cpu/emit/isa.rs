//! The AVX2 instructions that are used, by their fields in a VEX encoding.

/// The bytes of a vector register, and of each of its halves.
pub(super) const VECTOR: usize = 32;
pub(super) const HALF: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Instruction {
    /// 1 for `0F`, 2 for `0F 38` and 3 for `0F 3A`.
    pub map: u8,
    /// 0 for none, 1 for `66` and 2 for `F3`.
    pub prefix: u8,
    pub opcode: u8,
    pub w: bool,
    pub is_whole: bool,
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
}
use Operands::*;

impl Instruction {
    const fn new(map: u8, prefix: u8, opcode: u8, operands: Operands) -> Self {
        Self { map, prefix, opcode, w: false, is_whole: true, operands, immediate: None }
    }

    pub const fn with(self, immediate: u8) -> Self {
        Self { immediate: Some(immediate), ..self }
    }

    /// On the low half of its registers.
    pub const fn on_half(self) -> Self {
        Self { is_whole: false, ..self }
    }

    const fn long(self) -> Self {
        Self { w: true, ..self }
    }
}

/// An instruction on lanes of 32 bits, and the one on lanes of 64.
pub(super) type ByWidth = [Instruction; 2];

const fn float(opcode: u8, operands: Operands) -> ByWidth {
    [Instruction::new(1, 0, opcode, operands), Instruction::new(1, 1, opcode, operands)]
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
pub(super) const ROUND: ByWidth = [integer(3, 0x08, One), integer(3, 0x09, One)];
pub(super) const TO_NEAREST: u8 = 8;
pub(super) const DOWN: u8 = 9;
pub(super) const UP: u8 = 10;
pub(super) const MUL_ADD: ByWidth = by_w(0x98, Fused);
pub(super) const MUL_SUB: ByWidth = by_w(0x9a, Fused);
pub(super) const NEG_MUL_ADD: ByWidth = by_w(0x9c, Fused);

pub(super) const ADD: ByWidth = [integer(1, 0xfe, Commuting), integer(1, 0xd4, Commuting)];
pub(super) const SUB: ByWidth = [integer(1, 0xfa, Two), integer(1, 0xfb, Two)];
pub(super) const EQUAL: ByWidth = [integer(1, 0x76, Commuting), integer(2, 0x29, Commuting)];
pub(super) const GREATER: ByWidth = [integer(1, 0x66, Two), integer(2, 0x37, Two)];
pub(super) const MUL_WORDS: Instruction = integer(2, 0x40, Commuting);
/// The 64-bit products of the low halves of each lane.
pub(super) const MUL_LOW_HALVES: Instruction = integer(1, 0xf4, Commuting);
pub(super) const MIN_WORDS: Instruction = integer(2, 0x39, Commuting);
pub(super) const MAX_WORDS: Instruction = integer(2, 0x3d, Commuting);
pub(super) const UNSIGNED_MIN_WORDS: Instruction = integer(2, 0x3b, Commuting);
pub(super) const UNSIGNED_MAX_WORDS: Instruction = integer(2, 0x3f, Commuting);
pub(super) const LEFT: ByWidth = by_w(0x47, Two);
pub(super) const RIGHT: ByWidth = by_w(0x45, Two);
pub(super) const SIGNED_RIGHT_WORDS: Instruction = integer(2, 0x46, Two);
pub(super) const LEFT_BY: ByWidth = [integer(1, 0x72, Shift(6)), integer(1, 0x73, Shift(6))];
pub(super) const RIGHT_BY: ByWidth = [integer(1, 0x72, Shift(2)), integer(1, 0x73, Shift(2))];
pub(super) const SIGNED_RIGHT_WORDS_BY: Instruction = integer(1, 0x72, Shift(4));

pub(super) const AND: Instruction = integer(1, 0xdb, Commuting);
/// The second, where the first is clear.
pub(super) const AND_NOT: Instruction = integer(1, 0xdf, Two);
pub(super) const OR: Instruction = integer(1, 0xeb, Commuting);
pub(super) const XOR: Instruction = integer(1, 0xef, Commuting);
pub(super) const BLEND: Instruction = integer(3, 0x4a, Blend);
/// The second's words where the immediate has a bit, and the first's elsewhere.
pub(super) const BLEND_WORDS: Instruction = integer(3, 0x02, Two);
/// Sets the zero flag if its operands share no bit.
pub(super) const TEST: Instruction = integer(2, 0x17, One);

// These widen the low half of their source, or narrow into the low half of their result.
pub(super) const SINGLE_TO_DOUBLE: Instruction = Instruction::new(1, 0, 0x5a, One);
pub(super) const DOUBLE_TO_SINGLE: Instruction = integer(1, 0x5a, One);
pub(super) const INT_TO_DOUBLE: Instruction = Instruction::new(1, 2, 0xe6, One);
pub(super) const DOUBLE_TO_INT: Instruction = integer(1, 0xe6, One);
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
pub(super) const JOIN_HALVES: Instruction = integer(3, 0x38, Two).with(1);
pub(super) const HIGH_HALF: Instruction = integer(3, 0x39, Extract).with(1);
pub(super) const PERMUTE_LONGS: Instruction = integer(3, 0x00, One).long();
/// The second's words, in the order that the first gives.
pub(super) const PERMUTE_WORDS: Instruction = integer(2, 0x36, Two);
// These work within each half.
pub(super) const SHUFFLE_BYTES: Instruction = integer(2, 0x00, Two);
pub(super) const SHUFFLE_WORDS: Instruction = integer(1, 0x70, One);
pub(super) const SHUFFLE_TWO: Instruction = Instruction::new(1, 0, 0xc6, Two);

/// Fills a register with these many bytes of memory, up to a half, repeated.
pub(super) const fn broadcast(bytes: usize) -> Instruction {
    integer(2, [0x78, 0x79, 0x58, 0x59, 0x5a][bytes.ilog2() as usize], One)
}

/// Puts 1 or 2 bytes of memory at a position in the low half.
pub(super) const fn insert(bytes: usize, position: usize) -> Instruction {
    if bytes == 1 { integer(3, 0x20, Two) } else { integer(1, 0xc4, Two) }.on_half().with((position / bytes) as u8)
}

/// Writes these many bytes from a position in the low half.
pub(super) const fn store_part(bytes: usize, position: usize) -> Instruction {
    let lane = (position / bytes) as u8;
    match (bytes, lane) {
        (HALF, _) => STORE,
        (8, 0) => integer(1, 0xd6, Extract),
        (4, 0) => integer(1, 0x7e, Extract),
        (8, _) => integer(3, 0x16, Extract).long().with(lane),
        _ => integer(3, 0x14 + bytes.ilog2() as u8, Extract).with(lane),
    }
    .on_half()
}
