//! The tiny, mlp and transformer workloads in candle, timed as `race/common.py` does.

#[path = "../../../benches/workloads/values.rs"]
mod values;
#[path = "../../../benches/workloads/timing.rs"]
mod timing;

use candle_core::{D, DType, Device, Result, Tensor, Var};
use candle_nn::{loss, ops};

fn fill(tag: usize, scale: f64, shape: &[usize]) -> Result<Tensor> {
    Tensor::from_vec(values::fill(tag, scale, shape), shape, &Device::Cpu)
}

fn weight(tag: usize, shape: &[usize]) -> Result<Var> {
    Var::from_tensor(&fill(tag, (shape[0] as f64).powf(-0.5), shape)?)
}

fn mlp(p: &[Var], x: &Tensor, y: &Tensor) -> Result<Tensor> {
    let layer = |x: &Tensor, k: usize| x.matmul(&p[2 * k])?.broadcast_add(&p[2 * k + 1]);
    loss::cross_entropy(&layer(&layer(&layer(x, 0)?.relu()?, 1)?.relu()?, 2)?, y)
}

/// candle's fused layer norm and softmax have no gradients, so both are composed.
fn layer_norm(x: &Tensor) -> Result<Tensor> {
    let centred = x.broadcast_sub(&x.mean_keepdim(D::Minus1)?)?;
    centred.broadcast_div(&(centred.sqr()?.mean_keepdim(D::Minus1)? + 1e-5)?.sqrt()?)
}

fn transformer(p: &[Var], x: &Tensor, heads: usize) -> Result<Tensor> {
    let (b, t, d) = x.dims3()?;
    let (mask, mut x) = (Tensor::tril2(t, DType::F32, &Device::Cpu)?.log()?, x.reshape((b * t, d))?);
    for block in p.chunks(4) {
        let qkv = layer_norm(&x)?.matmul(&block[0])?;
        let part = |k: usize| qkv.narrow(1, k * d, d)?.reshape((b, t, heads, d / heads))?.transpose(1, 2)?.contiguous();
        let scores = (part(0)?.matmul(&part(1)?.t()?)? * ((d / heads) as f64).powf(-0.5))?.broadcast_add(&mask)?;
        let mixed = ops::softmax(&scores, D::Minus1)?.matmul(&part(2)?)?.transpose(1, 2)?.reshape((b * t, d))?;
        x = (x + mixed.matmul(&block[1])?)?;
        x = (&x + layer_norm(&x)?.matmul(&block[2])?.gelu()?.matmul(&block[3])?)?;
    }
    x.sqr()?.mean_all()
}

fn train(p: &[Var], loss: Tensor) -> Result<Vec<Tensor>> {
    let gradients = loss.backward()?;
    let updated = p.iter().map(|w| w.as_detached_tensor() - gradients.get(w).expect("every weight is used") * 0.1);
    [Ok(loss.detach())].into_iter().chain(updated).collect()
}

fn check(p: &[Var], outputs: &[Tensor]) -> Result<f64> {
    let sum = |x: Tensor| x.to_dtype(DType::F64)?.sum_all()?.to_scalar::<f64>();
    let first = sum(if p.is_empty() { outputs[0].sqr()? } else { outputs[0].clone() })?;
    p.iter().zip(&outputs[1..]).try_fold(first, |total, (old, new)| Ok(total + sum(((old.as_tensor() - new)? / 0.1)?.sqr()?)?))
}

fn race(name: &str, p: &[Var], call: impl Fn() -> Result<Vec<Tensor>>) {
    if std::env::args().len() == 1 || std::env::args().any(|arg| arg == name) {
        println!("{{{}}}", timing::row("candle", name, || call().unwrap(), |outputs| check(p, outputs).unwrap()));
    }
}

fn main() -> Result<()> {
    let (a, b) = (fill(1, 1.0, &[16])?, fill(2, 1.0, &[16])?);
    race("tiny", &[], || Ok(vec![(&a * &b + &a)?.tanh()?]));

    let mut p = Vec::new();
    for (k, shape) in [784, 256, 128, 10].windows(2).enumerate() {
        p.extend([weight(10 + k, shape)?, Var::from_tensor(&fill(20 + k, 0.1, &shape[1..])?)?]);
    }
    let (x, y) = (fill(1, 1.0, &[128, 784])?, Tensor::from_iter((0..128u32).map(|i| i * 7 % 10), &Device::Cpu)?);
    race("mlp", &p, || train(&p, mlp(&p, &x, &y)?));

    let shapes = [[128, 384], [128, 128], [128, 512], [512, 128]].repeat(4);
    let p = shapes.iter().enumerate().map(|(k, shape)| weight(30 + k, shape)).collect::<Result<Vec<_>>>()?;
    let x = fill(1, 1.0, &[16, 64, 128])?;
    race("transformer", &p, || train(&p, transformer(&p, &x, 4)?));
    Ok(())
}
