//! Element types, at run time (`DType`) and at compile time (`Element`).

use std::fmt;

use half::{bf16, f16};
use num_complex::Complex;

use super::Scalar;

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum DType {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    BF16,
    F32,
    F64,
    /// A complex number of two `f32`s.
    C64,
    /// A complex number of two `f64`s.
    C128,
}

impl DType {
    /// The size of one element in bytes.
    pub const fn size(self) -> usize {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::BF16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 | Self::C64 => 8,
            Self::C128 => 16,
        }
    }

    /// Whether this is a real floating-point type.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    /// Whether this is `C64` or `C128`.
    pub const fn is_complex(self) -> bool {
        matches!(self, Self::C64 | Self::C128)
    }

    /// Floats and complex numbers: the types that are rounded, and that autodiff follows.
    pub(crate) const fn is_inexact(self) -> bool {
        self.is_float() || self.is_complex()
    }

    /// The type of each part of a complex number. Any other type is its own.
    pub(crate) const fn real(self) -> Self {
        match self {
            Self::C64 => Self::F32,
            Self::C128 => Self::F64,
            real => real,
        }
    }

    /// The narrowest complex type that holds this inexact one.
    pub(crate) const fn complex(self) -> Self {
        if matches!(self, Self::F64 | Self::C128) { Self::C128 } else { Self::C64 }
    }

    /// The gap above 1 in the type that this inexact one is computed in.
    pub(crate) const fn epsilon(self) -> f64 {
        if matches!(self.real(), Self::F64) { f64::EPSILON } else { f32::EPSILON as f64 }
    }

    /// Whether this is a signed or unsigned integer type. `Bool` is neither.
    pub const fn is_integer(self) -> bool {
        self.is_signed_integer() || matches!(self, Self::U8 | Self::U16 | Self::U32 | Self::U64)
    }

    pub(crate) const fn is_signed_integer(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// The 16-bit floats, which are computed in `f32`.
    pub(crate) const fn is_half(self) -> bool {
        matches!(self, Self::F16 | Self::BF16)
    }

    /// The type that this one is computed in.
    pub(crate) const fn widened(self) -> Self {
        if self.is_half() { Self::F32 } else { self }
    }

    /// For `F32` or `F64`: the greatest power of two that values are measured in to keep their squares in range, and the
    /// bits that are left of a positive number when it is rounded down to a power of two. Any finite value over that
    /// limit has a square that can be summed, and a gradient can be multiplied by it.
    pub(crate) fn units_of_measure(self) -> (f64, u64) {
        if self == Self::F64 { (2f64.powi(600), 0x7ff << 52) } else { (2f64.powi(90), 0xff << 23) }
    }

    /// The unsigned integer type of the same size.
    pub(crate) const fn unsigned(self) -> Self {
        match self.size() {
            1 => Self::U8,
            2 => Self::U16,
            4 => Self::U32,
            8 => Self::U64,
            _ => panic!("no integer is that wide"),
        }
    }

    /// The least value: negative infinity for floats, and for the parts of complex numbers.
    pub(crate) fn lowest(self) -> Scalar {
        match self {
            _ if self.is_inexact() => Scalar::Float(f64::NEG_INFINITY),
            _ if self.is_signed_integer() => Scalar::Int(-(1 << (8 * self.size() - 1))),
            _ => Scalar::Int(0),
        }
    }

    /// The greatest value: infinity for floats.
    pub(crate) fn highest(self) -> Scalar {
        match self {
            Self::Bool => Scalar::Int(1),
            _ if self.is_inexact() => Scalar::Float(f64::INFINITY),
            _ => Scalar::Int((1 << (8 * self.size() - usize::from(self.is_signed_integer()))) - 1),
        }
    }
}

/// Prints the Rust name of the type, such as `f32`.
impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// A Rust type that a tensor can hold: `bool`, the integers of 8 to 64 bits, `f16`, `bf16`, `f32`, `f64`, and a
/// [`Complex`] of `f32` or `f64`.
pub trait Element: sealed::Repr + Copy + fmt::Debug + Send + Sync + 'static {
    /// The matching run-time type.
    const DTYPE: DType;
}

pub(crate) mod sealed {
    use super::{Plain, Scalar};

    /// How an element is stored and widened.
    pub trait Repr {
        /// The type itself, but `u8` for `bool`, so that any bytes are a valid value.
        type Stored: Plain;
        fn store(self) -> Self::Stored;
        fn load(stored: Self::Stored) -> Self;
        fn to_scalar(self) -> Scalar;
        /// Converts as a Rust `as` cast does. A 16-bit float is made from the nearest `f32`, and a real number from the real part.
        fn from_scalar(value: Scalar) -> Self;
    }
}

/// Types that tensor memory can be viewed as: every bit pattern is a value.
pub trait Plain: bytemuck::Pod + Send + Sync {}
impl<T: bytemuck::Pod + Send + Sync> Plain for T {}

macro_rules! numbers {
    ($($T:ident: $dtype:ident, |$x:ident| $widen:expr, $from_int:expr, $from_float:expr;)*) => {$(
        impl Element for $T {
            const DTYPE: DType = DType::$dtype;
        }

        impl sealed::Repr for $T {
            type Stored = $T;
            fn store(self) -> $T {
                self
            }
            fn load(stored: $T) -> $T {
                stored
            }
            fn to_scalar(self) -> Scalar {
                let $x = self;
                $widen
            }
            fn from_scalar(value: Scalar) -> $T {
                match value {
                    Scalar::Int($x) => $from_int,
                    Scalar::Float($x) | Scalar::Complex($x, _) => $from_float,
                }
            }
        }
    )*};
}

numbers! {
    i8: I8, |x| Scalar::Int(x.into()), x as i8, x as i8;
    i16: I16, |x| Scalar::Int(x.into()), x as i16, x as i16;
    i32: I32, |x| Scalar::Int(x.into()), x as i32, x as i32;
    i64: I64, |x| Scalar::Int(x.into()), x as i64, x as i64;
    u8: U8, |x| Scalar::Int(x.into()), x as u8, x as u8;
    u16: U16, |x| Scalar::Int(x.into()), x as u16, x as u16;
    u32: U32, |x| Scalar::Int(x.into()), x as u32, x as u32;
    u64: U64, |x| Scalar::Int(x.into()), x as u64, x as u64;
    f16: F16, |x| Scalar::Float(x.into()), f16::from_f32(x as f32), f16::from_f32(x as f32);
    bf16: BF16, |x| Scalar::Float(x.into()), bf16::from_f32(x as f32), bf16::from_f32(x as f32);
    f32: F32, |x| Scalar::Float(x.into()), x as f32, x as f32;
    f64: F64, |x| Scalar::Float(x), x as f64, x;
}

macro_rules! complex_numbers {
    ($($Part:ident: $dtype:ident),*) => {$(
        impl Element for Complex<$Part> {
            const DTYPE: DType = DType::$dtype;
        }

        impl sealed::Repr for Complex<$Part> {
            type Stored = Self;
            fn store(self) -> Self {
                self
            }
            fn load(stored: Self) -> Self {
                stored
            }
            fn to_scalar(self) -> Scalar {
                Scalar::Complex(self.re.into(), self.im.into())
            }
            fn from_scalar(value: Scalar) -> Self {
                Self::new($Part::from_scalar(value), value.imag() as $Part)
            }
        }
    )*};
}

complex_numbers!(f32: C64, f64: C128);

impl Element for bool {
    const DTYPE: DType = DType::Bool;
}

impl sealed::Repr for bool {
    type Stored = u8;
    fn store(self) -> u8 {
        self.into()
    }
    fn load(stored: u8) -> bool {
        stored != 0
    }
    fn to_scalar(self) -> Scalar {
        Scalar::Int(self.into())
    }
    fn from_scalar(value: Scalar) -> bool {
        value.to_f64() != 0.0 || value.imag() != 0.0
    }
}

/// Evaluates `$body` with `$T` as the Rust type of `$dtype`.
#[rustfmt::skip]
macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr) => {
        match $dtype {
            $crate::base::DType::Bool => { type $T = bool; $body }
            $crate::base::DType::I8 => { type $T = i8; $body }
            $crate::base::DType::I16 => { type $T = i16; $body }
            $crate::base::DType::I32 => { type $T = i32; $body }
            $crate::base::DType::I64 => { type $T = i64; $body }
            $crate::base::DType::U8 => { type $T = u8; $body }
            $crate::base::DType::U16 => { type $T = u16; $body }
            $crate::base::DType::U32 => { type $T = u32; $body }
            $crate::base::DType::U64 => { type $T = u64; $body }
            $crate::base::DType::F16 => { type $T = ::half::f16; $body }
            $crate::base::DType::BF16 => { type $T = ::half::bf16; $body }
            $crate::base::DType::F32 => { type $T = f32; $body }
            $crate::base::DType::F64 => { type $T = f64; $body }
            $crate::base::DType::C64 => { type $T = ::num_complex::Complex32; $body }
            $crate::base::DType::C128 => { type $T = ::num_complex::Complex64; $body }
        }
    };
}
pub(crate) use with_element;
