//! Division, which vector units have only for floats.

use super::Lane;
use super::Opcode::{FloatDiv, FloatToInt};
use crate::base::DType;
use crate::kernels::Kernel;

impl Lane<'_> {
    /// `kernel` divides the integers that are too large for a float.
    pub fn div(self, other: Self, kernel: Kernel) -> Self {
        match self.dtype.is_float() {
            true => self.arithmetic(FloatDiv, FloatDiv, other),
            false => self.by_quotient(other, kernel, |quotient| quotient),
        }
    }

    /// Of integers.
    pub fn rem(self, other: Self, kernel: Kernel) -> Self {
        self.by_quotient(other, kernel, |quotient| self.sub(quotient.mul(other)))
    }

    fn by_quotient(self, other: Self, kernel: Kernel, result: impl FnOnce(Self) -> Self) -> Self {
        match self.to.as_constant(other.value).filter(|divisor| (1..self.sign_bit()).contains(divisor)) {
            Some(divisor) if divisor.is_power_of_two() => return result(self.over_power_of_two(divisor)),
            // These are mostly hashes and random bits, too large for the way below.
            Some(divisor) if self.dtype == DType::U64 => return result(self.over_constant(divisor)),
            _ => {}
        }
        // A quotient of integers that a float holds with a bit to spare, cut off, is the exact one.
        let float = if self.dtype.size() < 4 { DType::F32 } else { DType::F64 };
        let [a, b] = [self, other].map(|operand| operand.cast(float));
        let quotient = a.apply(FloatDiv, &[b], float);
        let whole = match self.dtype {
            DType::U32 | DType::I64 | DType::U64 => quotient.cast(DType::I64),
            // The only quotient that does not fit is that of the least integer by -1, which wraps to the least.
            _ => quotient.apply(FloatToInt, &[], DType::I32),
        };
        // Every bit is set by a division by zero, which leaves the dividend as its remainder.
        let exact = result(other.eq(other.like(0)).select(self.like(-1), whole.cast(self.dtype)));
        if self.dtype.size() < 8 {
            return exact;
        }
        Self::call(kernel, &[self, other], self.dtype, Some((a.like(1 << 52).le(a.abs()), exact)))
    }

    fn over_power_of_two(self, divisor: u64) -> Self {
        // A shift rounds down, and a division towards zero.
        let raised = self.add(self.like((divisor - 1).into()));
        let dividend = if self.dtype.is_signed_integer() { self.lt(self.like(0)).select(raised, self) } else { self };
        dividend.shifted_down(divisor.ilog2())
    }

    /// A `u64` times the reciprocal, which is rounded up to 65 bits. `fraction` has all but the leading one.
    fn over_constant(self, divisor: u64) -> Self {
        let power = divisor.next_power_of_two();
        let fraction = (u128::from(power - divisor) << 64) / u128::from(divisor) + 1;
        let high = self.high_product(fraction as u64);
        high.add(self.sub(high).shifted_down(1)).shifted_down(power.ilog2() - 1)
    }

    /// The upper half of the 128-bit product of two `u64`s.
    fn high_product(self, factor: u64) -> Self {
        let low_half = |value: Self| value.and(self.like(u32::MAX.into()));
        let (high, low) = (self.shifted_down(32), low_half(self));
        let (factor_high, factor_low) = (self.like((factor >> 32).into()), self.like((factor as u32).into()));
        let first = high.mul(factor_low).add(low.mul(factor_low).shifted_down(32));
        let second = low.mul(factor_high).add(low_half(first));
        high.mul(factor_high).add(first.shifted_down(32)).add(second.shifted_down(32))
    }

    fn shifted_down(self, count: u32) -> Self {
        self.shift_right(self.like(count.into()))
    }
}
