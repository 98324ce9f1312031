//! `nextafter`, the one float function that 16-bit floats cannot compute in `f32`: the step would round away.

use half::{bf16, f16};

use super::Kernel;
use super::loops::apply;
use crate::base::DType;
use crate::kernels::{kernel, math};

pub(crate) fn next_after_kernel(dtype: DType) -> Option<Kernel> {
    match dtype {
        DType::F16 => Some(|args, out| apply(args, out, |[a, b, _]| step(a, b, |x| f16::from_bits(x).into()))),
        DType::BF16 => Some(|args, out| apply(args, out, |[a, b, _]| step(a, b, |x| bf16::from_bits(x).into()))),
        _ => kernel!(|a, b| float: math::exact::next_after(a, b))(dtype),
    }
}

/// The bits of the 16-bit float after `from` in the direction of `to`.
fn step(from: u16, to: u16, value: fn(u16) -> f32) -> u16 {
    const SIGN: u16 = 0x8000;
    match (value(from), value(to)) {
        (a, _) if a.is_nan() => from,
        (a, b) if b.is_nan() || a == b => to,
        (0.0, _) => to & SIGN | 1,
        (a, b) if (a < b) == (a > 0.0) => from + 1,
        _ => from - 1,
    }
}
