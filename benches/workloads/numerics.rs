//! Factorisations and Fourier transforms, as `race/numerics_inputs.py` defines them.

use tracewright::prelude::*;

use super::Workload;
use super::inputs::{distinct, fill, fill_f64};

pub const NUMERICS: &[Workload] = on_data! {
    "cholesky-64": (a = definite(64)) => a.cholesky();
    "cholesky-800": (a = definite(800)) => a.cholesky();
    "solve-64": (a = definite(64).flip(0), b = fill_f64(2, 1.0, &[64])) => a.solve(b);
    "solve-800": (a = definite(800).flip(0), b = fill_f64(2, 1.0, &[800])) => a.solve(b);
    "qr-64": (a = general(64)) => a.qr();
    "qr-800": (a = general(800)) => a.qr();
    "eigh-64": (a = definite(64)) => a.eigh();
    "eigh-800": (a = definite(800)) => a.eigh();
    "svd-64": (a = general(64)) => a.svd();
    "svd-800": (a = general(800)) => a.svd();
    "fft-4096": (z = signals(4096)) => z.fft(-1);
    "fft-4099": (z = signals(4099)) => z.fft(-1);
    "rfft-4096": (x = fill(1, 1.0, &[32, 4096])) => x.rfft(-1);
    "jacobian-8000": (p = fill_f64(1, 1.0, &[3]), t = fill_f64(2, 1.0, &[8000])) =>
        jacobian(|p| p.i(0) * (-p.i(1) * t).exp() + p.i(2), p);
};

fn general(n: usize) -> Tensor {
    distinct(1, &[n, n]).cast(DType::F64) - 0.5
}

fn definite(n: usize) -> Tensor {
    general(n).matmul(general(n).transpose()) + Tensor::eye(n, DType::F64)
}

fn signals(len: usize) -> Tensor {
    Tensor::complex(fill(1, 1.0, &[32, len]), fill(2, 1.0, &[32, len]))
}
