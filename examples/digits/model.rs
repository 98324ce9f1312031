//! The UCI handwritten digits, and a two-layer classifier for them.

use tracewright::data::Csv;
use tracewright::prelude::*;

/// Pixels from 0 to 1, and labels.
pub type Digits = Dataset<(Tensor, Tensor)>;

/// The training digits, and the test digits: every fifth row.
pub fn load() -> (Digits, Digits) {
    let file = Csv::new(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/digits/digits.csv.gz")).header(false);
    // The closure is written for one row. It is traced once, and runs compiled on many rows at a time.
    let digits = file.tensors(0..65, DType::I32).map(|row| (row.i(..64).cast(DType::F32) / 16.0, row.i(64))).cache();
    let train = digits.enumerate().filter_host(|(index, _)| index % 5 != 0).map_host(|(_, digit)| digit);
    (train, digits.shard(5, 0))
}

#[derive(Clone, TensorGroup)]
pub struct Model {
    w1: Tensor,
    b1: Tensor,
    w2: Tensor,
    b2: Tensor,
}

impl Model {
    pub fn new(key: Key) -> Self {
        let [k1, k2] = key.split();
        Self {
            w1: k1.normal([64, 64], DType::F32) / 8.0,
            b1: Tensor::zeros([64], DType::F32),
            w2: k2.normal([64, 10], DType::F32) / 8.0,
            b2: Tensor::zeros([10], DType::F32),
        }
    }

    fn logits(&self, pixels: &Tensor) -> Tensor {
        (pixels.matmul(&self.w1) + &self.b1).relu().matmul(&self.w2) + &self.b2
    }

    /// The mean cross-entropy of a batch.
    fn loss(&self, pixels: &Tensor, labels: &Tensor) -> Tensor {
        -self.logits(pixels).log_softmax(-1).take_along_axis(&labels.expand_dims(-1), -1).mean(..)
    }

    /// One step of gradient descent. Returns the loss before it.
    pub fn descend(&mut self, pixels: &Tensor, labels: &Tensor) -> Tensor {
        let (loss, gradient) = value_and_grad(|model| model.loss(pixels, labels), self);
        *self = self.zip_map(&gradient, |weight, slope| weight - slope * 0.2);
        loss
    }

    /// The percentage of `digits` that the model gets right.
    pub fn accuracy(&self, digits: &Digits) -> tracewright::Result<f64> {
        let (mut right, mut total) = (0.0, 0.0);
        for batch in digits.batch(128) {
            let (pixels, labels) = batch?;
            let guesses = self.logits(&pixels).argmax(-1).cast(labels.dtype());
            right += guesses.eq(&labels).cast(DType::F64).sum(..).item::<f64>()?;
            total += labels.dim(0) as f64;
        }
        Ok(100.0 * right / total)
    }
}
