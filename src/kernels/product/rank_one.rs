//! Products of depth one, which are all stores: each row of the result is a multiple of the one row of `b`.

use super::micro::{Factor, Panel};
use super::offsets::Offsets;
use super::sizes;
use crate::base::Array;
use crate::kernels::layout::Layout;
use crate::kernels::parallel;
use crate::kernels::vector::Vector;

/// Fills a row-major `c`. The columns of `b` must be side by side.
pub(super) fn multiply<T: Factor>(a: &Array, b: &Array, c: &mut [T]) {
    let ((_, [m, _, width]), row_axis) = (sizes(a, b), a.rank() - 2);
    let batches = Layout::new(&a.shape()[..row_axis], [a.strides(), b.strides()]);
    let (a_rows, c_rows) = (Offsets::Even(a.strides()[row_axis]), Offsets::Even(width));
    let (a, b, kernel) = (a.data::<T>(), b.data::<T>(), T::kernels().rank_one);
    parallel::for_each_rows(c, width, width.div_ceil(2), |first, c| {
        let (mut row, mut left, mut c) = (first % m, c.len() / width, c.as_mut_ptr());
        for [in_a, in_b] in batches.walk(first / m).take((row + left).div_ceil(m)) {
            let (a, b, rows) = (a[in_a + a_rows.at(row)..].as_ptr(), b[in_b..].as_ptr(), left.min(m - row));
            let (a_depth, accumulate) = (a_rows, false);
            // SAFETY: these are some rows of one product, and the next of this task's rows of `c`.
            unsafe {
                kernel(&Panel {
                    rows,
                    depth: 1,
                    width,
                    a,
                    a_rows,
                    a_depth,
                    b,
                    b_stride: 0,
                    c,
                    c_rows,
                    accumulate,
                    upcoming: None,
                })
            };
            (row, left, c) = (0, left - rows, c.wrapping_add(rows * width));
        }
    });
}

pub(super) unsafe fn rank_one<V: Vector>(panel: &Panel<V::Element>) {
    let Panel { rows, width, a, a_rows, b, c, c_rows, .. } = *panel;
    let whole = width - width % V::LANES;
    // SAFETY: the rows lie inside the panel, and the table that holds this kernel was chosen for the CPU.
    unsafe {
        V::enabled(
            #[inline(always)]
            || {
                let last = V::load_first(b.add(whole), width - whole);
                for row in 0..rows {
                    let (left, c) = (V::splat(*a.add(a_rows.at(row))), c.add(c_rows.at(row)));
                    for at in (0..whole).step_by(V::LANES) {
                        left.mul_add(V::load(b.add(at)), V::zero()).store(c.add(at));
                    }
                    if whole < width {
                        left.mul_add(last, V::zero()).store_first(c.add(whole), width - whole);
                    }
                }
            },
        );
    }
}
