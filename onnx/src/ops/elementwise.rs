//! Elementwise ops.

use tracewright::Result;
use tracewright::prelude::*;

use crate::call::{Call, read, stashed};
use crate::{ensure, invalid};

super::table! { |n|
    "Abs" 1 => n.x().abs(),
    "Acos" 1 => n.x().acos(),
    "Acosh" 1 => n.x().acosh(),
    "Asin" 1 => n.x().asin(),
    "Asinh" 1 => n.x().asinh(),
    "Atan" 1 => n.x().atan(),
    "Atanh" 1 => n.x().atanh(),
    "BitwiseNot" 1 => !n.x(),
    "Ceil" 1 => n.x().ceil(),
    "Cos" 1 => n.x().cos(),
    "Cosh" 1 => n.x().cosh(),
    "Erf" 1 => n.x().erf(),
    "Exp" 1 => n.x().exp(),
    "Expm1" 1 => n.x().expm1(),
    "Floor" 1 => n.x().floor(),
    "IsInf" 1 [detect_negative detect_positive] =>
        n.x().isinf() & n.x().gt(0).select(n.flag("detect_positive", true), n.flag("detect_negative", true)),
    "IsNaN" 1 => n.x().isnan(),
    "Log" 1 => n.x().log(),
    "Log1p" 1 => n.x().log1p(),
    "Neg" 1 => -n.x(),
    "Not" 1 => !n.x(),
    "Reciprocal" 1 => n.x().reciprocal(),
    "Round" 1 => n.x().round(),
    "Sign" 1 => n.x().sign(),
    "Sin" 1 => n.x().sin(),
    "Sinh" 1 => n.x().sinh(),
    "Sqrt" 1 => n.x().sqrt(),
    "Tan" 1 => n.x().tan(),

    // Their other attributes concern only floats of 8 bits.
    "Cast" 1 [to saturate round_mode] => n.x().cast(target(n)?),
    "CastLike" 2 [saturate round_mode] => n.x().cast(n.input(1).dtype()),
    "BitCast" 1 [to] => if target(n)? == DType::Bool { n.x().ne(0) } else { n.x().bitcast(target(n)?) },
    "Identity" 0 => n.value(0)?.clone(),
    "Dropout" 1 [ratio seed] => dropout(n)?,

    "Celu" 1 [alpha] => widely(n, |x| (x / n.float("alpha", 1.0)).elu(1.0) * n.float("alpha", 1.0)),
    "Elu" 1 [alpha] => n.x().elu(n.float("alpha", 1.0)),
    "Gelu" 1 [approximate] => if n.text("approximate", "none") == "tanh" { n.x().gelu() } else { n.x().gelu_exact() },
    "HardSigmoid" 1 [alpha beta] => widely(n, |x| (x * n.float("alpha", 0.2) + n.float("beta", 0.5)).clip(0, 1)),
    "HardSwish" 1 => n.x().hard_silu(),
    "LeakyRelu" 1 [alpha] => n.x().leaky_relu(n.float("alpha", 0.01)),
    "Mish" 1 => n.x().mish(),
    "PRelu" 2 => n.x().gt(0).select(n.x(), n.x() * n.input(1)),
    "Relu" 1 => n.x().relu(),
    "Selu" 1 [alpha gamma] => widely(n, |x| x.elu(n.float("alpha", 1.673_263_242_354_377)) * n.float("gamma", 1.050_700_987_355_48)),
    "Shrink" 1 [bias lambd] => widely(n, |x| x.abs().gt(n.float("lambd", 0.5)).select(x - x.sign() * n.float("bias", 0.0), 0)),
    "Sigmoid" 1 => n.x().sigmoid(),
    "Softplus" 1 => n.x().softplus(),
    "Softsign" 1 => n.x().soft_sign(),
    "Swish" 1 [alpha] => widely(n, |x| x * (x * n.float("alpha", 1.0)).sigmoid()),
    "Tanh" 1 => n.x().tanh(),
    "ThresholdedRelu" 1 [alpha] => n.x().gt(n.float("alpha", 1.0)).select(n.x(), 0),

    "Add" 2 => n.x() + n.input(1),
    "Sub" 2 => n.x() - n.input(1),
    "Mul" 2 => n.x() * n.input(1),
    "Div" 2 => n.x() / n.input(1),
    "Mod" 2 [fmod] => if n.flag("fmod", false) { n.x() % n.input(1) } else { n.x().remainder(n.input(1)) },
    "Pow" 2 => pow(n)?,
    "And" 2 => n.x() & n.input(1),
    "Or" 2 => n.x() | n.input(1),
    "Xor" 2 => n.x() ^ n.input(1),
    "BitwiseAnd" 2 => n.x() & n.input(1),
    "BitwiseOr" 2 => n.x() | n.input(1),
    "BitwiseXor" 2 => n.x() ^ n.input(1),
    "BitShift" 2 [direction] => if n.text("direction", "") == "LEFT" { n.x() << n.input(1) } else { n.x() >> n.input(1) },
    "Equal" 2 => n.x().eq(n.input(1)),
    "Greater" 2 => n.x().gt(n.input(1)),
    "GreaterOrEqual" 2 => n.x().ge(n.input(1)),
    "Less" 2 => n.x().lt(n.input(1)),
    "LessOrEqual" 2 => n.x().le(n.input(1)),

    "Where" 3 => n.x().select(n.input(1), n.input(2)),
    "Clip" 1 [min max] => clip(n),
    "Max" 1 => fold(n, |a, b| a.maximum(b))?,
    "Min" 1 => fold(n, |a, b| a.minimum(b))?,
    "Sum" 1 => fold(n, |a, b| a + b)?,
    "Mean" 1 => Tensor::stack(Tensor::broadcast_arrays(n.tensors()?), 0).mean(0),
}

fn target(n: &Call) -> Result<DType> {
    n.dtype("to")?.ok_or_else(|| invalid!("`to` is missing"))
}

/// A function of several steps, rounded once.
fn widely(n: &Call, function: impl Fn(&Tensor) -> Tensor) -> Tensor {
    let x = if n.x().dtype().is_float() { stashed(n.x()) } else { n.x().cast(DType::F64) };
    function(&x).cast(n.x().dtype())
}

fn dropout(n: &Call) -> Result<Vec<Tensor>> {
    let is_training = n.read::<bool>(2)?.is_some_and(|flags| flags.contains(&true));
    let drops = is_training && n.read::<f32>(1)? != Some(vec![0.0]);
    ensure!(!drops, "training mode is not supported: export after `eval()`");
    Ok(vec![n.x().clone(), Tensor::from(true).broadcast_to(n.x().shape())])
}

/// The exponent may have another dtype than the base, whose dtype the result has.
fn pow(n: &Call) -> Result<Tensor> {
    let [base, exponent] = [n.x(), n.input(1)];
    if base.dtype().is_float() && exponent.size() == 1 && exponent.rank() <= base.rank() && n.value(1)?.is_known() {
        return Ok(base.pow(read::<f64>(n.value(1)?)?[0]));
    }
    let common = match (base.dtype(), exponent.dtype()) {
        (a, b) if a == b || (a.is_integer() && b.is_integer()) => a,
        _ => DType::F64,
    };
    Ok(base.cast(common).pow(exponent.cast(common)).cast(base.dtype()))
}

fn clip(n: &Call) -> Tensor {
    if n.opset < 11 {
        return n.x().clip(n.float("min", f64::NEG_INFINITY), n.float("max", f64::INFINITY));
    }
    let raised = n.optional(1).map_or(n.x().clone(), |min| n.x().maximum(min));
    n.optional(2).map_or(raised.clone(), |max| raised.minimum(max))
}

fn fold(n: &Call, combine: fn(&Tensor, &Tensor) -> Tensor) -> Result<Tensor> {
    Ok(n.tensors()?[1..].iter().fold(n.x().clone(), |total, x| combine(&total, x)))
}
