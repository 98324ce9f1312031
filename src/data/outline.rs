//! What is known of a dataset without running it.

use super::random::branch;
use crate::base::{misuse, raise};

/// Stages call each other, so their number is bounded by the stack.
const MAX_STAGES: usize = 256;

/// The length of a dataset that is too long to count.
pub(super) const ENDLESS: usize = usize::MAX;

#[derive(Clone)]
pub(super) struct Outline {
    /// One line a stage, for `explain`.
    pub lines: Vec<String>,
    /// The stages that decide which elements come out, to recognise a saved position by.
    pub identity: String,
    /// The number of elements, if none fails.
    pub len: Option<usize>,
    /// Whether any elements can be asked for by index, in any order.
    pub indexed: bool,
    /// Whether each element is already a batch, which gains nothing from being stacked again.
    pub batched: bool,
    /// Tells the random keys of one shard, or one part of a split, from those of another. It is 0 for a whole dataset.
    pub part: u64,
    depth: usize,
}

impl Outline {
    pub fn source(name: String, len: Option<usize>) -> Self {
        Self { lines: vec![name.clone()], identity: name, len, indexed: false, batched: false, part: 0, depth: 1 }
    }

    /// Adds a stage that changes only the speed, so that a saved position holds with or without it.
    #[track_caller]
    pub fn noting(&self, name: &str) -> Self {
        if self.depth >= MAX_STAGES {
            let error = misuse!("{name}: a dataset is limited to {MAX_STAGES} stages in a row");
            raise(error.help("join many datasets with `flat_map` or `interleave`"));
        }
        let mut outline = Self { depth: self.depth + 1, ..self.clone() };
        outline.lines.push(name.into());
        outline
    }

    /// Adds a stage that makes one element of each.
    #[track_caller]
    pub fn then(&self, name: &str) -> Self {
        Self { identity: format!("{} > {name}", self.identity), ..self.noting(name) }
    }

    /// Adds a stage that can only be read from its start.
    #[track_caller]
    pub fn then_streaming(&self, name: &str, len: Option<usize>) -> Self {
        Self { len, indexed: false, ..self.then(name) }
    }

    /// Adds a stage with a second input.
    #[track_caller]
    pub fn joining(&self, name: &str, other: &Self, len: Option<usize>) -> Self {
        let mut outline = Self { depth: self.depth.max(other.depth), ..self.clone() }.then_streaming(name, len);
        outline.identity += &format!("({})", other.identity);
        outline.lines.extend(other.lines.iter().map(|line| format!("    {line}")));
        outline.batched |= other.batched;
        if other.part != 0 {
            outline.part = branch(outline.part, other.part);
        }
        outline
    }

    /// Says in the last line how its stage will run.
    pub fn annotate(&mut self, note: &str) {
        if let Some(line) = self.lines.last_mut() {
            *line += &format!("  [{note}]");
        }
    }

    /// Marks this as part `index` of `count`. The only part is the whole.
    pub fn with_part(self, count: usize, index: usize) -> Self {
        let part = if count == 1 { self.part } else { branch(branch(self.part, count as u64), index as u64) };
        Self { part, ..self }
    }

    pub fn with_len(self, len: Option<usize>) -> Self {
        Self { len, ..self }
    }

    pub fn with_index(self, indexed: bool) -> Self {
        Self { indexed, ..self }
    }

    pub fn with_batches(self, batched: bool) -> Self {
        Self { batched, ..self }
    }

    /// `f` of the length, for a stage after which an endless dataset is still endless.
    pub fn map_len(&self, f: impl FnOnce(usize) -> usize) -> Option<usize> {
        self.len.map(|len| if len == ENDLESS { ENDLESS } else { f(len) })
    }

    /// The length, if elements can be asked for by index.
    pub fn indexed_len(&self) -> Option<usize> {
        self.len.filter(|_| self.indexed)
    }
}

/// Refuses a size or count of zero.
#[track_caller]
pub(super) fn require_positive(stage: &str, what: &str, value: usize) {
    if value == 0 {
        raise(misuse!("{stage}: the {what} must be at least 1"));
    }
}
