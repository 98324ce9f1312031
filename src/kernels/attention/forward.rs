//! Attention itself. A tile keeps its sums relative to the greatest score so far, and rescales them when that rises.
//!
//! # Safety
//! The unsafe functions need a CPU with `V`'s instructions.

use super::problem::{Problem, Score, are_finite};
use super::row;
use super::tile::{Columns, KEYS, PerQuery, QUERIES, Tile, blocks};
use crate::kernels::math;
use crate::kernels::parallel::{self, Disjoint};
use crate::kernels::vector::Vector;

/// A score this far below the greatest has a weight of exactly zero, in `f64` too.
const NEGLIGIBLE: f64 = 750.0;

pub(super) unsafe fn run<V: Vector<Element = T>, T: Score>(
    problem: &Problem<T>,
    result: &mut [T],
    statistics: &mut [T],
) {
    let width = problem.values.width;
    let sight = &problem.sight;
    // Where hidden keys count, a value that is not finite reaches the queries that a tile would skip it for.
    let by_rows = problem.query_count <= V::LANES / 4 || !(sight.ignores_hidden || problem.values.is_finite());
    if by_rows {
        // Each key and value is read for one query, most often from memory.
        let cost = problem.keys.height * (problem.keys.width + width);
        return parallel::for_each_row_pair((result, width), (statistics, 2), cost, |first, results, statistics| {
            for ((query, result), statistics) in (first..).zip(results.chunks_mut(width)).zip(statistics.chunks_mut(2))
            {
                // SAFETY: see the module.
                unsafe { row::attend::<V, T>(problem, query, result, statistics) };
            }
        });
    }
    let result = Disjoint::new(result);
    let statistics = Disjoint::new(statistics);
    problem.for_each_tile(&|tile| {
        // SAFETY: see the module.
        let sums = unsafe { Sums::of::<V>(problem, tile) };
        let rows = tile.as_rows(&sums.values);
        for (lane, query) in tile.queries.clone().enumerate() {
            // SAFETY: each query is in one tile.
            let (result, statistics) = unsafe { (result.slice(query * width, width), statistics.slice(2 * query, 2)) };
            let peak = sums.peaks[lane];
            let greatest_weight = T::ONE / sums.totals[lane];
            result.iter_mut().zip(rows.of(lane)).for_each(|(slot, &sum)| *slot = sum * greatest_weight);
            statistics.copy_from_slice(&[peak, greatest_weight]);
            if !(are_finite(result) && peak - sight.fill > T::of(NEGLIGIBLE)) {
                // SAFETY: see the module.
                unsafe { row::attend::<V, T>(problem, query, result, statistics) };
            }
        }
    });
}

/// For each query, its greatest score, and the sums of its weights and its weighted values if that score weighs 1.
struct Sums<T> {
    peaks: PerQuery<T>,
    totals: PerQuery<T>,
    values: Columns<T>,
}

impl<T: Score> Sums<T> {
    unsafe fn of<V: Vector<Element = T>>(problem: &Problem<T>, tile: &Tile<T>) -> Self {
        let queries = tile.gather(problem.keys.width, problem.scale, |query| Some(problem.queries.of(query)));
        let queries = tile.as_columns(&queries);
        let values = Columns::zeros(problem.values.width);
        let mut sums = Self { peaks: [T::LOWEST; QUERIES], totals: [T::ZERO; QUERIES], values };
        let mut scores = Columns::new(KEYS);
        for keys in blocks(tile.keys.clone()) {
            tile.score(&queries, &keys, &mut scores);
            // SAFETY: see the module.
            unsafe {
                V::enabled(
                    #[inline(always)]
                    || sums.weigh::<V>(&mut scores, keys.len(), tile.lanes),
                );
            }
            tile.add_weighted(&problem.values, &keys, &scores, &mut sums.values);
        }
        sums
    }

    /// Turns the scores of so many `keys` into weights, and brings the sums to the same scale.
    #[inline(always)]
    unsafe fn weigh<V: Vector<Element = T>>(&mut self, scores: &mut Columns<T>, keys: usize, lanes: usize) {
        let score = scores.at();
        let value = self.values.at();
        let greater = |a: T, b: T| if a > b { a } else { b };
        for lane in (0..lanes).step_by(V::LANES) {
            // SAFETY: see the module. Every row has `lanes` columns.
            unsafe {
                let old = V::load(self.peaks.as_ptr().add(lane));
                // Two chains, since each step waits for the last.
                let mut peaks = [old; 2];
                for key in (0..keys).step_by(2) {
                    peaks[0] = peaks[0].zip(V::load(score(key, lane)), greater);
                    peaks[1] = peaks[1].zip(V::load(score((key + 1).min(keys - 1), lane)), greater);
                }
                let peak = peaks[0].zip(peaks[1], greater);
                peak.store(self.peaks.as_mut_ptr().add(lane));
                // A query that has seen nothing yet must not get NaN.
                let base = peak.zip(peak, |peak, _| T::select(peak.equals(T::LOWEST), T::ZERO, peak));
                let mut total = V::zero();
                for key in 0..keys {
                    let weight = relative(V::load(score(key, lane)), base);
                    weight.store(score(key, lane));
                    total = total.add(weight);
                }
                let shrinkage = relative(old, base);
                let totals = self.totals.as_mut_ptr().add(lane);
                V::load(totals).mul_add(shrinkage, total).store(totals);
                for row in 0..self.values.height {
                    V::load(value(row, lane)).zip(shrinkage, T::times).store(value(row, lane));
                }
            }
        }
    }
}

#[inline(always)]
unsafe fn relative<V: Vector<Element = T>, T: Score>(scores: V, base: V) -> V {
    // SAFETY: see the module.
    unsafe {
        scores.zip(
            base,
            #[inline(always)]
            |score, base| math::weight(score - base),
        )
    }
}
