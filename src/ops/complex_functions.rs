//! The elementary functions of a complex number, from those of its parts.
//!
//! The branch cuts are C's, and the sign of a zero says which side of one a point is on. The roots and inverse functions are
//! in the forms of Kahan, "Branch cuts for complex elementary functions".

use std::ops;

use super::{Binary, Bitcast, Unary, Val};
use crate::base::DType;

/// A complex number, as its two parts.
#[derive(Clone, Copy)]
pub(super) struct Pair<'e> {
    pub re: Val<'e>,
    pub im: Val<'e>,
}

/// `op`, if it takes a complex number to another.
pub(super) fn of_one(op: Unary) -> Option<for<'e> fn(Pair<'e>) -> Pair<'e>> {
    Some(match op {
        Unary::Neg => |z| -z,
        Unary::Exp => |z| z.exp(),
        Unary::Expm1 => |z| z.expm1(),
        Unary::Log => |z| z.log(),
        Unary::Log1p => |z| z.log1p(),
        Unary::Sqrt => |z| z.sqrt(),
        Unary::Rsqrt => |z| Pair { re: z.re.full(1.0), im: z.im.full(0.0) } / z.sqrt(),
        Unary::Sin => |z| z.times_i().sinh().over_i(),
        Unary::Cos => |z| z.times_i().cosh(),
        Unary::Tan => |z| z.times_i().tanh().over_i(),
        Unary::Asin => |z| z.asin(),
        Unary::Acos => |z| z.acos(),
        Unary::Atan => |z| z.times_i().atanh().over_i(),
        Unary::Sinh => |z| z.sinh(),
        Unary::Cosh => |z| z.cosh(),
        Unary::Tanh => |z| z.tanh(),
        Unary::Asinh => |z| z.times_i().asin().over_i(),
        Unary::Acosh => |z| z.acosh(),
        Unary::Atanh => |z| z.atanh(),
        _ => return None,
    })
}

/// `op`, if it takes two complex numbers to another.
pub(super) fn of_two(op: Binary) -> Option<for<'e> fn(Pair<'e>, Pair<'e>) -> Pair<'e>> {
    Some(match op {
        Binary::Add => |a, b| Pair { re: a.re + b.re, im: a.im + b.im },
        Binary::Sub => |a, b| Pair { re: a.re - b.re, im: a.im - b.im },
        Binary::Mul => |a, b| a * b,
        Binary::Div => |a, b| a / b,
        Binary::Pow => |a, b| a.pow(b),
        _ => return None,
    })
}

impl<'e> Pair<'e> {
    pub fn of(z: Val<'e>) -> Self {
        Self { re: z.real(), im: z.imag() }
    }

    pub fn joined(self) -> Val<'e> {
        self.re.with_imag(self.im)
    }

    pub fn is_nonzero(self) -> Val<'e> {
        self.re.ne(0.0) | self.im.ne(0.0)
    }

    fn times_i(self) -> Self {
        Self { re: -self.im, im: self.re }
    }

    fn over_i(self) -> Self {
        Self { re: self.im, im: -self.re }
    }

    fn shifted(self, by: f64) -> Self {
        Self { re: self.re + by, ..self }
    }

    /// The imaginary part `im` of a result, but zero for a real number, even where a factor of `im` has overflowed.
    fn keeping_real(self, im: Val<'e>) -> Val<'e> {
        self.im.eq(0.0).select(self.im, im)
    }

    /// The greater magnitude of a part, and the square of the other over it.
    fn proportions(self) -> (Val<'e>, Val<'e>) {
        let [x, y] = [self.re.abs(), self.im.abs()];
        let greater = (x.eq(f64::INFINITY) | y.eq(f64::INFINITY)).select(x.full(f64::INFINITY), x.max(y));
        let is_ordinary = greater.ne(0.0) & greater.ne(f64::INFINITY);
        (greater, is_ordinary.select((x.min(y) / greater).square(), 0.0))
    }

    fn exp(self) -> Self {
        // Half of the growth may be in range where all of it is not, and the other factor small.
        let is_large = self.re.gt(80.0);
        let growth = is_large.select(self.re * 0.5, self.re).exp();
        let rest = is_large.select(growth, 1.0);
        Self {
            re: growth * self.im.unary(Unary::Cos) * rest,
            im: self.keeping_real(growth * self.im.unary(Unary::Sin) * rest),
        }
    }

    fn expm1(self) -> Self {
        let drop = (self.im * 0.5).unary(Unary::Sin).square() * 2.0;
        Self { re: self.re.unary(Unary::Expm1) * self.im.unary(Unary::Cos) - drop, im: self.exp().im }
    }

    fn log(self) -> Self {
        let (greater, square) = self.proportions();
        Self { re: greater.log() + square.unary(Unary::Log1p) * 0.5, im: self.im.binary(Binary::Atan2, self.re) }
    }

    fn log1p(self) -> Self {
        let far = self.shifted(1.0).log();
        let near = (self.re * (self.re + 2.0) + self.im.square()).unary(Unary::Log1p) * 0.5;
        Self { re: (self.re.abs().lt(0.25) & self.im.abs().lt(0.5)).select(near, far.re), im: far.im }
    }

    fn sqrt(self) -> Self {
        let (greater, square) = self.proportions();
        let half_magnitude = greater * 0.5 * (square + 1.0).unary(Unary::Sqrt);
        let longer = (half_magnitude + self.re.abs() * 0.5).unary(Unary::Sqrt);
        let height = self.im.abs();
        let is_infinite = height.eq(f64::INFINITY);
        let longer = is_infinite.select(height, longer);
        let shorter = (is_infinite | longer.eq(0.0)).select(height, height / (longer * 2.0));
        let is_left = self.re.lt(0.0);
        let rise = is_left.select(longer, shorter);
        let bits = self.im.apply(&Bitcast(if self.im.dtype() == DType::F64 { DType::I64 } else { DType::I32 }), &[]);
        Self { re: is_left.select(shorter, longer), im: bits.lt(0.0).select(-rise, rise) }
    }

    fn pow(self, exponent: Self) -> Self {
        let power = (exponent * self.log()).exp();
        let is_zero = self.is_nonzero().unary(Unary::Not) & exponent.re.gt(0.0);
        let is_one = exponent.is_nonzero().unary(Unary::Not);
        let is_whole = is_zero | is_one;
        Self {
            re: is_whole.select(is_one.convert(power.re.dtype()), power.re),
            im: is_whole.select(power.im.full(0.0), power.im),
        }
    }

    fn sinh(self) -> Self {
        let im = self.re.unary(Unary::Cosh) * self.im.unary(Unary::Sin);
        Self { re: self.re.unary(Unary::Sinh) * self.im.unary(Unary::Cos), im: self.keeping_real(im) }
    }

    fn cosh(self) -> Self {
        let sinh = self.re.unary(Unary::Sinh);
        let im = self.im.eq(0.0).select(sinh.unary(Unary::Sign), sinh) * self.im.unary(Unary::Sin);
        Self { re: self.re.unary(Unary::Cosh) * self.im.unary(Unary::Cos), im }
    }

    fn tanh(self) -> Self {
        /// Past this the real part is 1, and the imaginary one only decays.
        const SATURATED: f64 = 20.0;
        let x = self.re.max(-SATURATED).min(SATURATED);
        let tangent = self.im.unary(Unary::Tan);
        let secant_squared = tangent.square() + 1.0;
        let sinh = x.unary(Unary::Sinh);
        let divisor = secant_squared * sinh.square() + 1.0;
        let decay = ((x.abs() - self.re.abs()) * 2.0).exp();
        Self {
            re: secant_squared * (sinh.square() + 1.0).unary(Unary::Sqrt) * sinh / divisor,
            im: tangent / divisor * decay,
        }
    }

    fn asin(self) -> Self {
        let [a, b] = [(-self).shifted(1.0).sqrt(), self.shifted(1.0).sqrt()];
        let re = self.re.binary(Binary::Atan2, a.re * b.re - a.im * b.im);
        Self { re, im: (a.re * b.im - a.im * b.re).unary(Unary::Asinh) }
    }

    fn acos(self) -> Self {
        let [a, b] = [(-self).shifted(1.0).sqrt(), self.shifted(1.0).sqrt()];
        Self { re: a.re.binary(Binary::Atan2, b.re) * 2.0, im: (b.re * a.im - b.im * a.re).unary(Unary::Asinh) }
    }

    fn acosh(self) -> Self {
        let [a, b] = [self.shifted(-1.0).sqrt(), self.shifted(1.0).sqrt()];
        Self { re: (a.re * b.re + a.im * b.im).unary(Unary::Asinh), im: a.im.binary(Binary::Atan2, b.re) * 2.0 }
    }

    fn atanh(self) -> Self {
        let [up, down] = [self.log1p(), (-self).log1p()];
        Self { re: (up.re - down.re) * 0.5, im: (up.im - down.im) * 0.5 }
    }
}

impl ops::Neg for Pair<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        Self { re: -self.re, im: -self.im }
    }
}

impl ops::Mul for Pair<'_> {
    type Output = Self;
    fn mul(self, other: Self) -> Self {
        Self { re: self.re * other.re - self.im * other.im, im: self.re * other.im + self.im * other.re }
    }
}

/// Smith's method, which squares nothing, and so overflows only near where the quotient does.
impl ops::Div for Pair<'_> {
    type Output = Self;
    fn div(self, other: Self) -> Self {
        let is_steep = other.re.abs().lt(other.im.abs());
        let along = |z: Self| [is_steep.select(z.im, z.re), is_steep.select(z.re, z.im)];
        let [greater, lesser] = along(other);
        let [first, second] = along(self);
        let slope = lesser.eq(0.0).select(lesser, lesser / greater);
        let divisor = greater + lesser * slope;
        let turned = first * slope;
        Self { re: (first + second * slope) / divisor, im: is_steep.select(turned - second, second - turned) / divisor }
    }
}
