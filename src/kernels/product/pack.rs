//! Copying a piece of an operand into the layout that the innermost loops read fastest.

use super::offsets::Offsets;
use crate::kernels::vector::{Vector, unrolled};

/// A copy of `source[depth, width]` as one dense panel after another. The rows of the last panel are rounded up to
/// whole vectors, whose extra lanes hold any values.
pub(super) struct Pack<'a, T> {
    pub depth: usize,
    pub width: usize,
    pub source: *const T,
    pub rows: Offsets<'a>,
    pub column_stride: usize,
    pub target: *mut T,
}

/// The columns of a whole panel: as many as leave registers for six rows.
pub(super) const fn panel_width<V: Vector>() -> usize {
    V::REGISTERS / 8 * V::LANES
}

/// # Safety
/// The CPU must have `V`'s instructions, and both matrices must be valid.
pub(super) unsafe fn pack<V: Vector>(job: &Pack<V::Element>) {
    let &Pack { depth, width, source, rows, column_stride, target } = job;
    let full = panel_width::<V>();
    let in_full_panels = width / full * full;
    let last_stride = (width - in_full_panels).next_multiple_of(V::LANES);
    // SAFETY: every read is of an element of the source, and every write within a padded row of the target.
    unsafe {
        V::enabled(
            #[inline(always)]
            || {
                if column_stride == 1 {
                    for row in 0..depth {
                        let (from, mut column) = (source.wrapping_add(rows.at(row)), 0);
                        while column < in_full_panels {
                            let (from, to) = (from.add(column), target.add(column * depth + row * full));
                            unrolled!(at < V::REGISTERS / 8 => V::load(from.add(at * V::LANES)).store(to.add(at * V::LANES)));
                            column += full;
                        }
                        let to = target.add(column * depth + row * last_stride);
                        unrolled!(vector < V::REGISTERS / 8 => if vector * V::LANES < last_stride {
                            let at = column + vector * V::LANES;
                            V::load_first(from.add(at), V::LANES.min(width - at)).store(to.add(vector * V::LANES));
                        });
                    }
                    return;
                }
                for column in (0..width).step_by(V::LANES) {
                    let to = target.add(column / full * full * depth + column % full);
                    let stride = if column < in_full_panels { full } else { last_stride };
                    gather::<V>(job, column, to, stride);
                }
            },
        );
    }
}

/// Copies a matrix of any width as a single panel, whose rows are `stride` apart.
///
/// # Safety
/// As for `pack`.
pub(super) unsafe fn copy<V: Vector>(job: &Pack<V::Element>, stride: usize) {
    for column in (0..job.width).step_by(V::LANES) {
        // SAFETY: the caller's promise.
        unsafe { gather::<V>(job, column, job.target.add(column), stride) };
    }
}

/// Copies the vector's worth of columns from `first` on, which need not be side by side.
unsafe fn gather<V: Vector>(job: &Pack<V::Element>, first: usize, target: *mut V::Element, stride: usize) {
    let last = job.width - first - 1;
    // SAFETY: the caller's promise. Lanes past the last column read that one again.
    unsafe {
        V::enabled(
            #[inline(always)]
            || match last >= V::LANES - 1 {
                true => gather_columns::<V>(job, first, target, stride, |lane| lane),
                false => gather_columns::<V>(job, first, target, stride, |lane| lane.min(last)),
            },
        );
    }
}

/// Lane `l` takes column `first + column(l)`.
#[inline(always)]
unsafe fn gather_columns<V: Vector>(
    job: &Pack<V::Element>,
    first: usize,
    target: *mut V::Element,
    stride: usize,
    column: impl Fn(usize) -> usize,
) {
    let &Pack { depth, source, rows, column_stride, .. } = job;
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
            let to = target.add(row * stride);
            if four_adjacent {
                let vectors = V::load_transposed(address);
                unrolled!(step < 4 => vectors[step].store(to.add(step * stride)));
            } else {
                (0..V::LANES).for_each(|lane| *to.add(lane) = *address(lane));
            }
        }
        row += if four_adjacent { 4 } else { 1 };
    }
}
