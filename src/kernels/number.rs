//! The arithmetic that generic kernels need of an element, and dispatch from a dtype to a Rust type.

use std::hint::select_unpredictable;

use super::math::Real;
use crate::base::{Element, Plain};

/// An integer, `f32` or `f64`. Integers wrap.
pub(crate) trait Number: Element + Plain + PartialOrd {
    const ZERO: Self;
    const ONE: Self;
    const LOWEST: Self;
    const HIGHEST: Self;
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    /// The greater value. NaN propagates, and +0 is above -0.
    fn greater(self, other: Self) -> Self;
    /// The lesser value. NaN propagates, and -0 is below +0.
    fn lesser(self, other: Self) -> Self;
    fn is_nan(self) -> bool;
    /// A key that orders as the values do, with NaN greatest and both zeros equal.
    fn sort_key(self) -> u64;
}

/// `f32` or `f64`.
pub(crate) trait Float: Number + Real {
    fn from_f32(value: f32) -> Self;
    fn to_f32(self) -> f32;
    fn to_f64(self) -> f64;
}

/// One of the eight integer types.
pub(crate) trait Integer: Number + Ord {
    const BITS: u32;
    const ALL_ONES: Self;
    fn wrapping_neg(self) -> Self;
    fn wrapping_div(self, other: Self) -> Self;
    fn wrapping_rem(self, other: Self) -> Self;
    fn unbounded_shl(self, count: u32) -> Self;
    fn unbounded_shr(self, count: u32) -> Self;
    /// Sign-extended, so that a negative value is huge.
    fn to_u64(self) -> u64;
}

/// Trait methods that are one inlined expression each.
macro_rules! inlined {
    ($($name:ident($($parameters:tt)*) -> $R:ty = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name($($parameters)*) -> $R {
            $body
        }
    )*};
}
pub(super) use inlined;

macro_rules! integers {
    ($($T:ident)*) => {$(
        impl Number for $T {
            const ZERO: Self = 0;
            const ONE: Self = 1;
            const LOWEST: Self = Self::MIN;
            const HIGHEST: Self = Self::MAX;
            inlined! {
                plus(self, other: Self) -> Self = self.wrapping_add(other);
                times(self, other: Self) -> Self = self.wrapping_mul(other);
                greater(self, other: Self) -> Self = self.max(other);
                lesser(self, other: Self) -> Self = self.min(other);
                is_nan(self) -> bool = false;
                sort_key(self) -> u64 = self.abs_diff(Self::MIN).into();
            }
        }

        impl Integer for $T {
            const BITS: u32 = $T::BITS;
            const ALL_ONES: Self = !0;
            inlined! {
                wrapping_neg(self) -> Self = $T::wrapping_neg(self);
                wrapping_div(self, other: Self) -> Self = $T::wrapping_div(self, other);
                wrapping_rem(self, other: Self) -> Self = $T::wrapping_rem(self, other);
                unbounded_shl(self, count: u32) -> Self = $T::unbounded_shl(self, count);
                unbounded_shr(self, count: u32) -> Self = $T::unbounded_shr(self, count);
                to_u64(self) -> u64 = self as u64;
            }
        }
    )*};
}

integers!(i8 i16 i32 i64 u8 u16 u32 u64);

macro_rules! floats {
    ($($T:ident)*) => {$(
        impl Number for $T {
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;
            const LOWEST: Self = Self::NEG_INFINITY;
            const HIGHEST: Self = Self::INFINITY;
            inlined! {
                plus(self, other: Self) -> Self = self + other;
                times(self, other: Self) -> Self = self * other;
                greater(self, other: Self) -> Self = -(-self).lesser(-other);
                // The two orders disagree only on zeros and NaN, where the union of their bits is -0 or a NaN.
                lesser(self, other: Self) -> Self = {
                    let forward = if self < other { self } else { other };
                    let backward = if other < self { other } else { self };
                    Self::from_bits(forward.to_bits() | backward.to_bits())
                };
                is_nan(self) -> bool = $T::is_nan(self);
                sort_key(self) -> u64 = {
                    let (bits, sign) = ((self + 0.0).to_bits(), $T::to_bits(-0.0));
                    if self.is_nan() { u64::MAX } else { u64::from(select_unpredictable(bits < sign, bits | sign, !bits)) }
                };
            }
        }

        impl Float for $T {
            inlined! {
                from_f32(value: f32) -> Self = value as $T;
                to_f32(self) -> f32 = self as f32;
                to_f64(self) -> f64 = self as f64;
            }
        }
    )*};
}

floats!(f32 f64);

/// Evaluates `$body` with `$T` as the `Number` of `$dtype`. Booleans are `u8`; halves must have been widened.
#[rustfmt::skip]
macro_rules! with_number {
    ($dtype:expr, $T:ident => $body:expr) => {
        match $dtype {
            $crate::base::DType::I8 => { type $T = i8; $body }
            $crate::base::DType::I16 => { type $T = i16; $body }
            $crate::base::DType::I32 => { type $T = i32; $body }
            $crate::base::DType::I64 => { type $T = i64; $body }
            $crate::base::DType::U8 | $crate::base::DType::Bool => { type $T = u8; $body }
            $crate::base::DType::U16 => { type $T = u16; $body }
            $crate::base::DType::U32 => { type $T = u32; $body }
            $crate::base::DType::U64 => { type $T = u64; $body }
            float => $crate::kernels::number::with_float!(float, $T => $body),
        }
    };
}
pub(super) use with_number;

/// Evaluates `$body` with `$T` as `f32` or `f64`.
#[rustfmt::skip]
macro_rules! with_float {
    ($dtype:expr, $T:ident => $body:expr) => {
        match $dtype {
            $crate::base::DType::F32 => { type $T = f32; $body }
            $crate::base::DType::F64 => { type $T = f64; $body }
            other => unreachable!("this kernel does not take {other}"),
        }
    };
}
pub(super) use with_float;

/// Evaluates `$body` with `$T` as plain bits of `$dtype`'s size, which is all that moving data needs.
#[rustfmt::skip]
macro_rules! with_bits {
    ($dtype:expr, $T:ident => $body:expr) => {
        match $dtype.size() {
            1 => { type $T = u8; $body }
            2 => { type $T = u16; $body }
            4 => { type $T = u32; $body }
            8 => { type $T = u64; $body }
            16 => { type $T = [u64; 2]; $body }
            size => unreachable!("no dtype has {size} bytes"),
        }
    };
}
pub(super) use with_bits;
