//! Conversions between dtypes, and computing 16-bit floats in `f32`.

use std::borrow::Cow;

use bytemuck::{cast_slice, cast_slice_mut};
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use super::loops::apply;
use super::{Kernel, map};
use crate::base::{Array, DType, Element, Output, with_element};
use crate::kernels::movement::distinct;
use crate::kernels::scratch::temporary;
use crate::kernels::simd;

/// The kernel of a cast. Floats saturate into integers and NaN gives 0; integers wrap; what is not 0 is true.
pub(crate) fn convert_kernel(from: DType, to: DType) -> Kernel {
    let copy: Kernel = |args, out| out.copy_from_slice(args[0]);
    match (from, to) {
        _ if from == to => copy,
        (DType::F16, DType::F32) => |args, out| cast_slice::<_, f16>(args[0]).convert_to_f32_slice(cast_slice_mut(out)),
        (DType::F32, DType::F16) => {
            |args, out| cast_slice_mut::<_, f16>(out).convert_from_f32_slice(cast_slice(args[0]))
        }
        (DType::BF16, DType::F32) => |args, out| apply(args, out, |[x, ..]| bf16::to_f32(x)),
        (DType::F32, DType::BF16) => |args, out| apply(args, out, |[x, ..]| bf16::from_f32(x)),
        (_, DType::F32) => with_element!(from, T => cast_wide::<T, f32>),
        (DType::I32, DType::I64) => cast_wide::<i32, i64>,
        (DType::I64 | DType::U64, DType::I32 | DType::U32) => cast_wide::<u64, u32>,
        (DType::I64, DType::U64) | (DType::U64, DType::I64) | (DType::I32, DType::U32) | (DType::U32, DType::I32) => {
            copy
        }
        _ => with_element!(from, T => with_element!(to, R => cast::<T, R>)),
    }
}

#[inline(always)]
fn cast<T: Element, R: Element>(args: &[&[u8]], out: &mut [u8]) {
    apply(args, out, |[x, ..]: [T; 3]| R::from_scalar(x.to_scalar()));
}

fn cast_wide<T: Element, R: Element>(args: &[&[u8]], out: &mut [u8]) {
    simd::wide(
        #[inline(always)]
        || cast::<T, R>(args, out),
    );
}

/// `x` as `dtype`, copied only if it is of another.
pub(crate) fn convert(x: &Array, dtype: DType) -> Cow<'_, Array> {
    if x.dtype() == dtype {
        return Cow::Borrowed(x);
    }
    // Broadcast axes stay broadcast.
    let distinct = distinct(x);
    let converted = temporary(dtype, distinct.shape(), |out| map(convert_kernel(x.dtype(), dtype), &[&distinct], out));
    Cow::Owned(converted.broadcast(x.shape(), &(0..x.rank()).collect::<crate::base::Dims>()))
}

/// `x` as `f32` if it is a 16-bit float, and otherwise itself.
pub(crate) fn widened(x: &Array) -> Cow<'_, Array> {
    if x.dtype().is_half() { convert(x, DType::F32) } else { Cow::Borrowed(x) }
}

/// Lets `fill` write `out`. For a 16-bit float it writes `f32`, which is then rounded once. Skips empty outputs.
pub(crate) fn in_f32(out: &mut Output, fill: impl FnOnce(&mut Output)) {
    if out.shape().contains(&0) {
    } else if out.dtype().is_half() {
        let wide = temporary(DType::F32, out.shape(), fill);
        map(convert_kernel(DType::F32, out.dtype()), &[&wide], out);
    } else {
        fill(out);
    }
}
