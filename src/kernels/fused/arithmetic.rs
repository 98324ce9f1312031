//! Arithmetic on tiles of `f32` that reads broadcast operands as they are, and the sums of a tile's columns.

use crate::kernels::vector::{Vector, unrolled, with_vector};

/// What `RowBuilder::arithmetic` computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Arithmetic {
    Add,
    Sub,
    Mul,
    Div,
}

/// Rows that are `stride` elements apart.
#[derive(Clone, Copy)]
pub(super) struct Operand {
    pub start: *mut f32,
    pub stride: usize,
    /// Whether a row is one value for all columns.
    pub repeats: bool,
}

/// # Safety
/// All three must be valid for `size`, and nothing else may use `out` meanwhile. At most one operand may repeat.
pub(super) unsafe fn compute(op: Arithmetic, [a, b, out]: [Operand; 3], [rows, columns]: [usize; 2]) {
    let is_flat = |x: &Operand| x.stride == if x.repeats { 0 } else { columns };
    let size = if [a, b, out].iter().all(is_flat) { [1, rows * columns] } else { [rows, columns] };
    let commutes = matches!(op, Arithmetic::Add | Arithmetic::Mul);
    let operands = if commutes && a.repeats { [b, a, out] } else { [a, b, out] };
    // SAFETY: the caller's promise, and `with_vector` checks the CPU.
    unsafe {
        with_vector!(f32, V => match op {
            Arithmetic::Add => by_layout::<V>(&operands, size, |a, b| a + b),
            Arithmetic::Sub => by_layout::<V>(&operands, size, |a, b| a - b),
            Arithmetic::Mul => by_layout::<V>(&operands, size, |a, b| a * b),
            Arithmetic::Div => by_layout::<V>(&operands, size, |a, b| a / b),
        });
    }
}

unsafe fn by_layout<V: Vector<Element = f32>>(operands: &[Operand; 3], size: [usize; 2], f: impl Fn(f32, f32) -> f32) {
    // SAFETY: the caller's promise.
    unsafe {
        V::enabled(
            #[inline(always)]
            || match (operands[0].repeats, operands[1].repeats) {
                (true, _) => apply::<V, true, false>(*operands, size, f),
                (_, true) => apply::<V, false, true>(*operands, size, f),
                _ => apply::<V, false, false>(*operands, size, f),
            },
        );
    }
}

#[inline(always)]
unsafe fn apply<V: Vector<Element = f32>, const A_REPEATS: bool, const B_REPEATS: bool>(
    operands: [Operand; 3],
    [rows, columns]: [usize; 2],
    f: impl Fn(f32, f32) -> f32,
) {
    for row in 0..rows {
        // SAFETY: the caller's promise for each row.
        unsafe {
            let [a, b, out] = operands.map(|x| x.start.add(row * x.stride));
            let (first_a, first_b) = (V::splat(*a), V::splat(*b));
            let mut at = 0;
            macro_rules! step {
                ($count:expr) => {{
                    let a = if A_REPEATS { first_a } else { V::read(a.add(at), $count) };
                    let b = if B_REPEATS { first_b } else { V::read(b.add(at), $count) };
                    a.zip(b, &f).write(out.add(at), $count);
                    at += $count;
                }};
            }
            while columns - at >= 4 * V::LANES {
                unrolled!(_vector < 4 => step!(V::LANES));
            }
            while at < columns {
                step!(V::LANES.min(columns - at));
            }
        }
    }
}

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
