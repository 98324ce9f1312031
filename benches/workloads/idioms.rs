//! Everyday ops and idioms, as `race/idioms_jax.py` defines them.

#![allow(clippy::reversed_empty_ranges, reason = "a negative end counts from the end of the axis")]

use tracewright::nn;
use tracewright::prelude::*;

use super::Workload;
use super::inputs::{distinct, fill, fill_f64, indices, random_key};

pub const IDIOMS: &[Workload] = on_data! {
    // Short axes
    "image-to-float": (x = indices(1, 256, &[16, 96, 100, 3]).cast(DType::U8)) =>
        x.permute_dims([0, 3, 1, 2]).cast(DType::F32) / 255.0;
    "small-products": (a = fill(1, 1.0, &[30_000, 3, 3]), b = fill(2, 1.0, &[30_000, 3, 3])) => a.matmul(b);
    "unit-vectors": (x = fill(1, 1.0, &[100_000, 3])) => x / x.norm(keep(-1));
    "grayscale": (image = fill(1, 1.0, &[480, 640, 3]), weights = fill(2, 1.0, &[3])) => image.matmul(weights);

    // Chains
    "select-clip": (x = fill(1, 1.0, &[700, 900]), y = fill(7, 1.0, &[700, 900])) => select_clip(x, y);
    "tanh-exp-f64": (x = fill_f64(1, 2.0, &[300, 500]), y = fill_f64(7, 1.0, &[300, 500])) =>
        (x * y + 0.5).tanh() * (-x.square()).exp() + y;
    "gate-bf16": (x = fill_bf16(1, 3.0, &[384, 1376]), y = fill_bf16(7, 1.0, &[384, 1376])) => x.silu() * y + x * 0.5;
    "hash": (x = indices(1, 1 << 30, &[500_000]).cast(DType::U32)) => hash_bucket(x);
    "masked-mean": (x = fill(1, 1.0, &[900, 700]), y = fill(7, 1.0, &[900, 700])) => masked_mean(x, y);
    "binary-loss": (x = fill(1, 4.0, &[2000, 150]), y = distinct(2, &[2000, 150])) =>
        nn::binary_cross_entropy(x, y).mean(..);

    // Scalar maths
    "atan2": (y = fill(1, 1.0, &[400, 500]), x = fill(7, 1.0, &[400, 500])) => y.atan2(x);
    "lgamma": (x = distinct(1, &[100_000])) => (x * 20.0 + 0.1).lgamma();
    "pow": (x = distinct(1, &[250_000]), y = fill(2, 1.0, &[250_000])) => (x + 0.5).pow(y);
    "sin-cos": (angle = fill(1, 10.0, &[512, 600]), radius = fill(7, 1.0, &[512, 600])) =>
        (radius * angle.cos(), radius * angle.sin());
    // PyTorch draws other numbers. The mean, and the residual, keep what that does to the check within its tolerance.
    "normal": (key = random_key()) => Key::from_tensor(key).normal([500, 600], DType::F32) * 0.5 + 10.0;
    "dropout": (x = fill(1, 1.0, &[512, 768]), residual = fill(7, 4.0, &[512, 768]), key = random_key()) =>
        residual + nn::dropout(x, 0.1, &Key::from_tensor(key));

    // Stencils and windows
    "jacobi": (source = fill(1, 1.0, &[200, 300])) => jacobi(source);
    "sobel": (image = fill(1, 1.0, &[600, 800])) => sobel(image);
    "max-pool": (x = fill(1, 1.0, &[8, 32, 56, 56])) => x.max_pool(&PoolOptions::new(3).stride(2).padding(1));
    "avg-pool": (x = fill(1, 1.0, &[16, 24, 44, 60])) => x.avg_pool(&PoolOptions::new(2));

    // Indexing
    "vmap-scatter": (ids = indices(1, 100, &[500, 300]), values = fill(2, 1.0, &[500, 300])) =>
        vmap(|(ids, values)| Tensor::zeros([100], DType::F32).at(ids).add(values), &(ids.clone(), values.clone()));
    "segment-sum": (ids = indices(1, 1000, &[20_000]), rows = fill(2, 1.0, &[20_000, 24])) =>
        Tensor::zeros([1000, rows.dim(1)], DType::F32).at(ids).add(rows);
    "searchsorted": (edges = distinct(1, &[1000]).sort(0), x = distinct(2, &[50_000])) => edges.searchsorted(x);
    "histogram": (x = distinct(1, &[400_000])) =>
        Tensor::zeros([64], DType::I32).at((x * 64.0).cast(DType::I32)).add(1);
    "embedding": (table = fill(1, 1.0, &[10_000, 192]), ids = indices(2, 10_000, &[32, 100])) => table.i(ids);
    "take-along-axis": (x = fill(1, 1.0, &[1000, 500]), ids = indices(2, 500, &[1000, 120])) =>
        x.take_along_axis(ids, 1);
    "one-hot": (ids = indices(1, 150, &[4000])) => ids.one_hot(150, DType::F32);

    // Reductions and running sums
    "var-columns": (x = fill(1, 1.0, &[3000, 200])) => x.var(0);
    "softmax-columns": (x = fill(1, 4.0, &[800, 600])) => x.softmax(0);
    "logsumexp": (x = fill(1, 4.0, &[500, 1000])) => x.logsumexp(-1);
    "cumsum-rows": (x = fill(1, 1.0, &[400, 1000])) => x.cumsum(1);
    "cumsum-columns": (x = fill(1, 1.0, &[1000, 400])) => x.cumsum(0);
    "argmax": (x = distinct(1, &[600, 1000])) => x.argmax(-1);
    "layer-norm": (x = fill(1, 1.0, &[8, 100, 768]), scale = fill(2, 1.0, &[768]), bias = fill(3, 0.1, &[768])) =>
        layer_norm(x, scale, bias);
    "cosine": (a = fill(1, 1.0, &[2000, 300]), b = fill(7, 1.0, &[2000, 300])) =>
        (a * b).sum(-1) / (a.norm(-1) * b.norm(-1));
    "distances": (a = fill(1, 1.0, &[500, 10]), b = fill(7, 1.0, &[400, 10])) =>
        (a.expand_dims(1) - b).square().sum(-1).sqrt();

    // Moving and ordering. Eagerly a transpose or a flip is a view, so only the traced side copies as the peers do.
    "transpose": (x = fill(1, 1.0, &[900, 700])) => x.transpose();
    "concat": (a = fill(1, 1.0, &[2000, 200]), b = fill(2, 1.0, &[2000, 7]), c = fill(3, 1.0, &[2000, 64])) =>
        Tensor::concat([a, b, c], 1);
    "roll-flip": (x = fill(1, 1.0, &[750, 640])) => x.roll(17, 0).flip(1);
    "outer": (a = fill(1, 1.0, &[1000]), b = fill(2, 1.0, &[750])) => a.outer(b);
    "sort": (x = distinct(1, &[100, 500])) => x.sort(-1);
    "top-k": (x = distinct(1, &[64, 5000])) => x.top_k(10, -1);
};

fn fill_bf16(tag: usize, scale: f64, shape: &[usize]) -> Tensor {
    fill(tag, scale, shape).cast(DType::BF16)
}

fn select_clip(x: &Tensor, y: &Tensor) -> Tensor {
    let z = x.gt(0.0).select(x * y, x * 0.1 + y).clip(-0.5, 0.5);
    z.abs().lt(0.25).select(&z * &z, &z - y).clip(-1.0, 1.0)
}

fn hash_bucket(x: &Tensor) -> Tensor {
    let x = (x ^ (x >> 16)) * 0x45d9f3b;
    let x = (&x ^ (&x >> 16)) * 0x45d9f3b;
    (&x ^ (&x >> 16)) & 1023
}

/// The mean of the elements that pass, and their share of all.
fn masked_mean(x: &Tensor, y: &Tensor) -> (Tensor, Tensor) {
    let mask = x.gt(0.2) & y.lt(0.5);
    let count = mask.sum(..).cast(DType::F32);
    (mask.select(x, 0.0).sum(..) / &count, count / x.size())
}

fn jacobi(source: &Tensor) -> Tensor {
    let step = |u: Tensor, _: &Tensor| {
        let e = u.pad([(1, 1), (1, 1)], 0.0);
        ((e.i((..-2, 1..-1)) + e.i((2.., 1..-1)) + e.i((1..-1, ..-2)) + e.i((1..-1, 2..)) + source) * 0.25, ())
    };
    scan(step, source.clone(), &Tensor::arange(10, DType::I32)).0
}

fn sobel(image: &Tensor) -> Tensor {
    let across = image.i((.., 2..)) - image.i((.., ..-2));
    let down = image.i(2..) - image.i(..-2);
    let dx = across.i(..-2) + 2.0 * across.i(1..-1) + across.i(2..);
    let dy = down.i((.., ..-2)) + 2.0 * down.i((.., 1..-1)) + down.i((.., 2..));
    (dx.square() + dy.square()).sqrt()
}

fn layer_norm(x: &Tensor, scale: &Tensor, bias: &Tensor) -> Tensor {
    let centred = x - x.mean(keep(-1));
    &centred * (centred.square().mean(keep(-1)) + 1e-5).rsqrt() * scale + bias
}
