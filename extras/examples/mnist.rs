//! Trains a convolutional network on MNIST, shifting each image at random in a traced `map_random`.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Parser;
use indicatif::ProgressBar;
use tracewright::data::read_idx;
use tracewright::nn::{self, Conv, Linear};
use tracewright::optim::{self, Adam};
use tracewright::prelude::*;

const SIDE: usize = 28;
const MAX_SHIFT: usize = 2;
const CLASSES: usize = 10;
const BATCH: usize = 50;

/// Trains a convolutional network on MNIST's IDX files, gzipped or not, and prints its test accuracy.
#[derive(Parser)]
struct Args {
    /// Images of 28 x 28 pixels to train on
    train_images: PathBuf,
    /// Their digits
    train_labels: PathBuf,
    /// Images to test on
    test_images: PathBuf,
    /// Their digits
    test_labels: PathBuf,
    /// Passes over the training images
    #[arg(long, default_value = "10")]
    epochs: std::num::NonZeroUsize,
    /// Chooses the starting weights, the order of the images and their shifts
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

#[derive(Clone, TensorGroup)]
struct Cnn {
    convs: [Conv; 2],
    hidden: Linear,
    output: Linear,
}

impl Cnn {
    fn new(key: &Key) -> Self {
        let [a, b, c, d] = key.split();
        let same_size = ConvOptions::new().padding(Padding::Same).channels_last(true);
        Self {
            convs: [Conv::new(&a, 1, 16, [5, 5], same_size.clone()), Conv::new(&b, 16, 32, [3, 3], same_size)],
            hidden: Linear::new(&c, 32 * (SIDE / 4).pow(2), 128),
            output: Linear::new(&d, 128, CLASSES),
        }
    }

    /// Class scores for `u8[batch, 28, 28]`.
    fn logits(&self, images: &Tensor) -> Tensor {
        let mut x = (images.cast(DType::F32) / 255.0).expand_dims(-1);
        for conv in &self.convs {
            x = conv.forward(&x).max_pool(&PoolOptions::new(2).channels_last(true)).relu();
        }
        self.output.forward(&self.hidden.forward(&x.reshape((x.dim(0), -1))).relu())
    }
}

/// Moves one image by up to `MAX_SHIFT` pixels each way. The dataset vectorises and compiles it.
fn shift(image: &Tensor, key: &Key) -> Tensor {
    let corner = key.randint(0, 2 * MAX_SHIFT + 1, [2], DType::I32);
    let framed = image.pad([(MAX_SHIFT, MAX_SHIFT); 2], 0);
    framed.dynamic_slice(corner.i(0), SIDE, 0).dynamic_slice(corner.i(1), SIDE, 1)
}

#[trace]
fn train_step(model: &mut Cnn, adam: &mut Adam<Cnn>, images: &Tensor, labels: &Tensor, steps: usize) -> Tensor {
    let (loss, grads) = value_and_grad(|model| nn::cross_entropy(&model.logits(images), labels).mean(..), model);
    adam.step(model, &grads, 4e-3 * optim::cosine_decay(adam.steps(), steps, 0.0));
    loss
}

#[trace]
fn count_correct(model: &Cnn, images: &Tensor, labels: &Tensor) -> Tensor {
    model.logits(images).argmax(-1).eq(labels.cast(DType::I64)).cast(DType::I32).sum(..)
}

fn read_examples(images_path: &Path, labels_path: &Path) -> Result<(Tensor, Tensor)> {
    let (images, labels) = (read_idx(images_path)?, read_idx(labels_path)?);
    let (images_path, labels_path) = (images_path.display(), labels_path.display());
    let &[count @ (1..), SIDE, SIDE] = images.shape() else {
        anyhow::bail!("{images_path} must hold images of {SIDE} x {SIDE}, but its shape is {:?}", images.shape());
    };
    ensure!(labels.shape() == [count], "{labels_path} must hold {count} labels, but its shape is {:?}", labels.shape());
    ensure!(
        labels.dtype() == DType::U8 && labels.lt(CLASSES).all(..).item()?,
        "{labels_path} has a label that is not a digit"
    );
    Ok((images, labels))
}

fn main() -> Result<()> {
    let args = Args::parse();
    let train = read_examples(&args.train_images, &args.train_labels)?;
    let test = read_examples(&args.test_images, &args.test_labels)?;
    let (epochs, batches, test_count) = (args.epochs.get(), train.0.dim(0).div_ceil(BATCH), test.0.dim(0));
    let train = Dataset::from_slices(train)
        .shuffle(args.seed)
        .map_random(args.seed, |(image, label), key| (shift(&image, &key), label))
        .batch(BATCH);

    let mut model = Cnn::new(&Key::new(args.seed));
    let mut adam = Adam::new(&model);
    let start = Instant::now();
    for epoch in 0..epochs {
        let (progress, mut total) = (ProgressBar::new(batches as u64), 0.0);
        for batch in train.epoch(epoch).iter() {
            let (images, labels) = batch?;
            total += train_step(&mut model, &mut adam, &images, &labels, epochs * batches).item::<f32>()?;
            progress.inc(1);
        }
        progress.finish_and_clear();
        println!("epoch {:>2}/{epochs}  loss {:.4}  {:.1?}", epoch + 1, total / batches as f32, start.elapsed());
    }

    let mut correct = 0;
    for batch in Dataset::from_slices(test).batch(500).iter() {
        let (images, labels) = batch?;
        correct += count_correct(&model, &images, &labels).item::<i32>()?;
    }
    println!("test accuracy: {:.1}%", 100.0 * f64::from(correct) / test_count as f64);
    Ok(())
}
