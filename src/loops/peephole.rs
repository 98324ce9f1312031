//! Identities on instructions. Each keeps every bit of the result, but for the sign of a NaN.

use super::Opcode::{self, *};
use super::{Builder, Kind, Value};
use crate::base::DType;

/// A cheaper form of `opcode` on `args`, which are not all constants.
pub(super) fn simplify(to: &Builder, opcode: Opcode, args: &[Value]) -> Option<Value> {
    let constant = |value| to.as_constant(value);
    match (opcode, args) {
        // The rules that follow look for a constant on the right.
        (Add | Mul | And | Or | Xor | FloatMin | FloatMax, &[a, b]) if constant(a).is_some() => {
            Some(to.apply(opcode, &[b, a]))
        }
        (Add | Sub | Or | Xor | ShiftLeft | ShiftRight | SignedShiftRight, &[a, b]) if constant(b) == Some(0) => {
            Some(a)
        }
        (Mul, &[a, b]) if constant(b)?.is_power_of_two() => {
            Some(to.apply_with(ShiftLeft, a, constant(b)?.ilog2().into()))
        }
        (And, &[a, b]) if constant(b) == Some(to.kind(a).all_ones()) => Some(a),
        (Xor, &[a, b]) if constant(b).is_some() && flipped(to, a, constant(b)?).is_some() => {
            flipped(to, a, constant(b)?)
        }
        (And | Or | Xor, &[a, b]) => {
            let [high, low] = to.made_by(Pair, a)?;
            let [other_high, other_low] = to.made_by(Pair, b)?;
            Some(to.apply(Pair, &[to.apply(opcode, &[high, other_high]), to.apply(opcode, &[low, other_low])]))
        }
        (ShiftRight, &[a, count]) => shift_right(to, a, constant(count)?),
        (Truncate, &[a]) => to.made_by(Pair, a).map(|[_, low]| low).or(to.made_by(SignExtend, a).map(|[low]| low)),
        (Select, &[mask, yes, no]) => select(to, mask, yes, no),
        // A mask that was stored and is loaded again.
        (Less, &[zero, stored]) if constant(zero) == Some(0) => {
            let [mask, yes, no] = to.made_by(Select, stored)?;
            (constant(yes)? == 1 && constant(no)? == 0).then_some(mask)
        }
        (Equal | Less, &[a, b]) => Some(to.apply(opcode, &[as_word(to, a)?, as_word(to, b)?])),
        (MulAdd, &[a, b, c]) => match [a, b, c].map(|value| flipped(to, value, to.kind(value).sign_bit())) {
            [Some(a), ..] => Some(to.apply(NegMulAdd, &[a, b, c])),
            [_, Some(b), _] => Some(to.apply(NegMulAdd, &[a, b, c])),
            [.., c] => Some(to.apply(MulSub, &[a, b, c?])),
        },
        (FloatMin | FloatMax, &[a, bound]) => bounded(to, opcode, a, bound),
        _ => None,
    }
}

/// What `value` was before these `bits` were flipped.
fn flipped(to: &Builder, value: Value, bits: u64) -> Option<Value> {
    to.made_by(Xor, value).filter(|&[_, mask]| to.as_constant(mask) == Some(bits)).map(|[before, _]| before)
}

fn shift_right(to: &Builder, value: Value, count: u64) -> Option<Value> {
    let [high, _] = to.made_by(Pair, value).filter(|_| count >= 32)?;
    Some(to.apply(Pair, &[to.constant(0, Kind::Word), to.apply_with(ShiftRight, high, count.min(64) - 32)]))
}

fn select(to: &Builder, mask: Value, yes: Value, no: Value) -> Option<Value> {
    match to.as_constant(mask) {
        _ if yes == no => Some(yes),
        Some(bits) => Some(if bits == 0 { no } else { yes }),
        None if let Some(opposite) = flipped(to, mask, u64::MAX) => Some(to.apply(Select, &[opposite, no, yes])),
        // A boolean that was loaded and is stored again, or counted.
        None => {
            let [zero, loaded] = to.made_by(Less, mask)?;
            let numbers = [zero, yes, no].map(|value| to.as_constant(value));
            let is_same = numbers == [Some(0), Some(1), Some(0)] && to.kind(yes) == Kind::Word;
            (is_same && to.is_load_of(DType::Bool, loaded)).then_some(loaded)
        }
    }
}

/// The signed `Word` that a `Long` is known to equal.
fn as_word(to: &Builder, value: Value) -> Option<Value> {
    let small =
        to.as_constant(value).filter(|&bits| to.kind(value) == Kind::Long && i32::try_from(bits as i64).is_ok());
    small.map(|bits| to.constant(bits, Kind::Word)).or(to.made_by(SignExtend, value).map(|[word]| word))
}

/// Against a constant, one instruction keeps a NaN. It also keeps either zero, which adding the bound then mends.
fn bounded(to: &Builder, opcode: Opcode, value: Value, bound: Value) -> Option<Value> {
    let bits = to.as_constant(bound)?;
    let kind = to.kind(bound);
    if FloatEqual.evaluate(kind, &[bits, bits]) == 0 || bits == kind.sign_bit() {
        return None;
    }
    let picked = to.apply(if opcode == FloatMin { IfLess } else { IfGreater }, &[bound, value]);
    Some(if opcode == FloatMax && bits == 0 { to.apply(FloatAdd, &[picked, bound]) } else { picked })
}
