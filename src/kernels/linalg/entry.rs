//! The arithmetic that factorisations need of a real or complex number.

use std::ops::{Add, Mul, Sub};

use num_complex::Complex;

use crate::base::Plain;
use crate::kernels::fold::Sum;
use crate::kernels::lanes::fold_pairs;
use crate::kernels::math::Real;
use crate::kernels::number::{Float, Number};
use crate::kernels::simd;

pub(super) trait Entry:
    Plain + PartialEq + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self>
{
    type Part: Float;
    fn from_part(real: Self::Part) -> Self;
    fn real(self) -> Self::Part;
    fn conjugate(self) -> Self;
    /// The sum of the magnitudes of its parts.
    fn size(self) -> Self::Part;
    fn scaled(self, factor: Self::Part) -> Self;
    fn over(self, divisor: Self) -> Self;
    /// The sum of the products, with `b` conjugated if `CONJUGATE`. It may be the longer.
    fn dot<const CONJUGATE: bool>(a: &[Self], b: &[Self]) -> Self;

    fn number(value: f64) -> Self {
        Self::from_part(Self::Part::of(value))
    }

    /// The Hermitian part, from an entry and its mirror image.
    #[inline(always)]
    fn averaged(self, mirrored: Self) -> Self {
        let half = Self::Part::of(0.5);
        self.scaled(half) + mirrored.conjugate().scaled(half)
    }
}

macro_rules! entries {
    ($($T:ident)*) => {$(
        impl Entry for $T {
            type Part = $T;
            crate::kernels::number::inlined! {
                from_part(real: $T) -> Self = real;
                real(self) -> $T = self;
                conjugate(self) -> Self = self;
                size(self) -> $T = self.abs();
                scaled(self, factor: $T) -> Self = self * factor;
                over(self, divisor: Self) -> Self = self / divisor;
            }

            fn dot<const CONJUGATE: bool>(a: &[Self], b: &[Self]) -> Self {
                simd::wide(#[inline(always)] || fold_pairs::<Sum, $T>(a, b, $T::times))
            }
        }

        impl Entry for Complex<$T> {
            type Part = $T;
            crate::kernels::number::inlined! {
                from_part(real: $T) -> Self = real.into();
                real(self) -> $T = self.re;
                conjugate(self) -> Self = self.conj();
                size(self) -> $T = self.l1_norm();
                scaled(self, factor: $T) -> Self = self * factor;
                // The library squares the divisor.
                over(self, divisor: Self) -> Self = self / divisor.size() / (divisor / divisor.size());
            }

            fn dot<const CONJUGATE: bool>(a: &[Self], b: &[Self]) -> Self {
                a.iter().zip(b).map(|(a, b)| if CONJUGATE { a * b.conj() } else { a * b }).sum()
            }
        }
    )*};
}
entries!(f32 f64);

/// Evaluates `$body` with `$T` as the `Entry` of `$dtype`.
#[rustfmt::skip]
macro_rules! with_entry {
    ($dtype:expr, $T:ident => $body:expr) => {
        match $dtype {
            $crate::base::DType::C64 => { type $T = ::num_complex::Complex32; $body }
            $crate::base::DType::C128 => { type $T = ::num_complex::Complex64; $body }
            float => $crate::kernels::number::with_float!(float, $T => $body),
        }
    };
}
pub(super) use with_entry;
