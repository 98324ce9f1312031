//! The state of a training run, and the traced functions that advance and use it.

use tracewright::Result;
use tracewright::nn::{self, Embedding, LayerNorm, Linear, MultiHeadAttention};
use tracewright::optim::{self, Adam};
use tracewright::prelude::*;

use crate::model::{Block, Gpt};

/// How many characters the model sees at once.
pub const CONTEXT: usize = 64;
const BATCH: usize = 16;
const WIDTH: usize = 128;
const HEADS: usize = 4;
const BLOCKS: usize = 3;

/// Everything that later steps depend on, so that saving it is all that resuming takes.
#[derive(Clone, TensorGroup)]
pub struct Training {
    model: Gpt,
    adam: Adam<Gpt>,
    key: Key,
    /// One place for each step of the whole run.
    losses: Tensor,
}

impl Training {
    pub fn new(key: &Key, characters: usize, steps: usize) -> Self {
        let [tokens, positions, blocks, key] = key.split();
        let block = |key: Key| {
            let [attention, expand, contract] = key.split();
            Block {
                attention_norm: LayerNorm::new(WIDTH),
                attention: MultiHeadAttention::new(&attention, WIDTH, HEADS),
                mlp_norm: LayerNorm::new(WIDTH),
                expand: Linear::new(&expand, WIDTH, 4 * WIDTH),
                contract: Linear::new(&contract, 4 * WIDTH, WIDTH),
            }
        };
        let model = Gpt {
            tokens: Embedding::new(&tokens, characters, WIDTH),
            positions: Embedding::new(&positions, CONTEXT, WIDTH),
            blocks: blocks.split::<BLOCKS>().map(block).into(),
            norm: LayerNorm::new(WIDTH),
        };
        let adam = Adam::adamw(&model, 0.1).betas(0.9, 0.99).decay_matrices_only(true);
        Self { model, adam, key, losses: Tensor::zeros([steps], DType::F32) }
    }

    /// Trains on random windows of `text`, and returns their loss.
    #[trace]
    pub fn step(&mut self, text: &Tensor) -> Tensor {
        let step = self.adam.steps().clone();
        let starts = self.key.fold_in(&step).randint(0, text.dim(0) - CONTEXT, [BATCH], DType::I32);
        let (loss, grads) = value_and_grad(|model| window_loss(model, text, &starts), &self.model);
        let rate = 3e-3 * optim::warmup(&step, 50) * optim::cosine_decay(&step, self.losses.dim(0), 0.1);
        self.adam.step(&mut self.model, &optim::clip_by_global_norm(&grads, 1.0), rate);
        self.losses = self.losses.dynamic_update_slice(&loss.expand_dims(0), &step, 0);
        loss
    }

    /// The loss of each step so far.
    pub fn losses(&self) -> Result<Vec<f32>> {
        let mut losses = self.losses.to_vec()?;
        losses.truncate(self.adam.steps().item::<i64>()? as usize);
        Ok(losses)
    }

    /// The mean loss over all of `text`, cut into windows.
    pub fn validate(&self, text: &Tensor) -> Result<f32> {
        let (windows, mut total) = ((text.dim(0) - 1) / CONTEXT, 0.0);
        for starts in Dataset::from_slices(Tensor::arange(windows, DType::I32) * CONTEXT).batch(BATCH).iter() {
            let starts = starts?;
            total += window_loss(&self.model, text, &starts).item::<f32>()? * starts.dim(0) as f32;
        }
        Ok(total / windows as f32)
    }

    /// Draws `count` characters to follow the `CONTEXT` in `start`.
    pub fn sample(&self, start: &Tensor, count: usize, key: &Key) -> Result<Vec<usize>> {
        let (mut window, mut key) = (start.clone(), key.clone());
        (0..count).map(|_| Ok(draw_next(&self.model, &mut window, &mut key).item::<i32>()? as usize)).collect()
    }
}

/// The mean loss of predicting each next character, in the windows of `text` that begin at `starts`.
#[trace]
fn window_loss(model: &Gpt, text: &Tensor, starts: &Tensor) -> Tensor {
    let places = starts.expand_dims(1) + Tensor::arange(CONTEXT, DType::I32);
    let logits = model.tokens.logits(&model.features(&text.i(&places), None));
    nn::cross_entropy(&logits, &text.i(&(places + 1))).mean(..)
}

/// Draws one character, and slides the window over it.
#[trace]
fn draw_next(model: &Gpt, window: &mut Tensor, key: &mut Key) -> Tensor {
    let [draw, rest] = key.split();
    let logits = model.tokens.logits(&model.features(&window.expand_dims(0), None).i((.., -1)));
    let next = draw.categorical(&(logits / 0.8), -1).cast(DType::I32);
    (*window, *key) = (Tensor::concat(&[window.i(1..), next.clone()], 0), rest);
    next.i(0)
}
