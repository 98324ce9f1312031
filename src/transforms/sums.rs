//! Adding up the cotangents that reach a value.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::derivative::{Derivative, accumulator};
use crate::base::{Location, TensorType, shape};
use crate::ir::{Graph, Scope, Stage};
use crate::ops::{Emit, Id, Val};

pub(super) struct Sums<'s, S: Stage> {
    stage: &'s S,
    linear: &'s Graph,
    whole: Vec<Option<Derivative<S::Value>>>,
    runs: FxHashMap<Id, Runs<S::Value>>,
}

/// Cotangents of runs of one axis that do not overlap, by start, each with its end. Joining them once is much less work
/// than padding and adding each.
struct Runs<V> {
    axis: usize,
    parts: BTreeMap<usize, (usize, Derivative<V>)>,
}

impl<'s, S: Stage> Sums<'s, S> {
    pub fn new(stage: &'s S, linear: &'s Graph) -> Self {
        Self { stage, linear, whole: vec![None; linear.value_count()], runs: FxHashMap::default() }
    }

    pub fn add(&mut self, value: Id, share: Derivative<S::Value>, at: Location) {
        let sum = &mut self.whole[value.index()];
        *sum = Some(match sum.take() {
            Some(earlier) => earlier.plus(share, self.stage, at),
            None => share,
        });
    }

    pub fn add_run(
        &mut self,
        value: Id,
        (axis, run): (usize, Range<usize>),
        share: Derivative<S::Value>,
        at: Location,
    ) {
        let overlaps = |runs: &Runs<S::Value>| {
            runs.parts.range(..run.end).next_back().is_some_and(|(_, (end, _))| *end > run.start)
        };
        if self.runs.get(&value).is_some_and(|runs| runs.axis != axis || overlaps(runs)) {
            self.join_runs(value, at);
        }
        self.runs
            .entry(value)
            .or_insert(Runs { axis, parts: BTreeMap::new() })
            .parts
            .insert(run.start, (run.end, share));
    }

    /// The whole cotangent of `value`, unless it is zero.
    pub fn take(&mut self, value: Id, at: Location) -> Option<Derivative<S::Value>> {
        self.join_runs(value, at);
        self.whole[value.index()].take()
    }

    fn join_runs(&mut self, value: Id, at: Location) {
        let Some(Runs { axis, parts }) = self.runs.remove(&value) else { return };
        let scope = Scope::new(self.stage, at);
        let ty = self.linear.ty(value);
        let (starts, parts): (Vec<usize>, Vec<Derivative<Val>>) =
            parts.into_iter().map(|(start, (_, part))| (start, part.map(|value| scope.val(value)))).unzip();
        let is_wide = parts.iter().any(|part| part.value.dtype() != ty.dtype);
        let dtype = if is_wide { accumulator(ty.dtype) } else { ty.dtype };
        let join = |pieces| join(&scope, &ty.shape, axis, &starts, pieces);
        let live = parts.iter().map(|part| part.live).collect::<Option<Vec<Val>>>().and_then(|lives| {
            if lives.iter().all(|live| live.rank() == 0) {
                return lives.into_iter().reduce(|any, live| any | live);
            }
            Some(join(lives.iter().zip(&parts).map(|(live, part)| live.spread(&part.value.shape())).collect()))
        });
        let joined = Derivative { value: join(parts.iter().map(|part| part.value.convert(dtype)).collect()), live };
        self.add(value, joined.map(|value| scope.get(value)), at);
    }
}

/// A tensor of `shape` with `parts` at their `starts` along `axis`, and zeros between them.
fn join<'e>(to: &'e dyn Emit, shape: &[usize], axis: usize, starts: &[usize], parts: Vec<Val<'e>>) -> Val<'e> {
    let dtype = parts[0].dtype();
    let gap = |len: usize| {
        (len > 0).then(|| Val::filled(to, 0.0, &TensorType::new(dtype, &shape::resized(shape, axis, len))))
    };
    let mut pieces = Vec::new();
    let mut reached = 0;
    for (&start, part) in starts.iter().zip(parts) {
        pieces.extend(gap(start - reached).into_iter().chain([part]));
        reached = start + part.shape()[axis];
    }
    pieces.extend(gap(shape[axis] - reached));
    Val::concat(&pieces, axis)
}
