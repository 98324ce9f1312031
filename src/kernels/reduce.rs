//! Reductions over any axes.

use smallvec::SmallVec;

use super::elementwise::{in_f32, widened};
use super::fold::{Fold, Reduction, with_fold};
use super::lanes::{self, RUN};
use super::movement::{contiguous, copy};
use super::number::{Number, with_number};
use super::parallel::{self, Disjoint, GRAIN};
use super::scratch::{Scratch, temporary};
use super::simd;
use crate::base::{Array, Dims, Output, shape};

/// The most columns that one task totals, so that the totals stay in the first-level cache.
const COLUMNS: usize = 1024;

/// Rows of up to half this many columns are laid side by side, to fill the vectors.
const SIDE_BY_SIDE: usize = 128;

/// Combines `x` along `axes`. `out` holds the other axes.
pub(crate) fn reduce(kind: Reduction, x: &Array, axes: &[usize], out: &mut Output) {
    if x.len() == 0 {
        return copy(&Array::scalar(kind.identity(x.dtype()), x.dtype()).broadcast(out.shape(), &[]), out);
    }
    in_f32(out, |out| {
        let x = widened(x);
        if x.is_contiguous() { reduce_dense(kind, &x, axes, out) } else { reduce_strided(kind, &x, axes, out) }
    });
}

/// A transposed array is reduced in the order of its memory, and only the result is transposed.
fn reduce_strided(kind: Reduction, x: &Array, axes: &[usize], out: &mut Output) {
    let order = x.memory_order();
    let dense = x.permute(&order);
    if !dense.is_contiguous() {
        return reduce_dense(kind, &contiguous(x), axes, out);
    }
    let moved_to = shape::invert(&order);
    let axes_moved = shape::pick(&moved_to, axes);
    let kept = shape::others(x.rank(), &axes_moved);
    let result = temporary(x.dtype(), &shape::pick(dense.shape(), &kept), |out| {
        reduce_dense(kind, &dense, &axes_moved, out);
    });
    let position = |&axis: &usize| kept.partition_point(|&other| other < moved_to[axis]);
    copy(&result.permute(&shape::others(x.rank(), axes).iter().map(position).collect::<Dims>()), out);
}

/// Neighbouring axes that are all reduced, or all kept.
#[derive(Clone, Copy)]
struct Span {
    size: usize,
    reduced: bool,
}

fn reduce_dense(kind: Reduction, x: &Array, axes: &[usize], out: &mut Output) {
    let mut spans = SmallVec::<[Span; 4]>::new();
    for (axis, &size) in x.shape().iter().enumerate().filter(|&(_, &size)| size != 1) {
        let reduced = axes.contains(&axis);
        match spans.last_mut() {
            Some(last) if last.reduced == reduced => last.size *= size,
            _ => spans.push(Span { size, reduced }),
        }
    }
    with_number!(x.dtype(), T => {
        let loops = with_fold!(kind, x.dtype(), F => Loops { rows: fold_rows::<F, T>, columns: fold_columns::<F, T> });
        loops.reduce_spans(x.data(), &mut spans, out.data_mut());
    });
}

/// The inner loops of one reduction on one type.
struct Loops<T> {
    rows: fn(&[T], usize, &mut [T]),
    columns: fn(&[T], usize, &mut [T]),
}

impl<T: Number> Loops<T> {
    /// Takes the largest span first, which leaves the least for the others.
    fn reduce_spans(&self, x: &[T], spans: &mut [Span], out: &mut [T]) {
        let largest = (0..spans.len()).filter(|&at| spans[at].reduced).max_by_key(|&at| spans[at].size);
        let Some(at) = largest else { return out.copy_from_slice(x) };
        let (len, inner) = (spans[at].size, spans[at + 1..].iter().map(|span| span.size).product());
        if out.len() * len == x.len() {
            return self.reduce_axis(x, len, inner, out);
        }
        let mut partial = Scratch::new(x.len() / len);
        self.reduce_axis(x, len, inner, &mut partial);
        spans[at] = Span { size: 1, reduced: false };
        self.reduce_spans(&partial, spans, out);
    }

    /// Reduces `[outer, len, inner]` to `[outer, inner]`. A long axis goes in pieces of a fixed length and then over
    /// their totals, which keeps sums accurate and gives threads something to share.
    fn reduce_axis(&self, x: &[T], len: usize, inner: usize, out: &mut [T]) {
        if x.len() <= GRAIN && (inner == 1 || len <= RUN) && out.len() == inner {
            return if inner == 1 { (self.rows)(x, len, out) } else { (self.columns)(x, inner, out) };
        }
        let piece = RUN.max(GRAIN / inner);
        if len > piece {
            let pieces = len.div_ceil(piece);
            let mut totals = Scratch::new(out.len() * pieces);
            self.reduce_pieces(x, len, piece, inner, &mut totals);
            self.reduce_axis(&totals, pieces, inner, out);
        } else if inner == 1 {
            parallel::for_each_rows(out, 1, len, |first, out| (self.rows)(&x[first * len..], len, out));
        } else {
            self.reduce_pieces(x, len, len, inner, out);
        }
    }

    fn reduce_pieces(&self, x: &[T], len: usize, piece: usize, inner: usize, out: &mut [T]) {
        let (pieces, strips) = (len.div_ceil(piece), inner.div_ceil(COLUMNS));
        let tasks = out.len() / inner * strips;
        let out = Disjoint::new(out);
        parallel::for_each_range(tasks, piece * inner.min(COLUMNS), &|tasks| {
            for task in tasks {
                let (line, column) = (task / strips, task % strips * COLUMNS);
                let (outer, start) = (line / pieces, line % pieces * piece);
                let rows = &x[(outer * len + start) * inner..][..piece.min(len - start) * inner];
                // SAFETY: each task has its own strip of one line.
                let totals = unsafe { out.slice(line * inner + column, COLUMNS.min(inner - column)) };
                if inner == 1 {
                    (self.rows)(rows, rows.len(), totals)
                } else {
                    (self.columns)(&rows[column..], inner, totals)
                }
            }
        });
    }
}

/// Gives each element of `out` the total of the next `len` values.
fn fold_rows<F: Fold, T: Number>(x: &[T], len: usize, out: &mut [T]) {
    simd::wide_for::<T, _>(
        #[inline(always)]
        || {
            for (total, row) in out.iter_mut().zip(x.chunks(len)) {
                *total = lanes::fold::<F, T>(row);
            }
        },
    );
}

/// Totals the leading columns of rows that start `stride` apart.
fn fold_columns<F: Fold, T: Number>(x: &[T], stride: usize, out: &mut [T]) {
    if stride <= SIDE_BY_SIDE / 2 && x.len() >= 4 * SIDE_BY_SIDE {
        let totals = &mut [T::ZERO; SIDE_BY_SIDE][..SIDE_BY_SIDE / stride * stride];
        fold_columns::<F, T>(x, totals.len(), totals);
        return fold_columns::<F, T>(totals, stride, out);
    }
    out.fill(F::identity());
    simd::wide_for::<T, _>(
        #[inline(always)]
        || {
            for row in x.chunks(stride) {
                let width = out.len().min(row.len());
                lanes::accumulate::<F, T>(&mut out[..width], row);
            }
        },
    );
}
