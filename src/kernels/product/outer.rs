//! The main innermost loop: a tile of the result stays in registers and gathers outer products.

use super::micro::{Panel, write};
use super::offsets::Offsets;
use crate::kernels::prefetch::{Requests, Upcoming};
use crate::kernels::vector::{Vector, unrolled};

/// Covers a panel with tiles of `ROWS` rows, and what is left with smaller ones.
pub(super) unsafe fn outer<V: Vector, const ROWS: usize, const VECTORS: usize>(panel: &Panel<V::Element>) {
    // SAFETY: the tiles lie inside the panel, and the table that holds this kernel was chosen for the CPU.
    unsafe {
        V::enabled(
            #[inline(always)]
            || {
                let mut row = 0;
                // Two tiles of four rows are faster than one of six and one of two.
                while panel.rows - row >= ROWS && (ROWS == 8 || panel.rows - row != 8) {
                    row = outer_tile::<V, ROWS, VECTORS>(panel, row);
                }
                while panel.rows - row >= 4 {
                    row = outer_tile::<V, 4, VECTORS>(panel, row);
                }
                if panel.rows - row >= 2 {
                    row = outer_tile::<V, 2, VECTORS>(panel, row);
                }
                if panel.rows > row {
                    outer_tile::<V, 1, VECTORS>(panel, row);
                }
            },
        );
    }
}

/// Sums outer products of a column of `a` and a row of `b`. Returns the row after the tile.
#[inline(always)]
unsafe fn outer_tile<V: Vector, const ROWS: usize, const VECTORS: usize>(
    panel: &Panel<V::Element>,
    first: usize,
) -> usize {
    // SAFETY: the caller's promise that these rows are in the panel.
    unsafe {
        let a = panel.a_rows.addresses::<_, ROWS>(panel.a, first);
        let mut sums = [[V::zero(); VECTORS]; ROWS];
        let (depth, b, b_stride) = (panel.depth, panel.b, panel.b_stride);

        match panel.a_depth {
            // With constant strides, several steps share one update of the addresses.
            Offsets::Even(1) if const { ROWS >= 6 } && b_stride == VECTORS * V::LANES => {
                add_outer_products::<V, ROWS, VECTORS, 4>(
                    &mut sums,
                    &a,
                    |step| step,
                    b,
                    VECTORS * V::LANES,
                    depth,
                    panel.upcoming,
                );
            }
            // The rows of a transposed `a` share one address.
            Offsets::Even(stride) if const { ROWS >= 6 } && panel.a_rows.stride() == Some(1) => {
                let a = Offsets::Even(1).addresses::<_, ROWS>(panel.a, first);
                add_outer_products::<V, ROWS, VECTORS, 4>(
                    &mut sums,
                    &a,
                    |step| step.wrapping_mul(stride),
                    b,
                    b_stride,
                    depth,
                    panel.upcoming,
                );
            }
            Offsets::Even(stride) => {
                add_outer_products::<V, ROWS, VECTORS, 1>(
                    &mut sums,
                    &a,
                    |step| step.wrapping_mul(stride),
                    b,
                    b_stride,
                    depth,
                    None,
                );
            }
            Offsets::Listed(list) => {
                let list = &list[..depth];
                add_outer_products::<V, ROWS, VECTORS, 1>(
                    &mut sums,
                    &a,
                    |step| *list.get_unchecked(step),
                    b,
                    b_stride,
                    depth,
                    None,
                );
            }
        }
        let c = panel.c_rows.addresses::<_, ROWS>(panel.c, first);
        if panel.width == VECTORS * V::LANES && !panel.accumulate {
            unrolled!(row < ROWS => unrolled!(at < VECTORS => sums[row][at].store(c[row].cast_mut().add(at * V::LANES))));
        } else {
            let (last, accumulate) = (panel.width - (VECTORS - 1) * V::LANES, panel.accumulate);
            unrolled!(row < ROWS => unrolled!(at < VECTORS => {
                let count = if at + 1 < VECTORS { V::LANES } else { last };
                write(sums[row][at], c[row].cast_mut().add(at * V::LANES), count, accumulate);
            }));
        }
    }
    first + ROWS
}

#[inline(always)]
unsafe fn add_outer_products<V: Vector, const ROWS: usize, const VECTORS: usize, const UNROLL: usize>(
    sums: &mut [[V; VECTORS]; ROWS],
    a: &[*const V::Element; ROWS],
    offset: impl Fn(usize) -> usize,
    mut b: *const V::Element,
    b_stride: usize,
    depth: usize,
    upcoming: Option<&Upcoming>,
) {
    let mut step = 0;
    macro_rules! step {
        () => {{
            add_outer_product(sums, a, offset(step), b);
            (step, b) = (step + 1, b.wrapping_add(b_stride));
        }};
    }
    // SAFETY: the caller passes `depth` columns of `a` and rows of `b`.
    unsafe {
        if const { UNROLL > 1 } {
            let mut requests = match upcoming {
                Some(upcoming) => upcoming.resume(),
                None => Requests::idle(b),
            };
            while depth - step >= UNROLL {
                requests.issue();
                unrolled!(_step < UNROLL => step!());
            }
            if let Some(upcoming) = upcoming {
                upcoming.pause(requests);
            }
        }
        while step < depth {
            step!();
        }
    }
}

#[inline(always)]
unsafe fn add_outer_product<V: Vector, const ROWS: usize, const VECTORS: usize>(
    sums: &mut [[V; VECTORS]; ROWS],
    a: &[*const V::Element; ROWS],
    offset: usize,
    b: *const V::Element,
) {
    // SAFETY: the caller passes a column of `a` and a row of `b`.
    unsafe {
        let mut right = [V::zero(); VECTORS];
        unrolled!(vector < VECTORS => right[vector] = V::load(b.add(vector * V::LANES)));
        unrolled!(row < ROWS => {
            let left = V::splat(*a[row].offset(offset.cast_signed()));
            unrolled!(vector < VECTORS => sums[row][vector] = left.mul_add(right[vector], sums[row][vector]));
        });
    }
}
