//! Loops along one row, in fixed groups of lanes. They cost little on short rows, where a loop that the compiler
//! vectorised would spend its time in the prologue and the remainder, and they add in the same order on every CPU.

use std::hint::black_box;

use super::fold::Fold;
use super::number::Number;

pub(super) const LANES: usize = 8;

/// Enough independent totals to hide the latency of an addition.
const WIDE: usize = 4 * LANES;

/// How many values a lane adds up before it starts a new subtotal, which bounds the rounding error.
pub(super) const RUN: usize = 128;

/// Combines the values of a row.
#[inline(always)]
pub(super) fn fold<F: Fold, T: Number>(row: &[T]) -> T {
    fold_pairs::<F, T>(
        row,
        row,
        #[inline(always)]
        |value, _| value,
    )
}

/// Combines `term` of each pair from two rows of one length.
#[inline(always)]
pub(super) fn fold_pairs<F: Fold, T: Number>(a: &[T], b: &[T], term: impl Fn(T, T) -> T + Copy) -> T {
    let ((a_wide, a), (b_wide, b)) = (a.as_chunks::<WIDE>(), b[..a.len()].as_chunks::<WIDE>());
    let ((a_groups, a), (b_groups, b)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut total = F::identity();
    if !(a_wide.is_empty() && a_groups.is_empty()) {
        let mut lanes = fold_groups::<F, T, LANES>(a_groups, b_groups, term);
        let mut start = 0;
        while start < a_wide.len() {
            let end = a_wide.len().min(start + RUN);
            let wide = fold_groups::<F, T, WIDE>(&a_wide[start..end], &b_wide[start..end], term);
            let mut lane = 0;
            while lane < LANES {
                let even = F::combine(wide[lane], wide[lane + 2 * LANES]);
                let odd = F::combine(wide[lane + LANES], wide[lane + 3 * LANES]);
                lanes[lane] = F::combine(lanes[lane], F::combine(even, odd));
                lane += 1;
            }
            start = end;
        }
        // Seeing the steps below, the compiler would make the loops above two lanes wide to suit them.
        let lanes = black_box(lanes);
        total = F::combine(
            F::combine(F::combine(lanes[0], lanes[4]), F::combine(lanes[2], lanes[6])),
            F::combine(F::combine(lanes[1], lanes[5]), F::combine(lanes[3], lanes[7])),
        );
    }
    for (&a, &b) in a.iter().zip(b) {
        total = F::combine(total, term(a, b));
    }
    total
}

#[inline(always)]
fn fold_groups<F: Fold, T: Number, const N: usize>(a: &[[T; N]], b: &[[T; N]], term: impl Fn(T, T) -> T) -> [T; N] {
    let mut lanes = [F::identity(); N];
    for (a, b) in a.iter().zip(b) {
        let mut lane = 0;
        while lane < N {
            lanes[lane] = F::combine(lanes[lane], term(a[lane], b[lane]));
            lane += 1;
        }
        keep_loop_as_written();
    }
    lanes
}

/// Replaces each element of `target` with `f` of it and of the elements of `a` and `b` in the same place.
#[inline(always)]
pub(super) fn update<T: Copy, A: Copy, B: Copy>(target: &mut [T], a: &[A], b: &[B], f: impl Fn(T, A, B) -> T) {
    let ((a_groups, a), (b_groups, b)) = (a[..target.len()].as_chunks(), b[..target.len()].as_chunks());
    let (groups, rest) = target.as_chunks_mut::<LANES>();
    for ((group, a), b) in groups.iter_mut().zip(a_groups).zip(b_groups) {
        // Copies, so that the compiler need not prove that the rows are apart.
        let (mut values, a, b): (_, [A; LANES], [B; LANES]) = (*group, *a, *b);
        let mut lane = 0;
        while lane < LANES {
            values[lane] = f(values[lane], a[lane], b[lane]);
            lane += 1;
        }
        *group = values;
        keep_loop_as_written();
    }
    for ((value, &a), &b) in rest.iter_mut().zip(a).zip(b) {
        *value = f(*value, a, b);
    }
}

/// Combines `row` into `totals`, place by place.
#[inline(always)]
pub(super) fn accumulate<F: Fold, T: Number>(totals: &mut [T], row: &[T]) {
    update(
        totals,
        row,
        row,
        #[inline(always)]
        |total, value, _| F::combine(total, value),
    );
}

/// Stops the compiler from vectorising across groups, which takes shuffles, instead of within them.
#[inline(always)]
pub(super) fn keep_loop_as_written() {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    // SAFETY: there is no instruction.
    unsafe {
        std::arch::asm!("", options(nomem, nostack, preserves_flags));
    }
}
