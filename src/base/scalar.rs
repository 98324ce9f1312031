//! One number of any element type.

use std::fmt;

use super::dtype::sealed::Repr;
use super::{DType, with_element};

/// A number wide enough for every element type. Booleans are 0 and 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    Int(i128),
    Float(f64),
    /// The real part, and the imaginary one.
    Complex(f64, f64),
}

impl Scalar {
    /// Its real part.
    pub(crate) fn to_f64(self) -> f64 {
        match self {
            Self::Int(value) => value as f64,
            Self::Float(value) | Self::Complex(value, _) => value,
        }
    }

    pub(crate) fn imag(self) -> f64 {
        if let Self::Complex(_, imag) = self { imag } else { 0.0 }
    }

    /// Whether `dtype` can hold this value: exactly for integers, and without overflow for floats.
    pub(crate) fn fits(self, dtype: DType) -> bool {
        let stored = with_element!(dtype, T => T::from_scalar(self).to_scalar());
        match (self, stored) {
            (_, Self::Complex(..)) => {
                [self.to_f64(), self.imag()].iter().all(|&part| Self::Float(part).fits(dtype.real()))
            }
            (Self::Complex(..), _) => false,
            (_, Self::Float(stored)) => stored.is_finite() || !self.to_f64().is_finite(),
            (Self::Int(value), Self::Int(stored)) => value == stored,
            (Self::Float(value), Self::Int(stored)) => value.fract() == 0.0 && value as i128 == stored,
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(value) => write!(f, "{value}"),
            Self::Float(value) => write!(f, "{value:?}"),
            Self::Complex(real, imag) => write!(f, "{real:?}{imag:+?}i"),
        }
    }
}
