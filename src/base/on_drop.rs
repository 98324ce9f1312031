//! Putting a thread's state back, however a scope ends.

/// Calls its closure when it is dropped, in a panic too.
pub(crate) struct OnDrop<F: FnMut()>(pub F);

impl<F: FnMut()> Drop for OnDrop<F> {
    #[inline]
    fn drop(&mut self) {
        (self.0)();
    }
}
