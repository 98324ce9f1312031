//! A sentence encoder with the layers and sizes of all-MiniLM-L6-v2, and random weights.

use tracewright::nn::{Embedding, LayerNorm, Linear, MultiHeadAttention};
use tracewright::prelude::*;

const TOKENS: usize = 30_522;
const WIDTH: usize = 384;

#[derive(Clone, TensorGroup)]
pub struct Encoder {
    tokens: Embedding,
    positions: Embedding,
    norm: LayerNorm,
    layers: Vec<Layer>,
}

#[derive(Clone, TensorGroup)]
struct Layer {
    attention: MultiHeadAttention,
    attention_norm: LayerNorm,
    up: Linear,
    down: Linear,
    output_norm: LayerNorm,
}

impl Encoder {
    pub fn new(key: &Key) -> Self {
        let [tokens, positions, layers] = key.split();
        Self {
            tokens: Embedding::new(&tokens, TOKENS, WIDTH),
            positions: Embedding::new(&positions, 512, WIDTH),
            norm: LayerNorm::new(WIDTH),
            layers: layers.split::<6>().iter().map(Layer::new).collect(),
        }
    }

    /// A unit vector for each row of `ids`, in which 0 is padding.
    pub fn embed(&self, ids: &Tensor) -> Tensor {
        let is_token = ids.ne(0);
        let places = Tensor::arange(ids.dim(1), DType::I32);
        let x = self.norm.forward(&(self.tokens.forward(ids) + self.positions.forward(&places)));
        let mask = is_token.i((.., NewAxis, NewAxis, ..));
        let x = self.layers.iter().fold(x, |x, layer| layer.forward(&x, &mask));
        let weights = is_token.cast(DType::F32).expand_dims(-1);
        let pooled = (x * &weights).sum(1) / weights.sum(1);
        &pooled / pooled.norm(keep(-1))
    }
}

impl Layer {
    fn new(key: &Key) -> Self {
        let [attention, up, down] = key.split();
        Self {
            attention: MultiHeadAttention::new(&attention, WIDTH, 12),
            attention_norm: LayerNorm::new(WIDTH),
            up: Linear::new(&up, WIDTH, 4 * WIDTH),
            down: Linear::new(&down, 4 * WIDTH, WIDTH),
            output_norm: LayerNorm::new(WIDTH),
        }
    }

    fn forward(&self, x: &Tensor, mask: &Tensor) -> Tensor {
        let x = self.attention_norm.forward(&(x + self.attention.forward(x, Some(mask))));
        self.output_norm.forward(&(&x + self.down.forward(&self.up.forward(&x).gelu())))
    }
}

/// Batches of 1 to 8 sentences of 6 to 64 tokens. No two have one shape.
pub fn requests(count: usize) -> Vec<Tensor> {
    let mut random = fastrand::Rng::with_seed(0);
    let mut shapes = Vec::from_iter((1..=8).flat_map(|batch| (6..=64).map(move |length| [batch, length])));
    random.shuffle(&mut shapes);
    let request = |&shape: &[usize; 2]| {
        Tensor::from_vec((0..shape[0] * shape[1]).map(|_| random.i32(1..TOKENS as i32)).collect(), shape)
    };
    shapes[..count].iter().map(request).collect()
}
