//! Doing once the work on nests that differ only in their buffers, as those of a model's layers do.

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::loops::Nest;

/// For each `N` nests, what was made of them: perhaps a nest on the same buffers, and a `T`.
pub(super) struct Alike<const N: usize, T>(FxHashMap<[Nest; N], Option<(Nest, T)>>);

impl<const N: usize, T> Default for Alike<N, T> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<const N: usize, T: Clone> Alike<N, T> {
    /// `make` may ask which buffers are the same, but not which they are.
    pub fn get(
        &mut self,
        mut nests: [Nest; N],
        make: impl FnOnce(&[Nest; N]) -> Option<(Nest, T)>,
    ) -> Option<(Nest, T)> {
        let mut buffers = IndexSet::<usize, FxBuildHasher>::default();
        for access in nests.iter_mut().flat_map(Nest::accesses_mut) {
            access.buffer = buffers.insert_full(access.buffer).0;
        }
        let (mut nest, made) = self.0.entry(nests).or_insert_with_key(make).clone()?;
        nest.accesses_mut().for_each(|access| access.buffer = buffers[access.buffer]);
        Some((nest, made))
    }
}
