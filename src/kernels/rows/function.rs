//! The row-wise functions on dense runs of rows.

use bytemuck::{cast_slice, cast_slice_mut};

use super::loops::{map, map_and_sum, peak, scale, sum};
use crate::base::DType;
use crate::kernels::math;
use crate::kernels::number::Float;
use crate::kernels::vector::{Vector, with_float_vector};

/// Short rows are taken in blocks of up to this many rows and elements, and each pass runs over the whole block. The
/// work on one row then overlaps with that on the next, and divisions and logarithms fill whole vectors.
const BLOCK_ROWS: usize = 32;
const BLOCK: usize = 2048;

/// What normalising takes off a row before it scales it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Centre {
    Mean,
    Zero,
}

#[derive(Clone, Copy)]
pub(crate) enum RowFunction {
    Softmax,
    LogSoftmax,
    /// Of the softmax and a tangent.
    SoftmaxTangent,
    /// Also gives each row's scale.
    Normalize(Centre, f64),
    /// Of the normalised rows, the scales and a tangent.
    NormalizeTangent(Centre),
}

impl RowFunction {
    /// Fills `out`, and `scales` if the function gives them, from rows of `len > 0` elements of `f32` or `f64`.
    pub fn apply(self, dtype: DType, len: usize, args: [&[u8]; 3], out: &mut [u8], scales: &mut [u8]) {
        // SAFETY: `V` was chosen for the CPU.
        unsafe { with_float_vector!(dtype, V of T => self.apply_with::<V, T>(len, args, out, scales)) }
    }

    unsafe fn apply_with<V: Vector<Element = T>, T: Float>(
        self,
        len: usize,
        args: [&[u8]; 3],
        out: &mut [u8],
        scales: &mut [u8],
    ) {
        let [x, second, third] = args.map(typed::<T>);
        let out: &mut [T] = cast_slice_mut(out);
        let block = (BLOCK / len).clamp(1, BLOCK_ROWS);
        // SAFETY: the caller has checked the CPU, and all the rows that a loop gets are `len` long.
        unsafe {
            macro_rules! enabled {
                ($body:expr) => {
                    V::enabled(
                        #[inline(always)]
                        || $body,
                    )
                };
            }
            match self {
                Self::Softmax | Self::LogSoftmax => {
                    for (out, x) in out.chunks_mut(block * len).zip(x.chunks(block * len)) {
                        enabled!(exponentiate::<V, T>(x, len, matches!(self, Self::LogSoftmax), out));
                    }
                }
                Self::SoftmaxTangent => {
                    enabled!(for ((out, y), t) in rows_mut(out, len).zip(rows(x, len)).zip(rows(second, len)) {
                        let along = sum::<V, T>(y, t, T::times);
                        map::<V, T>(y, t, out, |y, t| y * (t - along));
                    })
                }
                Self::Normalize(centre, eps) => {
                    let scales = cast_slice_mut(scales).chunks_mut(block);
                    for ((out, x), scales) in out.chunks_mut(block * len).zip(x.chunks(block * len)).zip(scales) {
                        enabled!(normalize::<V, T>(x, len, centre, T::of(eps), out, scales));
                    }
                }
                Self::NormalizeTangent(centre) => enabled!({
                    let share = T::of(1.0 / len as f64);
                    for (((out, y), t), &scale) in
                        rows_mut(out, len).zip(rows(x, len)).zip(rows(third, len)).zip(second)
                    {
                        let mean = if centre == Centre::Mean { sum::<V, T>(t, t, |t, _| t) * share } else { T::ZERO };
                        let along = sum::<V, T>(y, t, T::times) * share;
                        map::<V, T>(y, t, out, |y, t| scale * (t - mean - y * along));
                    }
                }),
            }
        }
    }
}

/// An operand that is left out need not be aligned.
fn typed<T: Float>(bytes: &[u8]) -> &[T] {
    if bytes.is_empty() { &[] } else { cast_slice(bytes) }
}

/// Like `chunks_exact`, without its division.
#[inline(always)]
fn rows<T>(mut values: &[T], len: usize) -> impl Iterator<Item = &[T]> {
    std::iter::from_fn(move || values.split_off(..len))
}

#[inline(always)]
fn rows_mut<T>(mut values: &mut [T], len: usize) -> impl Iterator<Item = &mut [T]> {
    std::iter::from_fn(move || values.split_off_mut(..len))
}

/// The softmax of a block, or its logarithm. A NaN reaches the whole row through the total.
#[inline(always)]
unsafe fn exponentiate<V: Vector<Element = T>, T: Float>(x: &[T], len: usize, log: bool, out: &mut [T]) {
    let mut peaks = [T::ZERO; BLOCK_ROWS];
    let mut totals = [T::ONE; BLOCK_ROWS];
    let totals = &mut totals[..out.len() / len];
    // SAFETY: the caller has checked the CPU, and all rows are `len` long.
    unsafe {
        for (slot, x) in peaks[..totals.len()].iter_mut().zip(rows(x, len)) {
            *slot = peak::<V>(x);
        }
        for (((out, x), &peak), total) in rows_mut(out, len).zip(rows(x, len)).zip(&peaks).zip(&mut *totals) {
            if peak == T::HIGHEST {
                *total = weigh_infinities(x, out);
                continue;
            }
            *total = map_and_sum::<V, T>(
                x,
                out,
                #[inline(always)]
                |x| math::weight(x - peak),
            );
        }
        if !log {
            totals.iter_mut().for_each(|total| *total = T::ONE / *total);
            for (out, &share) in rows_mut(out, len).zip(&*totals) {
                scale::<V, T>(out, share);
            }
            return;
        }
        // The greatest weight is 1. Adding it first would round away the logarithm of a probability near 1.
        for (weights, total) in rows(out, len).zip(&mut *totals) {
            let (rest, unless_one) = (*total - T::ONE, |weight, _| if weight == T::ONE { T::ZERO } else { weight });
            *total = if rest < T::ONE { sum::<V, T>(weights, weights, unless_one) } else { rest };
        }
        for total in &mut *totals {
            *total = math::log1p(*total);
        }
        for (((out, x), &peak), &total) in rows_mut(out, len).zip(rows(x, len)).zip(&peaks).zip(&*totals) {
            if peak == T::HIGHEST {
                map::<V, T>(x, x, out, |x, _| below_infinity(x) - total);
            } else {
                map::<V, T>(x, x, out, |x, _| x - peak - total);
            }
        }
    }
}

/// `x` less a peak of positive infinity, which counts as equal to itself.
#[inline(always)]
fn below_infinity<T: Float>(x: T) -> T {
    if x == T::HIGHEST { T::ZERO } else { x - T::HIGHEST }
}

/// Fills `out` with the weights of a row whose peak is positive infinity, and returns their sum.
#[cold]
fn weigh_infinities<T: Float>(x: &[T], out: &mut [T]) -> T {
    out.iter_mut().zip(x).for_each(|(weight, &x)| *weight = math::weight(below_infinity(x)));
    T::of(out.iter().map(|weight| weight.to_f64()).sum())
}

#[inline(always)]
unsafe fn normalize<V: Vector<Element = T>, T: Float>(
    x: &[T],
    len: usize,
    centre: Centre,
    eps: T,
    out: &mut [T],
    scales: &mut [T],
) {
    let mut means = [T::ZERO; BLOCK_ROWS];
    let count = T::of(len as f64);
    // SAFETY: the caller has checked the CPU, and all rows are `len` long.
    unsafe {
        if centre == Centre::Mean {
            for (mean, x) in means[..scales.len()].iter_mut().zip(rows(x, len)) {
                *mean = sum::<V, T>(x, x, |x, _| x) / count;
            }
        }
        for ((squares, x), &mean) in scales.iter_mut().zip(rows(x, len)).zip(&means) {
            *squares = sum::<V, T>(x, x, |x, _| (x - mean) * (x - mean));
        }
        for scale in &mut *scales {
            *scale = math::rsqrt(*scale / count + eps);
        }
        for (((out, x), &mean), scale) in rows_mut(out, len).zip(rows(x, len)).zip(&means).zip(scales) {
            if *scale == T::ZERO {
                *scale = scale_of_huge(x, mean);
            }
            let scale = *scale;
            map::<V, T>(x, x, out, |x, _| (x - mean) * scale);
        }
    }
}

/// The scale of a row whose squares overflow, beside which `eps` is nothing.
#[cold]
fn scale_of_huge<T: Float>(x: &[T], mean: T) -> T {
    let (unit, _) = T::DTYPE.units_of_measure();
    let squares: f64 = x.iter().map(|&x| ((x - mean).to_f64() / unit).powi(2)).sum();
    T::of((x.len() as f64 / squares).sqrt() / unit)
}
