//! One row times a matrix that comes from memory: a few runs of its rows are read side by side, each from end to end.

use super::micro::{Panel, write};
use super::source::Source;
use crate::kernels::vector::{Vector, unrolled};

/// More streams than this are more than a CPU's prefetcher follows at full speed.
const STREAMS: usize = 8;

/// For a panel of one row, and any whole number of vectors.
pub(super) unsafe fn one_row<V: Vector, S: Source<V>>(panel: &Panel<V::Element>) {
    // SAFETY: the rows are those of the panel's `b`, and the table that holds this kernel was chosen for the CPU.
    unsafe {
        V::enabled(
            #[inline(always)]
            || {
                let apart = panel.depth / STREAMS;
                for first in 0..apart {
                    add_rows::<V, S, STREAMS>(panel, first, apart);
                }
                for first in STREAMS * apart..panel.depth {
                    add_rows::<V, S, 1>(panel, first, 0);
                }
            },
        );
    }
}

#[inline(always)]
unsafe fn add_rows<V: Vector, S: Source<V>, const ROWS: usize>(panel: &Panel<V::Element>, first: usize, apart: usize) {
    // SAFETY: the caller's promise that these rows are in `b`.
    unsafe {
        let [a] = panel.a_rows.addresses::<_, 1>(panel.a, 0);
        let [c] = panel.c_rows.addresses::<_, 1>(panel.c, 0);
        let mut factors = [V::zero(); ROWS];
        let b = panel.b.cast::<S::Stored>();
        let mut rows = [b; ROWS];
        unrolled!(row < ROWS => {
            factors[row] = V::splat(*a.wrapping_add(panel.a_depth.at(first + row * apart)));
            rows[row] = b.wrapping_add((first + row * apart).wrapping_mul(panel.b_stride));
        });
        let accumulate = panel.accumulate || first > 0;
        for column in (0..panel.width).step_by(V::LANES) {
            let mut sum = V::zero();
            unrolled!(row < ROWS => sum = factors[row].mul_add(S::load(rows[row].add(column)), sum));
            write(sum, c.cast_mut().add(column), V::LANES, accumulate);
        }
    }
}
