//! Which signatures of a function read values. A trace takes the body of such a call in, and must do the same when it is
//! made again, so this outlasts the cache.

use std::hash::BuildHasher;
use std::sync::Mutex;

use rustc_hash::{FxBuildHasher, FxHashSet};

use super::argument::Parts;
use super::signature::Signature;
use crate::base::lock;

const MOST_SIGNATURES: usize = 1 << 16;

/// By their hashes. Taking in a body that reads nothing is right too.
#[derive(Default)]
pub(super) struct Readers(Mutex<FxHashSet<u64>>);

impl Readers {
    pub fn contains(&self, arguments: &dyn Parts) -> bool {
        let hashes = lock(&self.0);
        !hashes.is_empty() && hashes.contains(&hash(arguments))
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
