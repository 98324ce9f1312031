//! The computations, written as a user would write them.

use tracewright::prelude::*;

pub fn layer_norm(x: &Tensor) -> Tensor {
    x.standardize(-1, 1e-5)
}

pub fn cross_entropy(logits: &Tensor, y: &Tensor) -> Tensor {
    -logits.log_softmax(-1).take_along_axis(&y.expand_dims(-1), -1).mean(..)
}

pub fn mlp_loss(p: &[Tensor], x: &Tensor, y: &Tensor) -> Tensor {
    let (hidden, last) = p.split_at(p.len() - 2);
    let x = hidden.chunks(2).fold(x.clone(), |x, layer| (x.matmul(&layer[0]) + &layer[1]).relu());
    cross_entropy(&(x.matmul(&last[0]) + &last[1]), y)
}

pub fn cnn_loss(p: &[Tensor], x: &Tensor, y: &Tensor) -> Tensor {
    let (same, halve) = (ConvOptions::new().padding(Padding::Same), PoolOptions::new(2));
    let x = p[..2].iter().fold(x.clone(), |x, kernel| x.conv(kernel, &same).relu().max_pool(&halve));
    cross_entropy(&(x.reshape((x.dim(0), -1)).matmul(&p[2]) + &p[3]), y)
}

pub fn stack(p: &[Tensor], x: &Tensor, heads: usize) -> Tensor {
    let (b, t, d) = (x.dim(0), x.dim(1), x.dim(2));
    p.chunks(4).fold(x.clone(), |x, block| {
        let parts = layer_norm(&x).matmul(&block[0]).split(3, -1);
        let [q, k, v] = [0, 1, 2].map(|part| parts[part].reshape((b, t, heads, -1)).swapaxes(1, 2));
        let scores = q.matmul(k.swapaxes(-1, -2)) * ((d / heads) as f64).powf(-0.5);
        let weights = Tensor::tri(t, DType::Bool).select(scores, f32::NEG_INFINITY).softmax(-1);
        let x = x + weights.matmul(&v).swapaxes(1, 2).reshape((b, t, d)).matmul(&block[1]);
        &x + layer_norm(&x).matmul(&block[2]).gelu().matmul(&block[3])
    })
}

pub fn rnn_loss(p: &[Tensor], xs: &Tensor) -> Tensor {
    let start = Tensor::zeros([xs.dim(1), p[1].dim(0)], DType::F32);
    let (last, ()) = scan(|h: Tensor, x: &Tensor| ((x.matmul(&p[0]) + h.matmul(&p[1])).tanh(), ()), start, xs);
    last.square().mean(..)
}

/// The loss, and then the parameters after one step of SGD.
pub fn train(p: &[Tensor], loss: impl FnOnce(&[Tensor]) -> Tensor) -> Vec<Tensor> {
    let (value, gradients) = value_and_grad(|p: &Vec<Tensor>| loss(p), &p.to_vec());
    [value].into_iter().chain(p.iter().zip(gradients).map(|(w, g)| w - g * 0.1)).collect()
}
