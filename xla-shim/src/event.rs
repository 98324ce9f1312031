//! The completion of work that the plugin does in the background.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::sys::{self, Handle};
use crate::{Plugin, Result};

/// An owned PJRT event. Its user holds an exit pass.
pub(crate) struct Event {
    plugin: &'static Plugin,
    event: Handle,
}

impl Event {
    /// # Safety
    /// `event` must be an event of `plugin` that the caller owns.
    pub unsafe fn new(plugin: &'static Plugin, event: Handle) -> Self {
        Self { plugin, event }
    }

    /// Blocks until the work is done, and returns its outcome.
    #[inline]
    pub fn wait(self) -> Result<()> {
        // SAFETY: the event is alive.
        unsafe { self.plugin.call(sys::EventAwait { event: self.event }) }.map(drop)
    }

    /// Drops `value`, on any thread, once the work is done or has failed. It is leaked if the plugin cannot say when.
    pub fn release_after<T: Send + 'static>(self, value: T) -> Result<()> {
        unsafe extern "C" fn release<T>(error: Handle, held: Handle) {
            // SAFETY: the plugin calls this once, with the box made below.
            let (plugin, value) = *unsafe { Box::from_raw(held.0.cast::<(&Plugin, T)>()) };
            // SAFETY: the callback owns the error. Whoever reads the work's result is told of it separately.
            let _ = unsafe { plugin.check(error) };
            let _ = catch_unwind(AssertUnwindSafe(|| drop(value)));
        }
        let user_arg = Handle(Box::into_raw(Box::new((self.plugin, value))).cast());
        let arguments = sys::EventOnReady { event: self.event, callback: Some(release::<T>), user_arg };
        // SAFETY: the event is alive, and the callback outlives the handle.
        unsafe { self.plugin.call(arguments) }.map(drop)
    }
}

impl Drop for Event {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the event is ours, and is not used again.
        let _ = unsafe { self.plugin.call(sys::EventDestroy { event: self.event }) };
    }
}
