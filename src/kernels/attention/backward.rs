//! The gradients of attention. With weights `P`, result `O` and cotangent `dO`, that of the scores is
//! `dS = P * (dO Vᵀ - sum(dO * O))`. Then `dQ = dS K`, `dK = dSᵀ Q` and `dV = Pᵀ dO`.
//!
//! # Safety
//! The unsafe functions need a CPU with `V`'s instructions.

use std::ops::Range;

use super::Attended;
use super::problem::{Lines, Matrices, Problem, Score};
use super::tile::{Columns, KEYS, PerQuery, QUERIES, Rows, Statistics, Tile, blocks, weighted};
use crate::base::Array;
use crate::kernels::movement::contiguous;
use crate::kernels::parallel::{self, Disjoint};
use crate::kernels::product::tile::{Written, multiply};
use crate::kernels::vector::Vector;

/// The gradients must hold zeros.
pub(super) unsafe fn run<V: Vector<Element = T>, T: Score>(
    problem: &Problem<T>,
    attended: &Attended,
    cotangent: &Array,
    gradients: [&mut [T]; 3],
) {
    let finite_keys = problem.keys.made_finite();
    let statistics = contiguous(attended.statistics);
    let [of_queries, of_keys, of_values] = gradients.map(Disjoint::new);
    let backward = Backward {
        problem,
        finite_keys: finite_keys.as_ref().unwrap_or(&problem.keys),
        results: Lines::new(attended.result),
        cotangents: Lines::new(cotangent),
        statistics: statistics.data(),
        of_queries,
        of_keys,
        of_values,
    };
    let tiles = |entry: usize| (0..problem.tiles_of_an_entry()).map(move |index| problem.tile(entry, index));
    let cost = problem.work_of_a_query().saturating_mul(3 * problem.query_count);
    let threads = parallel::threads();
    // Sharing an entry among threads makes its weights twice, which is 7 products for 5. The bits are the same.
    let is_shared = cost >= 16 * parallel::GRAIN && 7 * problem.entries < 5 * problem.entries.next_multiple_of(threads);
    // SAFETY: see the module. Tasks that run together have different queries, or different keys.
    unsafe {
        if !is_shared {
            return parallel::for_each_range(problem.entries, cost, &|entries| {
                entries.flat_map(tiles).for_each(|tile| backward.add::<V>(&tile, tile.keys.clone(), Wanted::All));
            });
        }
        problem.for_each_tile(&|tile| backward.add::<V>(tile, tile.keys.clone(), Wanted::OfQueries));
        let run = problem.keys.height.div_ceil(8 * threads).next_multiple_of(KEYS).max(KEYS);
        let runs = problem.keys.height.div_ceil(run);
        parallel::for_each(problem.entries * runs, &|task| {
            let first = task % runs * run;
            for tile in tiles(task / runs) {
                backward.add::<V>(&tile, tile.keys.start.max(first)..tile.keys.end.min(first + run), Wanted::OfKeys);
            }
        });
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Wanted {
    All,
    OfQueries,
    /// And of the values.
    OfKeys,
}

struct Backward<'a, T> {
    problem: &'a Problem<'a, T>,
    finite_keys: &'a Matrices<T>,
    results: Lines<T>,
    cotangents: Lines<T>,
    statistics: &'a [T],
    of_queries: Disjoint<'a, T>,
    of_keys: Disjoint<'a, T>,
    of_values: Disjoint<'a, T>,
}

impl<T: Score> Backward<'_, T> {
    /// Adds what comes of a tile and some of its keys. No other thread may have the same rows of the `wanted` gradients.
    unsafe fn add<V: Vector<Element = T>>(&self, tile: &Tile<T>, keys: Range<usize>, wanted: Wanted) {
        if keys.is_empty() {
            return;
        }
        let problem = self.problem;
        let statistics = Statistics::of(tile, self.statistics);
        let takes_part = |query: usize| statistics.takes_part(query - tile.queries.start);
        let gather = |lines: &Lines<T>, factor: T| {
            tile.gather(lines.width, factor, |query| takes_part(query).then(|| lines.of(query)))
        };
        let query_rows = gather(&problem.queries, problem.scale);
        let cotangent_rows = gather(&self.cotangents, T::ONE);
        let queries = tile.as_columns(&query_rows);
        let cotangents = tile.as_columns(&cotangent_rows);
        let mut means: PerQuery<T> = [T::ZERO; QUERIES];
        for (lane, query) in tile.queries.clone().enumerate() {
            let terms = cotangent_rows.of(lane).iter().zip(self.results.of(query));
            means[lane] = terms.fold(T::ZERO, |sum, (&a, &b)| sum + a * b);
        }

        let mut weights = Columns::new(KEYS);
        let mut of_scores = Columns::new(KEYS);
        let mut of_queries = Columns::zeros(problem.keys.width);
        for keys in blocks(keys) {
            tile.score(&queries, &keys, &mut weights);
            tile.match_up(&problem.values, &keys, &cotangents, &mut of_scores, false);
            let weight_at = weights.at();
            let change_at = of_scores.at();
            // SAFETY: the caller's promises. Every row has `lanes` columns.
            unsafe {
                V::enabled(
                    #[inline(always)]
                    || {
                        for lane in (0..tile.lanes).step_by(V::LANES) {
                            let mean = V::load(means.as_ptr().add(lane));
                            for key in 0..keys.len() {
                                let weight = statistics.weights(V::load(weight_at(key, lane)), lane);
                                weight.store(weight_at(key, lane));
                                let centred = V::load(change_at(key, lane)).zip(mean, |change, mean| change - mean);
                                weight.zip(centred, weighted).store(change_at(key, lane));
                            }
                        }
                    },
                );
                if wanted != Wanted::OfQueries {
                    self.add_to_keys(tile, &keys, &weights, &cotangent_rows, &self.of_values);
                    self.add_to_keys(tile, &keys, &of_scores, &query_rows, &self.of_keys);
                }
            }
            if wanted != Wanted::OfKeys {
                tile.add_weighted(self.finite_keys, &keys, &of_scores, &mut of_queries);
            }
        }
        if wanted != Wanted::OfKeys {
            let rows = tile.as_rows(&of_queries);
            for (lane, query) in tile.queries.clone().enumerate() {
                // SAFETY: the caller's promise.
                let target = unsafe { self.of_queries.slice(query * rows.width, rows.width) };
                target.iter_mut().zip(rows.of(lane)).for_each(|(slot, &sum)| *slot = sum * problem.scale);
            }
        }
    }

    /// Adds to each key's row of `gradient` the queries' `rows`, each times its factor for that key.
    unsafe fn add_to_keys(
        &self,
        tile: &Tile<T>,
        keys: &Range<usize>,
        factors: &Columns<T>,
        rows: &Rows<T>,
        gradient: &Disjoint<T>,
    ) {
        let first = tile.entry * self.problem.key_count + keys.start;
        // SAFETY: the caller has these rows to itself, and the operands are those of one block.
        unsafe {
            let target = gradient.slice(first * rows.width, keys.len() * rows.width).as_mut_ptr();
            let sizes = [keys.len(), tile.queries.len(), rows.width];
            multiply(sizes, factors.matrix(), rows.matrix(), Written::adding(target, rows.width));
        }
    }
}
