//! Values as byte strings that are equal only if the values are.

use std::hash::Hasher;

/// Collects what `Hash` impls write, which is prefix-free, instead of hashing it.
#[derive(Default)]
pub(crate) struct KeyBytes(pub Vec<u8>);

impl Hasher for KeyBytes {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        unreachable!("the bytes themselves are the key")
    }
}
