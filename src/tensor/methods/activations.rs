//! Activations and normalisations, as in `jax.nn`.

use std::f64::consts::FRAC_1_SQRT_2;

use super::arguments::{Axes, Axis};
use super::check::{self, Kind, require};
use crate::base::{DType, Dims, Scalar, shape};
use crate::raw::{self, Unary};
use crate::tensor::Tensor;

/// Methods whose formula sees 16-bit floats as `F32`.
macro_rules! formulas {
    ($($(#[$attribute:meta])* $name:ident($x:ident $(, $parameter:ident)?) $formula:block)*) => {
        impl Tensor {$(
            $(#[$attribute])*
            #[track_caller]
            pub fn $name(&self $(, $parameter: f64)?) -> Tensor {
                Kind::Float.expect(stringify!($name), self);
                let $x = &self.widened();
                $formula.cast(self.dtype())
            }
        )*}
    };
}

formulas! {
    /// GELU by the error function, as `jax.nn.gelu(approximate=False)` and PyTorch's default.
    gelu_exact(x) {
        let (infinite, finite) = without_infinities(x);
        infinite.select(x.relu(), &finite * 0.5 * (finite * -FRAC_1_SQRT_2).erfc())
    }

    /// `log(1 + exp(x))`, without overflow.
    softplus(x) {
        let positive = x.gt(0);
        positive.select(x, 0) + x.softplus_tail(&positive)
    }

    /// `log(sigmoid(x))`, without underflow.
    log_sigmoid(x) { -(-x).softplus() }

    /// `x * tanh(softplus(x))`.
    mish(x) {
        let (infinite, finite) = without_infinities(x);
        infinite.select(x.relu(), &finite * finite.softplus().tanh())
    }

    /// `x / (1 + |x|)`.
    soft_sign(x) {
        let (infinite, finite) = without_infinities(x);
        infinite.select(x.sign(), &finite / (finite.abs() + 1))
    }

    /// `x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere.
    elu(x, alpha) {
        // The branch not taken must stay finite, or its zero gradient would be NaN.
        let positive = x.gt(0);
        positive.select(x, positive.select(0, x).expm1() * alpha)
    }

    /// The scaled `elu` of self-normalising networks.
    selu(x) { x.elu(1.673_263_242_354_377_2) * 1.050_700_987_355_480_5 }

    /// `x` where it is not negative, and `slope * x` elsewhere.
    leaky_relu(x, slope) { x.ge(0).select(x, x * slope) }

    /// `min(relu(x), 6)`, with gradient 0 at both kinks.
    relu6(x) { x.ge(6).select(6, x.relu()) }

    /// `relu6(x + 3) / 6`.
    hard_sigmoid(x) { (x + 3).relu6() / 6 }

    /// `x * hard_sigmoid(x)`.
    #[doc(alias = "hard_swish")]
    hard_silu(x) {
        let (infinite, finite) = without_infinities(x);
        infinite.select(x.relu(), &finite * finite.hard_sigmoid())
    }
}

/// Where `x` is infinite, and `x` with 0 there: for a formula whose value or gradient would be NaN, but has a limit.
#[track_caller]
fn without_infinities(x: &Tensor) -> (Tensor, Tensor) {
    let infinite = x.isinf();
    let finite = infinite.select(0, x);
    (infinite, finite)
}

impl Tensor {
    /// `max(x, 0)`. Its gradient at 0 is 0.
    #[track_caller]
    pub fn relu(&self) -> Tensor {
        Kind::Number.expect("relu", self);
        if self.dtype().is_float() { raw::unary(Unary::Relu, self) } else { self.maximum(0) }
    }

    /// `exp(x)` scaled to sum to 1 along `axis`. Elements of positive infinity share all of it.
    #[track_caller]
    pub fn softmax(&self, axis: impl Axis) -> Tensor {
        let (rows, axis) = self.float_rows("softmax", axis);
        raw::softmax(&rows).moved(self.rank() - 1, axis)
    }

    /// The logarithm of [`softmax`](Tensor::softmax), without underflow.
    #[track_caller]
    pub fn log_softmax(&self, axis: impl Axis) -> Tensor {
        let (rows, axis) = self.float_rows("log_softmax", axis);
        raw::log_softmax(&rows).moved(self.rank() - 1, axis)
    }

    /// `(x - mean) / sqrt(var + eps)` over `axes`: layer normalisation without its scale and bias.
    #[doc(alias = "layer_norm")]
    #[track_caller]
    pub fn standardize(&self, axes: impl Axes, eps: f64) -> Tensor {
        Kind::Float.expect("standardize", self);
        require!(eps >= 0.0, "standardize: eps is {eps}"; "give a small positive number, such as 1e-5");
        let axes = check::axes("standardize", self, &axes);
        let (rows, order) = self.merged_last(&axes);
        raw::normalize(&rows, eps).reshaped(&shape::pick(self.shape(), &order)).permuted(&shape::invert(&order))
    }

    /// Adds a last axis of size `classes` that holds 1 at each integer's position. A negative integer marks padding,
    /// and gives all zeros; one past the last class is an error.
    #[track_caller]
    pub fn one_hot(&self, classes: usize, dtype: DType) -> Tensor {
        Kind::Integer.expect("one_hot", self);
        let shape = shape::join(&[self.shape(), &[classes]]);
        check::limits("one_hot", dtype, &shape);
        let labels = self.checked_labels("one_hot", classes);
        let labels = if Scalar::Int(classes as i128).fits(self.dtype()) { labels } else { labels.cast(DType::I64) };
        let repeated = raw::broadcast(&labels, &shape, &(0..self.rank()).collect::<Dims>());
        repeated.eq(raw::iota(&[classes], 0, labels.dtype())).cast(dtype)
    }

    /// What `softplus(x)` and `softplus(-x)` both add to their linear part. Selecting by where `x` is `positive` picks one
    /// smooth branch at 0, where the kinks of `relu` and `abs` would give a wrong gradient.
    #[track_caller]
    pub(crate) fn softplus_tail(&self, positive: &Tensor) -> Tensor {
        positive.select(-self, self).exp().log1p()
    }

    #[track_caller]
    fn float_rows(&self, op: &str, axis: impl Axis) -> (Tensor, usize) {
        Kind::Float.expect(op, self);
        let axis = check::axis(op, self, axis);
        (self.moved(axis, self.rank() - 1), axis)
    }
}
