//! Trains a small CNN on a folder that has a folder of PNG or JPEG files for each class:
//! `cargo run --release --features image --example photos -- FOLDER [EPOCHS]`.

use std::error::Error;
use std::path::PathBuf;

use tracewright::data::{ImageFolder, read_image};
use tracewright::nn::{self, Conv, Linear};
use tracewright::optim::{self, Adam};
use tracewright::prelude::*;

/// Images are scaled to `SIDE + SHIFT` pixels a side, and the model sees `SIDE` of those.
const SIDE: usize = 32;
const SHIFT: usize = 4;
const BATCH: usize = 32;

#[derive(Clone, TensorGroup)]
struct Model {
    features: Vec<Conv>,
    classes: Linear,
}

impl Model {
    fn new(classes: usize) -> Self {
        let keys: [Key; 4] = Key::new(0).split();
        let options = ConvOptions::new().padding(1).channels_last(true);
        let layer =
            |(key, [inputs, outputs]): (&Key, [usize; 2])| Conv::new(key, inputs, outputs, [3, 3], options.clone());
        let features = keys.iter().zip([[3, 16], [16, 32], [32, 64]]).map(layer).collect();
        Self { features, classes: Linear::new(&keys[3], 64 * (SIDE / 8).pow(2), classes) }
    }

    fn logits(&self, images: &Tensor) -> Tensor {
        let pool = PoolOptions::new(2).channels_last(true);
        let x = self.features.iter().fold(images / 127.5 - 1.0, |x, layer| layer.forward(&x).relu().max_pool(&pool));
        self.classes.forward(&x.reshape((x.dim(0), -1)))
    }
}

#[trace]
fn step(model: &mut Model, adam: &mut Adam<Model>, images: &Tensor, labels: &Tensor, steps: usize) -> Tensor {
    let (loss, gradients) = value_and_grad(|model| nn::cross_entropy(&model.logits(images), labels).mean(..), model);
    adam.step(model, &gradients, 3e-3 * optim::cosine_decay(adam.steps(), steps, 0.0));
    loss
}

#[trace]
fn correct(model: &Model, images: &Tensor, labels: &Tensor) -> Tensor {
    let middle = SHIFT / 2..SHIFT / 2 + SIDE;
    model.logits(&images.i((.., middle.clone(), middle))).argmax(-1).eq(labels).sum(..)
}

/// Decodes on every core. A damaged file is named on stderr and left out.
fn decoded(files: &Dataset<(PathBuf, usize)>) -> Dataset<(Tensor, Tensor)> {
    let workers = std::thread::available_parallelism().map_or(1, usize::from);
    let decode = |(path, class): (PathBuf, usize)| {
        let image = read_image(path).inspect_err(|error| eprintln!("left out {error}"))?;
        Ok((image.cast(DType::F32).resize([SIDE + SHIFT; 2], [0, 1], ResizeMode::Linear), Tensor::from(class as i64)))
    };
    files.try_map_host_parallel(workers, decode).skip_errors()
}

/// A random crop and brightness. It is traced, and runs on many images at once.
fn augment((image, label): (Tensor, Tensor), key: Key) -> (Tensor, Tensor) {
    let [down, across, light] = key.split();
    let pixels = |key: Key| Tensor::arange(SIDE, DType::I32) + key.randint(0, SHIFT + 1, [], DType::I32);
    (image.take(pixels(down), 0).take(pixels(across), 1) * light.uniform_in(0.8, 1.2, [], DType::F32), label)
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut args = std::env::args_os().skip(1);
    let folder = ImageFolder::open(args.next().ok_or("usage: photos FOLDER [EPOCHS]")?)?;
    let epochs = args
        .next()
        .map_or(Ok(10), |text| text.to_string_lossy().parse().map_err(|_| "EPOCHS must be a whole number"))?;
    let files = folder.files();
    let count = files.len().unwrap_or(0);
    if count < 5 {
        return Err(format!("{count} images are too few to keep a fifth for testing").into());
    }
    println!("{count} images of {} classes", folder.classes().len());
    let (test, train) = files.shuffle(0).split(count / 5);
    let train = decoded(&train.shuffle(1)).map_random(2, augment).batch(BATCH).prefetch(2);

    let mut model = Model::new(folder.classes().len());
    let mut adam = Adam::new(&model);
    let steps = (count - count / 5).div_ceil(BATCH).saturating_mul(epochs);
    for epoch in 0..epochs {
        let mut losses = Vec::new();
        for batch in train.epoch(epoch) {
            let (images, labels) = batch?;
            losses.push(step(&mut model, &mut adam, &images, &labels, steps).item::<f32>()?);
        }
        println!("epoch {}: loss {:.3}", epoch + 1, losses.iter().sum::<f32>() / losses.len() as f32);
    }
    let [mut right, mut seen] = [0, 0];
    for batch in decoded(&test).batch(BATCH) {
        let (images, labels) = batch?;
        right += correct(&model, &images, &labels).item::<i64>()? as usize;
        seen += labels.dim(0);
    }
    if seen == 0 {
        return Err("none of the test images could be read".into());
    }
    println!("test accuracy: {:.1}%", 100.0 * right as f64 / seen as f64);
    Ok(())
}
