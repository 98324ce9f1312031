//! Working memory for kernels: per-thread buffers for cache-sized pieces, and whole temporary arrays.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use crate::base::{Array, DType, OrRaise, Output, Plain, Storage};

/// Larger buffers go back to the allocator instead of staying with a thread.
const KEPT_BYTES: usize = 1 << 20;

thread_local! {
    static IDLE: RefCell<Vec<Storage>> = const { RefCell::new(Vec::new()) };
}

/// An aligned buffer of unspecified contents, which its thread reuses.
pub(crate) struct Scratch<T> {
    storage: Option<Storage>,
    bytes: usize,
    element: PhantomData<T>,
}

impl<T: Plain> Scratch<T> {
    pub fn new(len: usize) -> Self {
        let bytes = len.saturating_mul(size_of::<T>());
        let idle = IDLE.try_with(|idle| idle.borrow_mut().pop()).ok().flatten();
        let fitting = idle.filter(|storage| storage.bytes().len() >= bytes);
        let storage = fitting.unwrap_or_else(|| Storage::allocate(bytes).or_raise());
        Self { storage: Some(storage), bytes, element: PhantomData }
    }
}

impl<T: Plain> Deref for Scratch<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        self.storage.as_ref().map_or(&[], |storage| bytemuck::cast_slice(&storage.bytes()[..self.bytes]))
    }
}

impl<T: Plain> DerefMut for Scratch<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        self.storage
            .as_mut()
            .map_or(&mut [], |storage| bytemuck::cast_slice_mut(&mut storage.bytes_mut()[..self.bytes]))
    }
}

impl<T> Drop for Scratch<T> {
    fn drop(&mut self) {
        let kept = self.storage.take().filter(|storage| storage.bytes().len() <= KEPT_BYTES);
        // A thread that is ending has no list left, and the buffer is simply freed.
        let _ = IDLE.try_with(|idle| idle.borrow_mut().extend(kept));
    }
}

/// A new array that `fill` writes.
pub(super) fn temporary(dtype: DType, shape: &[usize], fill: impl FnOnce(&mut Output)) -> Array {
    let mut out = Output::new(dtype, shape).or_raise();
    fill(&mut out);
    out.finish()
}
