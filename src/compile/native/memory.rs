//! Laying buffers out in one block of working memory, so that those that are live together do not overlap.

use std::collections::{BTreeMap, BTreeSet};

use super::{Home, Step};
use crate::base::ALIGNMENT;

/// A home for each buffer, given its size and perhaps its home, and the bytes that they take in all.
pub(super) fn assign(steps: &[Step], buffers: &[(usize, Option<Home>)]) -> (Vec<Home>, usize) {
    let touched =
        |step: &Step| Vec::from_iter(step.args.iter().filter_map(|arg| arg.buffer).chain(step.results.iter().copied()));
    let mut last_use = vec![None; buffers.len()];
    for (position, step) in steps.iter().enumerate() {
        touched(step).into_iter().for_each(|buffer| last_use[buffer] = Some(position));
    }
    let (mut homes, mut space) = (Vec::from_iter(buffers.iter().map(|buffer| buffer.1)), Space::default());
    let size = |buffer: usize| buffers[buffer].0.max(1).next_multiple_of(ALIGNMENT);
    for (position, step) in steps.iter().enumerate() {
        for &result in &step.results {
            homes[result].get_or_insert_with(|| Home::Arena(space.take(size(result))));
        }
        for buffer in touched(step) {
            if let (Some(Home::Arena(start)), Some(_)) =
                (homes[buffer], last_use[buffer].take_if(|last| *last == position))
            {
                space.release(start, size(buffer));
            }
        }
    }
    (homes.into_iter().map(|home| home.expect("a buffer is an input or a result")).collect(), space.end)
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
