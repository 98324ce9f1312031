//! The scalar operations, and what each means.

use half::f16;

use super::Kind;
use crate::base::DType;
use crate::kernels::{Reduction, math};

/// Each works on a `Word` or a `Long`, as its operands are, unless its name says which.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Opcode {
    FloatAdd,
    FloatSub,
    FloatMul,
    FloatDiv,
    Sqrt,
    /// `a * b + c`, rounded once.
    MulAdd,
    /// `c - a * b`, rounded once.
    NegMulAdd,
    /// `a * b - c`, rounded once.
    MulSub,
    Floor,
    Ceil,
    Round,
    /// The first if it is less, and otherwise the second.
    IfLess,
    IfGreater,
    /// NaN propagates, and -0 is below +0.
    FloatMin,
    FloatMax,
    FloatEqual,
    FloatLess,
    FloatUpTo,

    Add,
    Sub,
    Mul,
    Min,
    Max,
    UnsignedMin,
    UnsignedMax,
    Equal,
    /// Of signed integers.
    Less,
    /// The count is unsigned, and may pass the width.
    ShiftLeft,
    ShiftRight,
    SignedShiftRight,

    // These also take masks.
    And,
    Or,
    Xor,
    Select,

    SingleToDouble,
    DoubleToSingle,
    HalfToSingle,
    SingleToHalf,
    /// From a signed `Word`.
    IntToSingle,
    IntToDouble,
    /// To a signed `Word`, towards zero. What does not fit gives the least one.
    FloatToInt,
    SignExtend,
    /// The `Long` of a high and a low `Word`.
    Pair,
    Truncate,
}
use Opcode::*;

impl Opcode {
    /// What combines two values of a fold.
    pub fn combining(fold: Reduction, dtype: DType) -> Self {
        let [float, signed, unsigned] = match fold {
            Reduction::Sum => [FloatAdd, Add, Add],
            Reduction::Prod => [FloatMul, Mul, Mul],
            Reduction::Max => [FloatMax, Max, UnsignedMax],
            Reduction::Min => [FloatMin, Min, UnsignedMin],
        };
        match dtype {
            _ if dtype.is_float() => float,
            DType::U32 | DType::U64 => unsigned,
            _ => signed,
        }
    }

    /// The kind of its result, from that of its last operand.
    pub fn result(self, operand: Kind) -> Kind {
        match self {
            FloatEqual | FloatLess | FloatUpTo | Equal | Less => Kind::Mask,
            SingleToDouble | IntToDouble | SignExtend | Pair => Kind::Long,
            DoubleToSingle | FloatToInt | Truncate => Kind::Word,
            _ => operand,
        }
    }

    /// Its result on these bits, where the last operand is of `kind`. The bits above a `Word` are 0.
    pub fn evaluate(self, kind: Kind, args: &[u64]) -> u64 {
        let [a, b, c] = [0, 1, 2].map(|position| args.get(position).copied().unwrap_or(0));
        let is_word = kind == Kind::Word;
        let width = if is_word { 32 } else { 64 };
        let signed = |bits: u64| if is_word { i64::from(bits as i32) } else { bits as i64 };
        let mask = |holds: bool| if holds { u64::MAX } else { 0 };
        let single = |bits: u64| f32::from_bits(bits as u32);
        let double = |bits: u64| if is_word { single(bits).into() } else { f64::from_bits(bits) };
        macro_rules! float {
            (|$($x:ident),+| $body:expr) => {
                if is_word {
                    $(let $x = single($x);)+
                    $body.to_bits().into()
                } else {
                    $(let $x = f64::from_bits($x);)+
                    $body.to_bits()
                }
            };
        }
        let bits = match self {
            FloatAdd => float!(|a, b| a + b),
            FloatSub => float!(|a, b| a - b),
            FloatMul => float!(|a, b| a * b),
            FloatDiv => float!(|a, b| a / b),
            Sqrt => float!(|a| a.sqrt()),
            MulAdd => float!(|a, b, c| a.mul_add(b, c)),
            NegMulAdd => float!(|a, b, c| (-a).mul_add(b, c)),
            MulSub => float!(|a, b, c| a.mul_add(b, -c)),
            Floor => float!(|a| a.floor()),
            Ceil => float!(|a| a.ceil()),
            Round => float!(|a| a.round_ties_even()),
            IfLess => [b, a][usize::from(double(a) < double(b))],
            IfGreater => [b, a][usize::from(double(a) > double(b))],
            FloatMin => float!(|a, b| math::minimum(a, b)),
            FloatMax => float!(|a, b| math::maximum(a, b)),
            FloatEqual => mask(double(a) == double(b)),
            FloatLess => mask(double(a) < double(b)),
            FloatUpTo => mask(double(a) <= double(b)),
            Add => a.wrapping_add(b),
            Sub => a.wrapping_sub(b),
            Mul => a.wrapping_mul(b),
            Min => signed(a).min(signed(b)) as u64,
            Max => signed(a).max(signed(b)) as u64,
            UnsignedMin => a.min(b),
            UnsignedMax => a.max(b),
            Equal => mask(a == b),
            Less => mask(signed(a) < signed(b)),
            ShiftLeft => a.unbounded_shl(b.min(width) as u32),
            ShiftRight => a.unbounded_shr(b.min(width) as u32),
            SignedShiftRight => (signed(a) >> b.min(width - 1)) as u64,
            And => a & b,
            Or => a | b,
            Xor => a ^ b,
            Select => [c, b][usize::from(a != 0)],
            SingleToDouble => double(a).to_bits(),
            DoubleToSingle => (double(a) as f32).to_bits().into(),
            HalfToSingle => f16::from_bits(a as u16).to_f32().to_bits().into(),
            SingleToHalf => f16::from_f32(single(a)).to_bits().into(),
            IntToSingle => (signed(a) as f32).to_bits().into(),
            IntToDouble => (signed(a) as f64).to_bits(),
            FloatToInt => (if double(a).abs() < 2f64.powi(31) { double(a) as i32 } else { i32::MIN }) as u64,
            SignExtend => signed(a) as u64,
            Pair => a << 32 | b,
            Truncate => a,
        };
        bits & self.result(kind).all_ones()
    }
}
