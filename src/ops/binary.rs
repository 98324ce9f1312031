//! Elementwise functions of two operands, as a table.

use smallvec::smallvec;

use super::unary::{eval_elementwise, jvp_in_f32};
use super::*;
use crate::base::{Array, DType, Result, TensorType, ensure, misuse};
use crate::kernels::{self, Kernel, kernel, math, retried};

/// How the op is written in StableHLO.
enum Form {
    Op(&'static str),
    /// As a comparison in this direction.
    Compare(&'static str),
    /// As the first op for signed integers, and the second for the rest.
    BySign(&'static str, &'static str),
    /// As a division, with what an integer gives when divided by zero.
    Dividing(&'static str, for<'e> fn(Val<'e>) -> Val<'e>),
    /// With other primitives.
    Composed(for<'e> fn(Val<'e>, Val<'e>) -> Val<'e>),
}
use Form::{BySign, Compare, Composed, Dividing, Op};

/// One operand's share of the tangent, from both operands, the result and that operand's tangent.
type Partial = for<'e> fn(Val<'e>, Val<'e>, Val<'e>, Val<'e>) -> Option<Val<'e>>;

struct Row {
    name: &'static str,
    kernel: fn(DType) -> Option<Kernel>,
    form: Form,
    partials: [Partial; 2],
}

macro_rules! table {
    ($($(#[$doc:meta])* $Op:ident $name:literal, $kernel:expr, $form:expr $(, |$($x:pat_param),+| [$left:expr, $right:expr])?;)*) => {
        /// An elementwise function of two operands, for [`raw::binary`](crate::raw::binary).
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Binary {
            $($(#[$doc])* #[doc = concat!("`", $name, "`")] $Op),*
        }

        impl Binary {
            fn row(self) -> &'static Row {
                match self {
                    $(Self::$Op => {
                        static ROW: Row =
                            Row { name: $name, kernel: $kernel, form: $form, partials: table!(@partials $([$($x),+] $left, $right)?) };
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
    ($operator:tt) => {
        kernel!(|a, b| -> bool, float: a $operator b, int: a $operator b, bool: u8::from(a) $operator u8::from(b))
    };
}

table! {
    Add "add", kernel!(|a, b| float: a + b, int: a.wrapping_add(b)), Op("stablehlo.add"), |_, _, _, t| [t, t];
    Sub "subtract", kernel!(|a, b| float: a - b, int: a.wrapping_sub(b)), Op("stablehlo.subtract"), |_, _, _, t| [t, -t];
    Mul "multiply", kernel!(|a, b| float: a * b, int: a.wrapping_mul(b)), Op("stablehlo.multiply"),
        |a, b, _, t| [t * b, a * t];
    /// Truncating, for integers:
    Div "divide", kernel!(|a, b| float: a / b, int: math::int_div(a, b)),
        Dividing("stablehlo.divide", |a| a.full(0.0).unary(Unary::Not)),
        |_, b, y, t| [t / b, t * -(y / b)];
    /// With the sign of the first operand:
    Rem "fmod", kernel!(|a, b| float: a % b, int: math::int_rem(a, b)), Dividing("stablehlo.remainder", |a| a),
        |a, b, y, t| [t, t * ((y - a) / b).unary(Unary::Round)];
    // The selects keep `0 * inf` out of the derivatives of `x^0`, `0^x` and `inf^-x`.
    Pow "pow", |dtype| retried!(pow(a, b))(dtype).or(kernel!(|a, b| int: math::int_pow(a, b))(dtype)),
        Op("stablehlo.power"),
        |a, b, y, t| [t * (b * a.binary(Binary::Pow, b.ne(0.0).select(b - 1.0, 0.0))), t * (y * (a.ne(0.0) & y.ne(0.0)).select(a, 1.0).log())];
    Atan2 "atan2", kernel!(|a, b| float: math::atan2(a, b)), Op("stablehlo.atan2"),
        |a, b, _, t| [t * over_squares(b, a), t * -over_squares(a, b)];
    NextAfter "nextafter", kernels::next_after_kernel, Op("chlo.next_after"), |_, _, _, t| [t, None];
    Max "maximum", kernel!(|a, b| float: math::maximum(a, b), int: a.max(b), bool: a | b), Op("stablehlo.maximum"),
        |a, b, y, t| [t * share(a, b, y), t * share(b, a, y)];
    Min "minimum", kernel!(|a, b| float: math::minimum(a, b), int: a.min(b), bool: a & b), Op("stablehlo.minimum"),
        |a, b, y, t| [t * share(a, b, y), t * share(b, a, y)];
    And "bitwise_and", kernel!(|a, b| int: a & b, bool: a & b), Op("stablehlo.and");
    Or "bitwise_or", kernel!(|a, b| int: a | b, bool: a | b), Op("stablehlo.or");
    Xor "bitwise_xor", kernel!(|a, b| int: a ^ b, bool: a ^ b), Op("stablehlo.xor");
    ShiftLeft "bitwise_left_shift", kernel!(|a, b| int: math::shift_left(a, b)), Op("stablehlo.shift_left");
    /// Arithmetic for signed integers:
    ShiftRight "bitwise_right_shift", kernel!(|a, b| int: math::shift_right(a, b)),
        BySign("stablehlo.shift_right_arithmetic", "stablehlo.shift_right_logical");
    Eq "equal", compare!(==), Compare("EQ");
    Ne "not_equal", compare!(!=), Compare("NE");
    Lt "less", compare!(<), Compare("LT");
    Le "less_equal", compare!(<=), Compare("LE");
    Gt "greater", compare!(>), Compare("GT");
    Ge "greater_equal", compare!(>=), Compare("GE");
    /// Threefry-2x32 with 20 rounds, of a `u64` key and counter whose high halves are word 0:
    Threefry "threefry", crate::kernels::threefry_kernel, Composed(threefry);
}

impl Primitive for Binary {
    fn name(&self) -> &'static str {
        self.row().name
    }

    fn class(&self) -> Class {
        Class::Elementwise
    }

    fn infer(&self, args: &[&TensorType]) -> Result<Types> {
        let a = args[0];
        let b = args[1];
        let name = self.name();
        if a.dtype != b.dtype {
            return Err(misuse!("{name}: the dtypes of {a} and {b} differ").help("convert one of them with `cast`"));
        }
        ensure!(a.shape == b.shape, "{name}: the shapes of {a} and {b} differ");
        if self.kernel(&[a.dtype]).is_none() {
            return Err(misuse!("{name}: cannot take {a} and {b}").help("convert them with `cast`"));
        }
        Ok(one(a.with_dtype(if matches!(self.row().form, Compare(_)) { DType::Bool } else { a.dtype })))
    }

    fn eval(&self, args: &[&Array], out: &mut Results) -> Result<()> {
        eval_elementwise(self, args, out)
    }

    fn lower<'e>(&self, to: &'e Lowering, args: &[Val<'e>], types: &[TensorType]) -> Vals<'e> {
        match self.row().form {
            // The plugin kills the process if it folds an integer division by a constant 0, so it must never see one.
            Dividing(name, by_zero) if types[0].dtype.is_integer() => {
                let zero = args[1].eq(0.0);
                let divisor = zero.select(args[1].full(1.0), args[1]);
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
            Op(name) | Dividing(name, _) => to.op(name, args, "", types),
            BySign(signed, unsigned) => {
                to.op(if types[0].dtype.is_signed_integer() { signed } else { unsigned }, args, "", types)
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
        (self.row().kernel)(dtypes[0])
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
    const PARITY: u32 = 0x1bd1_1bda;
    const ROTATIONS: [[f64; 4]; 2] = [[13.0, 15.0, 26.0, 6.0], [17.0, 29.0, 16.0, 24.0]];
    let words = |x: Val<'e>| (x.binary(Binary::ShiftRight, 32.0).convert(DType::U32), x.convert(DType::U32));
    let (k0, k1) = words(key);
    let (c0, c1) = words(counter);
    let keys = [k0, k1, k0 ^ k1 ^ f64::from(PARITY)];
    let mut a = c0 + k0;
    let mut b = c1 + k1;
    for injection in 1..=5 {
        for bits in ROTATIONS[(injection - 1) % 2] {
            a = a + b;
            b = (b.binary(Binary::ShiftLeft, bits) | b.binary(Binary::ShiftRight, 32.0 - bits)) ^ a;
        }
        (a, b) = (a + keys[injection % 3], b + keys[(injection + 1) % 3] + injection as f64);
    }
    a.convert(DType::U64).binary(Binary::ShiftLeft, 32.0) | b.convert(DType::U64)
}
