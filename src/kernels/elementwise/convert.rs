//! Conversions between dtypes, and computing 16-bit floats in `f32`.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::{__m128i, __m256, _MM_FROUND_TO_NEAREST_INT, _mm256_cvtph_ps, _mm256_cvtps_ph};
use std::borrow::Cow;

use bytemuck::{cast_slice, cast_slice_mut};
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use super::loops::apply;
use super::{Kernel, map};
use crate::base::{Array, DType, Element, Output, shape, with_element};
use crate::kernels::movement::distinct;
use crate::kernels::scratch::temporary;
use crate::kernels::simd;

/// The kernel of a cast. Floats saturate into integers and NaN gives 0; integers wrap; what is not 0 is true.
pub(crate) fn convert_kernel(from: DType, to: DType) -> Kernel {
    let copy: Kernel = |args, out| out.copy_from_slice(args[0]);
    match (from, to) {
        _ if from == to => copy,
        (DType::F16, DType::F32) => |args, out| from_f16(cast_slice(args[0]), cast_slice_mut(out)),
        (DType::F32, DType::F16) => |args, out| to_f16(cast_slice(args[0]), cast_slice_mut(out)),
        (DType::BF16, DType::F32) => |args, out| {
            simd::wide(
                #[inline(always)]
                || apply(args, out, |[x, ..]| bf16::to_f32(x)),
            )
        },
        (DType::F32, DType::BF16) => |args, out| {
            simd::wide(
                #[inline(always)]
                || apply(args, out, |[x, ..]| bf16::from_f32(x)),
            )
        },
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

fn from_f16(source: &[f16], target: &mut [f32]) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: `in_eights` checks the CPU.
    let (source, target) = in_eights(source, target, |x: __m128i| unsafe { _mm256_cvtph_ps(x) });
    source.convert_to_f32_slice(target);
}

fn to_f16(source: &[f32], target: &mut [f16]) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: `in_eights` checks the CPU.
    let (source, target) =
        in_eights(source, target, |x: __m256| unsafe { _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(x) });
    target.convert_from_f32_slice(source);
}

/// Converts whole registers if the CPU can, where `half` would make a call for each. Returns what is left.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn in_eights<'a, T: bytemuck::Pod, R: bytemuck::Pod, From: bytemuck::Pod, To: bytemuck::Pod>(
    source: &'a [T],
    target: &'a mut [R],
    convert: impl Fn(From) -> To,
) -> (&'a [T], &'a mut [R]) {
    if simd::level() < simd::Level::Avx2 {
        return (source, target);
    }
    let (eights, source_rest) = source.as_chunks::<8>();
    let (places, target_rest) = target.as_chunks_mut::<8>();
    simd::wide(
        #[inline(always)]
        || {
            for (place, eight) in places.iter_mut().zip(eights) {
                *place = bytemuck::cast(convert(bytemuck::cast(*eight)));
            }
        },
    );
    (source_rest, target_rest)
}

/// `x` as `dtype`, copied only if it is of another.
pub(crate) fn convert(x: &Array, dtype: DType) -> Cow<'_, Array> {
    if x.dtype() == dtype { Cow::Borrowed(x) } else { Cow::Owned(mapped(x, dtype, convert_kernel(x.dtype(), dtype))) }
}

/// What `kernel` makes of `x`, which is of `dtype`. It keeps the order of its memory, and what it repeats.
pub(crate) fn mapped(x: &Array, dtype: DType, kernel: Kernel) -> Array {
    let order = x.memory_order();
    let stored = distinct(x).permute(&order);
    let made = temporary(dtype, stored.shape(), |out| map(kernel, &[&stored], out));
    made.permute(&shape::invert(&order)).broadcast(x.shape(), &shape::others(x.rank(), &[]))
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
