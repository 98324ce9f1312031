//! Distributions of booleans, integers and orders.

use super::{Key, expect_ordered, integer_bits};
use crate::base::{DType, Scalar};
use crate::tensor::Tensor;
use crate::tensor::methods::check::{self, Kind, require};
use crate::tensor::methods::operand::Value;
use crate::tensor::methods::{Axis, Operand, Shape};

impl Key {
    /// Booleans that are true with probability `p`: a Rust number from 0 to 1, or a float tensor that broadcasts to
    /// `shape`. `p` is resolved to 2^-63.
    #[track_caller]
    pub fn bernoulli(&self, p: impl Operand, shape: impl Shape) -> Tensor {
        // One bit is spare, so that the count of outcomes for a `p` of 1 fits.
        const OUTCOMES: f64 = (1u64 << 63) as f64;
        let op = "bernoulli";
        let shape = shape.sizes();
        let words = self.words(op, shape);
        // The leading bits are those of `uniform` in `F32`, so this is `uniform < p`, continued to more places.
        let outcome = (&words ^ (&words << 32)) >> 1;
        match p.value() {
            Value::Scalar(value, _) => {
                require!((0.0..=1.0).contains(&value.to_f64()), "{op}: {value} is not a probability"; "give a number from 0 to 1");
                outcome.lt((value.to_f64() * OUTCOMES) as u64)
            }
            Value::Tensor(given) => {
                Kind::Float.expect(op, given);
                p.value().conform(op, given.dtype(), shape);
                outcome.lt((given.widened() * OUTCOMES).cast(DType::U64))
            }
        }
    }

    /// Uniform integers from `low` up to but not including `high`. Bounds that are tensors have `dtype` and broadcast to
    /// `shape`; where they enclose nothing, the result is `low`.
    #[doc(alias = "integers")]
    #[track_caller]
    pub fn randint(&self, low: impl Operand, high: impl Operand, shape: impl Shape, dtype: DType) -> Tensor {
        let op = "randint";
        let shape = shape.sizes();
        let low = low.value();
        let high = high.value();
        Kind::Integer.expect_dtype(op, dtype);
        expect_ordered(op, low, high);
        let words = self.words(op, &[&[2], shape].concat());
        let first = low.conform(op, dtype, shape);
        // The last value must fit the dtype, though `high` itself need not.
        let (last, empty) = match high {
            Value::Scalar(Scalar::Int(high), natural) => {
                let last = Value::Scalar(Scalar::Int(high.saturating_sub(1)), natural).conform(op, dtype, shape);
                (last.cast(DType::U64), last.lt(&*first))
            }
            _ => (integer_bits(op, high) - 1, high.conform(op, dtype, shape).le(&*first)),
        };
        let span = last - first.cast(DType::U64) + 1;
        // The whole part of `span` times a 128-bit fraction, whose bias is below 2^-64 for every span.
        let upper = words.i(0);
        let lower = words.i(1);
        let middle = &upper * &span;
        let carry = (&middle + high_product(&lower, &span)).lt(middle).cast(DType::U64);
        // A span of all 2^64 values has wrapped to 0.
        let offset = span.eq(0).select(&upper, high_product(&upper, &span) + carry);
        empty.select(0, offset).cast(dtype) + &*first
    }

    /// `I64` positions along `axis`, each drawn with probability `softmax(logits)`. The result lacks that axis.
    #[doc(alias = "multinomial")]
    #[track_caller]
    pub fn categorical(&self, logits: &Tensor, axis: impl Axis) -> Tensor {
        let op = "categorical";
        Kind::Float.expect(op, logits);
        let axis = check::axis(op, logits, axis);
        require!(logits.dim(axis) > 0, "{op}: axis {axis} of {} has no class to draw", logits.ty(); "give at least one");
        let logits = logits.widened();
        (self.gumbel_noise(op, logits.shape(), logits.dtype()) + logits).argmax(axis)
    }

    /// The integers below `n` in a random order, as `I64`. Shuffle the rows of `x` with `x.i(key.permutation(n))`.
    #[doc(alias = "shuffle", alias = "randperm")]
    #[track_caller]
    pub fn permutation(&self, n: usize) -> Tensor {
        // Threefry is a bijection, so no two words tie.
        self.words("permutation", &[n]).argsort(0)
    }
}

/// The upper 64 bits of the product of two `U64`s.
#[track_caller]
fn high_product(a: &Tensor, b: &Tensor) -> Tensor {
    let a_high = a >> 32;
    let a_low = a & u32::MAX;
    let b_high = b >> 32;
    let b_low = b & u32::MAX;
    let first = &a_high * &b_low + ((&a_low * b_low) >> 32);
    let second = a_low * &b_high + (&first & u32::MAX);
    a_high * b_high + (first >> 32) + (second >> 32)
}
