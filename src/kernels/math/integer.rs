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

/// Threefry-2x32 with 20 rounds (Salmon and others, 2011).
#[inline(always)]
pub(crate) fn threefry((k0, k1): (u32, u32), counter: (u32, u32)) -> (u32, u32) {
    const PARITY: u32 = 0x1bd1_1bda;
    const EVEN: [u32; 4] = [13, 15, 26, 6];
    const ODD: [u32; 4] = [17, 29, 16, 24];

    let k2 = k0 ^ k1 ^ PARITY;
    let state = (counter.0.wrapping_add(k0), counter.1.wrapping_add(k1));
    let state = four_rounds(state, EVEN, (k1, k2), 1);
    let state = four_rounds(state, ODD, (k2, k0), 2);
    let state = four_rounds(state, EVEN, (k0, k1), 3);
    let state = four_rounds(state, ODD, (k1, k2), 4);
    four_rounds(state, EVEN, (k2, k0), 5)
}

#[inline(always)]
fn four_rounds((mut a, mut b): (u32, u32), rotations: [u32; 4], key: (u32, u32), injection: u32) -> (u32, u32) {
    for rotation in rotations {
        a = a.wrapping_add(b);
        b = b.rotate_left(rotation) ^ a;
    }
    (a.wrapping_add(key.0), b.wrapping_add(key.1).wrapping_add(injection))
}
