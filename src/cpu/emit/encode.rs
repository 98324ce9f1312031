//! The bytes of x86-64 instructions.

use super::isa::{Instruction, Width};

// General registers, by their numbers.
pub(super) const RAX: u8 = 0;
pub(super) const RCX: u8 = 1;
pub(super) const RDX: u8 = 2;
pub(super) const RBX: u8 = 3;
pub(super) const RSP: u8 = 4;
pub(super) const RBP: u8 = 5;
pub(super) const RSI: u8 = 6;
pub(super) const RDI: u8 = 7;
pub(super) const R11: u8 = 11;
/// The one mask register that is used.
pub(super) const K1: u8 = 1;

/// A register, of the kind that the instruction takes, or memory.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    Register(u8),
    /// `base + index * scale + displacement`
    Memory {
        base: u8,
        index: Option<(u8, usize)>,
        displacement: i32,
    },
    /// At this offset among the assembled bytes.
    Code(usize),
}

impl Place {
    pub fn after(base: u8, displacement: usize) -> Self {
        Self::Memory { base, index: None, displacement: displacement as i32 }
    }
}

/// Integer instructions that take a place and either a register or an immediate, by the extension of their opcode.
#[derive(Clone, Copy)]
pub(super) enum Arithmetic {
    Add = 0,
    And = 4,
    Sub = 5,
    Compare = 7,
}

/// When to jump, after a comparison of signed numbers.
#[derive(Clone, Copy)]
pub(super) enum Condition {
    Equal = 4,
    Less = 12,
    UpTo = 14,
}

/// The end of a jump that has no target yet.
pub(super) struct Forward(usize);

#[derive(Default)]
pub(super) struct Assembler {
    bytes: Vec<u8>,
    /// Of the function that is being written.
    pub width: Width,
}

impl Assembler {
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn here(&self) -> usize {
        self.bytes.len()
    }

    pub fn data(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    /// With instructions that do nothing.
    pub fn align(&mut self, alignment: usize) {
        while !self.here().is_multiple_of(alignment) {
            let prefixes = (alignment - self.here() % alignment).min(4) - 1;
            self.bytes.extend(std::iter::repeat_n(0x66, prefixes).chain([0x90]));
        }
    }

    /// `register` and `place` are its first and last operands, and `middle` is the one between or else 0.
    pub fn vector(&mut self, instruction: Instruction, register: u8, middle: u8, place: Place) {
        let Instruction { map, prefix, opcode, w, is_whole, is_masked, immediate, .. } = instruction;
        let high = high_bits(register, place);
        let middle_and_prefix = (!middle & 15) << 3 | prefix;
        let length = u8::from(is_whole) << 2;
        match (self.width, map, w, high & 3) {
            (Width::Avx2, 1, false, 0) => self.data(&[0xc5, (!high & 4) << 5 | middle_and_prefix | length]),
            (Width::Avx2, ..) => {
                self.data(&[0xc4, (!high & 7) << 5 | map, u8::from(w) << 7 | middle_and_prefix | length]);
            }
            (Width::Avx512, ..) => self.data(&[
                0x62,
                (!high & 7) << 5 | (!register & 16) | map,
                u8::from(w) << 7 | middle_and_prefix | 4,
                length << 4 | (!middle & 16) >> 1 | if is_masked { K1 } else { 0 },
            ]),
        }
        self.data(&[opcode]);
        // EVEX scales a short displacement, by an amount that depends on the instruction.
        self.operands(register, place, immediate.as_slice(), self.width == Width::Avx2);
    }

    /// It goes through `RAX`.
    pub fn set_mask(&mut self, lanes: u16) {
        self.set(Place::Register(RAX), lanes.into());
        self.data(&[0xc5, 0xf8, 0x92, 0xc0 | K1 << 3 | RAX]);
    }

    /// Sets the zero flag if the mask register is clear.
    pub fn test_mask(&mut self) {
        self.data(&[0xc5, 0xf8, 0x98, 0xc0 | K1 << 3 | K1]);
    }

    pub fn clear_upper_halves(&mut self) {
        self.data(&[0xc5, 0xf8, 0x77]);
    }

    pub fn load(&mut self, register: u8, place: Place) {
        self.integer(true, &[0x8b], register, place, &[]);
    }

    /// Extended with zeros.
    pub fn load_word(&mut self, register: u8, place: Place) {
        self.integer(false, &[0x8b], register, place, &[]);
    }

    pub fn load_address(&mut self, register: u8, place: Place) {
        self.integer(true, &[0x8d], register, place, &[]);
    }

    pub fn store(&mut self, place: Place, register: u8) {
        self.integer(true, &[0x89], register, place, &[]);
    }

    /// A value of over 32 bits goes only into a register.
    pub fn set(&mut self, place: Place, value: i64) {
        match (i32::try_from(value), place) {
            (Ok(value), _) => self.integer(true, &[0xc7], 0, place, &value.to_le_bytes()),
            (_, Place::Register(register)) => {
                self.data(&[0x48 | register >> 3, 0xb8 | register & 7]);
                self.data(&value.to_le_bytes());
            }
            _ => unreachable!("no instruction stores 64 immediate bits"),
        }
    }

    pub fn multiply(&mut self, register: u8, place: Place) {
        self.integer(true, &[0x0f, 0xaf], register, place, &[]);
    }

    pub fn load_if(&mut self, condition: Condition, register: u8, place: Place) {
        self.integer(true, &[0x0f, 0x40 | condition as u8], register, place, &[]);
    }

    pub fn with_register(&mut self, arithmetic: Arithmetic, place: Place, register: u8) {
        self.integer(true, &[(arithmetic as u8) << 3 | 1], register, place, &[]);
    }

    /// A value of over 32 bits goes through `RAX`.
    pub fn with_value(&mut self, arithmetic: Arithmetic, place: Place, value: i64) {
        match (i8::try_from(value), i32::try_from(value)) {
            (Ok(value), _) => self.integer(true, &[0x83], arithmetic as u8, place, &value.to_le_bytes()),
            (_, Ok(value)) => self.integer(true, &[0x81], arithmetic as u8, place, &value.to_le_bytes()),
            _ => {
                self.set(Place::Register(RAX), value);
                self.with_register(arithmetic, place, RAX);
            }
        }
    }

    pub fn push(&mut self, register: u8) {
        self.data(&[0x40 | register >> 3, 0x50 | register & 7]);
    }

    pub fn pop(&mut self, register: u8) {
        self.data(&[0x40 | register >> 3, 0x58 | register & 7]);
    }

    pub fn call(&mut self, target: usize) {
        self.data(&[0xe8]);
        self.distance_to(target, 0);
    }

    pub fn call_register(&mut self, register: u8) {
        self.integer(false, &[0xff], 2, Place::Register(register), &[]);
    }

    pub fn ret(&mut self) {
        self.data(&[0xc3]);
    }

    pub fn jump(&mut self, condition: Option<Condition>, target: usize) {
        match condition {
            Some(condition) => self.data(&[0x0f, 0x80 | condition as u8]),
            None => self.data(&[0xe9]),
        }
        self.distance_to(target, 0);
    }

    pub fn jump_forward(&mut self, condition: Option<Condition>) -> Forward {
        self.jump(condition, 0);
        Forward(self.here())
    }

    pub fn land(&mut self, Forward(end): Forward) {
        let distance = (self.here() - end) as i32;
        self.bytes[end - 4..end].copy_from_slice(&distance.to_le_bytes());
    }

    fn integer(&mut self, is_long: bool, opcode: &[u8], register: u8, place: Place, immediate: &[u8]) {
        self.data(&[0x40 | u8::from(is_long) << 3 | high_bits(register, place)]);
        self.data(opcode);
        self.operands(register, place, immediate, true);
    }

    fn operands(&mut self, register: u8, place: Place, immediate: &[u8], may_be_short: bool) {
        let register = (register & 7) << 3;
        match place {
            Place::Register(other) => self.data(&[0xc0 | register | other & 7]),
            Place::Code(offset) => {
                self.data(&[register | 5]);
                self.distance_to(offset, immediate.len());
            }
            Place::Memory { base, index, displacement } => {
                let is_short = displacement == 0 || (may_be_short && i8::try_from(displacement).is_ok());
                let mode = if is_short { 0x40 } else { 0x80 };
                // The number of `RSP` stands for a byte of index and base, and in that byte for no index.
                match index.or((base & 7 == RSP).then_some((RSP, 1))) {
                    Some((index, scale)) => {
                        self.data(&[mode | register | RSP, (scale.ilog2() as u8) << 6 | (index & 7) << 3 | base & 7]);
                    }
                    None => self.data(&[mode | register | base & 7]),
                }
                self.data(&displacement.to_le_bytes()[..if is_short { 1 } else { 4 }]);
            }
        }
        self.data(immediate);
    }

    /// From the end of the instruction, which has so many bytes after this.
    fn distance_to(&mut self, target: usize, trailing: usize) {
        let distance = target as i64 - (self.here() + 4 + trailing) as i64;
        self.data(&i32::try_from(distance).expect("a program has under 2 GB of code").to_le_bytes());
    }
}

/// The fourth bits of the register, the index and the base. A register in the last place has its fifth for the index's.
fn high_bits(register: u8, place: Place) -> u8 {
    let (index, base) = match place {
        Place::Register(base) => (base >> 1, base),
        Place::Memory { base, index, .. } => (index.map_or(0, |index| index.0), base),
        Place::Code(_) => (0, 0),
    };
    (register & 8) >> 1 | (index & 8) >> 2 | (base & 8) >> 3
}
