//! The convolutions that are furthest from a plain product, in PyTorch's layouts.

use tracewright::prelude::*;

use crate::workloads::inputs::fill;

/// The images, and for each layer its kernel's shape and its stride. A kernel with one input is depthwise.
type Layers = ([usize; 4], &'static [([usize; 4], usize)]);

fn layers(name: &str) -> Option<Layers> {
    Some(match name {
        "stem" => ([8, 3, 224, 224], &[([64, 3, 7, 7], 2)]),
        "depthwise" => ([8, 144, 56, 56], &[([144, 1, 3, 3], 1)]),
        "wide" => ([1, 384, 14, 14], &[([384, 1, 7, 7], 1)]),
        "mobile" => ([8, 24, 56, 56], &[([144, 24, 1, 1], 1), ([144, 1, 3, 3], 2), ([32, 144, 1, 1], 1)]),
        _ => return None,
    })
}

pub fn workload(name: &str) -> Option<impl FnMut() -> Tensor> {
    let (images, layers) = layers(name)?;
    let images = fill(0, 1.0, &images);
    let layer =
        |(tag, &(shape, stride)): (usize, &([usize; 4], usize))| Layer { kernel: fill(tag, 0.2, &shape), stride };
    let layers = Vec::from_iter((1..).zip(layers).map(layer));
    Some(move || forward(&images, &layers))
}

#[derive(Clone, TensorGroup)]
struct Layer {
    kernel: Tensor,
    stride: usize,
}

#[trace]
fn forward(images: &Tensor, layers: &[Layer]) -> Tensor {
    layers.iter().fold(images.clone(), |x, Layer { kernel, stride }| {
        let options = ConvOptions::new().stride(*stride).padding(kernel.dim(-1) / 2).groups(x.dim(1) / kernel.dim(1));
        x.conv(kernel, &options).relu()
    })
}
