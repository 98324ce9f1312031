//! Layers whose weights are 8- or 4-bit integers, with a scale for each group of them.

use std::panic::Location;

use super::linear::checked_ids;
use super::{Embedding, Linear, require};
use crate::base::shape;
use crate::ir::Stage;
use crate::kernels::RUN;
use crate::ops::{QuantizedMatMul, dequantized};
use crate::tensor::{Level, bind};
use crate::{DType, Tensor, TensorGroup};

/// How [`Linear::quantize`] and [`Embedding::quantize`] store weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Quantization {
    bits: u32,
    group: usize,
}

impl Quantization {
    /// 8 bits, in groups of 64.
    pub fn int8() -> Self {
        Self { bits: 8, group: 64 }
    }

    /// 4 bits, in groups of 32.
    pub fn int4() -> Self {
        Self { bits: 4, group: 32 }
    }

    /// How many neighbouring inputs share a scale, which takes 32 bits. It is a multiple of 32.
    #[track_caller]
    pub fn group(self, group: usize) -> Self {
        require!(
            group > 0 && group.is_multiple_of(RUN),
            "Quantization: a group must be a multiple of {RUN}, not {group}"
        );
        Self { group, ..self }
    }
}

/// Rows of `width` weights, padded with zeros to whole groups.
#[derive(Clone, Debug, TensorGroup)]
struct Rows {
    codes: Tensor,
    #[group(buffer)]
    scales: Tensor,
    width: usize,
}

impl Rows {
    #[track_caller]
    fn new(layer: &str, weights: &Tensor, Quantization { bits, group }: Quantization) -> Self {
        require!(
            weights.rank() == 2 && weights.dtype().is_float(),
            "{layer}: the weight must be a matrix of floats, not {}",
            weights.ty()
        );
        let [rows, width] = [weights.dim(0), weights.dim(1)];
        let group = group.min(width.next_multiple_of(RUN)).max(RUN);
        let groups = width.div_ceil(group);
        let grouped = padded(&weights.stop_gradient().cast(DType::F32), groups * group).reshape([rows, groups, group]);
        let [least, greatest] = [grouped.min(-1), grouped.max(-1)];
        let lowest_code = -f64::from(1 << (bits - 1));
        // There is one more negative code than positive, and the sign of the scale gives it to the farthest weight.
        let steps = (greatest.gt(-&least).select(&greatest, &least) / lowest_code).expand_dims(-1);
        let numbers = (&grouped / steps.eq(0).select(1, &steps)).round().clip(lowest_code, -lowest_code - 1.0);
        // The scale with the least squared error for these codes.
        let scales = (&grouped * &numbers).sum(-1) / numbers.square().sum(-1).maximum(1);
        let codes = if bits == 8 {
            numbers.cast(DType::I8)
        } else {
            let halves = (numbers - lowest_code).reshape([rows, groups * group / RUN, 2, RUN / 2]);
            (halves.i((.., .., 0)) + halves.i((.., .., 1)) * 16).cast(DType::U8)
        };
        Self { codes: codes.reshape([rows, groups * group * bits as usize / 8]), scales, width }
    }

    /// The weights of some rows' codes and scales.
    #[track_caller]
    fn weights(&self, codes: &Tensor, scales: &Tensor) -> Tensor {
        let whole = Level::innermost().compute(&[codes, scales], Location::caller(), |_, x| dequantized(x[0], x[1]));
        whole.take(..self.width, -1)
    }

    /// The products of `[.., width]` with every row, in at least `F32`.
    #[track_caller]
    fn products(&self, layer: &str, x: &Tensor) -> Tensor {
        let width = self.width;
        require!(x.shape().last() == Some(&width), "{layer}: the last axis of {} must have size {width}", x.ty());
        require!(x.dtype().is_float(), "{layer}: the input must be floats, not {}", x.ty(); "`cast` it");
        if x.dtype() == DType::F64 {
            return x.matmul(self.weights(&self.codes, &self.scales).cast(DType::F64).transpose());
        }
        let leading = &x.shape()[..x.rank() - 1];
        let stored_width = self.codes.dim(-1) * if self.codes.dtype() == DType::U8 { 2 } else { 1 };
        let rows = padded(&x.widened().reshape([leading.iter().product(), width]), stored_width);
        let products = bind(&QuantizedMatMul, &[&rows, &self.codes, &self.scales]);
        products.reshape(&shape::join(&[leading, &[self.codes.dim(0)]])[..])
    }
}

/// A matrix with columns of zeros up to `width`.
#[track_caller]
fn padded(x: &Tensor, width: usize) -> Tensor {
    match width.saturating_sub(x.dim(1)) {
        0 => x.clone(),
        missing => Tensor::concat([x, &Tensor::zeros([x.dim(0), missing], x.dtype())], 1),
    }
}

/// A [`Linear`] with quantised weights. It takes any float dtype, and never rounds its input.
///
/// Gradients pass through it to its input, and optimizers change only its bias.
///
/// ```
/// use tracewright::nn::{Linear, Quantization};
/// use tracewright::prelude::*;
///
/// let layer = Linear::new(&Key::new(0), 256, 64);
/// let small = layer.quantize(Quantization::int8());
/// let x = Key::new(1).normal([3, 256], DType::F32);
/// assert!((small.forward(&x) - layer.forward(&x)).abs().max(..).item::<f32>()? < 0.02);
/// # Ok::<(), tracewright::Error>(())
/// ```
#[derive(Clone, Debug, TensorGroup)]
pub struct QuantizedLinear {
    weight: Rows,
    /// `[outputs]`.
    pub bias: Option<Tensor>,
}

impl Linear {
    /// This layer with each weight rounded to one of its group's steps.
    #[track_caller]
    pub fn quantize(&self, quantization: Quantization) -> QuantizedLinear {
        let weight = Rows::new("Linear::quantize", &self.weight.transpose(), quantization);
        QuantizedLinear { weight, bias: self.bias.clone() }
    }
}

impl QuantizedLinear {
    /// Maps `[.., inputs]` to `[.., outputs]`.
    #[track_caller]
    pub fn forward(&self, x: &Tensor) -> Tensor {
        let products = self.weight.products("QuantizedLinear", x);
        match &self.bias {
            Some(bias) => &products + bias.cast(products.dtype()),
            None => products,
        }
        .cast(x.dtype())
    }

    /// The `F32` layer that it stands for, into which an adapter can be merged.
    #[track_caller]
    pub fn dequantize(&self) -> Linear {
        let weight = self.weight.weights(&self.weight.codes, &self.weight.scales).transpose();
        Linear { weight, bias: self.bias.as_ref().map(|bias| bias.cast(DType::F32)) }
    }
}

/// An [`Embedding`] with quantised vectors.
#[derive(Clone, Debug, TensorGroup)]
pub struct QuantizedEmbedding {
    weight: Rows,
}

impl Embedding {
    /// This table with each weight rounded to one of its group's steps.
    #[track_caller]
    pub fn quantize(&self, quantization: Quantization) -> QuantizedEmbedding {
        QuantizedEmbedding { weight: Rows::new("Embedding::quantize", &self.weight, quantization) }
    }
}

impl QuantizedEmbedding {
    /// Maps ids `[..]` to their `F32` vectors `[.., width]`. An id that is negative, or past the last, is an error.
    #[track_caller]
    pub fn forward(&self, ids: &Tensor) -> Tensor {
        let Rows { codes, scales, .. } = &self.weight;
        let ids = checked_ids("QuantizedEmbedding", ids, codes.dim(0));
        self.weight.weights(&codes.at(&ids).clamped().get(), &scales.at(&ids).clamped().get())
    }

    /// Scores `[.., width]` against every vector, giving `[.., ids]`: an output layer tied to this table.
    #[track_caller]
    pub fn logits(&self, x: &Tensor) -> Tensor {
        self.weight.products("QuantizedEmbedding::logits", x).cast(x.dtype())
    }
}
