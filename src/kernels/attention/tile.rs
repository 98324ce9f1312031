//! A run of queries that go through their keys together, a block at a time.
//!
//! Each query is a *column*: scores are `[keys, queries]`. So keys and values are multiplied where they lie, and
//! softmax never reduces across the lanes of a vector.

use std::ops::Range;

use super::problem::{Matrices, Problem, Score, are_finite};
use super::sight::Span;
use crate::kernels::product::tile::{self, Strided, Written};
use crate::kernels::scratch::Scratch;
use crate::kernels::vector::Vector;
use crate::kernels::{math, parallel};

pub(super) const QUERIES: usize = 64;
/// A block's scores then stay in the first-level cache.
pub(super) const KEYS: usize = 96;

/// One number for each query of a tile.
pub(super) type PerQuery<T> = [T; QUERIES];

pub(super) struct Tile<'a, T> {
    problem: &'a Problem<'a, T>,
    pub entry: usize,
    pub queries: Range<usize>,
    /// Their number, rounded up to whole vectors. The extra columns hold any values.
    pub lanes: usize,
    spans: PerQuery<Span>,
    /// From the first key that any query sees to the last.
    pub keys: Range<usize>,
    /// The keys whose scores the mask leaves alone for every query.
    clear: Range<usize>,
}

impl<'a, T: Score> Problem<'a, T> {
    pub fn tiles_of_an_entry(&self) -> usize {
        self.query_count.div_ceil(QUERIES)
    }

    /// Visits every tile, on any threads.
    pub fn for_each_tile(&self, visit: &(dyn Fn(&Tile<T>) + Sync)) {
        let per_entry = self.tiles_of_an_entry();
        let cost = self.work_of_a_query().saturating_mul(self.query_count.min(QUERIES));
        // Under a causal mask the last tiles are the dearest, and a thread should not be left alone with one of those.
        let numbered = |number: usize| self.tile(number / per_entry, per_entry - 1 - number % per_entry);
        match cost >= parallel::GRAIN {
            true => parallel::for_each(self.entries * per_entry, &|number| visit(&numbered(number))),
            false => parallel::for_each_range(self.entries * per_entry, cost, &|numbers| {
                numbers.for_each(|number| visit(&numbered(number)));
            }),
        }
    }

    pub fn tile(&'a self, entry: usize, index: usize) -> Tile<'a, T> {
        let first = entry * self.query_count + index * QUERIES;
        let queries = first..(first + QUERIES).min((entry + 1) * self.query_count);
        let mut spans = [Span::default(); QUERIES];
        spans.iter_mut().zip(queries.clone()).for_each(|(span, query)| *span = self.sight.span(query));
        let own = &spans[..queries.len()];
        let seeing = own.iter().map(|span| span.keys()).filter(|keys| !keys.is_empty());
        let keys = seeing.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default();
        let clear = own.iter().map(|span| if span.is_clear { span.keys() } else { 0..0 });
        let clear = clear.reduce(|a, b| a.start.max(b.start)..a.end.min(b.end)).unwrap_or_default();
        Tile { problem: self, entry, lanes: T::kernels().padded(queries.len()), queries, spans, keys, clear }
    }
}

/// The blocks of a run of keys.
pub(super) fn blocks(keys: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let size = keys.len().div_ceil(keys.len().div_ceil(KEYS).max(1)).next_multiple_of(8).max(1);
    keys.clone().step_by(size).map(move |start| start..keys.end.min(start + size))
}

/// A matrix with a column for each query.
pub(super) struct Columns<T> {
    pub data: Scratch<T>,
    pub height: usize,
}

impl<T: Score> Columns<T> {
    pub fn new(height: usize) -> Self {
        Self { data: Scratch::new(height * QUERIES), height }
    }

    pub fn zeros(height: usize) -> Self {
        let mut columns = Self::new(height);
        columns.data.fill(T::ZERO);
        columns
    }

    pub fn matrix(&self) -> Strided<T> {
        Strided::by_rows(self.data.as_ptr(), QUERIES)
    }

    /// The address of one row's vector from `lane` on.
    #[inline(always)]
    pub fn at(&mut self) -> impl Fn(usize, usize) -> *mut T + Copy + use<T> {
        let start = self.data.as_mut_ptr();
        #[inline(always)]
        move |row, lane| start.wrapping_add(row * QUERIES + lane)
    }
}

/// A matrix with a row for each query, each padded to whole vectors.
pub(super) struct Rows<T> {
    data: Scratch<T>,
    stride: usize,
    pub width: usize,
}

impl<T: Score> Rows<T> {
    fn new(width: usize) -> Self {
        let stride = T::kernels().padded(width);
        Self { data: Scratch::new(QUERIES * stride), stride, width }
    }

    pub fn of(&self, lane: usize) -> &[T] {
        &self.data[lane * self.stride..][..self.width]
    }

    pub fn matrix(&self) -> Strided<T> {
        Strided::by_rows(self.data.as_ptr(), self.stride)
    }
}

impl<T: Score> Tile<'_, T> {
    /// The `line` of each query, times `factor`. That of a query without one is zero.
    pub fn gather<'l>(&self, width: usize, factor: T, line: impl Fn(usize) -> Option<&'l [T]>) -> Rows<T> {
        let mut rows = Rows::new(width);
        for (query, row) in self.queries.clone().zip(rows.data.chunks_exact_mut(rows.stride.max(1))) {
            let line = line(query).unwrap_or_default();
            row.iter_mut().zip(line).for_each(|(slot, &x)| *slot = x * factor);
            row[line.len()..].fill(T::ZERO);
        }
        rows
    }

    pub fn as_columns(&self, rows: &Rows<T>) -> Columns<T> {
        let mut columns = Columns::new(rows.width);
        let target = Written::replacing(columns.data.as_mut_ptr(), QUERIES);
        // SAFETY: both have room for a whole tile.
        unsafe { tile::transpose([self.queries.len(), rows.width], rows.matrix(), target) };
        columns
    }

    pub fn as_rows(&self, columns: &Columns<T>) -> Rows<T> {
        let mut rows = Rows::new(columns.height);
        let target = Written::replacing(rows.data.as_mut_ptr(), rows.stride);
        // SAFETY: both have room for a whole tile.
        unsafe { tile::transpose([columns.height, self.queries.len()], columns.matrix(), target) };
        rows
    }

    /// For each key of a block, the products of its row of `matrices` with the `columns`.
    pub fn match_up(
        &self,
        matrices: &Matrices<T>,
        keys: &Range<usize>,
        columns: &Columns<T>,
        products: &mut Columns<T>,
        accumulate: bool,
    ) {
        assert!(keys.end <= matrices.height && keys.len() <= products.height && matrices.width == columns.height);
        let target = Written { start: products.data.as_mut_ptr(), row_stride: QUERIES, accumulate };
        let rows = matrices.of(self.entry).below(keys.start);
        // SAFETY: the sizes were just checked.
        unsafe { tile::multiply([keys.len(), matrices.width, self.lanes], rows, columns.matrix(), target) };
    }

    /// Adds to each query's column of `sums` the rows of `matrices` for a block, each times its weight.
    pub fn add_weighted(
        &self,
        matrices: &Matrices<T>,
        keys: &Range<usize>,
        weights: &Columns<T>,
        sums: &mut Columns<T>,
    ) {
        assert!(keys.end <= matrices.height && keys.len() <= weights.height && matrices.width == sums.height);
        let target = Written::adding(sums.data.as_mut_ptr(), QUERIES);
        let columns = matrices.of(self.entry).below(keys.start).transposed();
        // SAFETY: the sizes were just checked.
        unsafe { tile::multiply([matrices.width, keys.len(), self.lanes], columns, weights.matrix(), target) };
    }

    /// The terms of `add_weighted` that `made_finite` took out, but for those whose weight is zero.
    pub fn add_not_finite(
        &self,
        matrices: &Matrices<T>,
        keys: &Range<usize>,
        weights: &Columns<T>,
        sums: &mut Columns<T>,
    ) {
        assert!(keys.end <= matrices.height && matrices.width == sums.height);
        for (key, weights) in keys.clone().zip(weights.data.chunks_exact(QUERIES)) {
            let row = matrices.of(self.entry).below(key);
            for (column, sums) in sums.data.chunks_exact_mut(QUERIES).enumerate() {
                // SAFETY: the sizes were just checked.
                let x = unsafe { *row.start.add(column * row.column_stride) };
                if !are_finite(&[x]) {
                    sums.iter_mut()
                        .zip(&weights[..self.lanes])
                        .for_each(|(sum, &weight)| *sum = *sum + weighted(weight, x));
                }
            }
        }
    }

    /// The masked scores of a block, for `queries` that have been scaled.
    pub fn score(&self, queries: &Columns<T>, keys: &Range<usize>, scores: &mut Columns<T>) {
        self.match_up(&self.problem.keys, keys, queries, scores, false);
        if keys.start < self.clear.start || keys.end > self.clear.end {
            for (lane, &span) in self.spans[..self.queries.len()].iter().enumerate() {
                self.problem.sight.apply(span, keys, &mut scores.data[lane..], QUERIES);
            }
        }
    }
}

/// A tile's statistics, from which its scores become weights again.
pub(super) struct Statistics<T> {
    peaks: PerQuery<T>,
    greatest_weights: PerQuery<T>,
}

impl<T: Score> Statistics<T> {
    pub fn of(tile: &Tile<T>, all: &[T]) -> Self {
        let part = |which: usize| {
            std::array::from_fn(|lane| all[2 * (tile.queries.start + lane).min(tile.queries.end - 1) + which])
        };
        Self { peaks: part(0), greatest_weights: part(1) }
    }

    /// Whether the query in this lane has a part in any derivative.
    pub fn takes_part(&self, lane: usize) -> bool {
        self.greatest_weights[lane] != T::ZERO
    }

    /// For the vector of scores from `lane` on.
    ///
    /// # Safety
    /// The CPU must have `V`'s instructions.
    #[inline(always)]
    pub unsafe fn weights<V: Vector<Element = T>>(&self, scores: V, lane: usize) -> V {
        // SAFETY: the caller's promise, and a tile is a whole number of vectors.
        unsafe {
            // Scores of positive infinity share all the weight, and those of negative infinity have none.
            let relative = scores.zip(
                V::load(self.peaks.as_ptr().add(lane)),
                #[inline(always)]
                |score, peak| math::weight(T::select(peak.up_to(score), T::ZERO, score - peak)),
            );
            let greatest = V::load(self.greatest_weights.as_ptr().add(lane));
            relative
                .zip(greatest, T::times)
                .zip(scores, |weight, score| T::select(score.equals(T::LOWEST), T::ZERO, weight))
        }
    }
}

/// `weight * x`, but zero for a weight of zero, so that nothing comes of a hidden key.
#[inline(always)]
pub(super) fn weighted<T: Score>(weight: T, x: T) -> T {
    T::select(weight.equals(T::ZERO), T::ZERO, weight * x)
}
