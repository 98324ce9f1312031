//! Transposing a small matrix through the registers.

use super::vector::{CACHE_LINE, Vector, unrolled, with_vector};
use crate::base::Plain;

/// The least side of a matrix, and that of the squares in which narrow elements are moved.
pub(super) const TILE: usize = 8;

/// Writes the transpose of `source [rows, columns]`. The `strides` are from row to row, of the source and of the target.
///
/// # Safety
/// Both matrices must be valid, with no side under `TILE`, and nothing else may use the target meanwhile.
#[inline(always)]
pub(super) unsafe fn plane<T: Plain>(sizes: [usize; 2], source: *const T, target: *mut T, strides: [usize; 2]) {
    // SAFETY: the caller's promise. Vectors only move the bits.
    unsafe {
        match size_of::<T>() {
            4 => with_vector!(f32, V => if sizes[0] >= V::LANES {
                return in_vectors::<V>(sizes, source.cast(), target.cast(), strides);
            }),
            8 => with_vector!(f64, V => return in_vectors::<V>(sizes, source.cast(), target.cast(), strides)),
            _ => {}
        }
        in_squares(sizes, source, target, strides);
    }
}

/// Where pieces of `size` start. The last may overlap the one before.
#[inline(always)]
fn starts(len: usize, size: usize) -> impl Iterator<Item = usize> {
    (0..len.div_ceil(size)).map(move |piece| (piece * size).min(len - size))
}

/// Each cache line of the source is used up at once, since lines a power of two apart push each other out.
unsafe fn in_vectors<V: Vector>(
    [rows, columns]: [usize; 2],
    source: *const V::Element,
    target: *mut V::Element,
    [source_stride, target_stride]: [usize; 2],
) {
    // SAFETY: the caller's promise, with at least a vector's worth of rows.
    unsafe {
        V::enabled(
            #[inline(always)]
            || {
                let width = columns.min(CACHE_LINE / size_of::<V::Element>());
                for first in starts(columns, width) {
                    for row in starts(rows, V::LANES) {
                        for column in starts(width, 4).map(|within| first + within) {
                            let from = source.wrapping_add(row.wrapping_mul(source_stride)).add(column);
                            let vectors =
                                V::load_transposed(|lane| from.wrapping_add(lane.wrapping_mul(source_stride)));
                            unrolled!(step < 4 => {
                                vectors[step].store(target.wrapping_add((column + step).wrapping_mul(target_stride)).add(row));
                            });
                        }
                    }
                }
            },
        );
    }
}

#[inline(always)]
unsafe fn in_squares<T: Plain>(
    [rows, columns]: [usize; 2],
    source: *const T,
    target: *mut T,
    [source_stride, target_stride]: [usize; 2],
) {
    for column in starts(columns, TILE) {
        for row in starts(rows, TILE) {
            // SAFETY: the square is within both matrices.
            unsafe {
                let line = |at: usize| source.wrapping_add((row + at).wrapping_mul(source_stride)).add(column);
                let square: [[T; TILE]; TILE] = std::array::from_fn(|at| line(at).cast::<[T; TILE]>().read());
                unrolled!(at < TILE => {
                    let to = target.wrapping_add((column + at).wrapping_mul(target_stride)).add(row);
                    to.cast::<[T; TILE]>().write(std::array::from_fn(|lane| square[lane][at]));
                });
            }
        }
    }
}
