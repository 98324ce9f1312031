//! Recording the functions of `kernels::math` as instructions.

use std::ops;

use super::Opcode::{self, *};
use super::{Builder, Kind, Lane, Value};
use crate::base::DType;
use crate::kernels::math::Real;

/// A `fn(&[Lane]) -> Lane` on floats, from a function of `kernels::math`: `real!(quick::pow(a, b))`.
macro_rules! real {
    ($($function:ident)::+($($x:ident),+)) => {{
        use $crate::loops::{Lane, Symbol};
        fn body<'b>(args: &[Lane<'b>]) -> Lane<'b> {
            let &[$($x),+] = args else { unreachable!("the shape rule counted the operands") };
            match args[0].dtype {
                $crate::base::DType::F64 => {
                    $crate::kernels::math::$($function)::+($(Symbol::<false>::new($x)),+).lane(args[0])
                }
                _ => $crate::kernels::math::$($function)::+($(Symbol::<true>::new($x)),+).lane(args[0]),
            }
        }
        body
    }};
}
pub(crate) use real;

/// Stands for an `f32` or an `f64`.
#[derive(Clone, Copy)]
pub(crate) struct Symbol<'b, const IS_SINGLE: bool>(Term<'b>);

/// Stands for the outcome of a comparison.
#[derive(Clone, Copy)]
pub(crate) struct Condition<'b>(Term<'b>);

/// A literal has no builder until it meets a value.
#[derive(Clone, Copy)]
enum Term<'b> {
    Literal(u64, Kind),
    Made(&'b Builder, Value),
}

impl<'b> Term<'b> {
    fn value(self, to: &Builder) -> Value {
        match self {
            Self::Literal(bits, kind) => to.constant(bits, kind),
            Self::Made(_, value) => value,
        }
    }

    fn apply<const N: usize>(opcode: Opcode, args: [Self; N]) -> Self {
        let made = args.iter().find_map(|arg| if let Self::Made(to, _) = arg { Some(*to) } else { None });
        if let Some(to) = made {
            return Self::Made(to, to.apply(opcode, &args.map(|arg| arg.value(to))));
        }
        let literals = args.map(|arg| if let Self::Literal(bits, kind) = arg { (bits, kind) } else { unreachable!() });
        let kind = literals[N - 1].1;
        Self::Literal(opcode.evaluate(kind, &literals.map(|literal| literal.0)), opcode.result(kind))
    }
}

impl<'b, const IS_SINGLE: bool> Symbol<'b, IS_SINGLE> {
    const DTYPE: DType = if IS_SINGLE { DType::F32 } else { DType::F64 };

    pub fn new(lane: Lane<'b>) -> Self {
        Self(Term::Made(lane.to, lane.cast(Self::DTYPE).value))
    }

    /// Rounded to the dtype of `like`.
    pub fn lane(self, like: Lane<'b>) -> Lane<'b> {
        Lane { to: like.to, value: self.0.value(like.to), dtype: Self::DTYPE }.cast(like.dtype)
    }

    fn with(self, opcode: Opcode, other: Self) -> Term<'b> {
        Term::apply(opcode, [self.0, other.0])
    }
}

macro_rules! methods {
    ($($name:ident($($parameters:tt)*) -> $R:ty = $body:expr;)*) => {$(
        fn $name($($parameters)*) -> $R {
            $body
        }
    )*};
}

impl<'b, const IS_SINGLE: bool> Real for Symbol<'b, IS_SINGLE> {
    const IS_SINGLE: bool = IS_SINGLE;
    type Mask = Condition<'b>;
    type Double = Symbol<'b, false>;

    methods! {
        of(value: f64) -> Self = Self::of_bits(if IS_SINGLE { (value as f32).to_bits().into() } else { value.to_bits() });
        of_bits(bits: u64) -> Self = Self(Term::Literal(bits, Kind::stored(Self::DTYPE)));
        widen(self) -> Self::Double = Symbol(if IS_SINGLE { Term::apply(SingleToDouble, [self.0]) } else { self.0 });
        narrow(wide: Self::Double) -> Self = Self(if IS_SINGLE { Term::apply(DoubleToSingle, [wide.0]) } else { wide.0 });
        mul_add(self, factor: Self, addend: Self) -> Self = Self(Term::apply(MulAdd, [self.0, factor.0, addend.0]));
        abs(self) -> Self = self.bits_and(Self::of_bits(Kind::stored(Self::DTYPE).sign_bit() - 1));
        sqrt(self) -> Self = Self(Term::apply(Sqrt, [self.0]));
        floor(self) -> Self = Self(Term::apply(Floor, [self.0]));
        ceil(self) -> Self = Self(Term::apply(Ceil, [self.0]));
        round(self) -> Self = Self(Term::apply(Round, [self.0]));
        below(self, other: Self) -> Self::Mask = Condition(self.with(FloatLess, other));
        up_to(self, other: Self) -> Self::Mask = Condition(self.with(FloatUpTo, other));
        equals(self, other: Self) -> Self::Mask = Condition(self.with(FloatEqual, other));
        select(mask: Self::Mask, yes: Self, no: Self) -> Self = Self(Term::apply(Select, [mask.0, yes.0, no.0]));
        at_least(self, bound: f64) -> Self = Self(Self::of(bound).with(IfGreater, self));
        at_most(self, bound: f64) -> Self = Self(Self::of(bound).with(IfLess, self));
        bits_and(self, other: Self) -> Self = Self(self.with(And, other));
        bits_xor(self, other: Self) -> Self = Self(self.with(Xor, other));
        bits_add(self, other: Self) -> Self = Self(self.with(Add, other));
        bits_sub(self, other: Self) -> Self = Self(self.with(Sub, other));
        bits_left(self, count: u32) -> Self = Self(self.with(ShiftLeft, Self::of_bits(count.into())));
        bits_right(self, count: u32) -> Self = Self(self.with(ShiftRight, Self::of_bits(count.into())));
    }
}

macro_rules! operators {
    ($generics:tt $Type:ty: $($Trait:ident $method:ident $opcode:ident),*) => {
        $(operators!(@one $generics $Type, $Trait $method $opcode);)*
    };
    (@one [$($generics:tt)*] $Type:ty, $Trait:ident $method:ident $opcode:ident) => {
        impl<$($generics)*> ops::$Trait for $Type {
            type Output = Self;
            fn $method(self, other: Self) -> Self {
                Self(Term::apply($opcode, [self.0, other.0]))
            }
        }
    };
}
operators!([const IS_SINGLE: bool] Symbol<'_, IS_SINGLE>: Add add FloatAdd, Sub sub FloatSub, Mul mul FloatMul, Div div FloatDiv);
operators!([] Condition<'_>: BitAnd bitand And, BitOr bitor Or);

impl<const IS_SINGLE: bool> ops::Neg for Symbol<'_, IS_SINGLE> {
    type Output = Self;
    fn neg(self) -> Self {
        self.bits_xor(Self::of(-0.0))
    }
}

impl ops::Not for Condition<'_> {
    type Output = Self;
    fn not(self) -> Self {
        Self(Term::apply(Xor, [self.0, Term::Literal(u64::MAX, Kind::Mask)]))
    }
}
