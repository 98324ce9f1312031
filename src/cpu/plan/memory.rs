//! Laying buffers out in one block of working memory, so that those that are live together do not overlap.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use crate::base::ALIGNMENT;
use crate::cpu::steps::BufferList;

/// An offset for each buffer that has a size, given those that each step touches, and the bytes that they take in all.
pub(super) fn assign(steps: &[BufferList], size: impl Fn(usize) -> Option<usize>) -> (FxHashMap<usize, usize>, usize) {
    let size = |buffer: usize| size(buffer).map(|bytes| (buffer, bytes.max(1).next_multiple_of(ALIGNMENT)));
    let sized = |step: usize| steps[step].iter().copied().filter_map(size);
    let last_uses: FxHashMap<usize, usize> =
        (0..steps.len()).flat_map(|step| sized(step).map(move |(buffer, _)| (buffer, step))).collect();
    let mut offsets = FxHashMap::default();
    let mut space = Space::default();
    for step in 0..steps.len() {
        for (buffer, bytes) in sized(step) {
            offsets.entry(buffer).or_insert_with(|| space.take(bytes));
        }
        for (buffer, bytes) in sized(step).filter(|(buffer, _)| last_uses[buffer] == step) {
            space.release(offsets[&buffer], bytes);
        }
    }
    (offsets, space.end)
}

/// The gaps in a block that can grow.
#[derive(Default)]
struct Space {
    by_start: BTreeMap<usize, usize>,
    by_size: BTreeSet<(usize, usize)>,
    end: usize,
}

impl Space {
    /// From the smallest gap that fits, or else the end.
    fn take(&mut self, size: usize) -> usize {
        let last = self
            .by_start
            .last_key_value()
            .map(|(&start, &len)| (len, start))
            .filter(|(len, start)| start + len == self.end);
        let (len, start) = self.by_size.range((size, 0)..).next().copied().or(last).unwrap_or((0, self.end));
        self.remove(start, len);
        if len > size {
            self.insert(start + size, len - size);
        }
        self.end = self.end.max(start.saturating_add(size));
        start
    }

    fn release(&mut self, mut start: usize, mut size: usize) {
        if let Some(&after) = self.by_start.get(&(start + size)) {
            self.remove(start + size, after);
            size += after;
        }
        if let Some((&before, &len)) =
            self.by_start.range(..start).next_back().filter(|&(before, len)| before + len == start)
        {
            self.remove(before, len);
            (start, size) = (before, size + len);
        }
        self.insert(start, size);
    }

    fn insert(&mut self, start: usize, len: usize) {
        self.by_start.insert(start, len);
        self.by_size.insert((len, start));
    }

    fn remove(&mut self, start: usize, len: usize) {
        self.by_start.remove(&start);
        self.by_size.remove(&(len, start));
    }
}
