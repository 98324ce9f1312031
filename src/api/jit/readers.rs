//! Which signatures of a function read values. A trace takes the body of such a call in, and must do the same when it is
//! made again, so this outlasts the cache.

use std::cell::RefCell;
use std::hash::BuildHasher;
use std::rc::Rc;
use std::sync::{Arc, Mutex};

use rustc_hash::{FxBuildHasher, FxHashSet};

use super::argument::Parts;
use super::cache::Claim;
use super::function::Entry;
use super::signature::Signature;
use super::tree::Tree;
use crate::base::lock;

const MOST_SIGNATURES: usize = 1 << 16;

/// By their hashes. Taking in a body that reads nothing is right too.
#[derive(Default)]
pub(super) struct Readers(Mutex<FxHashSet<u64>>);

impl Readers {
    pub fn contains(&self, arguments: &dyn Parts) -> bool {
        lock(&self.0).contains(&hash(arguments))
    }

    pub fn add(&self, arguments: &dyn Parts) {
        let mut hashes = lock(&self.0);
        if hashes.len() == MOST_SIGNATURES {
            hashes.clear();
        }
        hashes.insert(hash(arguments));
    }
}

fn hash(arguments: &dyn Parts) -> u64 {
    FxBuildHasher.hash_one(Signature::of(arguments).bytes())
}

/// The duty to trace a new signature, until its trace first reads. The signature then gets the tree.
#[derive(Clone, Default)]
pub(super) struct OpenClaim(Rc<RefCell<Option<ClaimAndTree>>>);

type ClaimAndTree = (Claim<Entry>, Arc<Tree>);

impl OpenClaim {
    pub fn new(claim: Claim<Entry>, tree: Arc<Tree>) -> Self {
        Self(Rc::new(RefCell::new(Some((claim, tree)))))
    }

    pub fn is_open(&self) -> bool {
        self.0.borrow().is_some()
    }

    pub fn take(&self) -> Option<Claim<Entry>> {
        self.0.take().map(|(claim, _)| claim)
    }

    /// Lets other callers go on before any piece runs: its host calls may wait for them.
    pub fn on_first_read(&self) -> Box<dyn FnOnce()> {
        let open = self.0.clone();
        Box::new(move || open.take().into_iter().for_each(|(claim, tree)| claim.fulfil(Arc::new(Entry::Split(tree)))))
    }
}
