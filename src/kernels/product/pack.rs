//! Copying a piece of an operand into the layout that the innermost loops read fastest.

use super::micro::Offsets;
use crate::kernels::vector::{Vector, unrolled};

/// A copy of `source[depth, width]` into rows of `width` rounded up to whole vectors. The extra lanes hold any values.
pub(super) struct Pack<'a, T> {
    pub depth: usize,
    pub width: usize,
    pub source: *const T,
    pub rows: Offsets<'a>,
    pub column_stride: usize,
    pub target: *mut T,
}

/// # Safety
/// The CPU must have `V`'s instructions, and both matrices must be valid.
pub(super) unsafe fn pack<V: Vector>(job: &Pack<V::Element>) {
    let &Pack { depth, width, source, rows, column_stride, target } = job;
    let (whole, stride) = (width / V::LANES * V::LANES, width.next_multiple_of(V::LANES));
    // SAFETY: every read is of an element of the source, and every write within a padded row of the target.
    unsafe {
        V::enabled(
            #[inline(always)]
            || {
                if column_stride == 1 {
                    for row in 0..depth {
                        let (from, to) = (source.wrapping_add(rows.at(row)), target.add(row * stride));
                        // A plain loop would become a call to `memcpy`, which is slow for so little.
                        for start in (0..whole).step_by(4 * V::LANES) {
                            unrolled!(vector < 4 => if start + vector * V::LANES < whole {
                                V::load(from.add(start + vector * V::LANES)).store(to.add(start + vector * V::LANES));
                            });
                        }
                        if whole < width {
                            V::load_first(from.add(whole), width - whole).store(to.add(whole));
                        }
                    }
                    return;
                }
                for column in (0..whole).step_by(V::LANES) {
                    gather::<V>(job, column, stride, |lane| lane);
                }
                if whole < width {
                    gather::<V>(job, whole, stride, |lane| lane.min(width - whole - 1));
                }
            },
        );
    }
}

/// Copies one vector's worth of columns, where lane `l` takes column `first + column(l)`.
#[inline(always)]
unsafe fn gather<V: Vector>(job: &Pack<V::Element>, first: usize, stride: usize, column: impl Fn(usize) -> usize) {
    let &Pack { depth, source, rows, column_stride, target, .. } = job;
    let mut row = 0;
    while row < depth {
        let offset = rows.at(row);
        let start = source.wrapping_add(offset).wrapping_add(first * column_stride);
        let address = |lane| start.wrapping_add(column(lane) * column_stride);
        let four_adjacent = row + 4 <= depth
            && match rows {
                Offsets::Even(step) => step == 1,
                Offsets::Listed(list) => (1..4).all(|step| list[row + step] == offset.wrapping_add(step)),
            };
        // SAFETY: the caller's promise for these columns, and the rows are below `depth`.
        unsafe {
            let to = target.add(row * stride + first);
            if four_adjacent {
                let vectors = V::load_transposed(address);
                unrolled!(step < 4 => vectors[step].store(to.add(step * stride)));
            } else {
                unrolled!(lane < V::LANES => *to.add(lane) = *address(lane));
            }
        }
        row += if four_adjacent { 4 } else { 1 };
    }
}
