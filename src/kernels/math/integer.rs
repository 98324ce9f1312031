//! Integer functions that are defined for every operand, as XLA defines them.

use crate::kernels::number::Integer;

/// Truncates. Division by zero sets every bit.
#[inline(always)]
pub(crate) fn int_div<T: Integer>(a: T, b: T) -> T {
    if b == T::ZERO { T::ALL_ONES } else { a.wrapping_div(b) }
}

/// Has the sign of `a`. The remainder by zero is `a`.
#[inline(always)]
pub(crate) fn int_rem<T: Integer>(a: T, b: T) -> T {
    if b == T::ZERO { a } else { a.wrapping_rem(b) }
}

/// Wraps. A negative exponent gives 0, except for the bases 1 and -1.
#[inline(always)]
pub(crate) fn int_pow<T: Integer>(mut base: T, exponent: T) -> T {
    if exponent < T::ZERO && int_abs(base) != T::ONE {
        return T::ZERO;
    }
    let (mut power, mut bits) = (T::ONE, exponent.to_u64());
    while bits != 0 {
        if bits & 1 == 1 {
            power = power.times(base);
        }
        base = base.times(base);
        bits >>= 1;
    }
    power
}

#[inline(always)]
pub(crate) fn int_abs<T: Integer>(x: T) -> T {
    if x < T::ZERO { x.wrapping_neg() } else { x }
}

#[inline(always)]
pub(crate) fn int_sign<T: Integer>(x: T) -> T {
    if x < T::ZERO { T::ALL_ONES } else { x.min(T::ONE) }
}

/// The count is read as unsigned; past the width the result is 0.
#[inline(always)]
pub(crate) fn shift_left<T: Integer>(x: T, count: T) -> T {
    x.unbounded_shl(shift_count(count))
}

/// Arithmetic for signed types and logical for unsigned ones. Past the width only the sign is left.
#[inline(always)]
pub(crate) fn shift_right<T: Integer>(x: T, count: T) -> T {
    x.unbounded_shr(shift_count(count))
}

#[inline(always)]
fn shift_count<T: Integer>(count: T) -> u32 {
    if count.to_u64() < T::BITS.into() { count.to_u64() as u32 } else { T::BITS }
}

/// A `u32` that wraps, or what stands for one.
pub(crate) trait Word: Copy {
    fn like(self, value: u32) -> Self;
    fn plus(self, other: Self) -> Self;
    fn xor(self, other: Self) -> Self;
    fn rotated(self, count: u32) -> Self;
}

impl Word for u32 {
    crate::kernels::number::inlined! {
        like(self, value: u32) -> Self = value;
        plus(self, other: Self) -> Self = self.wrapping_add(other);
        xor(self, other: Self) -> Self = self ^ other;
        rotated(self, count: u32) -> Self = self.rotate_left(count);
    }
}

/// Threefry-2x32 with 20 rounds (Salmon and others, 2011).
#[inline(always)]
pub(crate) fn threefry<W: Word>((k0, k1): (W, W), counter: (W, W)) -> (W, W) {
    const PARITY: u32 = 0x1bd1_1bda;
    const EVEN: [u32; 4] = [13, 15, 26, 6];
    const ODD: [u32; 4] = [17, 29, 16, 24];

    let k2 = k0.xor(k1).xor(k0.like(PARITY));
    let state = (counter.0.plus(k0), counter.1.plus(k1));
    let state = four_rounds(state, EVEN, (k1, k2), 1);
    let state = four_rounds(state, ODD, (k2, k0), 2);
    let state = four_rounds(state, EVEN, (k0, k1), 3);
    let state = four_rounds(state, ODD, (k1, k2), 4);
    four_rounds(state, EVEN, (k2, k0), 5)
}

#[inline(always)]
fn four_rounds<W: Word>((mut a, mut b): (W, W), rotations: [u32; 4], key: (W, W), injection: u32) -> (W, W) {
    for rotation in rotations {
        a = a.plus(b);
        b = b.rotated(rotation).xor(a);
    }
    (a.plus(key.0), b.plus(key.1.plus(b.like(injection))))
}
