//! Adding up the cotangents that reach a value.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::base::{Location, Result, shape};
use crate::ir::{Graph, Stage, refs};
use crate::ops::{Binary, Concat, Id};

pub(super) struct Sums<'s, S: Stage> {
    stage: &'s S,
    linear: &'s Graph,
    whole: Vec<Option<S::Value>>,
    runs: FxHashMap<Id, Runs<S::Value>>,
}

/// Cotangents of runs of one axis that do not overlap, by start, each with its end. Joining them once is much less work
/// than padding and adding each.
struct Runs<V> {
    axis: usize,
    parts: BTreeMap<usize, (usize, V)>,
}

impl<'s, S: Stage> Sums<'s, S> {
    pub fn new(stage: &'s S, linear: &'s Graph) -> Self {
        Self { stage, linear, whole: vec![None; linear.value_count()], runs: FxHashMap::default() }
    }

    pub fn add(&mut self, value: Id, share: S::Value, at: Location) -> Result<()> {
        let sum = &mut self.whole[value.index()];
        *sum = match sum.take() {
            Some(earlier) => self.stage.primitive(&Binary::Add, &[&earlier, &share], at)?.pop(),
            None => Some(share),
        };
        Ok(())
    }

    pub fn add_run(
        &mut self,
        value: Id,
        (axis, run): (usize, Range<usize>),
        share: S::Value,
        at: Location,
    ) -> Result<()> {
        let overlaps = |runs: &Runs<S::Value>| {
            runs.parts.range(..run.end).next_back().is_some_and(|(_, (end, _))| *end > run.start)
        };
        if self.runs.get(&value).is_some_and(|runs| runs.axis != axis || overlaps(runs)) {
            self.join_runs(value, at)?;
        }
        self.runs
            .entry(value)
            .or_insert(Runs { axis, parts: BTreeMap::new() })
            .parts
            .insert(run.start, (run.end, share));
        Ok(())
    }

    /// The whole cotangent of `value`, unless it is zero.
    pub fn take(&mut self, value: Id, at: Location) -> Result<Option<S::Value>> {
        self.join_runs(value, at)?;
        Ok(self.whole[value.index()].take())
    }

    fn join_runs(&mut self, value: Id, at: Location) -> Result<()> {
        let Some(Runs { axis, parts }) = self.runs.remove(&value) else { return Ok(()) };
        let (ty, mut pieces, mut reached) = (self.linear.ty(value), Vec::new(), 0);
        let gap = |len: usize| {
            let ty = ty.with_shape(&shape::resized(&ty.shape, axis, len));
            (len > 0).then(|| self.stage.zeros(&ty, at))
        };
        for (start, (end, part)) in parts {
            pieces.extend(gap(start - reached).into_iter().chain([part]));
            reached = end;
        }
        pieces.extend(gap(ty.shape[axis] - reached));
        let joined = self.stage.primitive(&Concat(axis), &refs(&pieces), at)?.swap_remove(0);
        self.add(value, joined, at)
    }
}
