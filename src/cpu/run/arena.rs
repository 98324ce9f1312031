//! Working memory that outlives a call, so that the next call does not fault its pages in again.

use std::sync::Mutex;

use crate::base::{Result, Storage, lock};

/// Larger arenas are freed at once.
const LARGEST_KEPT: usize = 1 << 30;
/// What is kept beside the largest idle arena, for calls that run at the same time.
const OTHERS_KEPT: usize = 64 << 20;
/// An arena is freed after this many calls in a row that did not need a quarter of it.
const PATIENCE: u32 = 1_000;
const LEAST_BYTES: usize = 1 << 20;

static IDLE: Mutex<Idle> = Mutex::new(Idle(Vec::new()));

/// Runs `body` with at least `bytes` bytes that nothing else uses.
pub(super) fn with_arena<R>(bytes: usize, body: impl FnOnce(*mut u8) -> Result<R>) -> Result<R> {
    let idle = || lock(&IDLE);
    let bytes = bytes.max(LEAST_BYTES);
    // Unmapping takes a while, so arenas are dropped with the lock released.
    let kept = idle().take(bytes);
    let mut arena = kept.filter(|arena| arena.bytes >= bytes).map_or_else(|| Arena::new(bytes), Ok)?;
    let result = body(arena.memory.as_mut().as_mut_ptr());
    let excess = idle().put(arena, bytes);
    drop(excess);
    result
}

struct Arena {
    memory: Storage,
    bytes: usize,
    /// How many calls have ended since one needed it.
    unneeded: u32,
}

impl Arena {
    fn new(bytes: usize) -> Result<Self> {
        Ok(Self { memory: Storage::allocate(bytes)?, bytes, unneeded: 0 })
    }
}

/// The arenas that no call is using, largest first.
struct Idle(Vec<Arena>);

impl Idle {
    /// The smallest arena that has `bytes`, or else the largest, which a new one is to replace.
    fn take(&mut self, bytes: usize) -> Option<Arena> {
        let position = self.0.partition_point(|arena| arena.bytes >= bytes).saturating_sub(1);
        (position < self.0.len()).then(|| self.0.remove(position))
    }

    /// Takes back an arena of which a call `used` some bytes, and gives those that are no longer to be kept.
    fn put(&mut self, mut arena: Arena, used: usize) -> Vec<Arena> {
        if used >= arena.bytes / 4 {
            arena.unneeded = 0;
        }
        self.0.insert(self.0.partition_point(|other| other.bytes > arena.bytes), arena);
        // The largest is free of the limit on the others.
        let mut room = None::<usize>;
        let is_excess = |arena: &mut Arena| {
            arena.unneeded += 1;
            let is_kept = arena.unneeded <= PATIENCE && arena.bytes <= room.unwrap_or(LARGEST_KEPT);
            if is_kept {
                room = Some(room.map_or(OTHERS_KEPT, |room| room - arena.bytes));
            }
            !is_kept
        };
        self.0.extract_if(.., is_excess).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    impl Idle {
        /// Runs calls of these sizes all at once, and counts the arenas that they had to allocate.
        fn run(&mut self, sizes: &[usize]) -> usize {
            let kept: Vec<_> =
                sizes.iter().map(|&bytes| self.take(bytes).filter(|arena| arena.bytes >= bytes)).collect();
            let allocated = kept.iter().filter(|arena| arena.is_none()).count();
            for (arena, &bytes) in kept.into_iter().zip(sizes) {
                self.put(arena.unwrap_or_else(|| Arena { bytes, ..Arena::new(0).unwrap() }), bytes);
            }
            allocated
        }

        fn bytes(&self) -> usize {
            self.0.iter().map(|arena| arena.bytes).sum()
        }
    }

    #[test]
    fn calls_that_ran_at_once_leave_little_more_than_one_does() {
        for (size, calls, kept) in [(350, 8, 350), (30, 8, 90), (1, 200, 65), (2000, 2, 0)] {
            let mut idle = Idle(Vec::new());
            idle.run(&vec![size * MIB; calls]);
            assert_eq!(idle.bytes(), kept * MIB);
        }
    }

    #[test]
    fn a_steady_loop_allocates_only_at_its_start() {
        let allocations = |calls: &[&[usize]]| {
            let mut idle = Idle(Vec::new());
            (0..3 * PATIENCE).flat_map(|_| calls).map(|sizes| idle.run(sizes)).sum::<usize>()
        };
        assert_eq!(allocations(&[&[900 * MIB]]), 1);
        assert_eq!(allocations(&[&[MIB], &[900 * MIB]]), 2);
        assert_eq!(allocations(&[&[900 * MIB, MIB, 8 * MIB], &[MIB]]), 3);
    }

    #[test]
    fn a_large_arena_goes_once_only_small_calls_come() {
        for first in [&[500 * MIB][..], &[500 * MIB, MIB]] {
            let mut idle = Idle(Vec::new());
            idle.run(first);
            for _ in 0..=PATIENCE {
                idle.run(&[MIB]);
            }
            assert_eq!(idle.bytes(), MIB);
        }
    }
}
