//! Matrix products. The left operand is read where it lies; the right one is packed only where that pays.

mod blocks;
mod columnwise;
mod contraction;
mod dots;
mod micro;
mod offsets;
mod outer;
mod pack;
mod pairs;
mod rank_one;
mod source;
mod strategy;
mod streamed;
#[cfg(test)]
mod tests;
pub(super) mod tile;
pub(super) mod turned;
mod worker;

use std::borrow::Cow;
use std::mem::MaybeUninit;
use std::ops::Range;

pub(crate) use blocks::{Blocking, Blocks, Consumer};
pub(super) use contraction::Contraction;
pub(super) use micro::Factor;
use micro::{Kernels, Panel};
use offsets::Offsets;
use pack::Pack;
use strategy::{PARALLEL_WORK, STEP, suits_dots};
pub(super) use worker::pieces;

use super::elementwise::{convert, convert_kernel, in_f32, map};
use super::layout::{Axis, Layout};
use super::movement::contiguous;
use super::number::Number;
use super::scratch::temporary;
use crate::base::{Array, DType, Output, shape};

/// Evaluates `$body` with `$T` as the `Factor` of a dtype that `in_factors` gave.
#[rustfmt::skip]
macro_rules! with_factor {
    ($dtype:expr, $T:ident => $body:expr) => {
        match $dtype {
            $crate::base::DType::F32 => { type $T = f32; $body }
            $crate::base::DType::F64 => { type $T = f64; $body }
            _ => { type $T = i64; $body }
        }
    };
}
pub(super) use with_factor;

/// `a [B.., M, K]` times `b [B.., K, N]`. `out` may have any shape with as many elements as `[B.., M, N]`. A factor has
/// its dtype, or one that `widens_exactly` to that, or for `I32` is a narrower integer.
pub(crate) fn matmul(a: &Array, b: &Array, out: &mut Output) {
    if is_narrow(a.dtype()) && b.shape()[b.rank() - 1] == 1 && a.shape()[a.rank() - 2] > 1 {
        // Only `b` is widened as it is read, and a column is laid out as its transpose is.
        return matmul(&transposed(b), &transposed(a), out);
    }
    multiply_any(a, b, None, out);
}

/// Whether a product of dtype `to` can take a factor of dtype `from`, as if that had been converted first.
pub(crate) fn widens_exactly(from: DType, to: DType) -> bool {
    is_narrow(from) && (to == DType::F32 || (to.is_half() && from.is_integer()))
}

fn is_narrow(dtype: DType) -> bool {
    matches!(dtype, DType::BF16 | DType::F16 | DType::I8 | DType::U8)
}

fn multiply_any(a: &Array, b: &Array, c_strides: Option<&[usize]>, out: &mut Output) {
    if a.dtype().size() <= 2 && pairs::try_multiply(a, b, c_strides, out) {
        return;
    }
    let is_in_f32 =
        out.dtype().widened() == DType::F32 && ![a.shape(), b.shape()].iter().any(|shape| shape.contains(&0));
    if is_in_f32 {
        if c_strides.is_none() && turned::suits(a, b) {
            return in_f32(out, |out| turned::multiply_floats(&convert(a, DType::F32), b, out.data_mut()));
        }
        let b = if is_worth_reading_narrow(b) { Cow::Borrowed(b) } else { convert(b, DType::F32) };
        return in_f32(out, |out| multiply::<f32>(&convert(a, DType::F32), &b, c_strides, out.data_mut()));
    }
    in_factors(a, b, out, &|a, b, out| with_factor!(a.dtype(), T => multiply::<T>(a, b, c_strides, out.data_mut())));
}

/// Otherwise it is widened first, for the kernels of small and thin products.
fn is_worth_reading_narrow(b: &Array) -> bool {
    let &[.., depth, columns] = b.shape() else { unreachable!("a factor is a matrix") };
    is_narrow(b.dtype()) && depth > 1 && columns >= 8 && depth * columns > ROOM
}

/// Like `matmul`, but axis `k` of `out` is axis `permutation[k]` of the product. The last axis must stay last.
pub(crate) fn matmul_permuted(a: &Array, b: &Array, permutation: &[usize], out: &mut Output) {
    let last = a.rank() - 1;
    assert!(
        permutation.len() == a.rank() && permutation[last] == last && shape::are_distinct_axes(a.rank(), permutation)
    );
    let permuted = shape::pick(&shape::resized(a.shape(), last, b.shape()[last]), permutation);
    let strides = shape::pick(&shape::row_major(&permuted), &shape::invert(permutation));
    multiply_any(a, b, Some(&strides), out);
}

/// Lets `fill` compute a sum of products in a `Factor` type, with no empty array. Halves are rounded once, at the end;
/// integers wrap to the same result from any wider type.
#[inline]
pub(super) fn in_factors(a: &Array, b: &Array, out: &mut Output, fill: &dyn Fn(&Array, &Array, &mut Output)) {
    let dtype = out.dtype();
    if [a.shape(), b.shape(), out.shape()].iter().any(|shape| shape.contains(&0)) {
        return out.bytes_mut().fill(0);
    }
    if matches!(dtype, DType::F32 | DType::F64 | DType::I64 | DType::U64) {
        assert!(a.dtype() == dtype && b.dtype() == dtype);
        fill(a, b, out);
    } else {
        let wide = if dtype.is_half() { DType::F32 } else { DType::I64 };
        let result = temporary(wide, out.shape(), |out| fill(&convert(a, wide), &convert(b, wide), out));
        map(convert_kernel(wide, dtype), &[&result], out);
    }
}

/// The product of a `Factor` type, written row-major or with the strides of a permutation of that. `b` may be
/// narrow, if it `is_worth_reading_narrow`.
pub(super) fn multiply<T: Factor>(a: &Array, b: &Array, c_strides: Option<&[usize]>, c: &mut [T]) {
    let (batches, [m, k, n]) = sizes(a, b);
    assert_eq!(c.len(), batches * m * n);
    if k == 0 {
        return c.fill(T::ZERO);
    }
    if batches == 1 && !is_narrow(b.dtype()) && is_small::<T>([m, k, n]) && multiply_small([m, k, n], a, b, c) {
        return;
    }
    let last = a.rank() - 1;
    if k == 1 && n > 1 && b.strides()[last] == 1 && c_strides.is_none() {
        return rank_one::multiply(a, b, c);
    }
    let is_column_major = a.strides()[last - 1] == 1 && a.strides()[last] != 1;
    if n == 1 && m > 1 && is_column_major && c_strides.is_none() {
        // A column is laid out as its transpose is, and this way round the vectors are full.
        return multiply(&transposed(b), &transposed(a), None, c);
    }
    let dense = shape::row_major(&shape::resized(a.shape(), last, n));
    let b = for_dots::<T>(a, b);
    // SAFETY: the layouts are those of the two arrays, and of a permutation of a dense array of `c`'s size.
    unsafe { contraction(T::kernels_for(b.dtype()), a, &b, (a.data(), b.bytes()), c_strides.unwrap_or(&dense)).run(c) };
}

/// The number of products, and their `[M, K, N]`.
#[inline]
pub(super) fn sizes(a: &Array, b: &Array) -> (usize, [usize; 3]) {
    match (a.shape(), b.shape()) {
        ([batch @ .., m, k], [same @ .., depth, n]) if batch.iter().eq(same) && k == depth => {
            (batch.iter().product(), [*m, *k, *n])
        }
        (a, b) => unreachable!("cannot multiply {a:?} by {b:?}"),
    }
}

fn transposed(x: &Array) -> Array {
    x.permute(&shape::moving(x.rank(), x.rank() - 1, x.rank() - 2))
}

/// `b`, copied to have contiguous columns if it has too few of them to fill a vector.
fn for_dots<'a, T: Factor>(a: &Array, b: &'a Array) -> Cow<'a, Array> {
    let ((_, [m, k, n]), last) = (sizes(a, b), a.rank() - 1);
    let repeats = b.strides().iter().zip(b.shape()).any(|(&stride, &size)| stride == 0 && size > 1);
    if m > 8 * n && !repeats && a.strides()[last] == 1 && suits_dots([m, k, n], T::kernels().lanes) {
        return Cow::Owned(transposed(&contiguous(&transposed(b))));
    }
    Cow::Borrowed(b)
}

/// Batch axes along which `b` repeats become more rows, from the innermost outwards.
fn contraction<'a, T: Number>(
    kernels: &'static Kernels<T>,
    a: &Array,
    b: &Array,
    data: (&'a [T], &'a [u8]),
    c_strides: &[usize],
) -> Contraction<'a, T> {
    let last = a.rank() - 1;
    let varies = |axis: usize| b.strides()[axis] != 0 && b.shape()[axis] > 1;
    let first_row = (0..last - 1).rposition(varies).map_or(0, |axis| axis + 1);
    let axes = |x: &Array, axes: Range<usize>| Layout::new(&x.shape()[axes.clone()], [&x.strides()[axes]]);
    Contraction {
        a: data.0,
        b: data.1,
        kernels,
        start: [0; 3],
        batch: Layout::new(&a.shape()[..first_row], [a.strides(), b.strides(), c_strides]),
        a_rows: axes(a, first_row..last),
        c_rows: Layout::new(&a.shape()[first_row..last], [&c_strides[first_row..]]),
        a_depth: axes(a, last..last + 1),
        b_depth: axes(b, last - 1..last),
        columns: Axis { size: b.shape()[last], strides: [b.strides()[last]] },
        columnwise: false,
    }
}

/// The most elements of `b` that a small product packs at once.
const ROOM: usize = 4096;

/// Whether a product is so small that planning would show.
#[inline]
fn is_small<T: Factor>([m, k, n]: [usize; 3]) -> bool {
    let kernels = T::kernels();
    let vectors = kernels.vectors(n);
    let fits = k <= STEP && k * kernels.width.min(vectors * kernels.lanes) <= ROOM && k * n <= 2 * ROOM;
    fits && (m + 8) * vectors * (k + 4) < PARALLEL_WORK
}

/// Computes a single small product without a strategy, unless it is better done as dot products.
#[inline]
fn multiply_small<T: Factor>([rows, depth, n]: [usize; 3], a: &Array, b: &Array, c: &mut [T]) -> bool {
    #[repr(align(64))]
    struct Packed<T>([MaybeUninit<T>; ROOM]);

    let kernels = T::kernels();
    let (&[.., row_stride, a_stride], &[.., b_stride, column_stride]) = (a.strides(), b.strides()) else {
        return false;
    };
    if a_stride == 1 && b_stride == 1 && suits_dots([rows, depth, n], kernels.lanes) {
        return false;
    }
    let mut packed = Packed::<T>([const { MaybeUninit::uninit() }; ROOM]);
    let (a_rows, a_depth, c_rows) = (Offsets::Even(row_stride), Offsets::Even(a_stride), Offsets::Even(n));
    let (a, b) = (a.data::<T>().as_ptr(), b.data::<T>().as_ptr());
    for columns in pieces(0..n, kernels.width) {
        let (width, vectors) = (columns.len(), kernels.vectors(columns.len()));
        let (b, c) = (b.wrapping_add(columns.start * column_stride), c[columns.start..].as_mut_ptr());
        let mut panel =
            Panel { rows, depth, width, a, a_rows, a_depth, b, b_stride, c, c_rows, accumulate: false, upcoming: None };
        // SAFETY: the panel is some columns of the product, and its padded part of `b` fits in `packed`.
        unsafe {
            if column_stride != 1 || width != vectors * kernels.lanes {
                let target = packed.0.as_mut_ptr().cast();
                (kernels.pack)(&Pack { depth, width, source: b, rows: Offsets::Even(b_stride), column_stride, target });
                (panel.b, panel.b_stride) = (target, vectors * kernels.lanes);
            }
            kernels.outer[vectors - 1](&panel);
        }
    }
    true
}
