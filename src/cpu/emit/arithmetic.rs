//! The instructions for each opcode, on values that take several registers.

use smallvec::SmallVec;

use super::isa::{self, ByWidth, Instruction, Width};
use super::listing::{Listing, Vector};
use crate::loops::{Kind, Opcode};

/// A value on all the lanes that one step of the loops computes.
#[derive(Clone, Default)]
pub(super) struct Parts {
    /// For a value that is the same on every lane, just one.
    pub vectors: SmallVec<[Vector; 4]>,
    /// Whether a lane has 64 bits. A mask has as many as what was compared.
    pub is_long: bool,
    pub is_uniform: bool,
    pub constant: Option<u64>,
}

impl Parts {
    pub fn get(&self, part: usize) -> Vector {
        self.vectors[part.min(self.vectors.len() - 1)]
    }
}

impl Listing {
    pub fn repeated(&mut self, bits: u64, is_long: bool) -> Vector {
        self.constant(if is_long { 8 } else { 4 }, |_| bits)
    }

    /// `opcode` on so many `lanes`. `kind` is that of its last operand.
    pub fn apply(&mut self, opcode: Opcode, kind: Kind, args: &[&Parts], lanes: usize) -> Parts {
        use Opcode::*;
        let is_uniform = args.iter().all(|arg| arg.is_uniform);
        let lanes = if is_uniform { 1 } else { lanes };
        let takes_long = match kind {
            Kind::Mask => args.iter().find(|arg| !arg.is_uniform).is_some_and(|mask| mask.is_long),
            _ => kind == Kind::Long,
        };
        let is_long = match opcode.result(kind) {
            Kind::Mask => takes_long,
            result => result == Kind::Long,
        };
        let parts = lanes.div_ceil(self.width.lanes(is_long));
        let part = |part: usize| match opcode {
            SingleToDouble => self.widened(isa::SINGLE_TO_DOUBLE, args[0], part),
            IntToDouble => self.widened(isa::INT_TO_DOUBLE, args[0], part),
            SignExtend => self.widened(isa::extend(4, true), args[0], part),
            Pair => self.pair(args[0], args[1], part),
            DoubleToSingle => self.narrowed(isa::DOUBLE_TO_SINGLE, args[0], part),
            FloatToInt if takes_long => self.narrowed(isa::DOUBLE_TO_INT, args[0], part),
            Truncate => self.low_words(args[0], part),
            _ => {
                let vectors: SmallVec<[Vector; 3]> = args.iter().map(|arg| self.of_width(arg, is_long, part)).collect();
                self.with_constant(opcode, is_long, args, &vectors)
                    .unwrap_or_else(|| self.lanewise(opcode, is_long, &vectors))
            }
        };
        Parts { vectors: (0..parts).map(part).collect(), is_long, is_uniform, constant: None }
    }

    /// A part of `value`, which if it is a mask may have had lanes of the other width.
    fn of_width(&mut self, value: &Parts, is_long: bool, part: usize) -> Vector {
        match is_long {
            _ if value.is_uniform || value.is_long == is_long => value.get(part),
            true => self.widened(isa::extend(4, true), value, part),
            false => self.low_words(value, part),
        }
    }

    fn widened(&mut self, instruction: Instruction, words: &Parts, part: usize) -> Vector {
        let whole = words.get(part / 2);
        let half = if part.is_multiple_of(2) || words.is_uniform {
            whole
        } else {
            self.compute(isa::high_half(self.width), &[whole])
        };
        self.compute(instruction, &[half])
    }

    fn narrowed(&mut self, instruction: Instruction, longs: &Parts, part: usize) -> Vector {
        let [first, second] = [longs.get(2 * part), longs.get(2 * part + 1)];
        let low = self.compute(instruction, &[first]);
        let high = if second == first { low } else { self.compute(instruction, &[second]) };
        self.compute(isa::join_halves(self.width), &[low, high])
    }

    fn low_words(&mut self, longs: &Parts, part: usize) -> Vector {
        if self.width.has_masks() {
            return self.narrowed(isa::truncate(4), longs, part);
        }
        let by_halves =
            self.compute(isa::SHUFFLE_TWO.with(0b10_00_10_00), &[longs.get(2 * part), longs.get(2 * part + 1)]);
        self.compute(isa::PERMUTE_LONGS.with(0b11_01_10_00), &[by_halves])
    }

    fn pair(&mut self, high: &Parts, low: &Parts, part: usize) -> Vector {
        let low = self.widened(isa::extend(4, false), low, part);
        if high.constant == Some(0) {
            return low;
        }
        let high = self.widened(isa::extend(4, false), high, part);
        let high = self.compute(isa::LEFT_BY[1].with(32), &[high]);
        self.compute(isa::OR, &[high, low])
    }

    /// The cheaper instruction that a constant operand allows, if any.
    fn with_constant(&mut self, opcode: Opcode, is_long: bool, args: &[&Parts], vectors: &[Vector]) -> Option<Vector> {
        let shift = match opcode {
            Opcode::Select if self.comparisons.contains_key(&vectors[0]) => return None,
            Opcode::Select if args[2].constant == Some(0) => return Some(self.compute(isa::AND, &vectors[..2])),
            Opcode::Select if args[1].constant == Some(0) => {
                return Some(self.compute(isa::AND_NOT, &[vectors[0], vectors[2]]));
            }
            Opcode::ShiftLeft => isa::LEFT_BY[usize::from(is_long)],
            Opcode::ShiftRight => isa::RIGHT_BY[usize::from(is_long)],
            Opcode::SignedShiftRight if !self.lacks_long(is_long) => isa::SIGNED_RIGHT_BY[usize::from(is_long)],
            _ => return None,
        };
        Some(self.compute(shift.with(args[1].constant?.min(64) as u8), &vectors[..1]))
    }

    /// Whether an integer op has to be made of several, because its lanes have 64 bits.
    fn lacks_long(&self, is_long: bool) -> bool {
        is_long && self.width == Width::Avx2
    }

    /// For an opcode whose operands and result have lanes of one width.
    pub fn lanewise(&mut self, opcode: Opcode, is_long: bool, args: &[Vector]) -> Vector {
        use Opcode::*;
        let sized = |instructions: ByWidth| instructions[usize::from(is_long)];
        let is_lacking = self.lacks_long(is_long);
        let mut compare =
            |instruction: Instruction, order: [usize; 2]| self.compare(instruction, order.map(|arg| args[arg]));
        let instruction = match opcode {
            FloatAdd => sized(isa::FLOAT_ADD),
            FloatSub => sized(isa::FLOAT_SUB),
            FloatMul => sized(isa::FLOAT_MUL),
            FloatDiv => sized(isa::FLOAT_DIV),
            Sqrt => sized(isa::SQRT),
            MulAdd => sized(isa::MUL_ADD),
            NegMulAdd => sized(isa::NEG_MUL_ADD),
            MulSub => sized(isa::MUL_SUB),
            Floor => sized(isa::ROUND).with(isa::DOWN),
            Ceil => sized(isa::ROUND).with(isa::UP),
            Round => sized(isa::ROUND).with(isa::TO_NEAREST),
            IfLess => sized(isa::IF_LESS),
            IfGreater => sized(isa::IF_GREATER),
            FloatMin | FloatMax => return self.float_extreme(opcode, is_long, args[0], args[1]),
            FloatEqual => return compare(sized(isa::COMPARE).with(isa::EQUAL_TO), [0, 1]),
            FloatLess => return compare(sized(isa::COMPARE).with(isa::LESS_THAN), [0, 1]),
            FloatUpTo => return compare(sized(isa::COMPARE).with(isa::UP_TO), [0, 1]),
            Add => sized(isa::ADD),
            Sub => sized(isa::SUB),
            Mul if is_lacking => return self.long_product(args[0], args[1]),
            Min | Max | UnsignedMin | UnsignedMax if is_lacking => return self.long_extreme(opcode, args[0], args[1]),
            SignedShiftRight if is_lacking => return self.long_signed_shift(args[0], args[1]),
            Mul => sized(isa::MUL),
            Min => sized(isa::MIN),
            Max => sized(isa::MAX),
            UnsignedMin => sized(isa::UNSIGNED_MIN),
            UnsignedMax => sized(isa::UNSIGNED_MAX),
            SignedShiftRight => sized(isa::SIGNED_RIGHT),
            Equal => return compare(sized(isa::EQUAL), [0, 1]),
            Less => return compare(sized(isa::GREATER), [1, 0]),
            ShiftLeft => sized(isa::LEFT),
            ShiftRight => sized(isa::RIGHT),
            And => isa::AND,
            Or => isa::OR,
            Xor => isa::XOR,
            Select => return self.select(args[0], args[1], args[2]),
            HalfToSingle => {
                let halves = self.pack(args[0], 2);
                return self.compute(isa::HALF_TO_SINGLE, &[halves]);
            }
            SingleToHalf => {
                let halves = self.compute(isa::SINGLE_TO_HALF, args);
                return self.compute(isa::extend(2, false), &[halves]);
            }
            IntToSingle => isa::INT_TO_SINGLE,
            FloatToInt => isa::SINGLE_TO_INT,
            SingleToDouble | DoubleToSingle | IntToDouble | SignExtend | Pair | Truncate => {
                unreachable!("{opcode:?} changes the width")
            }
        };
        self.compute(instruction, args)
    }

    /// The two orders of the operands disagree only on zeros and NaN, where the union of their bits is -0 or a NaN.
    fn float_extreme(&mut self, opcode: Opcode, is_long: bool, a: Vector, b: Vector) -> Vector {
        let pick = if opcode == Opcode::FloatMin { isa::IF_LESS } else { isa::IF_GREATER }[usize::from(is_long)];
        let orders = [[a, b], [b, a]].map(|args| self.compute(pick, &args));
        if opcode == Opcode::FloatMin {
            return self.compute(isa::OR, &orders);
        }
        let unless_nan = self.compute(isa::AND, &orders);
        let has_nan = self.compare(isa::COMPARE[usize::from(is_long)].with(isa::UNORDERED), [a, b]);
        if self.width.has_masks() {
            let nan = self.repeated(u64::MAX, true);
            return self.select(has_nan, nan, unless_nan);
        }
        self.compute(isa::OR, &[unless_nan, has_nan])
    }

    fn long_product(&mut self, a: Vector, b: Vector) -> Vector {
        let crossed = [[a, b], [b, a]].map(|[shifted, other]| {
            let high = self.compute(isa::RIGHT_BY[1].with(32), &[shifted]);
            self.compute(isa::MUL_LOW_HALVES, &[high, other])
        });
        let middle = self.compute(isa::ADD[1], &crossed);
        let middle = self.compute(isa::LEFT_BY[1].with(32), &[middle]);
        let low = self.compute(isa::MUL_LOW_HALVES, &[a, b]);
        self.compute(isa::ADD[1], &[low, middle])
    }

    fn long_extreme(&mut self, opcode: Opcode, a: Vector, b: Vector) -> Vector {
        let mut compared = [a, b];
        if matches!(opcode, Opcode::UnsignedMin | Opcode::UnsignedMax) {
            let sign = self.repeated(Kind::Long.sign_bit(), true);
            compared = compared.map(|unsigned| self.compute(isa::XOR, &[unsigned, sign]));
        }
        let is_greater = self.compute(isa::GREATER[1], &compared);
        let takes_least = matches!(opcode, Opcode::Min | Opcode::UnsignedMin);
        self.compute(isa::BLEND, &if takes_least { [a, b, is_greater] } else { [b, a, is_greater] })
    }

    /// A negative number is inverted, shifted as if it were unsigned, and inverted again.
    fn long_signed_shift(&mut self, value: Vector, count: Vector) -> Vector {
        let zero = self.repeated(0, true);
        let is_negative = self.compute(isa::GREATER[1], &[zero, value]);
        let inverted = self.compute(isa::XOR, &[value, is_negative]);
        let shifted = self.compute(isa::RIGHT[1], &[inverted, count]);
        self.compute(isa::XOR, &[shifted, is_negative])
    }

    /// All the lanes of `parts` combined, in the first.
    pub fn across_lanes(&mut self, combine: Opcode, parts: &Parts) -> Vector {
        let mut vectors = parts.vectors.clone();
        while vectors.len() > 1 {
            let pairs = vectors.chunks(2);
            vectors = pairs
                .map(|pair| if pair.len() == 2 { self.lanewise(combine, parts.is_long, pair) } else { pair[0] })
                .collect();
        }
        let sections = (0..(self.width.bytes() / isa::SECTION).ilog2()).rev();
        let sections = sections.map(|turn| if turn == 0 { isa::section(1) } else { isa::high_half(Width::Avx512) });
        let within = [0b01_00_11_10, 0b10_11_00_01].map(|order| isa::SHUFFLE_WORDS.with(order));
        sections.chain(within.into_iter().take(2 - usize::from(parts.is_long))).fold(vectors[0], |sum, turn| {
            let turned = self.compute(turn, &[sum]);
            self.lanewise(combine, parts.is_long, &[sum, turned])
        })
    }
}
