//! Products with weights of each width, as a small language model makes them: `cargo bench --bench widths`.

mod workloads;

use tracewright::prelude::*;
use workloads::inputs::fill;
use workloads::timing::medians;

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

fn main() {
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
