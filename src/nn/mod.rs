//! Layers, losses and initialisers.
//!
//! A layer is a plain struct that derives [`TensorGroup`](crate::TensorGroup), and so is a model made of layers. New
//! layers are `F32`; [`cast_weights`](crate::TensorGroup::cast_weights) converts one. Activations are
//! methods of [`Tensor`].
//!
//! ```
//! use tracewright::nn::{self, Linear};
//! use tracewright::prelude::*;
//!
//! #[derive(Clone, TensorGroup)]
//! struct Mlp { hidden: Linear, output: Linear }
//!
//! let [a, b, c] = Key::new(0).split();
//! let mlp = Mlp { hidden: Linear::new(&a, 4, 16), output: Linear::new(&b, 16, 3) };
//! let logits = mlp.output.forward(&mlp.hidden.forward(&c.normal([2, 4], DType::F32)).relu());
//! let loss = nn::cross_entropy(&logits, &Tensor::from([2, 0])).mean(..);
//! assert!(loss.shape().is_empty());
//! ```

mod attention;
mod conv;
mod dropout;
pub mod init;
mod kv_cache;
mod linear;
mod loss;
mod multi_head;
mod norm;
mod quantized;
mod recurrent;
mod rotary;
mod sampling;

pub use attention::{attention, causal_attention, causal_mask};
pub use conv::Conv;
pub use dropout::dropout;
pub use kv_cache::KvCache;
pub use linear::{Embedding, Linear};
pub use loss::{absolute_error, binary_cross_entropy, cross_entropy, huber_loss, squared_error};
pub use multi_head::MultiHeadAttention;
pub use norm::{BatchNorm, GroupNorm, LayerNorm, RmsNorm};
pub use quantized::{Quantization, QuantizedEmbedding, QuantizedLinear};
pub use recurrent::{GruCell, LstmCell};
pub use rotary::Rotary;
pub use sampling::{top_k_logits, top_p_logits};

use crate::Tensor;
use crate::tensor::methods::check::require;

/// Refuses an input whose last axis or dtype is not what a layer with this weight takes.
#[track_caller]
fn check_features(layer: &str, x: &Tensor, weight: &Tensor) {
    let features = weight.dim(0);
    require!(x.shape().last() == Some(&features), "{layer}: the last axis of {} must have size {features}", x.ty());
    check_dtype(layer, x, weight);
}

#[track_caller]
fn check_dtype(layer: &str, x: &Tensor, weight: &Tensor) {
    let input = x.ty();
    let dtype = weight.dtype();
    require!(x.dtype() == dtype, "{layer}: the input is {input} but the weight is {dtype}"; "`cast` one of them");
}

/// A vector with one value for each channel, shaped to broadcast along `axis` of a tensor of this rank.
#[track_caller]
fn per_channel(values: &Tensor, axis: usize, rank: usize) -> Tensor {
    let mut shape = vec![1; rank - axis];
    shape[0] = values.dim(0);
    values.reshape(shape)
}
