//! Finding out, before a call overwrites its `&mut` arguments, whether it will run out of memory half-way.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use once_cell::sync::OnceCell;

use crate::base::Result;

/// A program that needs less than this is tried only once. Its memory is then kept for reuse, and asking would slow it.
const ALWAYS_TRIED_FROM: usize = 16 << 20;

#[derive(Default)]
pub(super) struct Headroom {
    bytes: OnceCell<usize>,
    was_found: AtomicBool,
}

impl Headroom {
    /// Whether the allocator would now give the most `bytes` that a call may ask for. No page is touched.
    #[inline]
    pub fn is_there(&self, bytes: impl FnOnce() -> Result<usize>) -> Result<bool> {
        let bytes = *self.bytes.get_or_try_init(bytes)?;
        if bytes < ALWAYS_TRIED_FROM && self.was_found.load(Relaxed) {
            return Ok(true);
        }
        let mut trial = Vec::<u8>::new();
        let found = trial.try_reserve_exact(bytes).is_ok();
        // The compiler may otherwise drop an allocation that nothing uses, and take it to have succeeded.
        std::hint::black_box(&mut trial);
        self.was_found.store(found, Relaxed);
        Ok(found)
    }
}
