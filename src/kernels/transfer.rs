//! Copying between two strided layouts: the loop under all data movement.

use super::lanes::keep_loop_as_written;
use super::layout::{Axis, Layout};
use super::number::with_bits;
use super::parallel::{self, Disjoint, GRAIN};
use super::simd;
use super::transposition::{self, TILE};
use crate::base::{DType, Plain};

/// About the most rows and columns that one task transposes.
const BLOCK: usize = 160;

/// Longer runs are worth a library call each.
const SHORT_RUN: usize = 128;

/// The stride of a reversed axis.
const BACKWARDS: usize = 1usize.wrapping_neg();

/// Where elements lie in a run of bytes. Both fields count elements.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub offset: usize,
    pub strides: &'a [usize],
}

impl<'a> Place<'a> {
    pub fn new(strides: &'a [usize]) -> Self {
        Self { offset: 0, strides }
    }
}

/// Copies every element of `shape`. The target's strides must give each element a place of its own.
pub(super) fn transfer(dtype: DType, shape: &[usize], source: &[u8], from: Place, target: &mut [u8], to: Place) {
    if !shape.contains(&0) {
        let layout = Layout::new(shape, [from.strides, to.strides]);
        let start = [from.offset, to.offset];
        with_bits!(dtype, T => copy_all::<T>(layout, start, bytemuck::cast_slice(source), bytemuck::cast_slice_mut(target)));
    }
}

/// Splits the copy into planes of two axes, and those into pieces for threads.
fn copy_all<T: Plain>(mut outer: Layout<2>, start: [usize; 2], source: &[T], target: &mut [T]) {
    let columns = outer.pop();
    let dense_in_source = outer
        .axes
        .iter()
        .position(|axis| axis.strides[0] == 1)
        .filter(|_| !matches!(columns.strides[0], 0 | 1 | BACKWARDS));
    let rows = match dense_in_source {
        Some(axis) => outer.axes.remove(axis),
        None => outer.pop(),
    };
    let (height, width) = if dense_in_source.is_some() {
        // Even pieces leave no sliver that is too thin for the registers.
        let side = |size: usize| size.div_ceil(size.div_ceil(BLOCK)).next_multiple_of(2 * TILE).min(size);
        (side(rows.size), side(columns.size))
    } else {
        (rows.size.min(GRAIN.div_ceil(columns.size)), columns.size.min(GRAIN))
    };
    let (down, across) = (rows.size.div_ceil(height), columns.size.div_ceil(width));
    let target = Disjoint::new(target);
    parallel::for_each_range(outer.len() * down * across, height * width, &|pieces| {
        for piece in pieces {
            let (row, column) = (piece / across % down * height, piece % across * width);
            let at = columns.advance(rows.advance(outer.offsets(piece / (across * down)), row), column);
            let at = [start[0].wrapping_add(at[0]), start[1] + at[1]];
            let rows = Axis { size: height.min(rows.size - row), ..rows };
            let columns = Axis { size: width.min(columns.size - column), ..columns };
            // SAFETY: pieces hold different elements, which have different places in the target.
            unsafe { copy_plane(rows, columns, at, source, &target) };
        }
    });
}

/// Copies `height` rows of `width` elements from a strided matrix into rows that are `target_stride` apart.
pub(super) fn copy_matrix<T: Plain>(
    source: &[T],
    strides: [usize; 2],
    [height, width]: [usize; 2],
    target: &mut [T],
    target_stride: usize,
) {
    let rows = Axis { size: height, strides: [strides[0], target_stride] };
    let columns = Axis { size: width, strides: [strides[1], 1] };
    // SAFETY: the target is borrowed exclusively.
    unsafe { copy_plane(rows, columns, [0, 0], source, &Disjoint::new(target)) };
}

/// # Safety
/// Nothing else may use the plane's elements of `target` meanwhile.
unsafe fn copy_plane<T: Plain>(rows: Axis<2>, columns: Axis<2>, at: [usize; 2], source: &[T], target: &Disjoint<T>) {
    // SAFETY: every use below asks for elements of the plane, and drops them before the next.
    let place = |to: usize, len: usize| unsafe { target.slice(to, len) };
    simd::wide(
        #[inline(always)]
        || match (rows.strides[0], columns.strides) {
            (_, [1, 1]) if (TILE..=SHORT_RUN).contains(&columns.size) => {
                // SAFETY: the caller's promise.
                unsafe { copy_in_groups::<T, false>(rows, columns.size, at, source, target) }
            }
            (_, [BACKWARDS, 1]) if columns.size >= TILE => {
                // SAFETY: the caller's promise.
                unsafe { copy_in_groups::<T, true>(rows, columns.size, at, source, target) }
            }
            (_, [1, 1]) => {
                for row in 0..rows.size {
                    let [from, to] = rows.advance(at, row);
                    copy_run(&source[from..][..columns.size], place(to, columns.size));
                }
            }
            (_, [0, 1]) => {
                for row in 0..rows.size {
                    let [from, to] = rows.advance(at, row);
                    fill_run(source[from], place(to, columns.size));
                }
            }
            (1, [_, 1]) if rows.size.min(columns.size) >= TILE => {
                let last = columns.advance(rows.advance(at, rows.size - 1), columns.size - 1);
                let ends = [at, last, columns.advance(at, columns.size - 1), rows.advance(at, rows.size - 1)];
                assert!(ends.iter().all(|&[from, to]| from < source.len() && to < target.len()));
                let strides = [columns.strides[0], rows.strides[1]];
                // SAFETY: the plane lies between its corners, which were checked.
                unsafe {
                    transposition::plane(
                        [columns.size, rows.size],
                        source.as_ptr().add(at[0]),
                        target.start().add(at[1]),
                        strides,
                    )
                }
            }
            _ => {
                let is_narrow = columns.size < TILE.min(rows.size);
                let [outer, inner] = if is_narrow { [columns, rows] } else { [rows, columns] };
                for line in 0..outer.size {
                    for element in 0..inner.size {
                        let [from, to] = inner.advance(outer.advance(at, line), element);
                        place(to, 1)[0] = source[from];
                    }
                }
            }
        },
    );
}

/// Copies rows of `width >= TILE` elements, `TILE` at a time. The last group may overlap the one before.
///
/// # Safety
/// As for `copy_plane`.
#[inline(always)]
unsafe fn copy_in_groups<T: Plain, const REVERSED: bool>(
    rows: Axis<2>,
    width: usize,
    at: [usize; 2],
    source: &[T],
    target: &Disjoint<T>,
) {
    let (last, before) = (width - TILE, if REVERSED { width - 1 } else { 0 });
    for [from, to] in [at, rows.advance(at, rows.size.saturating_sub(1))].into_iter().take(rows.size) {
        assert!(source[from - before..].len() >= width && target.len().saturating_sub(to) >= width);
    }
    for row in 0..rows.size {
        let [from, to] = rows.advance(at, row);
        // SAFETY: the row lies between the two that were checked, and every group is within the row.
        unsafe {
            let (from, to, mut column) = (source.as_ptr().add(from - before), target.start().add(to), 0);
            let copy = |column: usize| {
                let group = from.add(if REVERSED { last - column } else { column }).cast::<[T; TILE]>().read();
                *to.add(column).cast() =
                    if REVERSED { std::array::from_fn(|lane| group[TILE - 1 - lane]) } else { group };
            };
            while column < last {
                copy(column);
                column += TILE;
                keep_loop_as_written();
            }
            copy(last);
        }
    }
}

/// Visits a run of `len` elements in fixed-size moves, of which the last may overlap the one before. For short runs
/// this is much cheaper than a library call or a vectorised loop's prologue.
macro_rules! in_moves {
    ($len:expr, |$at:ident, $size:ident| $step:expr, else $long:expr) => {
        match $len {
            0 => {}
            1 => in_moves!(@ends 1, 1, $at, $size, $step),
            2..4 => in_moves!(@ends $len, 2, $at, $size, $step),
            4..8 => in_moves!(@ends $len, 4, $at, $size, $step),
            8..=16 => in_moves!(@ends $len, 8, $at, $size, $step),
            17..=32 => in_moves!(@ends $len, 16, $at, $size, $step),
            33..=64 => in_moves!(@ends $len, 32, $at, $size, $step),
            _ => $long,
        }
    };
    (@ends $len:expr, $width:literal, $at:ident, $size:ident, $step:expr) => {{
        let $size = $width;
        for $at in [0, $len - $size] {
            $step;
        }
    }};
}

#[inline(always)]
pub(super) fn copy_run<T: Copy>(source: &[T], target: &mut [T]) {
    let source = &source[..target.len()];
    in_moves!(target.len(), |at, size| target[at..][..size].copy_from_slice(&source[at..][..size]), else target.copy_from_slice(source));
}

#[inline(always)]
fn fill_run<T: Copy>(value: T, target: &mut [T]) {
    in_moves!(target.len(), |at, size| target[at..][..size].fill(value), else target.fill(value));
}
