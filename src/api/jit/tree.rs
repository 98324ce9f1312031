//! The programs of a function that reads values, for one signature, joined by guards on the values read.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::ending::Ending;
use crate::base::{Array, Result, lock};
use crate::kernels;
use crate::tensor::Tensor;
use crate::tensor::splitting::{Fork, Progress};

/// How many values of one read get branches. A float that takes more than a few takes a new one each time.
const BRANCHES: usize = 64;
const FLOAT_BRANCHES: usize = 4;
/// A trace that adds nothing to the tree costs about as much more than a lazy call as this many hits save.
const HITS_PER_WASTE: usize = 8;
/// The tree is abandoned once its hits fall short of paying for this many such traces.
const MOST_WASTES: usize = 4;

#[derive(Default)]
pub(super) struct Tree {
    nodes: Mutex<Nodes>,
    /// In hits.
    deficit: AtomicUsize,
    is_abandoned: AtomicBool,
}

/// A list, so that dropping a deep tree takes no recursion. The root comes first.
#[derive(Default)]
struct Nodes {
    list: Vec<Node>,
    weight: usize,
}

struct Node {
    fork: Arc<Fork>,
    /// Each with the bytes of the value that leads there.
    branches: Vec<(Box<[u8]>, Next)>,
}

#[derive(Clone)]
enum Next {
    Node(usize),
    Ending(Arc<Ending>),
}

/// Where following a call's values leads.
pub(super) enum Walk {
    Ends(Arc<Ending>, Progress),
    /// Its last value has no branch.
    Strays(Progress),
}

impl Tree {
    /// Runs the pieces that come before the reads. No lock is held meanwhile.
    pub fn walk(&self, args: &[&Tensor]) -> Result<Walk> {
        let mut progress = Progress::default();
        let mut position = 0;
        // Another thread may abandon the tree at any time, which empties it.
        while let Some(fork) = { lock(&self.nodes).list.get(position).map(|node| node.fork.clone()) } {
            let value = progress.pass(fork, args)?;
            let next = lock(&self.nodes).list.get(position).and_then(|node| node.after(value).cloned());
            match next {
                Some(Next::Node(next)) => position = next,
                Some(Next::Ending(ending)) => {
                    let _ = self.deficit.fetch_update(Relaxed, Relaxed, |deficit| deficit.checked_sub(1));
                    return Ok(Walk::Ends(ending, progress));
                }
                None => break,
            }
        }
        Ok(Walk::Strays(progress))
    }

    /// Adds the way that a call took, if there is room.
    pub fn add(&self, progress: &Progress, ending: &Arc<Ending>) {
        let mut nodes = lock(&self.nodes);
        let has_room = self.is_abandoned() || nodes.add(&progress.trail, ending);
        drop(nodes);
        if !has_room {
            self.waste();
        }
    }

    /// Notes a trace that added nothing.
    pub fn waste(&self) {
        self.owe(HITS_PER_WASTE);
    }

    /// Notes a trace that added nothing, though the next one of its way probably will.
    pub fn postpone(&self) {
        self.owe(1);
    }

    fn owe(&self, hits: usize) {
        if self.deficit.fetch_add(hits, Relaxed) + hits >= MOST_WASTES * HITS_PER_WASTE {
            self.abandon();
        }
    }

    pub fn abandon(&self) {
        self.is_abandoned.store(true, Relaxed);
        let nodes = std::mem::take(&mut *lock(&self.nodes));
        drop(nodes);
    }

    #[inline]
    pub fn is_abandoned(&self) -> bool {
        self.is_abandoned.load(Relaxed)
    }
}

impl Nodes {
    /// Gives whether there was room.
    fn add(&mut self, mut trail: &[(Arc<Fork>, Array)], ending: &Arc<Ending>) -> bool {
        let mut position = 0;
        while let Some(node) = self.list.get(position) {
            let (fork, value) = &trail[0];
            match node.after(value) {
                // In these three cases another thread has added this way meanwhile, with forks of its own.
                _ if !Arc::ptr_eq(fork, &node.fork) => return true,
                Some(Next::Ending(_)) => return true,
                Some(Next::Node(_)) if trail.len() == 1 => return true,
                Some(&Next::Node(next)) => (position, trail) = (next, &trail[1..]),
                None if node.branches.len() >= if value.dtype().is_inexact() { FLOAT_BRANCHES } else { BRANCHES } => {
                    return false;
                }
                None => break,
            }
        }
        let weight = self.weight + trail.iter().map(|(_, value)| Fork::weight(&value.ty())).sum::<usize>();
        if Fork::is_too_much(weight) {
            return false;
        }
        self.weight = weight;
        for (step, (fork, value)) in trail.iter().enumerate() {
            if position == self.list.len() {
                self.list.push(Node { fork: fork.clone(), branches: Vec::new() });
            }
            let fresh = self.list.len();
            let next = if step + 1 < trail.len() { Next::Node(fresh) } else { Next::Ending(ending.clone()) };
            self.list[position].branches.push((kernels::contiguous(value).bytes().into(), next));
            position = fresh;
        }
        true
    }
}

impl Node {
    fn after(&self, value: &Array) -> Option<&Next> {
        let value = kernels::contiguous(value);
        self.branches.iter().find(|(bytes, _)| **bytes == *value.bytes()).map(|(_, next)| next)
    }
}
