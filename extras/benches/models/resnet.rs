//! ResNet-18 in PyTorch's layouts, with its batch norms as layers of their own.

use std::path::Path;

use anyhow::Result;
use tracewright::nn::{BatchNorm, Conv, Linear};
use tracewright::prelude::*;

use crate::tensors::Tensors;

#[derive(Clone, TensorGroup)]
pub struct ResNet {
    stem: Normed,
    blocks: Vec<Block>,
    classes: Linear,
}

#[derive(Clone, TensorGroup)]
struct Block {
    first: Normed,
    second: Normed,
    shortcut: Option<Normed>,
}

#[derive(Clone, TensorGroup)]
struct Normed {
    conv: Conv,
    norm: BatchNorm,
}

impl Normed {
    fn forward(&self, x: &Tensor) -> Tensor {
        self.norm.eval(&self.conv.forward(x))
    }
}

#[trace]
pub fn classify(model: &ResNet, images: &Tensor) -> Tensor {
    let mut x = model.stem.forward(images).relu().max_pool(&PoolOptions::new(3).stride(2).padding(1));
    for Block { first, second, shortcut } in &model.blocks {
        let skipped = shortcut.as_ref().map_or(x.clone(), |shortcut| shortcut.forward(&x));
        x = (second.forward(&first.forward(&x).relu()) + skipped).relu();
    }
    model.classes.forward(&x.mean([2, 3]))
}

pub fn load(path: &Path) -> Result<ResNet> {
    let mut tensors = Tensors::read(path, "")?;
    let mut normed = |conv: &str, norm: &str, [outputs, inputs, size, stride]: [usize; 4]| -> Result<Normed> {
        let kernel = tensors.take(&format!("{conv}.weight"), &[outputs, inputs, size, size])?;
        let [weight, bias, mean, variance] = ["weight", "bias", "running_mean", "running_var"]
            .map(|name| tensors.take(&format!("{norm}.{name}"), &[outputs]));
        Ok(Normed {
            conv: Conv::from_tensors(kernel, None, ConvOptions::new().stride(stride).padding(size / 2)),
            norm: BatchNorm::from_tensors(weight?, bias?, mean?, variance?, 1e-5),
        })
    };
    let stem = normed("conv1", "bn1", [64, 3, 7, 2])?;
    let mut blocks = Vec::new();
    let mut inputs = 64;
    for (index, outputs) in [64, 64, 128, 128, 256, 256, 512, 512].into_iter().enumerate() {
        let name = |part: &str| format!("layer{}.{}.{part}", index / 2 + 1, index % 2);
        let stride = outputs / inputs;
        let shortcut =
            (stride > 1).then(|| normed(&name("downsample.0"), &name("downsample.1"), [outputs, inputs, 1, stride]));
        blocks.push(Block {
            first: normed(&name("conv1"), &name("bn1"), [outputs, inputs, 3, stride])?,
            second: normed(&name("conv2"), &name("bn2"), [outputs, outputs, 3, 1])?,
            shortcut: shortcut.transpose()?,
        });
        inputs = outputs;
    }
    let weight = tensors.take("fc.weight", &[1000, 512])?.transpose();
    Ok(ResNet { stem, blocks, classes: Linear { weight, bias: Some(tensors.take("fc.bias", &[1000])?) } })
}
