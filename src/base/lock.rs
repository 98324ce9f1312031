//! Locking a mutex that a panic cannot leave half-changed.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Ignores poisoning: the data under each of this crate's mutexes is valid between any two steps that can panic.
#[inline]
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
