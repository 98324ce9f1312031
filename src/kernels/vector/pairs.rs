//! Registers whose multiply-add takes each lane of its factors as two 16-bit elements, and adds both products.

use std::arch::x86_64::*;
use std::mem::transmute;

use super::{F32x8, F32x16, Vector, intrinsics};
use crate::kernels::simd::{Level, level, with_avx2};

/// Pairs of `bf16`, and sums of `f32`. Subnormal numbers count as zero.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(in crate::kernels) struct Bf16x32(F32x16);

/// Pairs of `i16`, and sums of `i32`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(in crate::kernels) struct I16x32(__m512i);

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(in crate::kernels) struct I16x16(__m256i);

impl Bf16x32 {
    pub fn is_available() -> bool {
        level() == Level::Avx512 && is_x86_feature_detected!("avx512bf16") && is_x86_feature_detected!("avx512bw")
    }
}

impl I16x32 {
    pub fn is_available() -> bool {
        level() == Level::Avx512 && is_x86_feature_detected!("avx512vnni")
    }
}

impl I16x16 {
    pub fn is_available() -> bool {
        level() >= Level::Avx2
    }
}

#[target_feature(enable = "avx2,fma,f16c,avx512f,avx512bw,avx512bf16")]
fn with_bf16<R>(body: impl FnOnce() -> R) -> R {
    body()
}

#[target_feature(enable = "avx2,fma,f16c,avx512f,avx512vnni")]
fn with_vnni<R>(body: impl FnOnce() -> R) -> R {
    body()
}

/// The methods that only move words, as those of the register `$Words` of floats.
macro_rules! moving_words {
    ($Words:ident of $T:ty, $with:ident) => {
        type Element = $T;
        const LANES: usize = $Words::LANES;
        const REGISTERS: usize = $Words::REGISTERS;

        intrinsics! {
            load_first(from: *const $T, count: usize) -> Self =
                transmute::<$Words, Self>($Words::load_first(from.cast(), count));
            store_first(self, to: *mut $T, count: usize) -> () =
                transmute::<Self, $Words>(self).store_first(to.cast(), count);
            load_transposed(address: impl Fn(usize) -> *const $T) -> [Self; 4] =
                transmute::<[$Words; 4], [Self; 4]>($Words::load_transposed(|lane| address(lane).cast()));
        }

        #[inline(always)]
        unsafe fn enabled<R>(body: impl FnOnce() -> R) -> R {
            // SAFETY: the caller has checked the CPU.
            unsafe { $with(body) }
        }
    };
}

impl Vector for Bf16x32 {
    moving_words!(F32x16 of f32, with_bf16);
    intrinsics! {
        splat(value: f32) -> Self = Self(F32x16::splat(value));
        add(self, other: Self) -> Self = Self(self.0.add(other.0));
        mul_add(self, factor: Self, addend: Self) -> Self =
            Self(_mm512_dpbf16_ps(addend.0, transmute::<Self, __m512bh>(self), transmute::<Self, __m512bh>(factor)));
        sum(self) -> f32 = self.0.sum();
    }
}

impl Vector for I16x32 {
    moving_words!(F32x16 of i32, with_vnni);
    intrinsics! {
        splat(value: i32) -> Self = Self(_mm512_set1_epi32(value));
        add(self, other: Self) -> Self = Self(_mm512_add_epi32(self.0, other.0));
        mul_add(self, factor: Self, addend: Self) -> Self = Self(_mm512_dpwssd_epi32(addend.0, self.0, factor.0));
        sum(self) -> i32 = _mm512_reduce_add_epi32(self.0);
    }
}

impl Vector for I16x16 {
    moving_words!(F32x8 of i32, with_avx2);
    intrinsics! {
        splat(value: i32) -> Self = Self(_mm256_set1_epi32(value));
        add(self, other: Self) -> Self = Self(_mm256_add_epi32(self.0, other.0));
        mul_add(self, factor: Self, addend: Self) -> Self = addend.add(Self(_mm256_madd_epi16(self.0, factor.0)));
        sum(self) -> i32 = transmute::<Self, [i32; 8]>(self).into_iter().fold(0, i32::wrapping_add);
    }
}
