//! Copying a piece of an operand into the layout that the innermost loops read fastest.

use std::mem::MaybeUninit;

use super::offsets::Offsets;
use super::source::Source;
use crate::kernels::vector::{MAX_LANES, Vector, unrolled};

/// A copy of `source[depth, width]` as one dense panel after another. The rows of the last panel are rounded up to
/// whole vectors, whose extra lanes hold any values.
pub(super) struct Pack<'a, T> {
    pub depth: usize,
    pub width: usize,
    /// For `pack`, it is to elements as they are stored.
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
pub(super) unsafe fn pack<V: Vector, S: Source<V>>(job: &Pack<V::Element>) {
    let &Pack { depth, width, source, rows, column_stride, target } = job;
    let source = source.cast::<S::Stored>();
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
                            unrolled!(at < V::REGISTERS / 8 => S::load(from.add(at * V::LANES)).store(to.add(at * V::LANES)));
                            column += full;
                        }
                        let to = target.add(column * depth + row * last_stride);
                        unrolled!(vector < V::REGISTERS / 8 => if vector * V::LANES < last_stride {
                            let at = column + vector * V::LANES;
                            S::read(from.add(at), V::LANES.min(width - at)).store(to.add(vector * V::LANES));
                        });
                    }
                    return;
                }
                for column in (0..width).step_by(V::LANES) {
                    let to = target.add(column / full * full * depth + column % full);
                    let stride = if column < in_full_panels { full } else { last_stride };
                    if S::IS_NARROW {
                        gather_widened::<V, S>(job, column, to, stride);
                    } else {
                        gather::<V>(job, column, to, stride);
                    }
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

/// Copies a matrix whose columns lie side by side, as rows that are `stride` apart.
///
/// # Safety
/// As for `pack`.
pub(super) unsafe fn widen<V: Vector, S: Source<V>>(job: &Pack<V::Element>, stride: usize) {
    let in_vectors = job.width / V::LANES * V::LANES;
    // SAFETY: the caller's promise.
    unsafe {
        V::enabled(
            #[inline(always)]
            || {
                for row in 0..job.depth {
                    let from = job.source.cast::<S::Stored>().add(job.rows.at(row));
                    let to = job.target.add(row * stride);
                    (0..in_vectors).step_by(V::LANES).for_each(
                        #[inline(always)]
                        |at| S::load(from.add(at)).store(to.add(at)),
                    );
                    (in_vectors..job.width).for_each(|at| to.add(at).write(S::widen(*from.add(at))));
                }
            },
        );
    }
}

/// As `gather`, by way of a copy of those columns as `V`'s elements, which stays in the first-level cache.
#[inline(always)]
unsafe fn gather_widened<V: Vector, S: Source<V>>(
    job: &Pack<V::Element>,
    first: usize,
    target: *mut V::Element,
    stride: usize,
) {
    /// An odd number of cache lines spreads the columns over the cache.
    const RUN: usize = 272;
    #[repr(align(64))]
    struct Columns<T>([MaybeUninit<T>; MAX_LANES * RUN]);

    let mut columns = Columns::<V::Element>([const { MaybeUninit::uninit() }; MAX_LANES * RUN]);
    let wide = columns.0.as_mut_ptr().cast::<V::Element>();
    let width = V::LANES.min(job.width - first);
    for top in (0..job.depth).step_by(RUN) {
        let depth = RUN.min(job.depth - top);
        let in_vectors = if job.rows.stride() == Some(1) { depth / V::LANES * V::LANES } else { 0 };
        // SAFETY: the caller's promise for the source and the target, and the copy has room for `depth` rows of each column.
        unsafe {
            for column in 0..width {
                let from = job.source.cast::<S::Stored>().wrapping_add((first + column) * job.column_stride);
                let to = wide.add(column * RUN);
                let mut row = 0;
                while row < in_vectors {
                    S::load(from.add(top + row)).store(to.add(row));
                    row += V::LANES;
                }
                (in_vectors..depth)
                    .for_each(|row| to.add(row).write(S::widen(*from.wrapping_add(job.rows.at(top + row)))));
            }
            let target = target.add(top * stride);
            let copy = Pack { depth, width, source: wide, rows: Offsets::Even(1), column_stride: RUN, target };
            gather::<V>(&copy, 0, target, stride);
        }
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
