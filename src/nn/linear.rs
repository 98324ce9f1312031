//! The layers that are one matrix: affine maps and lookup tables.

use super::{check_features, init, require};
use crate::ops::Complaint;
use crate::{DType, Key, Tensor, TensorGroup};

/// An affine map of the last axis: `x.matmul(weight) + bias`.
#[derive(Clone, Debug, TensorGroup)]
pub struct Linear {
    /// `[inputs, outputs]`, the transpose of PyTorch's.
    pub weight: Tensor,
    /// `[outputs]`.
    pub bias: Option<Tensor>,
}

impl Linear {
    /// Weights uniform in `±1 / sqrt(inputs)`, and a zero bias.
    #[track_caller]
    pub fn new(key: &Key, inputs: usize, outputs: usize) -> Self {
        Self {
            weight: init::layer_default(key, &[inputs, outputs], inputs),
            bias: Some(Tensor::zeros([outputs], DType::F32)),
        }
    }

    /// Drops the bias.
    pub fn without_bias(self) -> Self {
        Self { bias: None, ..self }
    }

    /// Maps `[.., inputs]` to `[.., outputs]`.
    #[track_caller]
    pub fn forward(&self, x: &Tensor) -> Tensor {
        self.apply("Linear", x)
    }

    /// `forward`, as a part of `layer`, which errors then name.
    #[track_caller]
    pub(super) fn apply(&self, layer: &str, x: &Tensor) -> Tensor {
        check_features(layer, x, &self.weight);
        let product = x.matmul(&self.weight);
        match &self.bias {
            Some(bias) => product + bias,
            None => product,
        }
    }

    /// [`apply`](Self::apply) with 16-bit floats as `F32`, for a layer that goes on computing before it rounds.
    #[track_caller]
    pub(super) fn apply_widened(&self, layer: &str, x: &Tensor) -> Tensor {
        check_features(layer, x, &self.weight);
        self.cast_weights(x.dtype().widened()).apply(layer, &x.widened())
    }
}

/// A table with one vector for each integer id.
#[derive(Clone, Debug, TensorGroup)]
pub struct Embedding {
    /// `[ids, width]`.
    pub weight: Tensor,
}

impl Embedding {
    /// Normal weights with a standard deviation of `1 / sqrt(width)`, so that each vector is about 1 long.
    #[track_caller]
    pub fn new(key: &Key, ids: usize, width: usize) -> Self {
        Self { weight: key.normal([ids, width], DType::F32) / (width as f64).sqrt() }
    }

    /// Maps ids `[..]` to their vectors `[.., width]`. An id that is negative, or past the last, is an error.
    #[track_caller]
    pub fn forward(&self, ids: &Tensor) -> Tensor {
        self.weight.at(checked_ids("Embedding", ids, self.weight.dim(0))).clamped().get()
    }

    /// Scores `[.., width]` against every vector, giving `[.., ids]`: an output layer tied to this table.
    #[track_caller]
    pub fn logits(&self, x: &Tensor) -> Tensor {
        let columns = self.weight.swapaxes(0, 1);
        check_features("Embedding::logits", x, &columns);
        x.matmul(&columns)
    }
}

/// `ids`, on condition that a table of `count` has them.
#[track_caller]
pub(super) fn checked_ids(layer: &str, ids: &Tensor, count: usize) -> Tensor {
    require!(ids.dtype().is_integer(), "{layer}: ids must be integers, not {}", ids.ty(); "`cast` them");
    ids.checked(0..=count as i128 - 1, || Complaint::Value {
        before: format!("{layer}: id "),
        after: format!(" is out of range for a table of {count} ids"),
        help: format!("use ids in 0..{count}; a tokenizer must match its model"),
    })
}
