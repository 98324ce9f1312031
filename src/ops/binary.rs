//! Elementwise functions of two operands, as a table.

use smallvec::smallvec;

use super::complex_functions::of_two;
use super::scalar::{ScalarRule, scalar};
use super::unary::{eval_elementwise, jvp_in_f32};
use super::*;
use crate::base::{Array, DType, Result, TensorType, ensure, misuse};
use crate::kernels::{self, Kernel, kernel, math, retried};
use crate::loops::Lane;

/// How the op is written in StableHLO.
enum BinarySpelling {
    Op(&'static str),
    /// As a comparison in this direction.
    Compare(&'static str),
    /// As the op of this name for XLA, and with other primitives in an export.
    Chlo(&'static str, for<'e> fn(Val<'e>, Val<'e>) -> Val<'e>),
    /// As a shift: the first op for signed integers, and the second for the rest.
    Shift(&'static str, &'static str),
    /// As a division, with what an integer gives when divided by zero.
    Dividing(&'static str, for<'e> fn(Val<'e>) -> Val<'e>),
    /// With other primitives.
    Composed(for<'e> fn(Val<'e>, Val<'e>) -> Val<'e>),
}
use BinarySpelling::{Chlo, Compare, Composed, Dividing, Op, Shift};

/// One operand's share of the tangent, from both operands, the result and that operand's tangent.
type Partial = for<'e> fn(Val<'e>, Val<'e>, Val<'e>, Val<'e>) -> Option<Val<'e>>;

struct Row {
    name: &'static str,
    scalar: ScalarRule,
    spelling: BinarySpelling,
    partials: [Partial; 2],
}

macro_rules! table {
    ($($(#[$doc:meta])* $Op:ident $name:literal, $scalar:expr, $spelling:expr $(, |$($x:pat_param),+| [$left:expr, $right:expr])?;)*) => {
        /// An elementwise function of two operands, for [`raw::binary`](crate::raw::binary).
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Binary {
            $($(#[$doc])* #[doc = concat!("`", $name, "`")] $Op),*
        }

        impl Binary {
            #[cfg(test)]
            pub(crate) const ALL: &[Self] = &[$(Self::$Op),*];

            fn row(self) -> &'static Row {
                match self {
                    $(Self::$Op => {
                        static ROW: Row =
                            Row { name: $name, scalar: $scalar, spelling: $spelling, partials: table!(@partials $([$($x),+] $left, $right)?) };
                        &ROW
                    })*
                }
            }
        }
    };
    (@partials) => { [|_, _, _, _| None; 2] };
    (@partials [$($x:pat_param),+] $left:expr, $right:expr) => {{
        #[allow(unused_variables)]
        let partials: [Partial; 2] = [|$($x),+| $left.into(), |$($x),+| $right.into()];
        partials
    }};
}

macro_rules! compare {
    ($operator:tt, |$a:ident, $b:ident| $body:expr) => {
        scalar!(
            kernel!(|a, b| -> bool, float: a $operator b, int: a $operator b, bool: u8::from(a) $operator u8::from(b)),
            |$a, $b| $body
        )
    };
}

/// For a function of `math::quick` on floats, and one of `math` on integers.
macro_rules! by_family {
    ($float:ident if $domain:ident, $integer:ident, |$a:ident, $b:ident, $kernel:ident| $body:expr) => {
        scalar!(|dtype| retried!($float(a, b))(dtype).or(kernel!(|a, b| int: math::$integer(a, b))(dtype)), |$a, $b; $kernel| {
            if $a.dtype.is_float() { (scalar!(quick $float(a, b) if $domain).body)(&[$a, $b], $kernel) } else { $body }
        })
    };
}

table! {
    Add "add", scalar!(kernel!(|a, b| float: a + b, int: a.wrapping_add(b)), |a, b| a.add(b)),
        Op("stablehlo.add"), |_, _, _, t| [t, t];
    Sub "subtract", scalar!(kernel!(|a, b| float: a - b, int: a.wrapping_sub(b)), |a, b| a.sub(b)),
        Op("stablehlo.subtract"), |_, _, _, t| [t, -t];
    Mul "multiply", scalar!(kernel!(|a, b| float: a * b, int: a.wrapping_mul(b)), |a, b| a.mul(b)),
        Op("stablehlo.multiply"), |a, b, _, t| [t * b, a * t];
    /// Truncating, for integers:
    Div "divide", scalar!(kernel!(|a, b| float: a / b, int: math::int_div(a, b)), |a, b; kernel| a.div(b, kernel)),
        Dividing("stablehlo.divide", |a| a.full(0.0).unary(Unary::Not)),
        |_, b, y, t| [t / b, t * -(y / b)];
    /// With the sign of the first operand:
    Rem "fmod", by_family!(fmod if divisible, int_rem, |a, b, kernel| a.rem(b, kernel)),
        Dividing("stablehlo.remainder", |a| a), |a, b, y, t| [t, t * ((y - a) / b).unary(Unary::Round)];
    // The selects keep `0 * inf` out of the derivatives of `x^0`, `0^x` and `inf^-x`.
    Pow "pow", by_family!(pow if has_power, int_pow, |a, b, kernel| a.pow(b, kernel)), Op("stablehlo.power"),
        |a, b, y, t| [t * (b * a.binary(Binary::Pow, b.ne(0.0).select(b - 1.0, 0.0))), t * (y * (a.ne(0.0) & y.ne(0.0)).select(a, 1.0).log())];
    Atan2 "atan2", scalar!(quick atan2(a, b) if numbers), Op("stablehlo.atan2"),
        |a, b, _, t| [t * over_squares(b, a), t * -over_squares(a, b)];
    NextAfter "nextafter", scalar!(kernels::next_after_kernel, |a, b| a.next_after(b)),
        Chlo("chlo.next_after", plain_bits::next_after), |_, _, _, t| [t, None];
    Max "maximum", scalar!(kernel!(|a, b| float: math::maximum(a, b), int: a.max(b), bool: a | b), |a, b| a.max(b)),
        Op("stablehlo.maximum"), |a, b, y, t| [t * share(a, b, y), t * share(b, a, y)];
    Min "minimum", scalar!(kernel!(|a, b| float: math::minimum(a, b), int: a.min(b), bool: a & b), |a, b| a.min(b)),
        Op("stablehlo.minimum"), |a, b, y, t| [t * share(a, b, y), t * share(b, a, y)];
    And "bitwise_and", scalar!(kernel!(|a, b| int: a & b, bool: a & b), |a, b| a.and(b)), Op("stablehlo.and");
    Or "bitwise_or", scalar!(kernel!(|a, b| int: a | b, bool: a | b), |a, b| a.or(b)), Op("stablehlo.or");
    Xor "bitwise_xor", scalar!(kernel!(|a, b| int: a ^ b, bool: a ^ b), |a, b| a.xor(b)), Op("stablehlo.xor");
    ShiftLeft "bitwise_left_shift", scalar!(kernel!(|a, b| int: math::shift_left(a, b)), |a, b| a.shift_left(b)),
        Shift("stablehlo.shift_left", "stablehlo.shift_left");
    /// Arithmetic for signed integers:
    ShiftRight "bitwise_right_shift", scalar!(kernel!(|a, b| int: math::shift_right(a, b)), |a, b| a.shift_right(b)),
        Shift("stablehlo.shift_right_arithmetic", "stablehlo.shift_right_logical");
    Eq "equal", compare!(==, |a, b| a.eq(b)), Compare("EQ");
    Ne "not_equal", compare!(!=, |a, b| a.ne(b)), Compare("NE");
    Lt "less", compare!(<, |a, b| a.lt(b)), Compare("LT");
    Le "less_equal", compare!(<=, |a, b| a.le(b)), Compare("LE");
    Gt "greater", compare!(>, |a, b| b.lt(a)), Compare("GT");
    Ge "greater_equal", compare!(>=, |a, b| b.le(a)), Compare("GE");
    /// Threefry-2x32 with 20 rounds, of a `u64` key and counter whose high halves are word 0:
    Threefry "threefry", scalar!(kernels::threefry_kernel, |key, counter| key.threefry(counter)), Composed(threefry);
}

impl Primitive for Binary {
    fn name(&self) -> &'static str {
        self.row().name
    }

    fn structure(&self) -> Structure<'_> {
        Structure::Map
    }

    fn infer(&self, args: &[&TensorType]) -> Result<Types> {
        let a = args[0];
        let b = args[1];
        let name = self.name();
        if a.dtype != b.dtype {
            return Err(misuse!("{name}: the dtypes of {a} and {b} differ").help("convert one of them with `cast`"));
        }
        ensure!(a.shape == b.shape, "{name}: the shapes of {a} and {b} differ");
        let takes_complex = || matches!(self, Self::Eq | Self::Ne) || of_two(*self).is_some();
        if self.kernel(&[a.dtype]).is_none() && !(a.dtype.is_complex() && takes_complex()) {
            return Err(misuse!("{name}: cannot take {a} and {b}").help("convert them with `cast`"));
        }
        Ok(one(a.with_dtype(if matches!(self.row().spelling, Compare(_)) { DType::Bool } else { a.dtype })))
    }

    fn eval(&self, args: &[&Array], out: &mut Results) -> Result<()> {
        eval_elementwise(self, args, out)
    }

    fn lower<'e>(&self, to: &'e Lowering, args: &[Val<'e>], types: &[TensorType]) -> Vals<'e> {
        match self.row().spelling {
            // The plugin kills the process if it folds an integer division by a constant 0, so it must never see one.
            Dividing(name, by_zero) if types[0].dtype.is_integer() => {
                let zero = args[1].eq(0.0);
                let mut divisor = zero.select(args[1].full(1.0), args[1]);
                if to.compiler == Compiler::Any && types[0].dtype.is_signed_integer() {
                    divisor = plain_bits::divisor_without_overflow(args[0], divisor);
                }
                one(zero.select(by_zero(args[0]), to.op(name, &[args[0], divisor], "", types)[0]))
            }
            Op(_) if *self == Self::Pow && types[0].dtype.is_integer() => one(integer_power(args[0], args[1])),
            // Where the plugin folds these, it drops a NaN.
            Op(name)
                if matches!(self, Self::Max | Self::Min)
                    && types[0].dtype.is_float()
                    && args.iter().all(|&arg| to.may_fold(arg)) =>
            {
                let picked = to.op(name, args, "", types)[0];
                one(args.iter().fold(picked, |picked, &arg| arg.eq(arg).select(picked, arg)))
            }
            Chlo(_, compose) if to.compiler == Compiler::Any => one(compose(args[0], args[1])),
            Op(name) | Chlo(name, _) | Dividing(name, _) => to.op(name, args, "", types),
            Shift(signed, unsigned) => {
                let is_signed = types[0].dtype.is_signed_integer();
                let shift = |count| to.op(if is_signed { signed } else { unsigned }, &[args[0], count], "", types)[0];
                one(match to.compiler {
                    Compiler::Any => plain_bits::shifted(to, args[1], is_signed && *self == Self::ShiftRight, shift),
                    _ => shift(args[1]),
                })
            }
            Compare(direction) => {
                // Left to be inferred, a comparison of signed constants is folded as if they were unsigned.
                let order = match args[0].dtype() {
                    dtype if dtype.is_float() => "FLOAT",
                    dtype if dtype.is_signed_integer() => "SIGNED",
                    _ => "UNSIGNED",
                };
                let attributes = format!(
                    "comparison_direction = #stablehlo<comparison_direction {direction}>, \
                     compare_type = #stablehlo<comparison_type {order}>"
                );
                to.op("stablehlo.compare", args, &attributes, types)
            }
            Composed(compose) => one(compose(args[0], args[1])),
        }
    }

    fn jvp<'e>(&self, args: &[Val<'e>], results: &[Val<'e>], tangents: &[Option<Val<'e>>]) -> Tangents<'e> {
        if args[0].dtype().is_half() && matches!(self, Self::Div | Self::Rem | Self::Pow | Self::Atan2) {
            return jvp_in_f32(self, args, tangents);
        }
        let shares = self.row().partials.iter().zip(tangents);
        one(Val::total(shares.map(|(partial, t)| t.and_then(|t| partial(args[0], args[1], results[0], t)))))
    }

    fn transpose<'e>(&self, args: &[Linear<'e>], cotangent: Val<'e>) -> Tangents<'e> {
        let a = &args[0];
        let b = &args[1];
        match self {
            Self::Add => smallvec![a.wants(|| cotangent), b.wants(|| cotangent)],
            Self::Sub => smallvec![a.wants(|| cotangent), b.wants(|| -cotangent)],
            Self::Mul => smallvec![a.wants(|| cotangent * b.known()), b.wants(|| a.known() * cotangent)],
            Self::Div => one(cotangent / b.known()),
            _ => unreachable!("{} is not linear", self.name()),
        }
    }

    fn batch<'e>(&self, args: &Lanes<'_, 'e>) -> Vals<'e> {
        args.apply(self)
    }

    fn kernel(&self, dtypes: &[DType]) -> Option<Kernel> {
        match (self, dtypes[0]) {
            (_, dtype) if !dtype.is_complex() => (self.row().scalar.kernel)(dtype),
            (Self::Add, dtype) => Some(kernels::complex::sum(dtype)),
            (Self::Sub, dtype) => Some(kernels::complex::difference(dtype)),
            (Self::Mul, dtype) => Some(kernels::complex::product(dtype)),
            _ => None,
        }
    }

    fn body<'b>(&self, args: &[Lane<'b>]) -> Lane<'b> {
        (self.row().scalar.body)(args, self.kernel(&[args[0].dtype]).expect("the shape rule checked the dtypes"))
    }
}

/// How much of the gradient of `result`, the greater or lesser of two, goes to `own`: ties share it.
fn share<'e>(own: Val<'e>, other: Val<'e>, result: Val<'e>) -> Val<'e> {
    own.eq(result).select(other.eq(result).select(own.full(0.5), 1.0), 0.0)
}

/// `own / (own² + other²)`, whose squares stay in range. It is 0 at the origin, and its limit of 0 at infinity.
fn over_squares<'e>(own: Val<'e>, other: Val<'e>) -> Val<'e> {
    // The result is the same in any unit, so the unit needs no derivative.
    let largest = own.apply(&StopGradient, &[]).abs().max(other.apply(&StopGradient, &[]).abs());
    let ordinary = largest.ne(0.0) & largest.ne(f64::INFINITY);
    let unit = ordinary.select(largest, 1.0);
    let own = ordinary.select(own, 0.0) / unit;
    let other = ordinary.select(other, 1.0) / unit;
    own / (own.square() + other.square()) / unit
}

/// By repeated squaring, since XLA's own integer power reads only the low six bits of the exponent.
fn integer_power<'e>(base: Val<'e>, exponent: Val<'e>) -> Val<'e> {
    let mut power = base.full(1.0);
    let mut square = base;
    for bit in 0..8 * base.dtype().size() {
        let set = exponent.binary(Binary::ShiftRight, bit as f64).binary(Binary::And, 1.0).ne(0.0);
        (power, square) = (set.select(power * square, power), square.square());
    }
    exponent.binary(Binary::Lt, 0.0).binary(Binary::And, base.unary(Unary::Abs).ne(1.0)).select(base.full(0.0), power)
}

fn threefry<'e>(key: Val<'e>, counter: Val<'e>) -> Val<'e> {
    let words = |x: Val<'e>| (x.binary(Binary::ShiftRight, 32.0).convert(DType::U32), x.convert(DType::U32));
    let (high, low) = math::threefry(words(key), words(counter));
    high.convert(DType::U64).binary(Binary::ShiftLeft, 32.0) | low.convert(DType::U64)
}

impl math::Word for Val<'_> {
    fn like(self, value: u32) -> Self {
        self.full(value.into())
    }

    fn plus(self, other: Self) -> Self {
        self + other
    }

    fn xor(self, other: Self) -> Self {
        self ^ other
    }

    fn rotated(self, count: u32) -> Self {
        self.binary(Binary::ShiftLeft, f64::from(count)) | self.binary(Binary::ShiftRight, f64::from(32 - count))
    }
}
