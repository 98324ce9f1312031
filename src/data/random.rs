//! The random numbers that pipelines use on the host.

/// A number for child `name` of `parent`, unrelated to those of its parent, its siblings and their children.
pub(super) fn branch(parent: u64, name: u64) -> u64 {
    Random::new(parent, name).bits()
}

/// SplitMix64. Saved positions rely on these exact numbers, so they cannot come from a crate that may change them.
pub(super) struct Random(u64);

impl Random {
    pub fn new(seed: u64, epoch: u64) -> Self {
        Self(Self(Self(seed).bits() ^ epoch).bits())
    }

    fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        mixed ^ (mixed >> 31)
    }

    pub fn below(&mut self, n: usize) -> usize {
        ((u128::from(self.bits()) * n as u128) >> 64) as usize
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last + 1));
        }
    }
}
