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
    exp: Inexact Exp, "e to the power of each element.";
    #[doc(alias = "exp_m1")]
    expm1: Inexact Expm1, "`exp(x) - 1`, accurate near 0.";
    #[doc(alias = "ln")]
    log: Inexact Log, "The natural logarithm.";
    #[doc(alias = "ln_1p")]
    log1p: Inexact Log1p, "`log(1 + x)`, accurate near 0.";
    sqrt: Inexact Sqrt, "The square root.";
    rsqrt: Inexact Rsqrt, "`1 / sqrt(x)`.";
    cbrt: Float Cbrt, "The cube root.";
    sin: Inexact Sin, "The sine of an angle in radians.";
    cos: Inexact Cos, "The cosine of an angle in radians.";
    tan: Inexact Tan, "The tangent of an angle in radians.";
    asin: Inexact Asin, "The inverse sine.";
    acos: Inexact Acos, "The inverse cosine.";
    atan: Inexact Atan, "The inverse tangent.";
    sinh: Inexact Sinh, "The hyperbolic sine.";
    cosh: Inexact Cosh, "The hyperbolic cosine.";
    tanh: Inexact Tanh, "The hyperbolic tangent.";
    asinh: Inexact Asinh, "The inverse hyperbolic sine.";
    acosh: Inexact Acosh, "The inverse hyperbolic cosine.";
    atanh: Inexact Atanh, "The inverse hyperbolic tangent.";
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
    /// The absolute value, which is real for a complex number too. Its gradient at 0 is 0.
    #[track_caller]
    pub fn abs(&self) -> Tensor {
        Kind::Arithmetic.expect("abs", self);
        if self.dtype().is_complex() { self.real().hypot(self.imag()) } else { raw::unary(Unary::Abs, self) }
    }

    /// -1, 0 or 1, by the sign; for a complex number, `x / abs(x)` or 0. NaN stays NaN.
    #[doc(alias = "signum")]
    #[track_caller]
    pub fn sign(&self) -> Tensor {
        Kind::Arithmetic.expect("sign", self);
        if !self.dtype().is_complex() {
            return raw::unary(Unary::Sign, self);
        }
        let magnitude = self.abs();
        let divisor = magnitude.eq(0).select(f64::INFINITY, magnitude);
        Tensor::complex(self.real() / &divisor, self.imag() / &divisor)
    }

    /// Converts to `dtype`. Integers wrap; floats truncate toward zero and saturate, with NaN as 0; what is not 0 is true.
    /// Complex numbers become real ones only through [`real`](Tensor::real), [`imag`](Tensor::imag) or [`abs`](Tensor::abs).
    #[doc(alias = "astype")]
    #[track_caller]
    pub fn cast(&self, dtype: DType) -> Tensor {
        if self.dtype() == dtype {
            return self.clone();
        }
        require!(
            !self.dtype().is_complex() || dtype.is_complex() || dtype == DType::Bool,
            "cast: {dtype} would drop the imaginary parts of {}", self.ty(); "take `real`, `imag` or `abs` first"
        );
        raw::convert(self, dtype)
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
        Kind::Arithmetic.expect("square", self);
        raw::binary(Binary::Mul, self, self)
    }

    /// `1 / x`.
    #[track_caller]
    pub fn reciprocal(&self) -> Tensor {
        Kind::Inexact.expect("reciprocal", self);
        1.0 / self
    }

    /// 2 to the power of each element.
    #[track_caller]
    pub fn exp2(&self) -> Tensor {
        Kind::Inexact.expect("exp2", self);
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
        if self.dtype().is_inexact() {
            raw::unary(Unary::IsFinite, self)
        } else {
            Tensor::ones(self.shape(), DType::Bool)
        }
    }

    /// Whether each element is positive or negative infinity.
    #[track_caller]
    pub fn isinf(&self) -> Tensor {
        match self.dtype() {
            dtype if dtype.is_complex() => self.real().isinf() | self.imag().isinf(),
            dtype if dtype.is_float() => self.abs().eq(f64::INFINITY),
            _ => Tensor::zeros(self.shape(), DType::Bool),
        }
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
        if self.dtype().is_complex() {
            return Tensor::complex(self.real().nan_to_num(), self.imag().nan_to_num());
        }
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
        Kind::Inexact.expect(op, self);
        if self.dtype().is_complex() {
            return self.log().scaled(&Tensor::full([], scale, self.dtype().real()));
        }
        // In f32 the product misses the integers at powers of the base.
        (self.cast(DType::F64).log() * scale).cast(self.dtype())
    }

    #[track_caller]
    fn rounded(&self, op: &str, primitive: Unary) -> Tensor {
        Kind::Number.expect(op, self);
        if self.dtype().is_float() { raw::unary(primitive, self) } else { self.clone() }
    }
}
