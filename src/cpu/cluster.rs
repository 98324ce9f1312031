//! Merging steps with those whose results they read, and with their neighbours, without making a cycle.
//!
//! The steps stay in an order that they can run in. Two can merge if the earlier can move down to the later without
//! passing a reader of its results, or the later up without passing a writer of its operands. Nor does a step move
//! down past an update of its operand, which would then need a copy.

use super::steps::{BufferList, Placed, Touches, distinct};

/// How many of the steps just before one it may merge with though it reads nothing of theirs. Moving a step further
/// would keep its operands or results alive for longer.
const NEIGHBOURS: usize = 3;

/// `merge` takes an earlier and a later step, and whether the later reads the earlier's results. It gives one step that
/// does the work of both, if that is better.
pub(super) fn cluster<T: Touches>(
    steps: Vec<Placed<T>>,
    buffers: usize,
    mut merge: impl FnMut(&T, &T, bool) -> Option<T>,
) -> Vec<Placed<T>> {
    let mut clusters = Clusters {
        slots: Vec::new(),
        moved_to: Vec::new(),
        writers: vec![None; buffers],
        readers: vec![Vec::new(); buffers],
        updaters: vec![None; buffers],
    };
    for step in steps {
        let mut own = clusters.push(step);
        let mut candidates = clusters.sources(own);
        candidates.reverse();
        let neighbours =
            (0..own).rev().take(4 * NEIGHBOURS).filter(|&slot| clusters.slots[slot].is_some()).take(NEIGHBOURS);
        candidates.extend(BufferList::from_iter(neighbours.filter(|slot| !candidates.contains(slot))));
        for candidate in candidates {
            let other = clusters.current(candidate);
            own = clusters.try_merge(other.min(own), other.max(own), &mut merge).unwrap_or(own);
        }
    }
    clusters.slots.into_iter().flatten().map(|slot| slot.placed).collect()
}

struct Clusters<T> {
    slots: Vec<Option<Slot<T>>>,
    /// For an empty slot, the one that its step was merged into.
    moved_to: Vec<usize>,
    /// For each buffer, the slots that these steps came in.
    writers: Vec<Option<usize>>,
    readers: Vec<Vec<usize>>,
    updaters: Vec<Option<usize>>,
}

struct Slot<T> {
    placed: Placed<T>,
    reads: BufferList,
    writes: BufferList,
}

impl<T: Touches> Slot<T> {
    fn new(placed: Placed<T>) -> Self {
        Self { reads: placed.step.reads(), writes: placed.step.writes(), placed }
    }
}

impl<T: Touches> Clusters<T> {
    fn push(&mut self, placed: Placed<T>) -> usize {
        let own = self.slots.len();
        let slot = Slot::new(placed);
        slot.reads.iter().for_each(|&buffer| self.readers[buffer].push(own));
        slot.writes.iter().for_each(|&buffer| self.writers[buffer] = Some(own));
        slot.placed.step.updates().iter().for_each(|&[buffer, _]| self.updaters[buffer] = Some(own));
        self.slots.push(Some(slot));
        self.moved_to.push(own);
        own
    }

    fn current(&self, mut slot: usize) -> usize {
        while self.slots[slot].is_none() {
            slot = self.moved_to[slot];
        }
        slot
    }

    fn slot(&self, slot: usize) -> &Slot<T> {
        self.slots[slot].as_ref().expect("it is current")
    }

    /// The other slots that write what this one reads, in order.
    fn sources(&self, slot: usize) -> BufferList {
        let writers = self.slot(slot).reads.iter().filter_map(|&buffer| self.writers[buffer]);
        distinct(writers.map(|writer| self.current(writer)).filter(|&writer| writer != slot))
    }

    fn try_merge(
        &mut self,
        earlier: usize,
        later: usize,
        merge: &mut impl FnMut(&T, &T, bool) -> Option<T>,
    ) -> Option<usize> {
        if earlier == later {
            return None;
        }
        let is_between = |slot: usize| earlier < slot && slot < later;
        let mut readers = self.slot(earlier).writes.iter().flat_map(|&buffer| &self.readers[buffer]);
        let sources = self.sources(later);
        let passes_update =
            self.slot(earlier).reads.iter().any(|&buffer| self.updaters[buffer].is_some_and(is_between));
        let [target, emptied] = match () {
            _ if !passes_update && !readers.any(|&reader| is_between(self.current(reader))) => [later, earlier],
            _ if !sources.iter().any(|&source| is_between(source)) => [earlier, later],
            _ => return None,
        };
        let [first, second] = [earlier, later].map(|slot| &self.slot(slot).placed);
        let step = merge(&first.step, &second.step, sources.contains(&earlier))?;
        let slot = Slot::new(Placed { place: first.place.min(second.place), step });
        // The readers of a chain that grows would otherwise be found through ever more moves.
        for &buffer in &slot.writes {
            self.writers[buffer] = Some(target);
            let readers = distinct(self.readers[buffer].iter().map(|&reader| self.current(reader)));
            self.readers[buffer] = readers.into_vec();
        }
        self.slots[target] = Some(slot);
        self.slots[emptied] = None;
        self.moved_to[emptied] = target;
        Some(target)
    }
}
