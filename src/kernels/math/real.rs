//! The arithmetic that the functions of this module are written in, so that one text serves both the eager kernels,
//! which run it on numbers, and the loop compiler, which records it.

use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

/// An `f32` or an `f64`, or what stands for one. There are no branches: a choice is a `select`.
pub(crate) trait Real:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self> + Neg<Output = Self>
{
    const IS_SINGLE: bool;
    const MANTISSA_BITS: u32 = if Self::IS_SINGLE { 23 } else { 52 };
    const BIAS: f64 = if Self::IS_SINGLE { 127.0 } else { 1023.0 };
    /// Adding this rounds a small float to an integer, and leaves that integer in the low bits.
    const ROUNDER: f64 = (3u64 << (Self::MANTISSA_BITS - 1)) as f64;

    type Mask: Copy + BitAnd<Output = Self::Mask> + BitOr<Output = Self::Mask> + Not<Output = Self::Mask>;
    type Double: Real;

    fn of(value: f64) -> Self;
    fn of_bits(bits: u64) -> Self;
    fn widen(self) -> Self::Double;
    fn narrow(wide: Self::Double) -> Self;

    fn mul_add(self, factor: Self, addend: Self) -> Self;
    fn abs(self) -> Self;
    fn sqrt(self) -> Self;
    fn floor(self) -> Self;
    fn ceil(self) -> Self;
    /// With ties to even.
    fn round(self) -> Self;

    fn below(self, other: Self) -> Self::Mask;
    fn up_to(self, other: Self) -> Self::Mask;
    fn equals(self, other: Self) -> Self::Mask;
    fn select(mask: Self::Mask, yes: Self, no: Self) -> Self;
    /// One instruction, which keeps a NaN in `self`.
    fn at_least(self, bound: f64) -> Self;
    fn at_most(self, bound: f64) -> Self;

    // These treat the bits as an unsigned integer, which wraps.
    fn bits_and(self, other: Self) -> Self;
    fn bits_xor(self, other: Self) -> Self;
    fn bits_add(self, other: Self) -> Self;
    fn bits_sub(self, other: Self) -> Self;
    fn bits_left(self, count: u32) -> Self;
    fn bits_right(self, count: u32) -> Self;

    /// The value for this precision.
    #[inline(always)]
    fn either(single: f64, double: f64) -> f64 {
        if Self::IS_SINGLE { single } else { double }
    }

    /// With its sign turned round where `other` has a minus sign.
    #[inline(always)]
    fn signed_like(self, other: Self) -> Self {
        self.bits_xor(other.bits_and(Self::of(-0.0)))
    }

    /// Coefficients run from the highest power down.
    #[inline(always)]
    fn polynomial<const N: usize>(self, coefficients: [f64; N]) -> Self {
        // A long one runs as two chains, of the even and the odd powers, since each step waits for the last.
        let chains = if N > 12 { 2 } else { 1 };
        let x = if chains == 2 { self * self } else { self };
        let mut sums = [Self::of(coefficients[0]), Self::of(coefficients[1])];
        let mut index = chains;
        while index < N {
            sums[index % chains] = sums[index % chains].mul_add(x, Self::of(coefficients[index]));
            index += 1;
        }
        if chains == 2 { sums[N % 2].mul_add(self, sums[(N - 1) % 2]) } else { sums[0] }
    }
}

macro_rules! numbers {
    ($($T:ident $Bits:ident),*) => {$(
        impl Real for $T {
            const IS_SINGLE: bool = size_of::<$T>() == 4;
            type Mask = bool;
            type Double = f64;
            crate::kernels::number::inlined! {
                of(value: f64) -> Self = value as $T;
                of_bits(bits: u64) -> Self = $T::from_bits(bits as $Bits);
                widen(self) -> f64 = self as f64;
                narrow(wide: f64) -> Self = wide as $T;
                mul_add(self, factor: Self, addend: Self) -> Self = $T::mul_add(self, factor, addend);
                abs(self) -> Self = $T::abs(self);
                sqrt(self) -> Self = $T::sqrt(self);
                floor(self) -> Self = $T::floor(self);
                ceil(self) -> Self = $T::ceil(self);
                round(self) -> Self = $T::round_ties_even(self);
                below(self, other: Self) -> bool = self < other;
                up_to(self, other: Self) -> bool = self <= other;
                equals(self, other: Self) -> bool = self == other;
                select(mask: bool, yes: Self, no: Self) -> Self = if mask { yes } else { no };
                at_least(self, bound: f64) -> Self = if bound as $T > self { bound as $T } else { self };
                at_most(self, bound: f64) -> Self = if (bound as $T) < self { bound as $T } else { self };
                bits_and(self, other: Self) -> Self = $T::from_bits(self.to_bits() & other.to_bits());
                bits_xor(self, other: Self) -> Self = $T::from_bits(self.to_bits() ^ other.to_bits());
                bits_add(self, other: Self) -> Self = $T::from_bits(self.to_bits().wrapping_add(other.to_bits()));
                bits_sub(self, other: Self) -> Self = $T::from_bits(self.to_bits().wrapping_sub(other.to_bits()));
                bits_left(self, count: u32) -> Self = $T::from_bits(self.to_bits() << count);
                bits_right(self, count: u32) -> Self = $T::from_bits(self.to_bits() >> count);
            }
        }
    )*};
}

numbers!(f32 u32, f64 u64);

/// The reciprocals of the factorials of `first`, `first + step` and so on, last first.
pub(super) const fn taylor<const N: usize>(first: usize, step: usize) -> [f64; N] {
    let mut coefficients = [0.0; N];
    let mut factorial = 1.0;
    let mut n = 1;
    let mut found = 0;
    while found < N {
        factorial *= n as f64;
        if n == first + found * step {
            found += 1;
            coefficients[N - found] = 1.0 / factorial;
        }
        n += 1;
    }
    coefficients
}
