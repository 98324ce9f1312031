//! Functions of one tensor, element by element, and casts.

use std::f64::consts::{LOG2_E, LOG10_E};

use super::check::{Kind, require};
use super::operand::integer_dtype;
use crate::base::DType;
use crate::raw::{self, Binary, Unary};
use crate::tensor::Tensor;

macro_rules! primitives {
    ($($(#[$attribute:meta])* $name:ident: $kind:ident $primitive:ident, $doc:literal;)*) => {
        impl Tensor {$(
            #[doc = $doc]
            $(#[$attribute])*
            #[track_caller]
            pub fn $name(&self) -> Tensor {
                Kind::$kind.expect(stringify!($name), self);
                raw::unary(Unary::$primitive, self)
            }
        )*}
    };
}

primitives! {
    abs: Number Abs, "The absolute value. Its gradient at 0 is 0.";
    #[doc(alias = "signum")]
    sign: Number Sign, "-1, 0 or 1, by the sign. NaN stays NaN.";
    exp: Float Exp, "e to the power of each element.";
    #[doc(alias = "exp_m1")]
    expm1: Float Expm1, "`exp(x) - 1`, accurate near 0.";
    #[doc(alias = "ln")]
    log: Float Log, "The natural logarithm.";
    #[doc(alias = "ln_1p")]
    log1p: Float Log1p, "`log(1 + x)`, accurate near 0.";
    sqrt: Float Sqrt, "The square root.";
    rsqrt: Float Rsqrt, "`1 / sqrt(x)`.";
    cbrt: Float Cbrt, "The cube root.";
    sin: Float Sin, "The sine of an angle in radians.";
    cos: Float Cos, "The cosine of an angle in radians.";
    tan: Float Tan, "The tangent of an angle in radians.";
    asin: Float Asin, "The inverse sine.";
    acos: Float Acos, "The inverse cosine.";
    atan: Float Atan, "The inverse tangent.";
    sinh: Float Sinh, "The hyperbolic sine.";
    cosh: Float Cosh, "The hyperbolic cosine.";
    tanh: Float Tanh, "The hyperbolic tangent.";
    asinh: Float Asinh, "The inverse hyperbolic sine.";
    acosh: Float Acosh, "The inverse hyperbolic cosine.";
    atanh: Float Atanh, "The inverse hyperbolic tangent.";
    erf: Float Erf, "The error function.";
    erfc: Float Erfc, "`1 - erf(x)`, accurate for large `x`.";
    erfinv: Float ErfInv, "The inverse of the error function.";
    #[doc(alias = "gammaln")]
    lgamma: Float Lgamma, "The logarithm of the absolute value of the gamma function.";
    digamma: Float Digamma, "The derivative of [`lgamma`](Tensor::lgamma).";
    #[doc(alias = "logistic", alias = "expit")]
    sigmoid: Float Logistic, "`1 / (1 + exp(-x))`.";
    #[doc(alias = "swish")]
    silu: Float Silu, "`x * sigmoid(x)`.";
    gelu: Float Gelu, "GELU in its tanh form, which is the default of `jax.nn.gelu` and what GPT-2 uses.";
}

impl Tensor {
    /// Converts to `dtype`. Integers wrap; floats truncate toward zero and saturate, with NaN as 0; what is not 0 is true.
    #[doc(alias = "astype")]
    #[track_caller]
    pub fn cast(&self, dtype: DType) -> Tensor {
        if self.dtype() == dtype { self.clone() } else { raw::convert(self, dtype) }
    }

    /// The same bits as another dtype of the same size. Nothing can be read as `Bool`.
    #[doc(alias = "view")]
    #[track_caller]
    pub fn bitcast(&self, dtype: DType) -> Tensor {
        if self.dtype() == dtype {
            return self.clone();
        }
        require!(
            self.dtype().size() == dtype.size() && dtype != DType::Bool,
            "bitcast: cannot read the bits of {} as {dtype}", self.ty();
            "choose a number type of the same size, or convert the values with `cast`"
        );
        if self.dtype() == DType::Bool { self.cast(dtype) } else { raw::bitcast(self, dtype) }
    }

    /// The same values, which autodiff holds constant.
    #[doc(alias = "detach")]
    #[track_caller]
    pub fn stop_gradient(&self) -> Tensor {
        raw::stop_gradient(self)
    }

    /// `x * x`.
    #[track_caller]
    pub fn square(&self) -> Tensor {
        Kind::Number.expect("square", self);
        raw::binary(Binary::Mul, self, self)
    }

    /// `1 / x`.
    #[track_caller]
    pub fn reciprocal(&self) -> Tensor {
        Kind::Float.expect("reciprocal", self);
        1.0 / self
    }

    /// 2 to the power of each element.
    #[track_caller]
    pub fn exp2(&self) -> Tensor {
        Kind::Float.expect("exp2", self);
        Tensor::full([], 2, self.dtype()).pow(self)
    }

    /// The base-2 logarithm.
    #[track_caller]
    pub fn log2(&self) -> Tensor {
        self.scaled_log("log2", LOG2_E)
    }

    /// The base-10 logarithm.
    #[track_caller]
    pub fn log10(&self) -> Tensor {
        self.scaled_log("log10", LOG10_E)
    }

    /// Rounds down. Integers are unchanged.
    #[track_caller]
    pub fn floor(&self) -> Tensor {
        self.rounded("floor", Unary::Floor)
    }

    /// Rounds up. Integers are unchanged.
    #[track_caller]
    pub fn ceil(&self) -> Tensor {
        self.rounded("ceil", Unary::Ceil)
    }

    /// Rounds to the nearest integer, and halves to the even one. Integers are unchanged.
    #[doc(alias = "rint")]
    #[track_caller]
    pub fn round(&self) -> Tensor {
        self.rounded("round", Unary::Round)
    }

    /// Rounds toward zero. Integers are unchanged.
    #[track_caller]
    pub fn trunc(&self) -> Tensor {
        let down = self.rounded("trunc", Unary::Floor);
        self.lt(0).select(self.ceil(), down)
    }

    /// Whether each element is NaN.
    #[track_caller]
    pub fn isnan(&self) -> Tensor {
        raw::binary(Binary::Ne, self, self)
    }

    /// Whether each element is neither infinite nor NaN.
    #[track_caller]
    pub fn isfinite(&self) -> Tensor {
        if self.dtype().is_float() {
            raw::unary(Unary::IsFinite, self)
        } else {
            Tensor::ones(self.shape(), DType::Bool)
        }
    }

    /// Whether each element is positive or negative infinity.
    #[track_caller]
    pub fn isinf(&self) -> Tensor {
        if self.dtype().is_float() { self.abs().eq(f64::INFINITY) } else { Tensor::zeros(self.shape(), DType::Bool) }
    }

    /// Whether the sign bit is set, as it is for -0.0.
    #[track_caller]
    pub fn signbit(&self) -> Tensor {
        Kind::Number.expect("signbit", self);
        if self.dtype().is_float() { self.bitcast(integer_dtype(self.dtype().size(), true)).lt(0) } else { self.lt(0) }
    }

    /// Replaces NaN with 0, and each infinity with the finite value nearest to it.
    #[track_caller]
    pub fn nan_to_num(&self) -> Tensor {
        if !self.dtype().is_float() {
            return self.clone();
        }
        let nearest = self.stop_gradient().nextafter(0);
        self.isfinite().select(self, self.isnan().select(0, nearest))
    }

    /// Whether each element is 0 or false.
    #[track_caller]
    pub fn logical_not(&self) -> Tensor {
        self.eq(0)
    }

    /// As `F32` if this is a 16-bit float, so that a composed op rounds once and a sum does not stall.
    #[track_caller]
    pub(crate) fn widened(&self) -> Tensor {
        self.cast(self.dtype().widened())
    }

    #[track_caller]
    fn scaled_log(&self, op: &str, scale: f64) -> Tensor {
        Kind::Float.expect(op, self);
        // In f32 the product misses the integers at powers of the base.
        (self.cast(DType::F64).log() * scale).cast(self.dtype())
    }

    #[track_caller]
    fn rounded(&self, op: &str, primitive: Unary) -> Tensor {
        Kind::Number.expect(op, self);
        if self.dtype().is_float() { raw::unary(primitive, self) } else { self.clone() }
    }
}
