//! Functions of two or three operands, element by element, with broadcasting.

use super::check::{Kind, require};
use super::operand::sealed::Operand as _;
use super::operand::{Operand, Value, binary, common_dtype, common_shape, stretch, widened_pair};
use crate::base::{DType, Scalar};
use crate::raw::{self, Binary};
use crate::tensor::Tensor;

/// Above this exponent, repeated multiplication loses more accuracy than `pow` does.
const MAX_MULTIPLIED_EXPONENT: u128 = 32;

macro_rules! primitives {
    ($($name:ident $($alias:literal)?: $kind:ident $primitive:ident, $doc:literal;)*) => {
        impl Tensor {$(
            #[doc = $doc]
            $(#[doc(alias = $alias)])?
            #[track_caller]
            pub fn $name(&self, other: impl Operand) -> Tensor {
                binary(stringify!($name), Kind::$kind, Binary::$primitive, self.value(), other.value())
            }
        )*}
    };
}

primitives! {
    eq "equal": Any Eq, "Whether `self == other`, as a `Bool` tensor.";
    ne "not_equal": Any Ne, "Whether `self != other`, as a `Bool` tensor.";
    lt "less": Ordered Lt, "Whether `self < other`, as a `Bool` tensor.";
    le "less_equal": Ordered Le, "Whether `self <= other`, as a `Bool` tensor.";
    gt "greater": Ordered Gt, "Whether `self > other`, as a `Bool` tensor.";
    ge "greater_equal": Ordered Ge, "Whether `self >= other`, as a `Bool` tensor.";
    maximum: Ordered Max, "The greater of each pair. NaN propagates, and a tie shares the gradient equally.";
    minimum: Ordered Min, "The lesser of each pair. NaN propagates, and a tie shares the gradient equally.";
    atan2 "arctan2": Float Atan2, "The angle of the point whose y is `self` and whose x is `other`. Its gradient at the origin is 0.";
    nextafter: Float NextAfter, "The next float after `self` in the direction of `other`.";
}

impl Tensor {
    /// Takes `on_true` where this `Bool` tensor is true, and `on_false` elsewhere. Two float scalars give `F32`.
    ///
    /// ```
    /// use tracewright::prelude::*;
    ///
    /// let x = Tensor::from([-1f32, 2.]);
    /// assert_eq!(x.gt(0).select(&x, 0.5).to_vec::<f32>()?, [0.5, 2.]);
    /// # tracewright::Result::<()>::Ok(())
    /// ```
    #[doc(alias = "where")]
    #[track_caller]
    pub fn select(&self, on_true: impl Operand, on_false: impl Operand) -> Tensor {
        let a = on_true.value();
        let b = on_false.value();
        Kind::Bool.expect("select", self);
        let dtype = common_dtype("select", Kind::Any, a, b);
        let shape = common_shape("select", &[self.value(), a, b]);
        let mask = stretch("select", self, &shape);
        raw::select(&mask, &a.conform("select", dtype, &shape), &b.conform("select", dtype, &shape))
    }

    /// Limits each element to `min..=max`. Where the bounds cross, `max` wins.
    #[doc(alias = "clamp")]
    #[track_caller]
    pub fn clip(&self, min: impl Operand, max: impl Operand) -> Tensor {
        let raised = binary("clip", Kind::Number, Binary::Max, self.value(), min.value());
        binary("clip", Kind::Number, Binary::Min, raised.value(), max.value())
    }

    /// Each element to the power of `exponent`. A small Rust integer exponent becomes multiplications.
    #[doc(alias = "power", alias = "powi", alias = "powf")]
    #[track_caller]
    pub fn pow(&self, exponent: impl Operand) -> Tensor {
        Kind::Arithmetic.expect("pow", self);
        if let Value::Scalar(value, _) = exponent.value() {
            require!(
                self.dtype().is_inexact() || value.to_f64() >= 0.0,
                "pow: cannot raise the integers of {} to the power {value}", self.ty();
                "convert them first, as with `cast(DType::F32)`"
            );
            match value {
                Scalar::Int(n) if n.unsigned_abs() <= MAX_MULTIPLIED_EXPONENT => return self.multiplied(n),
                // Other floats stay operands, so that a changing exponent does not change the program.
                Scalar::Float(n) if n == 2.0 || n == 3.0 => return self.multiplied(n as i128),
                _ => {}
            }
        }
        binary("pow", Kind::Arithmetic, Binary::Pow, self.value(), exponent.value())
    }

    /// The quotient rounded down, as Python's `//`. On integers, `/` rounds toward zero instead.
    #[track_caller]
    pub fn floor_divide(&self, other: impl Operand) -> Tensor {
        let (a, b) = widened_pair("floor_divide", Kind::Number, self.value(), other.value());
        let rest = &a % &b;
        let quotient = &a / &b;
        // Taking the remainder off first keeps a float quotient that rounds up to an integer from counting as one.
        let truncated = if a.dtype().is_float() { ((&a - &rest) / &b).round() } else { quotient.clone() };
        let floored = opposes(&rest, &b).select(&truncated - 1, &truncated);
        b.eq(0).select(quotient.stop_gradient(), floored).cast(self.dtype())
    }

    /// The remainder of [`floor_divide`](Tensor::floor_divide), with the sign of `other`. `%` has the sign of `self`.
    #[doc(alias = "mod")]
    #[track_caller]
    pub fn remainder(&self, other: impl Operand) -> Tensor {
        let (a, b) = widened_pair("remainder", Kind::Number, self.value(), other.value());
        let rest = &a % &b;
        opposes(&rest, &b).select(&rest + &b, &rest).cast(self.dtype())
    }

    /// The magnitude of `self` with the sign of `other`.
    #[track_caller]
    pub fn copysign(&self, other: impl Operand) -> Tensor {
        let (a, b) = widened_pair("copysign", Kind::Float, self.value(), other.value());
        (a.signbit() ^ b.signbit()).select(-&a, &a).cast(self.dtype())
    }

    /// `sqrt(self² + other²)`, without overflow on the way.
    #[track_caller]
    pub fn hypot(&self, other: impl Operand) -> Tensor {
        let (a, b) = widened_pair("hypot", Kind::Float, self.value(), other.value());
        let largest = a.abs().maximum(b.abs()).stop_gradient();
        let ordinary = largest.isfinite() & largest.ne(0);
        let scale = ordinary.select(&largest, 1);
        let squares = (ordinary.select(&a, 1) / &scale).square() + (ordinary.select(&b, 1) / &scale).square();
        (a.isinf() | b.isinf()).select(f64::INFINITY, squares.sqrt() * largest).cast(self.dtype())
    }

    /// `log(exp(self) + exp(other))`, without overflow on the way.
    #[track_caller]
    pub fn logaddexp(&self, other: impl Operand) -> Tensor {
        let (a, b) = widened_pair("logaddexp", Kind::Float, self.value(), other.value());
        // Unlike `maximum`, a select picks one smooth branch at a tie, so every derivative is right there.
        let first = a.ge(&b);
        let high = first.select(&a, &b);
        let low = first.select(&b, &a);
        let gap = (a.eq(&b) & a.isinf()).select(0, low - &high);
        (high + gap.exp().log1p()).cast(self.dtype())
    }

    /// Whether `|self - other| <= atol + rtol * |other|`. An infinity is close only to itself, and NaN to nothing.
    #[doc(alias = "allclose")]
    #[track_caller]
    pub fn isclose(&self, other: impl Operand, rtol: f64, atol: f64) -> Tensor {
        let (a, b) = widened_pair("isclose", Kind::Any, self.value(), other.value());
        let widest = if a.dtype().is_complex() { DType::C128 } else { DType::F64 };
        let a = a.cast(widest);
        let b = b.cast(widest);
        let within = (&a - &b).abs().le(b.abs() * rtol + atol);
        a.eq(&b) | (within & a.isfinite() & b.isfinite())
    }

    /// Whether both are nonzero or true.
    #[track_caller]
    pub fn logical_and(&self, other: impl Operand) -> Tensor {
        self.logical("logical_and", Binary::And, other.value())
    }

    /// Whether either is nonzero or true.
    #[track_caller]
    pub fn logical_or(&self, other: impl Operand) -> Tensor {
        self.logical("logical_or", Binary::Or, other.value())
    }

    /// Whether exactly one is nonzero or true.
    #[track_caller]
    pub fn logical_xor(&self, other: impl Operand) -> Tensor {
        self.logical("logical_xor", Binary::Xor, other.value())
    }

    #[track_caller]
    fn logical(&self, op: &str, primitive: Binary, other: Value) -> Tensor {
        let (a, b) = widened_pair(op, Kind::Any, self.value(), other);
        raw::binary(primitive, &a.cast(DType::Bool), &b.cast(DType::Bool))
    }

    /// An integer power by repeated squaring, whose gradient is right at 0 and for negative bases.
    #[track_caller]
    fn multiplied(&self, exponent: i128) -> Tensor {
        if exponent == 0 {
            return self.ones_like();
        }
        let base = if exponent < 0 { self.widened().reciprocal() } else { self.widened() };
        let mut power = base.clone();
        let exponent = exponent.unsigned_abs();
        for bit in (0..exponent.ilog2()).rev() {
            power = power.square();
            if exponent >> bit & 1 == 1 {
                power *= &base;
            }
        }
        power.cast(self.dtype())
    }
}

/// Where a truncating remainder has the sign opposite to the divisor's, so that flooring differs from truncating.
#[track_caller]
fn opposes(rest: &Tensor, divisor: &Tensor) -> Tensor {
    rest.ne(0) & (rest.lt(0) ^ divisor.lt(0))
}
