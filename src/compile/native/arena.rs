//! Working memory that outlives a call, so that the next call does not fault its pages in again.

use std::sync::{Mutex, PoisonError};

use crate::base::{Array, DType, Output, Result};

/// Larger arenas are freed at once.
const KEPT_BYTES: usize = 1 << 30;
/// An arena is freed after this many uses in a row that needed under a quarter of it.
const PATIENCE: u32 = 1_000;
const LEAST_BYTES: usize = 1 << 20;

/// One for each call that has run at the same time as others, with how long it has been too large.
static IDLE: Mutex<Vec<(Array, u32)>> = Mutex::new(Vec::new());

/// Runs `body` with at least `bytes` bytes that nothing else uses.
pub(super) fn with_arena<R>(bytes: usize, body: impl FnOnce(&Array) -> Result<R>) -> Result<R> {
    let (idle, bytes) = (|| IDLE.lock().unwrap_or_else(PoisonError::into_inner), bytes.max(LEAST_BYTES));
    let kept = idle().pop().filter(|(arena, oversized)| arena.len() >= bytes && *oversized < PATIENCE);
    let (arena, oversized) = kept.map_or_else(|| Output::new(DType::U8, &[bytes]).map(|new| (new.finish(), 0)), Ok)?;
    let result = body(&arena);
    if arena.len() <= KEPT_BYTES {
        let oversized = if bytes < arena.len() / 4 { oversized + 1 } else { 0 };
        idle().push((arena, oversized));
    }
    result
}
