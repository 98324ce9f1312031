//! The innermost loop of products with very few rows or columns: dot products, with vectors along the depth.

use super::micro::Panel;
use super::offsets::Offsets;
use crate::kernels::number::Number;
use crate::kernels::vector::{Vector, unrolled};

/// Evenly spaced runs of a panel's depth, and the stride of their results.
struct Lines<T> {
    start: *const T,
    count: usize,
    stride: usize,
    result_stride: usize,
}

pub(super) unsafe fn dots<V: Vector>(panel: &Panel<V::Element>) {
    let (Offsets::Even(a_stride), Offsets::Even(c_stride)) = (panel.a_rows, panel.c_rows) else {
        unreachable!("dot products take evenly spaced rows");
    };
    let a = Lines { start: panel.a, count: panel.rows, stride: a_stride, result_stride: c_stride };
    let b = Lines { start: panel.b, count: panel.width, stride: panel.b_stride, result_stride: 1 };
    let (many, few) = if a.count >= b.count { (a, b) } else { (b, a) };
    // SAFETY: the tiles lie inside the panel, and the table that holds this kernel was chosen for the CPU.
    unsafe {
        V::enabled(
            #[inline(always)]
            || {
                if few.count == 1 && many.count >= 8 {
                    for first in 0..many.count.div_ceil(8) {
                        dots_tile::<V, 8, 1>(panel, &many, first, &few, 0);
                    }
                    return;
                }
                for first in 0..many.count.div_ceil(4) {
                    for pair in 0..few.count / 2 {
                        dots_tile::<V, 4, 2>(panel, &many, first, &few, 2 * pair);
                    }
                    if few.count % 2 == 1 {
                        dots_tile::<V, 4, 1>(panel, &many, first, &few, few.count - 1);
                    }
                }
            },
        );
    }
}

/// The dot products of `MANY` lines of `many`, far apart so that each is part of a long stream, with `FEW` lines of `few`.
#[inline(always)]
unsafe fn dots_tile<V: Vector, const MANY: usize, const FEW: usize>(
    panel: &Panel<V::Element>,
    many: &Lines<V::Element>,
    first: usize,
    few: &Lines<V::Element>,
    second: usize,
) {
    // SAFETY: the caller's promise that the lines are in the panel. Past the last one, it is read again.
    unsafe {
        let (mut lines, apart) = ([many.start; MANY], many.count.div_ceil(MANY));
        unrolled!(i < MANY => lines[i] = many.start.add((first + i * apart).min(many.count - 1) * many.stride));
        let mut sums = [[V::zero(); FEW]; MANY];
        let mut at = 0;
        macro_rules! step {
            ($count:expr) => {{
                let mut others = [V::zero(); FEW];
                unrolled!(j < FEW => others[j] = V::read(few.start.add((second + j) * few.stride + at), $count));
                unrolled!(i < MANY => {
                    let line: V = V::read(lines[i].add(at), $count);
                    unrolled!(j < FEW => sums[i][j] = line.mul_add(others[j], sums[i][j]));
                });
            }};
        }
        while at + V::LANES <= panel.depth {
            step!(V::LANES);
            at += V::LANES;
        }
        if at < panel.depth {
            step!(panel.depth - at);
        }
        unrolled!(i < MANY => unrolled!(j < FEW => if first + i * apart < many.count {
            let c = panel.c.add((first + i * apart) * many.result_stride + (second + j) * few.result_stride);
            *c = if panel.accumulate { (*c).plus(sums[i][j].sum()) } else { sums[i][j].sum() };
        }));
    }
}
