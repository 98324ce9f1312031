//! Rotary position embeddings.

use super::require;
use crate::base::shape;
use crate::{DType, Tensor, TensorGroup};

/// Turns pairs of features by angles that grow with the position, so that the product of a query and a key depends only
/// on how far apart they are.
///
/// Feature `i` is paired with `i + width / 2`, as in the Llama of `transformers`, unless it is
/// [`interleaved`](Self::interleaved). The frequencies are a buffer, which optimizers and `cast_weights` leave alone.
///
/// ```
/// use tracewright::{nn::Rotary, prelude::*};
///
/// let queries = Tensor::ones([2, 4, 10, 64], DType::BF16);
/// let turned = Rotary::new(64, 10_000.0).apply(&queries, &Tensor::arange(10, DType::I32));
/// assert_eq!((turned.shape(), turned.dtype()), (queries.shape(), DType::BF16));
/// ```
#[doc(alias = "RoPE")]
#[derive(Clone, Debug, TensorGroup)]
pub struct Rotary {
    #[group(buffer)]
    frequencies: Tensor,
    interleaved: bool,
}

impl Rotary {
    /// Turns the first `width` features: pair `i` by `base^(-2i / width)` radians for each position.
    #[track_caller]
    pub fn new(width: usize, base: f64) -> Self {
        require!(width > 0 && width.is_multiple_of(2), "Rotary: the width must be even and positive, not {width}");
        require!(base > 0.0 && base.is_finite(), "Rotary: the base must be finite and positive, not {base}");
        let exponents = Tensor::arange(width / 2, DType::F64) * -2.0 / width;
        Self::from_frequencies(exponents.full_like(base).pow(&exponents))
    }

    /// From a float vector of each pair's radians for each position, for scaled variants such as Llama 3's. The width is
    /// twice its length.
    #[track_caller]
    pub fn from_frequencies(frequencies: Tensor) -> Self {
        require!(
            frequencies.dtype().is_float() && frequencies.rank() == 1 && frequencies.size() > 0,
            "Rotary: the frequencies must be a float vector with one for each pair of features, not {}",
            frequencies.ty()
        );
        Self { frequencies, interleaved: false }
    }

    /// Pairs feature `2i` with `2i + 1`, as GPT-J does.
    pub fn interleaved(self) -> Self {
        Self { interleaved: true, ..self }
    }

    /// Turns `x: [.., time, head width]`. The integer `positions` broadcast to `[.., time]`, so with
    /// `[batch, heads, time, _]` they are `[time]` or `[batch, 1, time]`. Features past the width stay as they are.
    ///
    /// 16-bit floats are computed in `F32`, and rounded once.
    #[track_caller]
    pub fn apply(&self, x: &Tensor, positions: &Tensor) -> Tensor {
        let pairs = self.frequencies.dim(0);
        let width = 2 * pairs;
        check_inputs(x, positions, width);
        let dtype = x.dtype().widened();
        let angles = positions.cast(dtype).expand_dims(-1) * self.frequencies.stop_gradient().cast(dtype);
        let cos = angles.cos();
        let sin = angles.sin();

        let leading = &x.shape()[..x.rank() - 1];
        let (layout, member_axis) = if self.interleaved { ([pairs, 2], -1) } else { ([2, pairs], -2) };
        let paired = x.take(..width, -1).widened().reshape([leading, &layout].concat());
        let first = paired.take(0, member_axis);
        let second = paired.take(1, member_axis);
        let turned = Tensor::stack([&first * &cos - &second * &sin, second * cos + first * sin], member_axis);
        let turned = turned.reshape([leading, &[width]].concat()).cast(x.dtype());
        if width == x.dim(-1) { turned } else { Tensor::concat([turned, x.take(width.., -1)], -1) }
    }
}

#[track_caller]
fn check_inputs(x: &Tensor, positions: &Tensor, width: usize) {
    require!(x.dtype().is_float(), "Rotary: the input must be a float, not {}", x.ty(); "`cast` it");
    require!(
        x.shape().last().is_some_and(|&features| features >= width),
        "Rotary: the last axis of {} must have size {width} or more",
        x.ty()
    );
    require!(positions.dtype().is_integer(), "Rotary: positions must be integers, not {}", positions.ty(); "`cast` them");
    let leading = &x.shape()[..x.rank() - 1];
    require!(
        shape::broadcast(positions.shape(), leading).is_some_and(|both| both[..] == *leading),
        "Rotary: the positions {} must broadcast to {leading:?}, the leading axes of {}", positions.ty(), x.ty();
        "give them an axis of size 1 for the heads, with `expand_dims`"
    );
}
