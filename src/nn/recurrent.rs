//! Recurrent cells, with PyTorch's equations and order of gates. `scan` runs one over a sequence.
//!
//! A step on 16-bit floats is computed in `F32`, and only the new state is rounded.

use super::{Linear, init, require};
use crate::{Ellipsis, Key, Tensor, TensorGroup};

/// One step of a gated recurrent unit.
///
/// ```
/// use tracewright::{nn::GruCell, prelude::*};
///
/// let cell = GruCell::new(&Key::new(0), 3, 8);
/// let sequence = Tensor::ones([20, 2, 3], DType::F32); // time, batch, inputs
/// let step = |h: Tensor, x: &Tensor| {
///     let h = cell.forward(x, &h);
///     (h.clone(), h)
/// };
/// let (_, states) = scan(step, Tensor::zeros([2, 8], DType::F32), &sequence);
/// assert_eq!(states.shape(), [20, 2, 8]);
/// ```
#[derive(Clone, Debug, TensorGroup)]
pub struct GruCell {
    /// From the input to the reset gate, the update gate and the candidate: `[inputs, 3 * width]`.
    pub input: Linear,
    /// From the state to the same three: `[width, 3 * width]`.
    pub hidden: Linear,
}

impl GruCell {
    /// Weights uniform in `±1 / sqrt(width)`, and zero biases.
    #[track_caller]
    pub fn new(key: &Key, inputs: usize, width: usize) -> Self {
        let (input, hidden) = gate_layers(key, inputs, width, 3);
        Self { input, hidden }
    }

    /// The state after `h: [.., width]`, given `x: [.., inputs]`.
    #[track_caller]
    pub fn forward(&self, x: &Tensor, h: &Tensor) -> Tensor {
        let from_x = self.input.apply_widened("GruCell", x);
        let from_h = self.hidden.apply_widened("GruCell", h);
        let [x_reset, x_update, x_new] = gates(&from_x);
        let [h_reset, h_update, h_new] = gates(&from_h);
        let candidate = (x_new + (x_reset + h_reset).sigmoid() * h_new).tanh();
        ((x_update + h_update).sigmoid() * (h.widened() - &candidate) + candidate).cast(h.dtype())
    }
}

/// One step of a long short-term memory.
#[derive(Clone, Debug, TensorGroup)]
pub struct LstmCell {
    /// From the input to the input gate, the forget gate, the candidate and the output gate: `[inputs, 4 * width]`.
    pub input: Linear,
    /// From the state to the same four: `[width, 4 * width]`.
    pub hidden: Linear,
}

impl LstmCell {
    /// Weights uniform in `±1 / sqrt(width)`, and zero biases.
    #[track_caller]
    pub fn new(key: &Key, inputs: usize, width: usize) -> Self {
        let (input, hidden) = gate_layers(key, inputs, width, 4);
        Self { input, hidden }
    }

    /// The output and cell state after `(h, c)`, both `[.., width]`, given `x: [.., inputs]`.
    #[track_caller]
    pub fn forward(&self, x: &Tensor, (h, c): &(Tensor, Tensor)) -> (Tensor, Tensor) {
        require!(
            h.ty().matches(c.ty()),
            "LstmCell: the two parts of the state must match, not {} and {}",
            h.ty(),
            c.ty()
        );
        let [input, forget, candidate, output] =
            gates(&(self.input.apply_widened("LstmCell", x) + self.hidden.apply_widened("LstmCell", h)));
        let c = forget.sigmoid() * c.widened() + input.sigmoid() * candidate.tanh();
        ((output.sigmoid() * c.tanh()).cast(h.dtype()), c.cast(h.dtype()))
    }
}

#[track_caller]
fn gate_layers(key: &Key, inputs: usize, width: usize, gates: usize) -> (Linear, Linear) {
    let [input, hidden] = key.split();
    let hidden = Linear::new(&hidden, width, gates * width);
    (Linear { weight: init::layer_default(&input, &[inputs, gates * width], width), bias: hidden.bias.clone() }, hidden)
}

/// The last axis in `N` equal parts.
fn gates<const N: usize>(all: &Tensor) -> [Tensor; N] {
    let width = all.dim(-1) / N;
    std::array::from_fn(|gate| all.i((Ellipsis, gate * width..(gate + 1) * width)))
}
