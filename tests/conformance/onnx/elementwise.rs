//! ONNX's elementwise ops.

use tracewright::prelude::*;

use super::case::{Node, stashed};

super::mappings! { |n|
    "Abs" => n.x().abs(),
    "Acos" => n.x().acos(),
    "Acosh" => n.x().acosh(),
    "Asin" => n.x().asin(),
    "Asinh" => n.x().asinh(),
    "Atan" => n.x().atan(),
    "Atanh" => n.x().atanh(),
    "Ceil" => n.x().ceil(),
    "Cos" => n.x().cos(),
    "Cosh" => n.x().cosh(),
    "Erf" => n.x().erf(),
    "Exp" => n.x().exp(),
    "Expm1" => n.x().expm1(),
    "Floor" => n.x().floor(),
    "IsNaN" => n.x().isnan(),
    "Log" => n.x().log(),
    "Log1p" => n.x().log1p(),
    "Neg" => -n.x(),
    "Not" | "BitwiseNot" => !n.x(),
    "Reciprocal" => n.x().reciprocal(),
    "Relu" => n.x().relu(),
    "Round" => n.x().round(),
    "Sigmoid" => n.x().sigmoid(),
    "Sign" => n.x().sign(),
    "Sin" => n.x().sin(),
    "Sinh" => n.x().sinh(),
    "Softplus" => n.x().softplus(),
    "Sqrt" => n.x().sqrt(),
    "Tan" => n.x().tan(),
    "Tanh" => n.x().tanh(),
    "Cast" => n.x().cast(n.target_dtype()),
    "BitCast" => bit_cast(n.x(), n.target_dtype()),
    "Elu" => n.x().elu(n.float("alpha", 1.0)),
    "LeakyRelu" => n.x().leaky_relu(n.float("alpha", 0.01)),
    "Gelu" => if n.text("approximate", "none") == "tanh" { n.x().gelu() } else { n.x().gelu_exact() },
    "Swish" => swish(&stashed(n.x()), n.float("alpha", 1.0)).cast(n.x().dtype()),
    "IsInf" => n.x().isinf() & n.x().gt(0).select(n.flag("detect_positive", true), n.flag("detect_negative", true)),

    "Add" => n.x() + n.input(1),
    "Sub" => n.x() - n.input(1),
    "Mul" => n.x() * n.input(1),
    "Div" => n.x() / n.input(1),
    "Mod" => if n.flag("fmod", false) { n.x() % n.input(1) } else { n.x().remainder(n.input(1)) },
    "Pow" => pow(n.x(), n.input(1)),
    "And" | "BitwiseAnd" => n.x() & n.input(1),
    "Or" | "BitwiseOr" => n.x() | n.input(1),
    "Xor" | "BitwiseXor" => n.x() ^ n.input(1),
    "BitShift" => if n.text("direction", "") == "LEFT" { n.x() << n.input(1) } else { n.x() >> n.input(1) },
    "Equal" => n.x().eq(n.input(1)),
    "Greater" => n.x().gt(n.input(1)),
    "GreaterOrEqual" => n.x().ge(n.input(1)),
    "Less" => n.x().lt(n.input(1)),
    "LessOrEqual" => n.x().le(n.input(1)),

    "Where" => n.x().select(n.input(1), n.input(2)),
    "Clip" => clip(n),
    "Max" => fold(n, |a, b| a.maximum(b)),
    "Min" => fold(n, |a, b| a.minimum(b)),
    "Sum" => fold(n, |a, b| a + b),
    "Mean" => Tensor::stack(Tensor::broadcast_arrays(n.all_inputs()), 0).mean(0),
}

fn bit_cast(x: &Tensor, dtype: DType) -> Tensor {
    if dtype == DType::Bool { x.ne(0) } else { x.bitcast(dtype) }
}

fn swish(x: &Tensor, alpha: f64) -> Tensor {
    if alpha == 1.0 { x.silu() } else { x * (x * alpha).sigmoid() }
}

/// The exponent may have another dtype than the base, whose dtype the result has.
fn pow(base: &Tensor, exponent: &Tensor) -> Tensor {
    let common = match (base.dtype(), exponent.dtype()) {
        (a, b) if a == b || (a.is_integer() && b.is_integer()) => a,
        _ => DType::F64,
    };
    base.cast(common).pow(exponent.cast(common)).cast(base.dtype())
}

fn clip(n: &Node) -> Tensor {
    match (n.optional(1), n.optional(2)) {
        (Some(min), Some(max)) => n.x().clip(min, max),
        (Some(min), None) => n.x().maximum(min),
        (None, Some(max)) => n.x().minimum(max),
        (None, None) if n.case.opset < 11 => {
            n.x().clip(n.float("min", f64::NEG_INFINITY), n.float("max", f64::INFINITY))
        }
        (None, None) => n.x().clone(),
    }
}

fn fold(n: &Node, combine: fn(&Tensor, &Tensor) -> Tensor) -> Tensor {
    n.all_inputs()[1..].iter().fold(n.x().clone(), |total, x| combine(&total, x))
}
