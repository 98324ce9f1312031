//! Fourier transforms. ONNX holds a complex number as a last axis of its two parts.

use tracewright::Result;
use tracewright::prelude::*;

use crate::call::{Call, from_front, single, sizes};
use crate::ensure;

super::table! { |n|
    "DFT" 1 [axis inverse onesided] => transform(n)?,
    "STFT" 2 [onesided] => short_time(n)?,
}

/// Real if the last axis has one entry.
fn numbers(parts: &Tensor) -> Result<Tensor> {
    ensure!(matches!(parts.dim(-1), 1 | 2), "the last axis of {:?} is not the parts of a number", parts.shape());
    Ok(if parts.dim(-1) == 1 { parts.squeeze(-1) } else { Tensor::complex(parts.take(0, -1), parts.take(1, -1)) })
}

fn parts(n: &Call, numbers: &Tensor) -> Tensor {
    Tensor::stack([numbers.real(), numbers.imag()], -1).cast(n.x().dtype())
}

fn length(n: &Call, position: usize, name: &str) -> Result<Option<usize>> {
    n.setting(position, name)?.map(|given| single(name, &sizes(&given)?)).transpose()
}

fn transform(n: &Call) -> Result<Tensor> {
    let x = numbers(n.x())?;
    let axis = from_front(n.single_setting(2, "axis")?.unwrap_or(if n.opset < 20 { 1 } else { -2 }), n.x().rank())?;
    let given = x.dim(axis);
    let len = length(n, 1, "dft_length")?;
    if n.flag("inverse", false) && n.flag("onesided", false) {
        return Ok(x.irfft(len.unwrap_or(2 * given.saturating_sub(1)), axis).expand_dims(-1).cast(n.x().dtype()));
    }
    let len = len.unwrap_or(given);
    let widths =
        Vec::from_iter((0..x.rank()).map(|other| (0, if other == axis { len.saturating_sub(given) } else { 0 })));
    let x = x.take(..len.min(given), axis).pad(widths, 0);
    let spectrum = match () {
        () if n.flag("inverse", false) => x.ifft(axis),
        () if n.flag("onesided", false) => x.rfft(axis),
        () => x.fft(axis),
    };
    Ok(parts(n, &spectrum))
}

fn short_time(n: &Call) -> Result<Tensor> {
    let mut x = if n.x().rank() == 2 { n.x().clone() } else { numbers(n.x())? };
    let hop = length(n, 1, "frame_step")?.unwrap_or_default();
    let frame = length(n, 3, "frame_length")?.unwrap_or(x.dim(-1));
    let mut window = n.optional(2).cloned().unwrap_or_else(|| Tensor::ones([frame], n.x().dtype()));
    if !n.flag("onesided", true) {
        x = Tensor::complex(x.real(), x.imag());
    }
    window = window.cast(x.real().dtype());
    Ok(parts(n, &x.stft(&window, hop)))
}
