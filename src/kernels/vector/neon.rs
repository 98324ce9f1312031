//! NEON registers.

use std::arch::aarch64::*;

use super::{Vector, Widening, intrinsics};

pub(in crate::kernels) type F32x4 = float32x4_t;
pub(in crate::kernels) type F64x2 = float64x2_t;

impl Vector for F32x4 {
    type Element = f32;
    const LANES: usize = 4;
    const REGISTERS: usize = 32;
    intrinsics! {
        splat(value: f32) -> Self = vdupq_n_f32(value);
        add(self, other: Self) -> Self = vaddq_f32(self, other);
        mul_add(self, factor: Self, addend: Self) -> Self = vfmaq_f32(addend, self, factor);
        sum(self) -> f32 = vaddvq_f32(self);
    }
}

impl Widening for F32x4 {}

impl Vector for F64x2 {
    type Element = f64;
    const LANES: usize = 2;
    const REGISTERS: usize = 32;
    intrinsics! {
        splat(value: f64) -> Self = vdupq_n_f64(value);
        add(self, other: Self) -> Self = vaddq_f64(self, other);
        mul_add(self, factor: Self, addend: Self) -> Self = vfmaq_f64(addend, self, factor);
        sum(self) -> f64 = vaddvq_f64(self);
    }
}
