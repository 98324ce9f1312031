//! Elementwise functions of one operand, as a table.

use std::f64::consts::{FRAC_2_SQRT_PI, PI};

use super::complex_functions::of_one;
use super::on_host::eval_on_parts;
use super::plain_functions as plain;
use super::scalar::{ScalarRule, scalar};
use super::*;
use crate::base::{Array, DType, Result, TensorType, misuse};
use crate::kernels::math::{GELU_CUBIC, GELU_LINEAR, GELU_SATURATED};
use crate::kernels::{self, Kernel, kernel, math};
use crate::loops::{Lane, domain};

/// How an elementwise op is written in StableHLO.
enum UnarySpelling {
    /// As the op of this name.
    Op(&'static str),
    /// As the op of this name for XLA, and with other primitives in an export.
    Chlo(&'static str, fn(Val) -> Val),
    /// With other primitives.
    Composed(fn(Val) -> Val),
}
use UnarySpelling::{Chlo, Composed, Op};

struct Row {
    name: &'static str,
    scalar: ScalarRule,
    spelling: UnarySpelling,
    /// From the operand, the result and the operand's tangent.
    tangent: for<'e> fn(Val<'e>, Val<'e>, Val<'e>) -> Option<Val<'e>>,
}

macro_rules! table {
    ($($(#[$doc:meta])* $Op:ident $name:literal, $scalar:expr, $spelling:expr, |$x:pat_param, $y:pat_param, $t:pat_param| $tangent:expr;)*) => {
        /// An elementwise function of one operand, for [`raw::unary`](crate::raw::unary).
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Unary {
            $($(#[$doc])* #[doc = concat!("`", $name, "`")] $Op),*
        }

        impl Unary {
            #[cfg(test)]
            pub(crate) const ALL: &[Self] = &[$(Self::$Op),*];

            fn row(self) -> &'static Row {
                match self {
                    $(Self::$Op => {
                        static ROW: Row =
                            Row { name: $name, scalar: $scalar, spelling: $spelling, tangent: |$x, $y, $t| $tangent.into() };
                        &ROW
                    })*
                }
            }
        }
    };
}

table! {
    Neg "negative", scalar!(kernel!(|x| float: -x, int: x.wrapping_neg()), |x| x.neg()),
        Op("stablehlo.negate"), |_, _, t| -t;
    Abs "abs", scalar!(kernel!(|x| float: x.abs(), int: math::int_abs(x)), |x| x.abs()),
        Op("stablehlo.abs"), |x, _, t| t * x.unary(Unary::Sign);
    Sign "sign", scalar!(kernel!(|x| float: math::sign(x), int: math::int_sign(x)), |x| x.sign()),
        Op("stablehlo.sign"), |_, _, _| None;
    Not "bitwise_invert", scalar!(kernel!(|x| int: !x, bool: !x), |x| x.not()), Op("stablehlo.not"), |_, _, _| None;
    Exp "exp", scalar!(exp(x)), Op("stablehlo.exponential"), |_, y, t| t * y;
    Expm1 "expm1", scalar!(expm1(x)), Op("stablehlo.exponential_minus_one"), |x, _, t| t * x.exp();
    Log "log", scalar!(log(x)), Op("stablehlo.log"), |x, _, t| t / x;
    Log1p "log1p", scalar!(log1p(x)), Op("stablehlo.log_plus_one"), |x, _, t| t / (x + 1.0);
    Sqrt "sqrt", scalar!(sqrt(x)), Op("stablehlo.sqrt"), |_, y, t| t * (0.5 / y);
    Rsqrt "rsqrt", scalar!(rsqrt(x)), Op("stablehlo.rsqrt"), |x, y, t| t * (y / x * -0.5);
    Cbrt "cbrt", scalar!(exact cbrt(x)), Op("stablehlo.cbrt"), |_, y, t| t / (y.square() * 3.0);
    Sin "sin", scalar!(quick sin(x) if finite), Op("stablehlo.sine"), |x, _, t| t * x.unary(Unary::Cos);
    Cos "cos", scalar!(quick cos(x) if finite), Op("stablehlo.cosine"), |x, _, t| t * -x.unary(Unary::Sin);
    Tan "tan", scalar!(quick tan(x) if finite), Op("stablehlo.tan"), |_, y, t| t * (y.square() + 1.0);
    Asin "asin", scalar!(quick asin(x) if within_one), Chlo("chlo.asin", plain::asin), |x, _, t| t * (1.0 - x.square()).rsqrt();
    Acos "acos", scalar!(quick acos(x) if within_one), Chlo("chlo.acos", plain::acos), |x, _, t| t * -(1.0 - x.square()).rsqrt();
    Atan "atan", scalar!(quick atan(x) if number), Chlo("chlo.atan", plain::atan), |x, _, t| t / (x.square() + 1.0);
    Sinh "sinh", scalar!(quick sinh(x) if number), Chlo("chlo.sinh", plain::sinh), |x, _, t| t * x.unary(Unary::Cosh);
    Cosh "cosh", scalar!(quick cosh(x) if number), Chlo("chlo.cosh", plain::cosh), |x, _, t| t * x.unary(Unary::Sinh);
    Tanh "tanh", scalar!(tanh(x)), Op("stablehlo.tanh"), |_, y, t| t * (1.0 - y.square());
    Asinh "asinh", scalar!(quick asinh(x) if number), Chlo("chlo.asinh", plain::asinh), |x, _, t| t * (x.square() + 1.0).rsqrt();
    Acosh "acosh", scalar!(quick acosh(x) if from_one), Chlo("chlo.acosh", plain::acosh),
        |x, y, t| if x.dtype().is_complex() { t / y.unary(Unary::Sinh) } else { t * (x.square() - 1.0).rsqrt() };
    Atanh "atanh", scalar!(quick atanh(x) if within_one), Chlo("chlo.atanh", plain::atanh), |x, _, t| t / (1.0 - x.square());
    Logistic "sigmoid", scalar!(logistic(x)), Op("stablehlo.logistic"), |_, y, t| t * (y * (1.0 - y));
    Erf "erf", scalar!(erf(x)), Chlo("chlo.erf", plain::erf), |x, _, t| t * ((-x.square()).exp() * FRAC_2_SQRT_PI);
    Erfc "erfc", scalar!(erfc(x)), Chlo("chlo.erfc", plain::erfc), |x, _, t| t * ((-x.square()).exp() * -FRAC_2_SQRT_PI);
    ErfInv "erf_inv", scalar!(quick erf_inv(x) if within_one), Chlo("chlo.erf_inv", plain::erf_inv),
        |_, y, t| t * (y.square().exp() / FRAC_2_SQRT_PI);
    Lgamma "lgamma", scalar!(quick lgamma(x) if number), Chlo("chlo.lgamma", plain::lgamma), |x, _, t| t * x.unary(Unary::Digamma);
    Digamma "digamma", scalar!(quick digamma(x) if number), Chlo("chlo.digamma", plain::digamma), |x, _, t| t * trigamma(x);
    Floor "floor", scalar!(floor(x)), Op("stablehlo.floor"), |_, _, _| None;
    Ceil "ceil", scalar!(ceil(x)), Op("stablehlo.ceil"), |_, _, _| None;
    /// To the nearest whole number, with ties to even:
    Round "round", scalar!(round(x)), Op("stablehlo.round_nearest_even"), |_, _, _| None;
    IsFinite "isfinite", scalar!(kernel!(|x| -> bool, float: x.is_finite()), |x| domain::finite(x)),
        Op("stablehlo.is_finite"), |_, _, _| None;
    Relu "relu", scalar!(kernel!(|x| float: math::maximum(x, 0.0), int: math::maximum(x, 0)), |x| x.max(x.like(0))),
        Composed(|x| x.max(0.0)), |_, y, t| y.gt(0.0).select(t, 0.0);
    /// The tanh approximation of
    Gelu "gelu", scalar!(gelu(x)), Composed(gelu), |x, _, t| t * x.unary(Unary::GeluSlope);
    /// The derivative of `Gelu`:
    GeluSlope "gelu_slope", scalar!(gelu_slope(x)), Composed(gelu_slope), |x, _, t| t * gelu_curvature(x);
    Silu "silu", scalar!(silu(x)), Composed(silu), |x, _, t| t * x.unary(Unary::SiluSlope);
    /// The derivative of `Silu`:
    SiluSlope "silu_slope", scalar!(silu_slope(x)), Composed(silu_slope), |x, _, t| t * silu_curvature(x);
}

impl Primitive for Unary {
    fn name(&self) -> &'static str {
        self.row().name
    }

    fn structure(&self) -> Structure<'_> {
        Structure::Map
    }

    fn infer(&self, args: &[&TensorType]) -> Result<Types> {
        let x = args[0];
        let takes_complex = || *self == Self::IsFinite || of_one(*self).is_some();
        if self.kernel(&[x.dtype]).is_none() && !(x.dtype.is_complex() && takes_complex()) {
            return Err(misuse!("{}: cannot take {x}", self.name()).help("convert it with `cast`"));
        }
        Ok(one(x.with_dtype(if *self == Self::IsFinite { DType::Bool } else { x.dtype })))
    }

    fn eval(&self, args: &[&Array], out: &mut Results) -> Result<()> {
        eval_elementwise(self, args, out)
    }

    fn lower<'e>(&self, to: &'e Lowering, args: &[Val<'e>], types: &[TensorType]) -> Vals<'e> {
        let x = args[0];
        let ty = &types[0];
        match self.row().spelling {
            // The kernels compute 16-bit floats in f32 and round once.
            _ if ty.dtype.is_half() => one(x.convert(DType::F32).unary(*self).convert(ty.dtype)),
            // StableHLO's `abs` and `sign` do not take unsigned integers.
            _ if *self == Self::Abs && ty.dtype == ty.dtype.unsigned() => one(x),
            _ if *self == Self::Sign && ty.dtype == ty.dtype.unsigned() => one(x.min(1.0)),
            // Where the plugin folds this, it loses the sign of a zero.
            Op(name) if *self == Self::Sign && ty.dtype.is_float() && to.may_fold(x) => {
                one(x.abs().gt(0.0).select(to.op(name, args, "", types)[0], x))
            }
            Chlo(_, compose) if to.compiler == Compiler::Any => one(compose(x)),
            Op(name) | Chlo(name, _) => to.op(name, args, "", types),
            Composed(compose) => one(compose(x)),
        }
    }

    fn jvp<'e>(&self, args: &[Val<'e>], results: &[Val<'e>], tangents: &[Option<Val<'e>>]) -> Tangents<'e> {
        let is_exact =
            matches!(self, Self::Neg | Self::Abs | Self::Sign | Self::Relu | Self::Floor | Self::Ceil | Self::Round);
        if args[0].dtype().is_half() && !is_exact {
            return jvp_in_f32(self, args, tangents);
        }
        one(tangents[0].and_then(|t| (self.row().tangent)(args[0], results[0], t)))
    }

    fn transpose<'e>(&self, _: &[Linear<'e>], cotangent: Val<'e>) -> Tangents<'e> {
        assert_eq!(*self, Self::Neg, "the only linear function of one operand");
        one(-cotangent)
    }

    fn batch<'e>(&self, args: &Lanes<'_, 'e>) -> Vals<'e> {
        args.apply(self)
    }

    fn kernel(&self, dtypes: &[DType]) -> Option<Kernel> {
        (self.row().scalar.kernel)(dtypes[0])
    }

    fn body<'b>(&self, args: &[Lane<'b>]) -> Lane<'b> {
        (self.row().scalar.body)(args, self.kernel(&[args[0].dtype]).expect("the shape rule checked the dtypes"))
    }
}

/// The `eval` of every op that has a `kernel`.
pub(super) fn eval_elementwise(op: &impl Primitive, args: &[&Array], out: &mut Results) -> Result<()> {
    let dtypes = [args[0].dtype(), args[args.len() - 1].dtype()];
    // The shape rule lets only complex numbers through without a kernel.
    let Some(kernel) = op.kernel(&dtypes) else { return eval_on_parts(op, args, out) };
    out.write(|out| kernels::map(kernel, args, out))
}

/// The `jvp` of an op on 16-bit floats whose derivative takes several steps, any of which could overflow or cancel.
pub(super) fn jvp_in_f32<'e>(op: &dyn Primitive, args: &[Val<'e>], tangents: &[Option<Val<'e>>]) -> Tangents<'e> {
    let wide: Vals = args.iter().map(|arg| arg.convert(DType::F32)).collect();
    let tangents: Tangents = tangents.iter().map(|t| t.map(|t| t.convert(DType::F32))).collect();
    let results = wide[0].emit(op, &wide);
    op.jvp(&wide, &results, &tangents).into_iter().map(|t| t.map(|t| t.convert(args[0].dtype()))).collect()
}

fn gelu_gate(x: Val) -> Val {
    (x * (x.square() * GELU_CUBIC + GELU_LINEAR)).unary(Unary::Logistic)
}

fn gelu(x: Val) -> Val {
    let x = x.max(-GELU_SATURATED);
    x * gelu_gate(x)
}

fn gelu_slope(x: Val) -> Val {
    let x = x.max(-GELU_SATURATED).min(GELU_SATURATED);
    let gate = gelu_gate(x);
    gate + gate * (1.0 - gate) * x * (x.square() * (3.0 * GELU_CUBIC) + GELU_LINEAR)
}

fn gelu_curvature(x: Val) -> Val {
    let x = x.max(-GELU_SATURATED).min(GELU_SATURATED);
    let gate = gelu_gate(x);
    let inner = x.square() * (3.0 * GELU_CUBIC) + GELU_LINEAR;
    gate * (1.0 - gate) * (inner * 2.0 + x.square() * (6.0 * GELU_CUBIC) + x * inner.square() * (1.0 - gate * 2.0))
}

fn silu(x: Val) -> Val {
    let x = x.max(-math::LOGISTIC_SATURATED);
    x * x.unary(Unary::Logistic)
}

fn silu_slope(x: Val) -> Val {
    let x = x.max(-math::LOGISTIC_SATURATED).min(math::LOGISTIC_SATURATED);
    let gate = x.unary(Unary::Logistic);
    gate + gate * (1.0 - gate) * x
}

fn silu_curvature(x: Val) -> Val {
    let x = x.max(-math::LOGISTIC_SATURATED).min(math::LOGISTIC_SATURATED);
    let gate = x.unary(Unary::Logistic);
    gate * (1.0 - gate) * (x * (1.0 - gate * 2.0) + 2.0)
}

/// Composed, so that it has derivatives of every order: reflection, ten steps of the recurrence, then the asymptotic series.
fn trigamma(x: Val) -> Val {
    const BERNOULLI: [f64; 6] = [-691.0 / 2730.0, 5.0 / 66.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 1.0 / 6.0];
    let reflected = x.lt(0.5);
    let z = reflected.select(1.0 - x, x);
    let inverse = 1.0 / (z + 10.0);
    let series = BERNOULLI.iter().fold(x.full(0.0), |sum, &term| (sum + term) * inverse.square());
    let tail = inverse * (1.0 + inverse * 0.5 + series);
    let direct = (0..10).fold(tail, |sum, step| sum + 1.0 / (z + f64::from(step)).square());
    let sine = (reflected.select(x, 0.5) * PI).unary(Unary::Sin);
    reflected.select(PI * PI / sine.square() - direct, direct)
}
