//! Conversions between dtypes, as `kernels::convert_kernel` defines them.

use super::Opcode::*;
use super::{Kind, Lane};
use crate::base::DType::{self, *};
use crate::base::Scalar;
use crate::kernels::convert_kernel;

/// An `f64` whose low bits are free for a `u32`, which then adds to it.
const CARRIER: f64 = (1u64 << 52) as f64;

impl Lane<'_> {
    pub fn cast(self, to: DType) -> Self {
        let constant = |value| Lane::constant(self.to, Scalar::Int(value), to);
        match (self.dtype, to) {
            (from, _) if from == to => self,
            (Bool, _) => self.select(constant(1), constant(0)),
            (_, Bool) => self.ne(self.like(0)),
            (F16, _) => self.apply(HalfToSingle, &[], F32).cast(to),
            (BF16, _) => Self { dtype: F32, ..self.with_bits(ShiftLeft, 16) }.cast(to),
            (F32, F16) => self.apply(SingleToHalf, &[], F16),
            (F32, BF16) => self.rounded_to_bfloat(),
            (_, F16 | BF16) => self.cast(F32).cast(to),
            (F32, F64) => self.apply(SingleToDouble, &[], F64),
            (F64, F32) => self.apply(DoubleToSingle, &[], F32),
            (F32 | F64, _) => self.truncated(to),
            (U32 | I64 | U64, F64) => self.wide_integer_as_double(),
            (U32, F32) => self.cast(F64).cast(F32),
            (I64 | U64, F32) => {
                // Past this, it would be rounded twice.
                let double = self.cast(F64);
                let shortcut = (double.like(1 << 53).le(double.abs()), double.cast(F32));
                Self::call(convert_kernel(self.dtype, to), &[self], to, Some(shortcut))
            }
            (_, F32) => self.apply(IntToSingle, &[], F32),
            (_, F64) => self.apply(IntToDouble, &[], F64),
            _ => self.resized(to),
        }
    }

    /// To the nearest, with ties to even. A NaN stays one.
    fn rounded_to_bfloat(self) -> Self {
        let bits = self.reinterpret(U32);
        let high = bits.with_bits(ShiftRight, 16);
        let rounded = bits.with_bits(Add, 0x7fff).add(high.with_bits(And, 1)).with_bits(ShiftRight, 16);
        Self { dtype: BF16, ..self.eq(self).select(rounded, high.with_bits(Or, 0x40)) }
    }

    /// From `f32` or `f64` to an integer, saturating. NaN gives 0.
    fn truncated(self, to: DType) -> Self {
        let bound = |scalar| Lane::constant(self.to, scalar, self.dtype);
        let is_number = self.eq(self);
        let as_int = |float: Self| {
            let int = float.apply(FloatToInt, &[], I32);
            is_number.select(int, int.like(0))
        };
        match (self.dtype, to) {
            (F32, I64 | U64) => self.cast(F64).truncated(to),
            (F64, U32) => self.min(bound(to.highest())).truncated(U64).cast(to),
            (_, U32 | U64) => {
                let size = self.like(0).lt(self).select(self.whole_size(), Lane::constant(self.to, Scalar::Int(0), to));
                self.like(1 << (8 * to.size())).le(self).select(size.like(-1), size)
            }
            (_, I64) => {
                let size = self.like(1 << 63).le(self.abs()).select(self.saturated_size(), self.whole_size());
                self.lt(self.like(0)).select(size.neg(), size).reinterpret(to)
            }
            (F32, I32) => self.like(1 << 31).le(self).select(Lane::constant(self.to, to.highest(), to), as_int(self)),
            _ => Self { dtype: to, ..as_int(self.max(bound(to.lowest())).min(bound(to.highest()))) },
        }
    }

    /// The whole part of a float's size, as the unsigned integer of its width. It is 0 if that is too narrow, and for NaN.
    fn whole_size(self) -> Self {
        let exponent_bits = if self.dtype == F32 { 8 } else { 11 };
        let last_bit = 8 * self.dtype.size() as u64 - 1;
        let bits = self.abs().reinterpret(self.dtype.unsigned());
        let digits = bits.with_bits(ShiftLeft, exponent_bits).with_bits(Or, self.sign_bit());
        let bias = (1 << (exponent_bits - 1)) - 1;
        // A count that wraps below 0 is past the width too.
        digits
            .shift_right(bits.like((bias + last_bit).into()).sub(bits.with_bits(ShiftRight, last_bit - exponent_bits)))
    }

    /// The size of the `i64` that is furthest from 0 on the side of this `f64`.
    fn saturated_size(self) -> Self {
        self.reinterpret(U64).with_bits(ShiftRight, 63).with_bits(Add, i64::MAX as u64)
    }

    /// Each half is exact, and their sum is rounded once.
    fn wide_integer_as_double(self) -> Self {
        let as_double = |half: Self, bias: f64| {
            let carried = half.with_bits(Or, CARRIER.to_bits()).reinterpret(F64);
            carried.sub(carried.float(CARRIER + bias))
        };
        if self.dtype == U32 {
            return as_double(self.cast(U64), 0.0);
        }
        if let Some([word]) = self.to.made_by(SignExtend, self.value).filter(|_| self.dtype == I64) {
            return Self { value: word, dtype: I32, ..self }.cast(F64);
        }
        let bias = if self.dtype == I64 { 1 << 31 } else { 0 };
        let high = as_double(self.with_bits(ShiftRight, 32).with_bits(Xor, bias), bias as f64);
        high.mul_add(high.like(1 << 32), as_double(self.with_bits(And, u32::MAX.into()), 0.0))
    }

    /// From one integer dtype to another, wrapping.
    fn resized(self, to: DType) -> Self {
        let from = self.dtype;
        match (Kind::stored(from), Kind::stored(to)) {
            (Kind::Word, Kind::Long) if from == U32 => self.like(0).apply(Pair, &[self], to),
            (Kind::Word, Kind::Long) => self.apply(SignExtend, &[], to),
            (Kind::Long, Kind::Word) => self.apply(Truncate, &[], to).wrapped(),
            _ if from.lowest().fits(to) && from.highest().fits(to) => Self { dtype: to, ..self },
            _ => self.reinterpret(to),
        }
    }
}
