//! Reading the picked slices.

use super::picks::Picks;
use crate::base::{Array, Output, Plain};
use crate::kernels::layout::Layout;
use crate::kernels::number::with_bits;
use crate::kernels::transfer::copy_run;
use crate::kernels::vector::{CACHE_LINE, unrolled};
use crate::kernels::{parallel, prefetch, simd};

/// How many picks ahead a row is asked for, since the CPU cannot guess it.
const AHEAD: usize = 8;

/// How much of a row is asked for. The CPU follows it from there.
const LEADING_BYTES: usize = 8 * CACHE_LINE;

/// Writes the picked slices of `x` as `[batch.., picks.., slice..]`.
pub(crate) fn gather(x: &Array, indices: &Array, batch: usize, out: &mut Output) {
    let picks = Picks::new(x.shape(), x.strides(), indices, batch);
    let slice = Layout::new(&x.shape()[picks.slice_axis..], [&x.strides()[picks.slice_axis..]]);
    with_bits!(x.dtype(), T => gather_slices::<T>(x.data(), &picks, &slice, out.data_mut()));
}

fn gather_slices<T: Plain>(x: &[T], picks: &Picks, slice: &Layout<1>, out: &mut [T]) {
    let width = picks.width;
    let is_dense = slice.axes.iter().all(|axis| axis.strides == [1]) && slice.axes.len() <= 1;
    parallel::for_each_rows(out, width, width + 2, |first, out| {
        picks.for_each_block(first..first + out.len() / width, 0, &mut |pick, offsets| {
            let out = &mut out[(pick - first) * width..][..offsets.len() * width];
            if width == 1 {
                read_elements(x, offsets, out);
            } else if is_dense {
                read_rows(x, offsets, width, out);
            } else {
                for (row, start) in out.chunks_mut(width).zip(offsets) {
                    row.iter_mut().zip(slice.walk(0)).for_each(|(slot, [at])| *slot = x[start + at]);
                }
            }
        });
    });
}

fn read_elements<T: Plain>(x: &[T], offsets: &[usize], out: &mut [T]) {
    let (groups, rest) = out.as_chunks_mut::<8>();
    let (group_offsets, rest_offsets) = offsets.as_chunks::<8>();
    for (group, offsets) in groups.iter_mut().zip(group_offsets) {
        unrolled!(i < 8 => group[i] = x[offsets[i]]);
    }
    rest.iter_mut().zip(rest_offsets).for_each(|(slot, &at)| *slot = x[at]);
}

fn read_rows<T: Plain>(x: &[T], offsets: &[usize], width: usize, out: &mut [T]) {
    let leading = LEADING_BYTES.min(width * size_of::<T>());
    simd::wide(
        #[inline(always)]
        || {
            for (pick, (row, &at)) in out.chunks_exact_mut(width).zip(offsets).enumerate() {
                if let Some(&later) = offsets.get(pick + AHEAD) {
                    prefetch::request(x.as_ptr().wrapping_add(later), leading);
                }
                copy_run(&x[at..], row);
            }
        },
    );
}
