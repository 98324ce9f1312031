//! The innermost loop of depthwise convolutions, where each column has a left operand of its own.

use super::micro::{Panel, write};
use super::offsets::Offsets;
use crate::kernels::vector::{Vector, unrolled};

pub(super) unsafe fn columnwise<V: Vector>(panel: &Panel<V::Element>) {
    // SAFETY: the tiles lie inside the panel, and the table that holds this kernel was chosen for the CPU.
    unsafe {
        V::enabled(
            #[inline(always)]
            || {
                let mut row = 0;
                while panel.rows - row >= 8 {
                    row = tiles::<V, 8>(panel, row);
                }
                while panel.rows > row {
                    row = tiles::<V, 1>(panel, row);
                }
            },
        );
    }
}

/// Computes some rows, a vector of each at a time. Returns the row after them.
#[inline(always)]
unsafe fn tiles<V: Vector, const ROWS: usize>(panel: &Panel<V::Element>, first: usize) -> usize {
    let Panel { depth, width, b, b_stride, accumulate, .. } = *panel;
    let (a, c) = (panel.a_rows.addresses::<_, ROWS>(panel.a, first), panel.c_rows.addresses::<_, ROWS>(panel.c, first));
    let mut column = 0;
    // SAFETY: the caller's promise that these rows are in the panel.
    unsafe {
        macro_rules! tile {
            ($count:expr, $offsets:expr) => {{
                let (mut sums, mut b) = ([V::zero(); ROWS], b.wrapping_add(column));
                for offset in $offsets {
                    let (right, offset) = (V::read(b, $count), column.wrapping_add(offset));
                    unrolled!(row < ROWS => sums[row] = V::read(a[row].wrapping_add(offset), $count).mul_add(right, sums[row]));
                    b = b.wrapping_add(b_stride);
                }
                unrolled!(row < ROWS => write(sums[row], c[row].cast_mut().add(column), $count, accumulate));
                column += $count;
            }};
        }
        while column < width {
            match panel.a_depth {
                Offsets::Listed(list) if width - column >= V::LANES => tile!(V::LANES, list[..depth].iter().copied()),
                offsets => tile!(V::LANES.min(width - column), (0..depth).map(|step| offsets.at(step))),
            }
        }
    }
    first + ROWS
}
