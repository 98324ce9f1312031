//! Rust's operators on tensors.

use std::ops;

use num_complex::Complex;

use super::check::Kind;
use super::operand::sealed::Operand as _;
use super::operand::{Operand, binary};
use crate::raw::{self, Binary, Unary};
use crate::tensor::Tensor;

macro_rules! operator {
    ($Trait:ident $method:ident $name:literal $kind:ident $primitive:ident: $(<$P:ident>)? for $Left:ty, $Right:ty) => {
        impl<$($P: Operand)?> ops::$Trait<$Right> for $Left {
            type Output = Tensor;

            #[inline]
            #[track_caller]
            fn $method(self, other: $Right) -> Tensor {
                binary($name, Kind::$kind, Binary::$primitive, self.value(), other.value())
            }
        }
    };
}

macro_rules! binary_operators {
    ($($Trait:ident $method:ident, $Assign:ident $assign:ident: $name:literal $kind:ident $primitive:ident, $lefts:tt;)*) => {$(
        operator!($Trait $method $name $kind $primitive: <T> for Tensor, T);
        operator!($Trait $method $name $kind $primitive: <T> for &Tensor, T);
        scalars_on_the_left!($Trait $method $name $kind $primitive $lefts);

        impl<T: Operand> ops::$Assign<T> for Tensor {
            #[inline]
            #[track_caller]
            fn $assign(&mut self, other: T) {
                *self = ops::$Trait::$method(&*self, other);
            }
        }
    )*};
}

// One type of each kind only: with more, `(2.0 * x).sum(..)` could not infer the literal's type.
macro_rules! scalars_on_the_left {
    ($Trait:ident $method:ident $name:literal $kind:ident $primitive:ident [$($Left:ty),*]) => {$(
        operator!($Trait $method $name $kind $primitive: for $Left, Tensor);
        operator!($Trait $method $name $kind $primitive: for $Left, &Tensor);
    )*};
}

binary_operators! {
    Add add, AddAssign add_assign: "add" Arithmetic Add, [f64, i32, Complex<f64>];
    Sub sub, SubAssign sub_assign: "sub" Arithmetic Sub, [f64, i32, Complex<f64>];
    Mul mul, MulAssign mul_assign: "mul" Arithmetic Mul, [f64, i32, Complex<f64>];
    Div div, DivAssign div_assign: "div" Arithmetic Div, [f64, i32, Complex<f64>];
    Rem rem, RemAssign rem_assign: "rem" Number Rem, [f64, i32];
    BitAnd bitand, BitAndAssign bitand_assign: "bitand" Bits And, [i32];
    BitOr bitor, BitOrAssign bitor_assign: "bitor" Bits Or, [i32];
    BitXor bitxor, BitXorAssign bitxor_assign: "bitxor" Bits Xor, [i32];
    Shl shl, ShlAssign shl_assign: "shl" Integer ShiftLeft, [i32];
    Shr shr, ShrAssign shr_assign: "shr" Integer ShiftRight, [i32];
}

macro_rules! unary_operators {
    ($($Trait:ident $method:ident $kind:ident for $($T:ty),*;)*) => {$($(
        impl ops::$Trait for $T {
            type Output = Tensor;

            #[track_caller]
            fn $method(self) -> Tensor {
                Kind::$kind.expect(stringify!($method), &self);
                raw::unary(Unary::$Trait, &self)
            }
        }
    )*)*};
}

unary_operators! {
    Neg neg Arithmetic for Tensor, &Tensor;
    Not not Bits for Tensor, &Tensor;
}
