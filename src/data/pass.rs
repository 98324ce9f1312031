//! What a stage is told when a pass over it begins. It flows from the consumer towards the sources.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use super::position::PassLengths;
use super::random::branch;
use crate::base::{Error, ErrorKind, Result};

#[derive(Clone)]
pub(super) struct Pass {
    /// The epoch that shuffles see.
    pub order_epoch: u64,
    /// Tells the shuffles of one inner dataset from those of another. It is 0 outside `flat_map` and `interleave`.
    pub order_branch: u64,
    /// The same two for random keys.
    pub key_epoch: u64,
    pub key_branch: u64,
    /// Whether shards and inner datasets have random numbers of their own. Only a run that was resumed from a position
    /// of format version 1 shares them, since it must give the elements that remained.
    pub branches: bool,
    /// The elements wanted, if not all in order. Only an indexed dataset is given any.
    pub picks: Option<Picks>,
    /// The size of the batches that the elements will go into.
    pub batch: usize,
    pub stop: Stop,
    /// Set once a failed element has overtaken a batch, after which batch `k` no longer starts at `k * size`.
    pub overtaken: Arc<AtomicBool>,
    /// Where the outermost `repeat` notes its passes, so that resuming need not run them again.
    pub lengths: Option<Arc<Mutex<PassLengths>>>,
}

impl Pass {
    /// The pass for the `n`th epoch within this one. Epoch 0 of epoch 0 is epoch 0.
    pub fn epoch(&self, n: u64) -> Self {
        let within = |outer: u64| outer.wrapping_mul(0x9E37_79B9_7F4A_7C15).wrapping_add(n);
        Self { order_epoch: within(self.order_epoch), key_epoch: within(self.key_epoch), ..self.clone() }
    }

    /// The pass for one of the inner datasets of a `flat_map` or an `interleave`, which `name` tells from the others.
    pub fn inner(&self, name: u64) -> Self {
        if !self.branches {
            return self.clone();
        }
        Self {
            order_branch: branch(self.order_branch, name),
            key_branch: branch(self.key_branch, name),
            ..self.clone()
        }
    }

    /// What a shuffle adds to its seed.
    pub fn order(&self) -> u64 {
        self.order_epoch ^ self.order_branch
    }

    /// What a random map adds to its seed, given the [`part`](super::outline::Outline::part) that it reads.
    pub fn keys(&self, part: u64) -> u64 {
        if self.branches { self.key_epoch ^ self.key_branch ^ part } else { self.key_epoch }
    }

    /// This pass with the shuffles that `iter` gives, whatever the epoch or the inner dataset.
    pub fn in_first_order(self) -> Self {
        Self { order_epoch: 0, order_branch: 0, ..self }
    }

    /// Likewise with its random keys.
    pub fn with_first_keys(self) -> Self {
        Self { key_epoch: 0, key_branch: 0, ..self }
    }

    /// The pass for a second input, or for one that is opened many times.
    pub fn aside(&self) -> Self {
        Self { lengths: None, ..self.clone() }
    }

    /// The elements wanted of a dataset of `len`.
    pub fn picks(&self, len: usize) -> Picks {
        self.picks.clone().unwrap_or(Picks::Run { start: 0, step: 1, len })
    }

    pub fn picking(self, picks: Picks) -> Self {
        Self { picks: Some(picks), ..self }
    }

    /// The index in the dataset of the `n`th element of this pass.
    pub fn index(&self, n: usize) -> usize {
        self.picks.as_ref().map_or(n, |picks| picks.get(n))
    }
}

/// Indices of elements, in the order wanted.
#[derive(Clone)]
pub(super) enum Picks {
    Run { start: usize, step: usize, len: usize },
    List(Arc<Vec<usize>>),
}

impl Picks {
    pub fn len(&self) -> usize {
        match self {
            Self::Run { len, .. } => *len,
            Self::List(list) => list.len(),
        }
    }

    pub fn get(&self, n: usize) -> usize {
        match self {
            Self::Run { start, step, .. } => start + n * step,
            Self::List(list) => list[n],
        }
    }

    /// Each index replaced by `f` of it.
    pub fn map(&self, f: impl Fn(usize) -> usize) -> Self {
        Self::List(Arc::new((0..self.len()).map(|n| f(self.get(n))).collect()))
    }

    /// Each index `i` replaced by `first + i * stride`.
    pub fn strided(&self, first: usize, stride: usize) -> Self {
        match *self {
            // Only an empty or one-element run can saturate, and then the field is never used.
            Self::Run { start, step, len } => Self::Run {
                start: first.saturating_add(start.saturating_mul(stride)),
                step: step.saturating_mul(stride),
                len,
            },
            Self::List(_) => self.map(|index| first + index * stride),
        }
    }
}

/// Tells the stages that run on a worker thread that nobody waits for them any more.
#[derive(Clone, Default)]
pub(super) struct Stop(Option<Arc<(AtomicBool, Stop)>>);

impl Stop {
    /// A signal that can be given alone, and that this one gives too.
    pub fn child(&self) -> Self {
        Self(Some(Arc::new((AtomicBool::new(false), self.clone()))))
    }

    pub fn signal(&self) {
        if let Some(link) = &self.0 {
            link.0.store(true, Relaxed);
        }
    }

    pub fn check(&self) -> Result<()> {
        match self.0.as_deref() {
            None => Ok(()),
            Some((stopped, _)) if stopped.load(Relaxed) => {
                Err(Error::new(ErrorKind::Execution, "the iterator was dropped"))
            }
            Some((_, parent)) => parent.check(),
        }
    }
}
