//! The four ways to combine elements, as a value (`Reduction`) and as types (`Fold`).

use super::number::Number;
use crate::base::{DType, Scalar};

/// How a reduction, a running total or a scatter combines values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reduction {
    /// Adds. Integers wrap.
    Sum,
    /// Multiplies. Integers wrap.
    Prod,
    /// Keeps the greatest value, or a NaN. On booleans this is "any".
    Max,
    /// Keeps the least value, or a NaN. On booleans this is "all".
    Min,
}

impl Reduction {
    /// The result over no values.
    pub(crate) fn identity(self, dtype: DType) -> Scalar {
        match self {
            Self::Sum => Scalar::Int(0),
            Self::Prod => Scalar::Int(1),
            Self::Max => dtype.lowest(),
            Self::Min => dtype.highest(),
        }
    }

    /// Booleans are computed as bytes, and only these two keep them at 0 or 1.
    pub(super) fn for_dtype(self, dtype: DType) -> Self {
        match (self, dtype) {
            (Self::Sum, DType::Bool) => Self::Max,
            (Self::Min, DType::Bool) => Self::Prod,
            _ => self,
        }
    }
}

/// A `Reduction` that is known at compile time.
pub(super) trait Fold {
    fn identity<T: Number>() -> T;
    fn combine<T: Number>(a: T, b: T) -> T;
}

macro_rules! folds {
    ($($name:ident: $identity:ident, $combine:ident;)*) => {$(
        pub(super) struct $name;

        impl Fold for $name {
            #[inline(always)]
            fn identity<T: Number>() -> T {
                T::$identity
            }

            #[inline(always)]
            fn combine<T: Number>(a: T, b: T) -> T {
                a.$combine(b)
            }
        }
    )*};
}

folds! {
    Sum: ZERO, plus;
    Prod: ONE, times;
    Max: LOWEST, greater;
    Min: HIGHEST, lesser;
}

/// Evaluates `$body` with `$F` as the `Fold` of `$kind` on `$dtype`.
#[rustfmt::skip]
macro_rules! with_fold {
    ($kind:expr, $dtype:expr, $F:ident => $body:expr) => {
        match $kind.for_dtype($dtype) {
            $crate::kernels::Reduction::Sum => { type $F = $crate::kernels::fold::Sum; $body }
            $crate::kernels::Reduction::Prod => { type $F = $crate::kernels::fold::Prod; $body }
            $crate::kernels::Reduction::Max => { type $F = $crate::kernels::fold::Max; $body }
            $crate::kernels::Reduction::Min => { type $F = $crate::kernels::fold::Min; $body }
        }
    };
}
pub(super) use with_fold;
