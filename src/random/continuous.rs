//! Distributions of floats.
//!
//! Modes round transcendental functions differently in the last place, and XLA fuses multiplies into adds. So a draw is
//! either made of exact steps, or computed in `F64` and rounded at the end, which hides such differences from narrower dtypes.

use std::f64::consts::{FRAC_1_SQRT_2, SQRT_2};

use super::{Key, expect_ordered};
use crate::base::DType;
use crate::tensor::Tensor;
use crate::tensor::methods::check::{Kind, require};
use crate::tensor::methods::operand::Value;
use crate::tensor::methods::{Operand, Shape};

impl Key {
    /// Uniform floats from 0 up to but not including 1.
    #[track_caller]
    pub fn uniform(&self, shape: impl Shape, dtype: DType) -> Tensor {
        let unit = self.unit("uniform", shape.sizes(), dtype);
        // Rounding to the nearest keeps the mean of a 16-bit float at a half, but may reach 1.
        if dtype.is_half() { unit.minimum(1.0 - 0.5 / (1 << fraction_bits(dtype)) as f64).cast(dtype) } else { unit }
    }

    /// Uniform floats from `low` up to but not including `high`. Bounds that are tensors broadcast to `shape`.
    #[track_caller]
    pub fn uniform_in(&self, low: impl Operand, high: impl Operand, shape: impl Shape, dtype: DType) -> Tensor {
        let op = "uniform_in";
        let shape = shape.sizes();
        let unit = self.unit(op, shape, dtype).cast(DType::F64);
        for bound in [low.value(), high.value()] {
            if let Value::Scalar(value, _) = bound {
                require!(value.to_f64().is_finite(), "{op}: the bound {value} is not finite"; "give finite bounds");
            }
        }
        let (low, high) = bounds(op, low.value(), high.value(), shape, dtype);
        // Each product of two narrower floats is exact, so fusing it into the sum changes nothing.
        let drawn = (1.0 - &unit) * low.cast(DType::F64) + unit * high.cast(DType::F64);
        let low = low.stop_gradient();
        let high = high.stop_gradient();
        within(&drawn, &low, &below(&high, &low, dtype), dtype)
    }

    /// Normal floats with mean 0 and standard deviation 1.
    #[doc(alias = "randn")]
    #[track_caller]
    pub fn normal(&self, shape: impl Shape, dtype: DType) -> Tensor {
        ((self.open_unit("normal", shape.sizes(), dtype) * 2.0 - 1.0).erfinv() * SQRT_2).cast(dtype)
    }

    /// Standard normal floats, on the condition that they lie between `low` and `high`, which may be infinite. Bounds
    /// that are tensors broadcast to `shape`. Accuracy fades for an interval wholly beyond 7 standard deviations.
    #[track_caller]
    pub fn truncated_normal(&self, low: impl Operand, high: impl Operand, shape: impl Shape, dtype: DType) -> Tensor {
        let op = "truncated_normal";
        let shape = shape.sizes();
        let unit = self.open_unit(op, shape, dtype);
        let (low, high) = bounds(op, low.value(), high.value(), shape, dtype);
        let from = (low.cast(DType::F64) * FRAC_1_SQRT_2).erf();
        let to = (high.cast(DType::F64) * FRAC_1_SQRT_2).erf();
        let inside = 1.0 - f64::EPSILON / 2.0;
        let drawn = (unit * (to - &from) + from).clip(-inside, inside).erfinv() * SQRT_2;
        within(&drawn, &low, &high, dtype)
    }

    /// Exponential floats with mean 1.
    #[track_caller]
    pub fn exponential(&self, shape: impl Shape, dtype: DType) -> Tensor {
        (-self.open_unit("exponential", shape.sizes(), dtype).log()).cast(dtype)
    }

    /// Standard Gumbel floats.
    #[track_caller]
    pub fn gumbel(&self, shape: impl Shape, dtype: DType) -> Tensor {
        self.gumbel_noise("gumbel", shape.sizes(), dtype)
    }

    #[track_caller]
    pub(super) fn gumbel_noise(&self, op: &str, shape: &[usize], dtype: DType) -> Tensor {
        (-(-self.open_unit(op, shape, dtype).log()).log()).cast(dtype)
    }

    /// A random fraction under the exponent of 1, less 1. For a 16-bit `dtype` it is an `F32`: the few fractions that
    /// those have would bias every draw.
    #[track_caller]
    fn unit(&self, op: &str, shape: &[usize], dtype: DType) -> Tensor {
        Kind::Float.expect_dtype(op, dtype);
        let dtype = dtype.widened();
        let width = 8 * dtype.size();
        let fraction = fraction_bits(dtype);
        let one = ((1u64 << (width - fraction - 2)) - 1) << fraction;
        ((self.random_bits(op, shape, dtype.unsigned()) >> (width - fraction)) | one).bitcast(dtype) - 1
    }

    /// `F64`s strictly between 0 and 1, symmetric about a half, as fine as `dtype` and at least as fine as `F32`.
    #[track_caller]
    pub(super) fn open_unit(&self, op: &str, shape: &[usize], dtype: DType) -> Tensor {
        self.unit(op, shape, dtype).cast(DType::F64) + 0.5 / (1u64 << fraction_bits(dtype.widened())) as f64
    }
}

fn fraction_bits(dtype: DType) -> usize {
    match dtype {
        DType::BF16 => 7,
        DType::F16 => 10,
        DType::F32 => 23,
        _ => 52,
    }
}

/// The bounds as tensors of `dtype`, widened, that broadcast to `shape`, left at their own shapes.
#[track_caller]
fn bounds(op: &str, low: Value, high: Value, shape: &[usize], dtype: DType) -> (Tensor, Tensor) {
    expect_ordered(op, low, high);
    for bound in [low, high] {
        bound.conform(op, dtype, shape);
    }
    (low.conform_widened(op, dtype, low.shape()), high.conform_widened(op, dtype, high.shape()))
}

/// An inclusive bound for the values of `dtype` that are short of `high`, coming from `low`. Both are widened.
#[track_caller]
fn below(high: &Tensor, low: &Tensor, dtype: DType) -> Tensor {
    // The step is taken in `dtype`: the `F32` next to 0 is subnormal, and a compiled program takes it for 0.
    let rounded = high.cast(dtype);
    rounded.widened().lt(high).select(&rounded, rounded.nextafter(low.cast(dtype))).widened()
}

/// `drawn` rounded to the nearest `dtype` from `low` to `high`, both included. Unlike `clip`, it leaves the whole
/// gradient with a draw that equals a bound.
#[track_caller]
fn within(drawn: &Tensor, low: &Tensor, high: &Tensor, dtype: DType) -> Tensor {
    let drawn = drawn.cast(dtype.widened()).cast(dtype);
    let mut least = low.cast(dtype);
    let mut most = high.cast(dtype);
    if dtype.is_half() {
        // Where rounding took a bound outwards, its neighbour is inside.
        least = least.widened().lt(low).select(least.nextafter(f64::INFINITY), &least);
        most = most.widened().gt(high).select(most.nextafter(f64::NEG_INFINITY), &most);
    }
    drawn.lt(&least).select(&least, drawn.gt(&most).select(&most, &drawn))
}
