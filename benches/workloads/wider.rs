//! Other shapes, ranks and ways of writing than the race's ten, as `race/wider_jax.py` defines them.

use tracewright::prelude::*;

use super::Workload;
use super::inputs::{dense, fill, labels};
use super::models::{cross_entropy, train};

pub const WIDER: [Workload; 12] = [
    workload!("product", (vec![], vec![fill(1, 1.0, &[700, 900]), fill(2, 1.0, &[900, 500])]), |_p, x| vec![
        x[0].matmul(&x[1])
    ]),
    workload!(
        "logistic",
        (vec![fill(3, 0.05, &[300])], vec![fill(1, 1.0, &[5000, 300]), fill(2, 1.0, &[5000])]),
        |p, x| train(logistic(p, x))
    ),
    workload!("adam", (vec![], several(4, &[600, 1000], DType::F32)), |_p, x| adam(&x[0], &x[1], &x[2], &x[3])),
    workload!("options", (vec![], several(3, &[200_000], DType::F32)), |_p, x| vec![options(x)]),
    workload!("options-f64", (vec![], several(3, &[200_000], DType::F64)), |_p, x| vec![options(x)]),
    workload!("n-body", (vec![], vec![fill(1, 1.0, &[512, 3]), fill(2, 1.0, &[512])]), |_p, x| vec![n_body(
        &x[0], &x[1]
    )]),
    workload!("k-means", (vec![], vec![fill(1, 1.0, &[4000, 24]), fill(2, 1.0, &[20, 24])]), |_p, x| vec![k_means(
        &x[0], &x[1]
    )]),
    workload!("heat", (vec![], vec![fill(1, 1.0, &[256, 256])]), |_p, x| vec![heat(&x[0])]),
    workload!("pendulum", (vec![fill(3, 1.0, &[2])], vec![fill(1, 1.0, &[1000])]), |p, x| train(pendulum(
        &p[0], &x[0]
    ))),
    workload!("lstm", (dense(&[144, 384]), vec![fill(1, 1.0, &[50, 16, 48])]), |p, x| train(lstm(p, &x[0]))),
    workload!("llama", llama_inputs(), |p, x| train(llama(p, &x[0]))),
    workload!("resnet", resnet_inputs(), |p, x| train(resnet(p, &x[0], &x[1]))),
];

fn several(count: usize, shape: &[usize], dtype: DType) -> Vec<Tensor> {
    (1..=count).map(|tag| fill(tag, 1.0, shape).cast(dtype)).collect()
}

fn logistic(p: &[Tensor], x: &[Tensor]) -> Tensor {
    (-x[1].sign() * x[0].matmul(&p[0])).softplus().mean(..)
}

fn adam(w: &Tensor, g: &Tensor, m: &Tensor, v: &Tensor) -> Vec<Tensor> {
    let (m, v) = (0.9 * m + 0.1 * g, 0.999 * v.abs() + 0.001 * g.square());
    vec![w - 0.01 * (&m / 0.1) / ((&v / 0.001).sqrt() + 1e-8), m, v]
}

fn options(x: &[Tensor]) -> Tensor {
    let (spot, strike, time) = (&x[0] * 10.0 + 50.0, &x[1] * 10.0 + 50.0, &x[2] + 1.5);
    let spread = time.sqrt() * 0.3;
    let d = ((&spot / &strike).log() + &time * 0.065) / &spread;
    let [above, below] = [d.clone(), d - spread].map(|z| ((z * 0.5f64.sqrt()).erf() + 1.0) * 0.5);
    spot * above - strike * (time * -0.02).exp() * below
}

fn n_body(x: &Tensor, mass: &Tensor) -> Tensor {
    let apart = x.expand_dims(0) - x.expand_dims(1);
    let pull = mass * (apart.square().sum(-1) + 0.1).rsqrt().pow(3);
    (apart * pull.expand_dims(-1)).sum(1)
}

fn k_means(x: &Tensor, centres: &Tensor) -> Tensor {
    let members = (x.expand_dims(1) - centres).square().sum(-1).argmin(1).one_hot(centres.dim(0), DType::F32);
    members.transpose().matmul(x) / (members.sum(0).expand_dims(1) + 1.0)
}

fn heat(u: &Tensor) -> Tensor {
    let step = |u: Tensor, _: &Tensor| {
        let (e, n) = (u.pad([(1, 1), (1, 1)], 0.0), u.dim(0));
        let around = e.i((..n, 1..=n)) + e.i((2.., 1..=n)) + e.i((1..=n, ..n)) + e.i((1..=n, 2..));
        (&u + (around - &u * 4.0) * 0.1, ())
    };
    scan(step, u.clone(), &Tensor::arange(20, DType::I32)).0
}

fn pendulum(p: &Tensor, pushes: &Tensor) -> Tensor {
    let step = |(angle, speed): (Tensor, Tensor), push: &Tensor| {
        let speed = &speed + (push - (p.i(0) + 2.0) * angle.sin() - p.i(1).square() * &speed) * 0.01;
        ((&angle + &speed * 0.01, speed), angle)
    };
    scan(step, (Tensor::from(1f32), Tensor::from(0f32)), pushes).1.square().mean(..)
}

fn lstm(p: &[Tensor], xs: &Tensor) -> Tensor {
    let step = |(hidden, cell): (Tensor, Tensor), x: &Tensor| {
        let gates = (Tensor::concat([x, &hidden], 1).matmul(&p[0]) + &p[1]).split(4, 1);
        let cell = gates[1].sigmoid() * cell + gates[0].sigmoid() * gates[2].tanh();
        let hidden = gates[3].sigmoid() * cell.tanh();
        ((hidden.clone(), cell), hidden)
    };
    let zeros = Tensor::zeros([16, 96], DType::F32);
    scan(step, (zeros.clone(), zeros), xs).1.square().mean(..)
}

fn llama_inputs() -> (Vec<Tensor>, Vec<Tensor>) {
    let attention = [fill(3, 1.0, &[500, 96]), fill(4, 0.1, &[3, 96, 6, 16]), fill(5, 0.1, &[6, 16, 96])];
    let gated = [fill(6, 0.1, &[96, 256]), fill(7, 0.1, &[96, 256]), fill(8, 0.06, &[256, 96])];
    ([attention, gated].concat(), vec![(Tensor::arange(8 * 81, DType::I32) * 37 % 500).reshape([8, 81])])
}

fn llama(p: &[Tensor], ids: &Tensor) -> Tensor {
    let rms = |x: &Tensor| x / (x.square().mean(keep(-1)) + 1e-5).sqrt();
    let x = p[0].i(ids.i((.., ..-1)));
    let qkv = Tensor::einsum("btd,sdhe->sbthe", [&rms(&x), &p[1]]).unstack(0);
    let scores = Tensor::einsum("bthe,bshe->bhts", &qkv[..2]) / 4.0 - 1e9 * (1.0 - Tensor::tri(x.dim(1), DType::F32));
    let weights = (&scores - scores.max(keep(-1))).exp();
    let mixed = Tensor::einsum("bhts,bshe->bthe", [&(&weights / weights.sum(keep(-1))), &qkv[2]]);
    let x = x + Tensor::einsum("bthe,hed->btd", [&mixed, &p[2]]);
    let x = &x + (rms(&x).matmul(&p[3]).silu() * rms(&x).matmul(&p[4])).matmul(&p[5]);
    cross_entropy(&rms(&x).matmul(p[0].transpose()), &ids.i((.., 1..)))
}

fn resnet_inputs() -> (Vec<Tensor>, Vec<Tensor>) {
    let kernels = vec![fill(3, 0.2, &[24, 3, 3, 3]), fill(4, 0.07, &[24, 24, 3, 3]), fill(5, 0.07, &[48, 24, 3, 3])];
    ([kernels, dense(&[48, 10])].concat(), vec![fill(1, 1.0, &[16, 3, 32, 32]), labels(16)])
}

fn resnet(p: &[Tensor], x: &Tensor, y: &Tensor) -> Tensor {
    let layer = |x: &Tensor, kernel: &Tensor, stride: usize| {
        let x = x.conv(kernel, &ConvOptions::new().stride(stride).padding(1));
        (&x - x.mean(keep([0, 2, 3]))) * (x.var(keep([0, 2, 3])) + 1e-5).rsqrt()
    };
    let x = layer(x, &p[0], 1).relu();
    let x = (&x + layer(&x, &p[1], 1)).relu();
    cross_entropy(&(layer(&x, &p[2], 2).relu().mean([2, 3]).matmul(&p[3]) + &p[4]), y)
}
