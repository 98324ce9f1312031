//! Products of 16-bit elements on the instructions that multiply two pairs and add both products to a 32-bit sum.
//!
//! Each two neighbours along the depth are packed into a word. To the rest of this module that is a product of half the
//! depth, on vectors whose multiply-add is such an instruction.

use super::micro::Kernels;
use super::{contraction, sizes, transposed};
use crate::base::{Array, DType, Output, Plain, shape};
use crate::kernels::elementwise::{convert_kernel, map};
use crate::kernels::layout::Layout;
use crate::kernels::movement::distinct;
use crate::kernels::number::Number;
use crate::kernels::scratch::temporary;
use crate::kernels::{parallel, simd};

/// With fewer rows or columns, packing `bf16` costs more than the instruction saves.
const LEAST_SIDE: usize = 32;

/// Computes the product, if the CPU has an instruction for these dtypes and that pays.
pub(super) fn try_multiply(a: &Array, b: &Array, c_strides: Option<&[usize]>, out: &mut Output) -> bool {
    let (batches, [m, k, n]) = sizes(a, b);
    let is_short = |x: &Array| matches!(x.dtype(), DType::I8 | DType::U8 | DType::I16);
    if [batches, m, k, n].contains(&0) {
        return false;
    }
    if [a, b].iter().all(|x| x.dtype() == DType::BF16) && m.min(k).min(n) >= LEAST_SIDE {
        return Kernels::of_bf16_pairs().map(|kernels| multiply(kernels, a, b, c_strides, out)).is_some();
    }
    // Integers wrap to the same low bits from any wider sum.
    let takes_integers = is_short(a) && is_short(b) && out.dtype().is_integer() && out.dtype().size() <= 4;
    takes_integers && Kernels::of_i16_pairs().map(|kernels| multiply(kernels, a, b, c_strides, out)).is_some()
}

fn multiply<T: Number>(
    kernels: &'static Kernels<T>,
    a: &Array,
    b: &Array,
    c_strides: Option<&[usize]>,
    out: &mut Output,
) {
    let last = a.rank() - 1;
    let dense = shape::row_major(&shape::resized(a.shape(), last, b.shape()[last]));
    let a = in_pairs(a, T::DTYPE);
    let b = transposed(&in_pairs(&transposed(b), T::DTYPE));
    let fill = |out: &mut Output| {
        let contraction = contraction(kernels, &a, &b, (a.data(), b.bytes()), c_strides.unwrap_or(&dense));
        // SAFETY: the layouts are those of the two arrays, and of a permutation of a dense array of `out`'s size.
        unsafe { contraction.run(out.data_mut()) };
    };
    if out.dtype() == T::DTYPE {
        return fill(out);
    }
    let sums = temporary(T::DTYPE, out.shape(), fill);
    map(convert_kernel(T::DTYPE, out.dtype()), &[&sums], out);
}

/// `x` with each two neighbours of its last axis in a word of dtype `words`. It keeps the order of its memory, and what
/// it repeats.
fn in_pairs(x: &Array, words: DType) -> Array {
    if let Some(view) = x.paired(words) {
        return view;
    }
    let last = x.rank() - 1;
    let all_axes = shape::others(x.rank(), &[]);
    let once = distinct(x);
    let once = once.broadcast(&shape::resized(once.shape(), last, x.shape()[last]), &all_axes);
    let is_turned = once.strides()[last - 1] == 1 && once.strides()[last] != 1;
    let pairs = x.shape()[last].div_ceil(2);
    let mut stored_shape = shape::resized(once.shape(), last, pairs);
    if is_turned {
        stored_shape.swap(last - 1, last);
    }
    let stored = temporary(words, &stored_shape, |out| match x.dtype() {
        DType::I8 => pack(&once, is_turned, out.data_mut(), |element: i8| i16::from(element).cast_unsigned()),
        DType::U8 => pack(&once, is_turned, out.data_mut(), |element: u8| element.into()),
        _ => pack(&once, is_turned, out.data_mut(), |element: u16| element),
    });
    let paired = if is_turned { transposed(&stored) } else { stored };
    paired.broadcast(&shape::resized(x.shape(), last, pairs), &all_axes)
}

/// Writes the words of each matrix row by row, or if it `is_turned` column by column. An odd depth ends with a zero.
fn pack<E: Plain + Sync>(x: &Array, is_turned: bool, words: &mut [u32], bits: impl Fn(E) -> u16 + Sync) {
    let last = x.rank() - 1;
    let elements = x.data::<E>();
    let depth = x.shape()[last];
    let stride = x.strides()[last];
    let word = |low: E, high: E| u32::from(bits(low)) | u32::from(bits(high)) << 16;
    if is_turned {
        let height = x.shape()[last - 1];
        let matrices = Layout::new(&x.shape()[..last - 1], [x.strides()]);
        return parallel::for_each_rows(words, height, height, |first, lines| {
            for (line, words) in (first..).zip(lines.chunks_exact_mut(height)) {
                let at = 2 * (line % depth.div_ceil(2));
                let lows = &elements[matrices.offsets(line / depth.div_ceil(2))[0] + at * stride..];
                let slots = words.iter_mut().zip(lows);
                simd::wide(
                    #[inline(always)]
                    || match at + 1 < depth {
                        true => slots.zip(&lows[stride..]).for_each(|((slot, &low), &high)| *slot = word(low, high)),
                        false => slots.for_each(|(slot, &low)| *slot = bits(low).into()),
                    },
                );
            }
        });
    }
    let rows = Layout::new(&x.shape()[..last], [x.strides()]);
    parallel::for_each_rows(words, depth.div_ceil(2), depth / 2, |first, lines| {
        for ([start], words) in rows.walk(first).zip(lines.chunks_exact_mut(depth.div_ceil(2))) {
            let row = &elements[start..];
            let (whole, odd) = words.split_at_mut(depth / 2);
            odd.fill(bits(row[(depth - 1) * stride]).into());
            simd::wide(
                #[inline(always)]
                || match stride {
                    1 => {
                        whole.iter_mut().zip(row.as_chunks().0).for_each(|(slot, &[low, high])| *slot = word(low, high))
                    }
                    _ => (0..)
                        .step_by(2)
                        .zip(whole)
                        .for_each(|(at, slot)| *slot = word(row[at * stride], row[(at + 1) * stride])),
                },
            );
        }
    });
}
