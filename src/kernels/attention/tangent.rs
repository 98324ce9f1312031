//! The tangent of attention. With weights `P`, result `O` and `W = P * (dQ Kᵀ + Q dKᵀ)`, it is `P dV + W V - sum(W) O`.

use super::Attended;
use super::problem::{Lines, Problem, Score};
use super::tile::{Columns, KEYS, PerQuery, QUERIES, Statistics, blocks, weighted};
use crate::base::Array;
use crate::kernels::movement::contiguous;
use crate::kernels::parallel::Disjoint;
use crate::kernels::vector::Vector;

/// # Safety
/// The CPU must have `V`'s instructions.
pub(super) unsafe fn run<V: Vector<Element = T>, T: Score>(
    problem: &Problem<T>,
    attended: &Attended,
    tangents: [&Array; 3],
    out: &mut [T],
) {
    let query_changes = Lines::new(tangents[0]);
    let key_changes = problem.keys.like(tangents[1]);
    let value_changes = problem.values.like(tangents[2]);
    let finite_values = problem.values.made_finite();
    let finite_changes = value_changes.made_finite();
    let results = Lines::<T>::new(attended.result);
    let statistics = contiguous(attended.statistics);
    let out = Disjoint::new(out);
    problem.for_each_tile(&|tile| {
        let statistics = Statistics::of(tile, statistics.data());
        let [queries, query_changes] = [&problem.queries, &query_changes]
            .map(|lines| tile.as_columns(&tile.gather(lines.width, problem.scale, |query| Some(lines.of(query)))));
        let mut weights = Columns::new(KEYS);
        let mut changes = Columns::new(KEYS);
        let mut sums = Columns::zeros(results.width);
        let mut means: PerQuery<T> = [T::ZERO; QUERIES];
        for keys in blocks(tile.keys.clone()) {
            tile.score(&queries, &keys, &mut weights);
            tile.match_up(&problem.keys, &keys, &query_changes, &mut changes, false);
            tile.match_up(&key_changes, &keys, &queries, &mut changes, true);
            let weight_at = weights.at();
            let change_at = changes.at();
            // SAFETY: the caller has checked the CPU, and every row has `lanes` columns.
            unsafe {
                V::enabled(
                    #[inline(always)]
                    || {
                        for lane in (0..tile.lanes).step_by(V::LANES) {
                            let mut total = V::zero();
                            for key in 0..keys.len() {
                                let weight = statistics.weights(V::load(weight_at(key, lane)), lane);
                                weight.store(weight_at(key, lane));
                                let change = weight.zip(V::load(change_at(key, lane)), weighted);
                                change.store(change_at(key, lane));
                                total = total.add(change);
                            }
                            total.add(V::load(means.as_ptr().add(lane))).store(means.as_mut_ptr().add(lane));
                        }
                    },
                );
            }
            tile.add_weighted(finite_changes.as_ref().unwrap_or(&value_changes), &keys, &weights, &mut sums);
            if finite_changes.is_some() {
                tile.add_not_finite(&value_changes, &keys, &weights, &mut sums);
            }
            tile.add_weighted(finite_values.as_ref().unwrap_or(&problem.values), &keys, &changes, &mut sums);
        }
        let rows = tile.as_rows(&sums);
        for (lane, query) in tile.queries.clone().enumerate() {
            // SAFETY: each query is in one tile.
            let target = unsafe { out.slice(query * rows.width, rows.width) };
            for ((slot, &sum), &result) in target.iter_mut().zip(rows.of(lane)).zip(results.of(query)) {
                *slot = if statistics.takes_part(lane) { sum - means[lane] * result } else { T::ZERO };
            }
        }
    });
}
