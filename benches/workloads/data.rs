//! The dataset workloads, as `race/peer_tfdata.py` defines them. A call is one epoch.

use tracewright::prelude::*;

use super::inputs::{fill, labels};

/// Images and their labels.
pub type Examples = Dataset<(Tensor, Tensor)>;

type Pipeline = fn() -> Examples;

pub const PIPELINES: [(&str, Pipeline); 2] =
    [("map", || source().map(standardize).batch(128)), ("map-batched", || source().batch(128).map(standardize))];

fn source() -> Examples {
    let images = ((fill(1, 1.0, &[20_000, 28, 28]) + 1.0) * 127.0).cast(DType::U8);
    Dataset::from_slices((images, labels(20_000)))
}

/// Written for one element or for a batch.
fn standardize((image, label): (Tensor, Tensor)) -> (Tensor, Tensor) {
    let x = (image.cast(DType::F32) / 255.0).flip(-1);
    let (mean, variance) = (x.mean(keep([-2, -1])), x.var(keep([-2, -1])));
    ((x - mean) * (variance + 1e-5).rsqrt(), label.one_hot(10, DType::F32))
}

/// Computes every batch, and returns the last.
pub fn epoch(data: &Examples) -> Vec<Tensor> {
    let ready = |batch: tracewright::Result<(Tensor, Tensor)>| batch.and_then(|batch| batch.wait().map(|()| batch));
    data.iter().map(|batch| ready(batch).unwrap()).last().unwrap().tensors()
}
