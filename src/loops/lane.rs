//! Values with a dtype, and the arithmetic of the elementwise ops on them.

use super::Opcode::{self, *};
use super::{Access, Builder, Call, Kind, Shift, Value};
use crate::base::{Array, DType, Scalar};
use crate::kernels::{Kernel, Reduction, math};

/// One element. A `Bool` is a mask, and any other dtype is as loading it leaves it.
#[derive(Clone, Copy)]
pub(crate) struct Lane<'b> {
    pub to: &'b Builder,
    pub value: Value,
    pub dtype: DType,
}

impl<'b> Lane<'b> {
    pub fn constant(to: &'b Builder, scalar: Scalar, dtype: DType) -> Self {
        Self::first_of(to, &Array::scalar(scalar, dtype))
    }

    /// The very bits of the first element of `array`.
    pub fn first_of(to: &'b Builder, array: &Array) -> Self {
        let dtype = array.dtype();
        let bits = if dtype.is_float() { array.reinterpret(dtype.unsigned()).get(0) } else { array.get(0) };
        let Scalar::Int(bits) = bits else { unreachable!("the bits are an integer") };
        Self::loaded(to, to.constant(bits as u64, Kind::stored(dtype)), dtype)
    }

    pub fn load(to: &'b Builder, access: Access, shift: Option<Shift>) -> Self {
        let dtype = access.dtype;
        Self::loaded(to, to.load(access, shift), dtype)
    }

    fn loaded(to: &'b Builder, value: Value, dtype: DType) -> Self {
        let value = if dtype == DType::Bool { to.apply(Less, &[to.constant(0, Kind::Word), value]) } else { value };
        Self { to, value, dtype }
    }

    /// The value to store.
    pub fn stored(self) -> Value {
        if self.dtype == DType::Bool { self.cast(DType::U8).value } else { self.value }
    }

    /// What `kernel` gives on `args`. A `shortcut` is a mask, and the same result wherever that is not set.
    pub fn call(kernel: Kernel, args: &[Self], dtype: DType, shortcut: Option<(Self, Self)>) -> Self {
        let to = args[0].to;
        let args = args.iter().map(|arg| (arg.stored(), arg.dtype)).collect();
        let shortcut = shortcut.map(|(mask, result)| (mask.value, result.stored()));
        Self::loaded(to, to.call(Call { kernel, args, dtype, shortcut }), dtype)
    }

    /// This result, or that of `kernel` on `args` where it is NaN though the function `has_value`.
    pub fn retried(self, kernel: Kernel, args: &[Self], has_value: Self) -> Self {
        Self::call(kernel, args, self.dtype, Some((self.ne(self).and(has_value), self)))
    }

    /// A constant of this dtype.
    pub fn like(self, value: i128) -> Self {
        Self::constant(self.to, Scalar::Int(value), self.dtype)
    }

    pub fn float(self, value: f64) -> Self {
        Self::constant(self.to, Scalar::Float(value), self.dtype)
    }

    /// The same bits, as a dtype of the same size.
    pub fn reinterpret(self, dtype: DType) -> Self {
        if dtype == self.dtype { self } else { Self { dtype, ..self }.wrapped() }
    }

    pub(super) fn apply(self, opcode: Opcode, rest: &[Self], dtype: DType) -> Self {
        let args: smallvec::SmallVec<[Value; 3]> = [self].iter().chain(rest).map(|arg| arg.value).collect();
        Self { to: self.to, value: self.to.apply(opcode, &args), dtype }
    }

    pub(super) fn with_bits(self, opcode: Opcode, bits: u64) -> Self {
        Self { value: self.to.apply_with(opcode, self.value, bits), ..self }
    }

    /// With the bits above a narrow dtype as they should be.
    pub(super) fn wrapped(self) -> Self {
        let spare = 32u64.saturating_sub(8 * self.dtype.size() as u64);
        match self.dtype.is_signed_integer() {
            _ if spare == 0 || self.dtype == DType::Bool => self,
            true => self.with_bits(ShiftLeft, spare).with_bits(SignedShiftRight, spare),
            false => self.with_bits(And, u64::from(u32::MAX >> spare)),
        }
    }

    /// `float` on floats, of which the 16-bit ones are computed in `f32` and rounded, or else `integer`.
    pub(super) fn arithmetic(self, float: Opcode, integer: Opcode, other: Self) -> Self {
        let wide = self.dtype.widened();
        match self.dtype.is_float() {
            true => self.cast(wide).apply(float, &[other.cast(wide)], wide).cast(self.dtype),
            false => self.apply(integer, &[other], self.dtype).wrapped(),
        }
    }

    pub fn add(self, other: Self) -> Self {
        self.arithmetic(FloatAdd, Add, other)
    }

    pub fn sub(self, other: Self) -> Self {
        self.arithmetic(FloatSub, Sub, other)
    }

    pub fn mul(self, other: Self) -> Self {
        self.arithmetic(FloatMul, Mul, other)
    }

    /// `self * factor + addend`, which `f32` and `f64` round once.
    pub fn mul_add(self, factor: Self, addend: Self) -> Self {
        match self.dtype {
            DType::F32 | DType::F64 => self.apply(MulAdd, &[factor, addend], self.dtype),
            _ => self.mul(factor).add(addend),
        }
    }

    /// Of integers. `kernel` takes the exponents that are not constants, or are negative.
    pub fn pow(self, exponent: Self, kernel: Kernel) -> Self {
        let Some(bits) = self.to.as_constant(exponent.value).filter(|&bits| bits < self.sign_bit()) else {
            return Self::call(kernel, &[self, exponent], self.dtype, None);
        };
        (0..u64::BITS - bits.leading_zeros()).rev().fold(self.like(1), |power, bit| {
            let square = power.mul(power);
            if bits >> bit & 1 == 1 { square.mul(self) } else { square }
        })
    }

    pub fn combine(self, fold: Reduction, other: Self) -> Self {
        match (fold, self.dtype) {
            (Reduction::Sum, _) => self.add(other),
            (Reduction::Prod, _) => self.mul(other),
            (Reduction::Max, DType::Bool) => self.or(other),
            (Reduction::Min, DType::Bool) => self.and(other),
            (_, dtype) => {
                let wide = dtype.widened();
                self.cast(wide).apply(Opcode::combining(fold, wide), &[other.cast(wide)], wide).cast(dtype)
            }
        }
    }

    pub fn max(self, other: Self) -> Self {
        self.combine(Reduction::Max, other)
    }

    pub fn min(self, other: Self) -> Self {
        self.combine(Reduction::Min, other)
    }

    pub(super) fn sign_bit(self) -> u64 {
        1 << (8 * self.dtype.size() - 1)
    }

    pub fn neg(self) -> Self {
        if self.dtype.is_float() { self.with_bits(Xor, self.sign_bit()) } else { self.like(0).sub(self) }
    }

    pub fn abs(self) -> Self {
        match self.dtype {
            dtype if dtype.is_float() => self.with_bits(And, self.sign_bit() - 1),
            dtype if dtype.is_signed_integer() => self.max(self.neg()),
            _ => self,
        }
    }

    pub fn sign(self) -> Self {
        match self.dtype {
            dtype if dtype.is_float() => super::real!(sign(x))(&[self]),
            dtype if dtype.is_signed_integer() => self.min(self.like(1)).max(self.like(-1)),
            _ => self.min(self.like(1)),
        }
    }

    /// The next float in the direction of `target`.
    pub fn next_after(self, target: Self) -> Self {
        let [bits, target_bits] = [self, target].map(|float| float.reinterpret(self.dtype.unsigned()));
        let zero = self.like(0);
        let grows = self.lt(target).eq(zero.lt(self));
        let stepped = bits.add(grows.select(bits.like(1), bits.like(-1)));
        let least = target_bits.with_bits(And, self.sign_bit()).with_bits(Or, 1);
        let moved = self.eq(zero).select(least, stepped).reinterpret(self.dtype);
        let is_apart = self.lt(target).or(target.lt(self));
        self.eq(self).select(is_apart.select(moved, target), self)
    }

    pub fn not(self) -> Self {
        self.xor(self.like(-1))
    }

    pub fn and(self, other: Self) -> Self {
        self.apply(And, &[other], self.dtype)
    }

    pub fn or(self, other: Self) -> Self {
        self.apply(Or, &[other], self.dtype)
    }

    pub fn xor(self, other: Self) -> Self {
        self.apply(Xor, &[other], self.dtype)
    }

    pub fn shift_left(self, count: Self) -> Self {
        self.apply(ShiftLeft, &[count], self.dtype).wrapped()
    }

    pub fn shift_right(self, count: Self) -> Self {
        self.apply(if self.dtype.is_signed_integer() { SignedShiftRight } else { ShiftRight }, &[count], self.dtype)
    }

    fn compare(self, float: Opcode, other: Self) -> Self {
        let wide = self.dtype.widened();
        self.cast(wide).apply(float, &[other.cast(wide)], DType::Bool)
    }

    pub fn eq(self, other: Self) -> Self {
        match self.dtype {
            dtype if dtype.is_float() => self.compare(FloatEqual, other),
            DType::Bool => self.xor(other).not(),
            _ => self.apply(Equal, &[other], DType::Bool),
        }
    }

    pub fn ne(self, other: Self) -> Self {
        self.eq(other).not()
    }

    pub fn lt(self, other: Self) -> Self {
        match self.dtype {
            dtype if dtype.is_float() => self.compare(FloatLess, other),
            DType::Bool => self.not().and(other),
            DType::U32 | DType::U64 => {
                let [a, b] = [self, other].map(|operand| operand.with_bits(Xor, self.sign_bit()));
                a.apply(Less, &[b], DType::Bool)
            }
            _ => self.apply(Less, &[other], DType::Bool),
        }
    }

    pub fn le(self, other: Self) -> Self {
        if self.dtype.is_float() { self.compare(FloatUpTo, other) } else { other.lt(self).not() }
    }

    /// `yes` where this mask is set, and `no` elsewhere.
    pub fn select(self, yes: Self, no: Self) -> Self {
        self.apply(Select, &[yes, no], yes.dtype)
    }

    /// Of this `u64` key and a counter, whose high halves are word 0.
    pub fn threefry(self, counter: Self) -> Self {
        let words = |long: Self| (long.shift_right(long.like(32)).cast(DType::U32), long.cast(DType::U32));
        let (high, low) = math::threefry(words(self), words(counter));
        high.apply(Pair, &[low], DType::U64)
    }
}

impl math::Word for Lane<'_> {
    fn like(self, value: u32) -> Self {
        Lane::like(self, value.into())
    }

    fn plus(self, other: Self) -> Self {
        self.add(other)
    }

    fn xor(self, other: Self) -> Self {
        Lane::xor(self, other)
    }

    fn rotated(self, count: u32) -> Self {
        self.with_bits(ShiftLeft, count.into()).or(self.with_bits(ShiftRight, (32 - count).into()))
    }
}
