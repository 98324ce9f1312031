//! Products with weights of each width: `cargo bench --bench widths -- [layers] [training] [sums]`.

mod workloads;

use tracewright::prelude::*;
use workloads::inputs::{blocks, fill};
use workloads::models::{stack, train};
use workloads::timing::{medians, timed};

/// Of one layer of SmolLM2-135M: attention in and out, and the feed-forward block in and out.
const SHAPES: [[usize; 2]; 4] = [[576, 960], [576, 576], [576, 3072], [1536, 576]];
/// Enough that the weights are far larger than the caches, in every width.
const LAYERS: usize = 12;

/// Each weight takes the columns that it needs of the last result. Integers are widened as a port would write it.
#[trace]
fn forward(weights: &[Tensor], x: &Tensor, is_transposed: bool) -> Tensor {
    weights.iter().fold(x.clone(), |x, stored| {
        let weight = stored.cast(x.dtype());
        let weight = if is_transposed { weight.transpose() } else { weight };
        (x.i((.., ..weight.dim(0))).matmul(&weight) * 1e-3).tanh()
    })
}

fn weights(dtype: DType, is_transposed: bool) -> Vec<Tensor> {
    let weight = |(tag, [inputs, outputs]): (usize, [usize; 2])| {
        fill(tag, 100.0, &if is_transposed { [outputs, inputs] } else { [inputs, outputs] }).cast(dtype)
    };
    SHAPES.repeat(LAYERS).into_iter().enumerate().map(weight).collect()
}

/// A step of the race's transformer, with `F32` parameters and its arithmetic in `dtype`.
#[trace]
fn training_step(params: &[Tensor], x: &Tensor, dtype: DType) -> Vec<Tensor> {
    train(params, |params| {
        stack(&params.to_vec().cast_weights(dtype), &x.cast(dtype), 4).cast(DType::F32).square().mean(..)
    })
}

fn training() {
    println!(
        "\n| Training | f32, ms | bf16 / f32 | f16 / f32 | First call: f32, ms | bf16 | f16 |\n|---|--:|--:|--:|--:|--:|--:|"
    );
    for width in [128, 512] {
        let params = blocks(4, width);
        let x = fill(1, 1.0, &[16, 64, width]);
        let calls = [DType::F32, DType::BF16, DType::F16].map(|dtype| {
            let (params, x) = (&params, &x);
            move |_: usize| training_step(params, x, dtype)
        });
        let first = calls.each_ref().map(|call| format!("{:.0}", timed(|| call(0)).0 * 1e3)).join(" | ");
        let [full, bf16, f16] = medians(calls.each_ref().map(|call| call as &dyn Fn(usize) -> Vec<Tensor>));
        println!("| width {width} | {:.1} | {:.2} | {:.2} | {first} |", full * 1e3, bf16 / full, f16 / full);
    }
}

fn wide_sums() {
    let factors = [DType::F32, DType::BF16, DType::I8].map(|dtype| fill(1, 100.0, &[1024, 1024]).cast(dtype));
    let calls =
        factors.each_ref().map(|x| move |_| x.matmul_as(x, if x.dtype().is_float() { DType::F32 } else { DType::I32 }));
    let [full, bf16, i8] = medians(calls.each_ref().map(|call| call as &dyn Fn(usize) -> Tensor));
    println!(
        "\n1024 x 1024 x 1024: f32 {:.1} ms; bf16 into f32 {:.2} of that, i8 into i32 {:.2}",
        full * 1e3,
        bf16 / full,
        i8 / full
    );
}

fn main() {
    let parts: [(&str, fn()); 3] = [("layers", layers), ("training", training), ("sums", wide_sums)];
    let names = Vec::from_iter(std::env::args().skip(1).filter(|arg| !arg.starts_with('-')));
    parts
        .iter()
        .filter(|(name, _)| names.is_empty() || names.iter().any(|named| named == name))
        .for_each(|(_, run)| run());
}

fn layers() {
    const DTYPES: [DType; 4] = [DType::F32, DType::BF16, DType::F16, DType::I8];
    println!(
        "| Weights | Rows | f32, ms | f32, GB/s | bf16 / f32 | f16 / f32 | i8 / f32 |\n|---|--:|--:|--:|--:|--:|--:|"
    );
    for (layout, is_transposed) in [("[inputs, outputs]", false), ("[outputs, inputs]", true)] {
        let weights = DTYPES.map(|dtype| weights(dtype, is_transposed));
        let bytes: usize = weights[0].iter().map(|weight| 4 * weight.size()).sum();
        for rows in [1, 4, 16, 64] {
            let inputs =
                DTYPES.map(|dtype| fill(0, 1.0, &[rows, 576]).cast(if dtype.is_float() { dtype } else { DType::F32 }));
            let calls = [0, 1, 2, 3].map(|width| {
                let (weights, x) = (&weights[width], &inputs[width]);
                move |_| forward(weights, x, is_transposed)
            });
            let [full, narrow @ ..] = medians(calls.each_ref().map(|call| call as &dyn Fn(usize) -> Tensor));
            let ratios = narrow.map(|seconds| format!("{:.2}", seconds / full)).join(" | ");
            println!("| {layout} | {rows} | {:.1} | {:.1} | {ratios} |", full * 1e3, bytes as f64 / full * 1e-9);
        }
    }
}
