//! The sums of a tile's columns.

use crate::kernels::vector::{Vector, unrolled};

/// Adds the rows of a tile to `sums`.
///
/// # Safety
/// The CPU must have `V`'s instructions, and `rows` rows as long as `sums` must lie `stride` apart from `start`.
pub(super) unsafe fn add_rows<V: Vector>(
    start: *const V::Element,
    stride: usize,
    rows: usize,
    sums: &mut [V::Element],
) {
    // SAFETY: the caller's promise.
    unsafe {
        V::enabled(
            #[inline(always)]
            || {
                for at in (0..sums.len()).step_by(V::LANES) {
                    let (count, mut parts) = (V::LANES.min(sums.len() - at), [V::zero(); 4]);
                    for first in (0..rows).step_by(4) {
                        unrolled!(row < 4 => if first + row < rows {
                            parts[row] = parts[row].add(V::read(start.add((first + row) * stride + at), count));
                        });
                    }
                    let sum = parts[0].add(parts[1]).add(parts[2].add(parts[3]));
                    let to = sums.as_mut_ptr().add(at);
                    sum.add(V::read(to, count)).write(to, count);
                }
            },
        );
    }
}
