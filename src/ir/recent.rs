//! What is kept for graphs that may come again, within bounds.

use std::hash::Hash;

use indexmap::IndexMap;

/// How many entries are kept, and how many ops they may hold in all.
const ENTRIES: usize = 256;
const OPS: usize = 1 << 20;

/// Values, each with its count of ops, the least recently used first.
pub(crate) struct Recent<K, V>(IndexMap<K, (V, usize)>);

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self(IndexMap::new())
    }
}

impl<K: Hash + Eq, V> Recent<K, V> {
    /// This counts as a use.
    pub fn get(&mut self, key: &K) -> Option<&V> {
        let position = self.0.get_index_of(key)?;
        self.0.move_index(position, self.0.len() - 1);
        self.0.last().map(|(_, (value, _))| value)
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        self.0.shift_remove(key).map(|(value, _)| value)
    }

    /// Gives the values that made room, so that the caller can drop them outside a lock.
    pub fn insert(&mut self, key: K, value: V, ops: usize) -> Vec<V> {
        let mut evicted = Vec::from_iter(self.remove(&key));
        while self.0.len() >= ENTRIES || self.0.values().map(|(_, ops)| ops).sum::<usize>() > OPS {
            evicted.extend(self.0.shift_remove_index(0).map(|(_, (value, _))| value));
        }
        self.0.insert(key, (value, ops));
        evicted
    }
}
