//! Loops along one row, a vector at a time, whose last vector may be partly filled.
//!
//! # Safety
//! All need a CPU with `V`'s instructions, and rows at least as long as the first operand.

use crate::kernels::lanes::RUN;
use crate::kernels::number::Number;
use crate::kernels::vector::{Vector, unrolled};

/// Combines what `term` gives for each vector's position and number of lanes.
#[inline(always)]
unsafe fn fold<V: Vector>(
    len: usize,
    identity: V::Element,
    mut term: impl FnMut(usize, usize) -> V,
    combine: impl Fn(V, V) -> V,
) -> V {
    // SAFETY: the caller has checked the CPU.
    unsafe {
        let (mut total, mut at) = (V::splat(identity), 0);
        while len - at >= 4 * V::LANES {
            let (mut totals, end) = ([V::splat(identity); 4], len.min(at + 4 * RUN * V::LANES));
            while end - at >= 4 * V::LANES {
                unrolled!(i < 4 => totals[i] = combine(totals[i], term(at + i * V::LANES, V::LANES)));
                at += 4 * V::LANES;
            }
            total = combine(total, combine(combine(totals[0], totals[1]), combine(totals[2], totals[3])));
        }
        while len - at >= V::LANES {
            total = combine(total, term(at, V::LANES));
            at += V::LANES;
        }
        if at < len { combine(total, term(at, len - at).padded(len - at, identity)) } else { total }
    }
}

/// The greatest value, where a NaN may or may not count.
#[inline(always)]
pub(in crate::kernels) unsafe fn peak<V: Vector>(x: &[V::Element]) -> V::Element {
    // SAFETY: see the module.
    unsafe {
        let greater = |a, b| if a > b { a } else { b };
        fold::<V>(
            x.len(),
            V::Element::LOWEST,
            #[inline(always)]
            |at, count| V::read(x.as_ptr().add(at), count),
            #[inline(always)]
            |a, b| a.zip(b, greater),
        )
        .greatest()
    }
}

/// The sum of `term` of each pair.
#[inline(always)]
pub(super) unsafe fn sum<V: Vector<Element = T>, T: Number>(a: &[T], b: &[T], term: impl Fn(T, T) -> T) -> T {
    // SAFETY: see the module.
    unsafe {
        sum_of::<V>(
            a.len(),
            #[inline(always)]
            |at, count| zip_at(a, b, at, count, &term),
        )
    }
}

/// Fills `out` with `term` of each element, and returns the sum of those.
#[inline(always)]
pub(super) unsafe fn map_and_sum<V: Vector<Element = T>, T: Number>(
    x: &[T],
    out: &mut [T],
    term: impl Fn(T) -> T,
) -> T {
    // SAFETY: see the module.
    unsafe {
        sum_of::<V>(
            x.len(),
            #[inline(always)]
            |at, count| {
                let terms: V = zip_at(
                    x,
                    x,
                    at,
                    count,
                    #[inline(always)]
                    |x, _| term(x),
                );
                terms.write(out.as_mut_ptr().add(at), count);
                terms
            },
        )
    }
}

/// Fills `out` with `f` of each pair.
#[inline(always)]
pub(super) unsafe fn map<V: Vector<Element = T>, T: Number>(a: &[T], b: &[T], out: &mut [T], f: impl Fn(T, T) -> T) {
    // SAFETY: see the module.
    for_each_vector::<V>(
        a.len(),
        #[inline(always)]
        |at, count| unsafe {
            zip_at::<V, T>(a, b, at, count, &f).write(out.as_mut_ptr().add(at), count);
        },
    );
}

#[inline(always)]
pub(super) unsafe fn scale<V: Vector<Element = T>, T: Number>(row: &mut [T], factor: T) {
    // SAFETY: see the module.
    for_each_vector::<V>(
        row.len(),
        #[inline(always)]
        |at, count| unsafe {
            zip_at::<V, T>(row, row, at, count, |x, _| x.times(factor)).write(row.as_mut_ptr().add(at), count);
        },
    );
}

#[inline(always)]
fn for_each_vector<V: Vector>(len: usize, mut visit: impl FnMut(usize, usize)) {
    let mut at = 0;
    while len - at >= V::LANES {
        visit(at, V::LANES);
        at += V::LANES;
    }
    if at < len {
        visit(at, len - at);
    }
}

#[inline(always)]
unsafe fn sum_of<V: Vector>(len: usize, term: impl FnMut(usize, usize) -> V) -> V::Element {
    // SAFETY: see the module.
    unsafe {
        fold(
            len,
            V::Element::ZERO,
            term,
            #[inline(always)]
            |a, b| a.add(b),
        )
        .sum()
    }
}

#[inline(always)]
unsafe fn zip_at<V: Vector<Element = T>, T: Number>(
    a: &[T],
    b: &[T],
    at: usize,
    count: usize,
    f: impl Fn(T, T) -> T,
) -> V {
    // SAFETY: the caller's promise of `count` elements from `at`.
    unsafe { V::read(a.as_ptr().add(at), count).zip(V::read(b.as_ptr().add(at), count), f) }
}
