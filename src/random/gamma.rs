//! The gamma distribution and those made from it. They are drawn as logarithms, since small concentrations give values
//! far below the least float.

use std::f64::consts::SQRT_2;

use super::Key;
use crate::api::custom_jvp;
use crate::base::{DType, shape};
use crate::special::gamma::log_quantile_slope;
use crate::special::precision::log_less_linear;
use crate::tensor::Tensor;
use crate::tensor::methods::check::{self, Kind, require};
use crate::tensor::methods::operand::Value;
use crate::tensor::methods::{Operand, Shape};

impl Key {
    /// Gamma floats with scale 1, whose mean is `concentration`: a positive Rust number, or a tensor of `dtype` that
    /// broadcasts to `shape`. An element that is not positive and finite gives NaN.
    ///
    /// The derivative in `concentration` is that of the quantile at which the draw lies, so the gradient of a mean over
    /// draws is unbiased. Draws below the least normal float are 0; [`loggamma`](Key::loggamma) keeps them apart.
    ///
    /// ```
    /// use tracewright::prelude::*;
    ///
    /// let mean = |a: &Tensor| Key::new(0).gamma(a, [200], DType::F32).mean(..);
    /// assert!((grad(mean, &Tensor::from(3f32)).item::<f32>()? - 1.0).abs() < 0.1);
    /// # Ok::<(), tracewright::Error>(())
    /// ```
    #[doc(alias = "standard_gamma", alias = "chisquare")]
    #[track_caller]
    pub fn gamma(&self, concentration: impl Operand, shape: impl Shape, dtype: DType) -> Tensor {
        let a = self.positive("gamma", "concentration", concentration.value(), shape.sizes(), dtype);
        rounded(&self.log_gamma("gamma", &a).exp(), dtype)
    }

    /// The logarithms of what [`gamma`](Key::gamma) draws, without underflow on the way.
    #[track_caller]
    pub fn loggamma(&self, concentration: impl Operand, shape: impl Shape, dtype: DType) -> Tensor {
        let a = self.positive("loggamma", "concentration", concentration.value(), shape.sizes(), dtype);
        self.log_gamma("loggamma", &a).cast(dtype)
    }

    /// Beta floats from 0 to 1, both included, with mean `a / (a + b)`. Each concentration is as that of
    /// [`gamma`](Key::gamma), and so is its derivative.
    #[track_caller]
    pub fn beta(&self, a: impl Operand, b: impl Operand, shape: impl Shape, dtype: DType) -> Tensor {
        let op = "beta";
        let a = self.positive(op, "concentration", a.value(), shape.sizes(), dtype);
        let b = self.positive(op, "concentration", b.value(), shape.sizes(), dtype);
        let logs = self.log_gamma(op, &Tensor::stack([a, b], 0));
        rounded(&(logs.i(0) - logs.i(1)).sigmoid(), dtype)
    }

    /// Dirichlet vectors, which sum to 1, along a last axis after `shape`. The last axis of `concentration` has the
    /// classes, and its others broadcast to `shape`. Its elements are as for [`gamma`](Key::gamma).
    #[track_caller]
    pub fn dirichlet(&self, concentration: &Tensor, shape: impl Shape, dtype: DType) -> Tensor {
        let op = "dirichlet";
        check::least_rank(op, concentration, 1);
        let classes = concentration.dim(-1);
        require!(classes > 0, "{op}: the last axis of {} has no class", concentration.ty(); "give at least one");
        let shape = shape::join(&[shape.sizes(), &[classes]]);
        let a = self.positive(op, "concentration", Value::Tensor(concentration), &shape, dtype);
        rounded(&self.log_gamma(op, &a).softmax(-1), dtype)
    }

    /// Student's t floats with `df` degrees of freedom, which are given and differentiated as the concentration of
    /// [`gamma`](Key::gamma) is.
    #[doc(alias = "student_t")]
    #[track_caller]
    pub fn standard_t(&self, df: impl Operand, shape: impl Shape, dtype: DType) -> Tensor {
        let op = "standard_t";
        let half_df = self.positive(op, "number of degrees of freedom", df.value(), shape.sizes(), dtype) * 0.5;
        let [direction, spread] = self.split();
        let scale = ((half_df.log() - spread.log_gamma(op, &half_df)) * 0.5).exp();
        (direction.normal(shape, DType::F64) * scale).cast(dtype)
    }

    /// A parameter as `F64`s of `shape`, after all the checks of a draw. Tensors are not read, so that they can be traced.
    #[track_caller]
    fn positive(&self, op: &str, name: &str, parameter: Value, shape: &[usize], dtype: DType) -> Tensor {
        self.expect_single(op);
        Kind::Float.expect_dtype(op, dtype);
        match parameter {
            Value::Scalar(value, _) => {
                require!(
                    value.to_f64() > 0.0 && value.to_f64().is_finite(), "{op}: {value} is not a valid {name}";
                    "give a finite number above 0"
                );
            }
            Value::Tensor(given) => drop(parameter.conform(op, dtype, given.shape())),
        }
        parameter.in_f64(op, shape)
    }

    /// Differentiated by the implicit reparameterisation of Figurnov, Mohamed and Mnih.
    #[track_caller]
    fn log_gamma(&self, op: &str, a: &Tensor) -> Tensor {
        let is_valid = a.gt(0) & a.isfinite();
        let rule = |a: &Tensor, drawn: &Tensor, da: &Tensor| da * log_quantile_slope(a, drawn);
        let drawn = custom_jvp(|a| self.marsaglia_tsang(op, a), rule, &is_valid.select(a, 1));
        is_valid.select(drawn, f64::NAN)
    }

    /// The logarithm of a draw by Marsaglia and Tsang, "A simple method for generating gamma variables": the cube of a
    /// shifted normal variable, accepted or not.
    #[track_caller]
    fn marsaglia_tsang(&self, op: &str, a: &Tensor) -> Tensor {
        let [rounds, shrinking] = self.split();
        // The method needs a concentration from 1. A draw for `a + 1`, times a uniform one to the `1 / a`, is one for `a`.
        let is_small = a.lt(1);
        let centre = is_small.select(a + 1.0, a) - 1.0 / 3.0;
        let spread = centre.rsqrt() / 3.0;
        let propose = |position: &Tensor, height: &Tensor| {
            let normal = (position * 2.0 - 1.0).erfinv() * SQRT_2;
            let offset = &normal * &spread;
            let is_positive = offset.gt(-1);
            let offset = is_positive.select(offset, 0);
            let log_cube = offset.log1p() * 3.0;
            let growth = ((&offset + 3.0) * &offset + 3.0) * &offset;
            let log_chance = normal.square() * 0.5 + &centre * log_less_linear(&growth, &log_cube);
            (log_cube, is_positive & height.log().lt(log_chance))
        };
        let log_cube = rounds.first_accepted(op, &Tensor::ones(a.shape(), DType::Bool), propose);
        let log_shrinking = shrinking.open_unit(op, a.shape(), DType::F64).log() / a;
        // Kept finite, so that two of them have a difference.
        (centre.log() + log_cube + is_small.select(log_shrinking, 0)).maximum(f64::MIN)
    }
}

/// `drawn`, which is not negative, as `dtype`. Compiled code takes subnormal numbers for 0, so every mode does here.
#[track_caller]
fn rounded(drawn: &Tensor, dtype: DType) -> Tensor {
    let least = if dtype == DType::F64 { f64::MIN_POSITIVE } else { f32::MIN_POSITIVE.into() };
    drawn.lt(least).select(0, drawn).cast(dtype)
}
