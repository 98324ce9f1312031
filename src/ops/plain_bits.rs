//! Casts, shifts, divisions and steps between floats for exports, written so that no op is asked what StableHLO leaves open.

use super::*;
use crate::base::DType;

/// The float `x` as an integer of `dtype`, by a `convert` that only sees what fits. The rest saturates, and NaN gives 0.
pub(super) fn saturated<'e>(x: Val<'e>, dtype: DType, convert: impl FnOnce(Val<'e>) -> Val<'e>) -> Val<'e> {
    // The bounds are 0 or powers of two, which an `f32` holds exactly.
    let x = if x.dtype().is_half() { x.convert(DType::F32) } else { x };
    let past_greatest = 2f64.powi(width(dtype) as i32 - i32::from(dtype.is_signed_integer()));
    let least = if dtype.is_signed_integer() { -past_greatest } else { 0.0 };
    let fitting = convert((x.ge(least) & x.lt(past_greatest)).select(x, 0.0));
    let least_integer = fitting.full(least);
    x.ge(past_greatest).select(least_integer.unary(Unary::Not), x.lt(least).select(least_integer, fitting))
}

/// A shift by `count`, read as unsigned, from a `shift` that only sees counts below the width. Past that all bits are
/// gone, or are copies of the sign if it `keeps_sign`.
pub(super) fn shifted<'e>(
    to: &Lowering,
    count: Val<'e>,
    keeps_sign: bool,
    shift: impl FnOnce(Val<'e>) -> Val<'e>,
) -> Val<'e> {
    let width = f64::from(width(count.dtype()));
    if to.literal(count).is_some_and(|count| (0.0..width).contains(&count.to_f64())) {
        return shift(count);
    }
    let is_within = count.ge(0.0) & count.lt(width);
    let moved = shift(is_within.select(count, width - 1.0));
    if keeps_sign { moved } else { is_within.select(moved, 0.0) }
}

/// `divisor`, but 1 where the least integer is divided by -1. That gives the wrapped quotient, and the same remainder.
pub(super) fn divisor_without_overflow<'e>(dividend: Val<'e>, divisor: Val<'e>) -> Val<'e> {
    let least = -2f64.powi(width(dividend.dtype()) as i32 - 1);
    (dividend.ne(least) | divisor.ne(-1.0)).select(divisor, 1.0)
}

/// On the bits alone, since a compiler may compare subnormals as zeros.
pub(super) fn next_after<'e>(x: Val<'e>, target: Val<'e>) -> Val<'e> {
    let [bits, target_bits] = [x, target].map(|float| float.apply(&Bitcast(x.dtype().unsigned()), &[]));
    let sign_bit = bits.full(2f64.powi(width(x.dtype()) as i32 - 1));
    let [size, target_size] = [bits, target_bits].map(|bits| bits & sign_bit.unary(Unary::Not));
    let shrinks = ((bits ^ target_bits) & sign_bit).ne(0.0) | size.gt(target_size);
    let moved = size.eq(0.0).select((target_bits & sign_bit) | 1.0, shrinks.select(bits - 1.0, bits + 1.0));
    let stays = bits.eq(target_bits) | (size | target_size).eq(0.0) | target.ne(target);
    x.ne(x).select(bits, stays.select(target_bits, moved)).apply(&Bitcast(x.dtype()), &[])
}

fn width(dtype: DType) -> u32 {
    8 * dtype.size() as u32
}
