//! Kernels that rearrange elements without looking at them.

use std::borrow::Cow;

use super::elementwise::convert;
use super::scratch::temporary;
use super::transfer::{Place, transfer};
use super::{parallel, simd};
use crate::base::{Array, DType, Dims, Output, Result, shape};

/// Writes `x`'s elements in row-major order. `out` may have any shape with as many.
pub(crate) fn copy(x: &Array, out: &mut Output) {
    place(x, Place::new(&shape::row_major(x.shape())), out);
}

/// `x` in row-major order, copied only if need be.
pub(crate) fn contiguous(x: &Array) -> Cow<'_, Array> {
    if x.is_contiguous() { Cow::Borrowed(x) } else { Cow::Owned(temporary(x.dtype(), x.shape(), |out| copy(x, out))) }
}

/// `x` with one entry of each axis along which it repeats.
pub(super) fn distinct(x: &Array) -> Array {
    let sizes = x.shape().iter().zip(x.strides()).map(|(&size, &stride)| if stride == 0 { size.min(1) } else { size });
    x.view(sizes.collect(), x.strides().into(), 0)
}

/// Gives each element its index along `axis`.
pub(crate) fn iota(axis: usize, out: &mut Output) {
    if out.shape().contains(&0) {
        return;
    }
    let indices = temporary(DType::I64, &out.shape()[axis..=axis], |indices| {
        parallel::for_each_rows(indices.data_mut(), 1, 1, |first, run| count_from(first as i64, run));
    });
    copy(&convert(&indices, out.dtype()).broadcast(out.shape(), &[axis]), out);
}

pub(super) fn count_from(first: i64, out: &mut [i64]) {
    simd::wide(
        #[inline(always)]
        || {
            for (step, slot) in out.iter_mut().enumerate() {
                *slot = first + step as i64;
            }
        },
    );
}

/// Flips `x` along `axes`.
pub(crate) fn reverse(x: &Array, axes: &[usize], out: &mut Output) {
    let (mut offset, mut strides) = (0, Dims::from_slice(x.strides()));
    for &axis in axes {
        offset += x.shape()[axis].saturating_sub(1) * strides[axis];
        strides[axis] = strides[axis].wrapping_neg();
    }
    let (from, dense) = (Place { offset, strides: &strides }, shape::row_major(x.shape()));
    transfer(x.dtype(), x.shape(), x.bytes(), from, out.bytes_mut(), Place::new(&dense));
}

/// Joins `parts` along `axis`.
pub(crate) fn concat(parts: &[&Array], axis: usize, out: &mut Output) {
    let mut start = 0;
    for part in parts {
        place_along(part, axis, start, out);
        start += part.shape()[axis];
    }
}

/// Joins `entries` along a new first axis.
pub(crate) fn stack(entries: &[Array], out: &mut Output) {
    for (index, entry) in entries.iter().enumerate() {
        place_along(
            &entry.broadcast(&shape::resized(out.shape(), 0, 1), &shape::others(entry.rank() + 1, &[0])),
            0,
            index,
            out,
        );
    }
}

/// `x` in memory of its own.
pub(crate) fn duplicate(x: &Array) -> Result<Array> {
    let mut out = Output::new(x.dtype(), x.shape())?;
    copy(x, &mut out);
    Ok(out.finish())
}

/// Surrounds `x` with `fill`: on each axis `low` entries before it, `interior` between its entries, and the rest after.
pub(crate) fn pad(x: &Array, fill: &Array, low: &[usize], interior: &[usize], out: &mut Output) {
    copy(&fill.broadcast(out.shape(), &[]), out);
    let dense = shape::row_major(out.shape());
    let offset = low.iter().zip(&dense).map(|(low, stride)| low * stride).sum();
    let strides: Dims = interior.iter().zip(&dense).map(|(gap, stride)| stride.wrapping_mul(gap + 1)).collect();
    place(x, Place { offset, strides: &strides }, out);
}

/// `x` with `update` in place of its entries from `start` along `axis`.
///
/// `out` may be the very memory of a contiguous `x`, which is then not copied. It must not overlap `update`.
pub(crate) fn update_slice(x: &Array, update: &Array, axis: usize, start: usize, out: &mut Output) {
    if is_same_memory(x, out) {
        return place_along(update, axis, start, out);
    }
    let end = start + update.shape()[axis];
    concat(&[&x.narrow(axis, 0, start), update, &x.narrow(axis, end, x.shape()[axis] - end)], axis, out);
}

/// Whether `out`, which has `x`'s type, already holds `x`. No reference to the memory is made; if it does, the caller
/// must make none through `x`.
pub(super) fn is_same_memory(x: &Array, out: &mut Output) -> bool {
    std::ptr::eq(x.raw_bytes(), out.raw_bytes()) && x.is_contiguous()
}

fn place_along(x: &Array, axis: usize, start: usize, out: &mut Output) {
    copy_to_block(x, start * out.shape()[axis + 1..].iter().product::<usize>(), out);
}

/// Writes `x` into the block of `out` whose first element is at the row-major position `offset`.
pub(crate) fn copy_to_block(x: &Array, offset: usize, out: &mut Output) {
    place(x, Place { offset, strides: &shape::row_major(out.shape()) }, out);
}

/// Writes `x` into part of `out`.
pub(super) fn place(x: &Array, to: Place, out: &mut Output) {
    transfer(x.dtype(), x.shape(), x.bytes(), Place::new(x.strides()), out.bytes_mut(), to);
}
