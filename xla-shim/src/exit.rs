//! Keeps `exit` from running the plugin's C++ destructors under a thread that is still inside the plugin.
//!
//! When the process exits with nothing inside, the gate closes and the exit goes on as usual. With work inside, the
//! process ends at once with the same status, since that work may take minutes or be the very caller of `exit`.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};

/// The number of passes held, and the `CLOSED` bit.
static GATE: AtomicUsize = AtomicUsize::new(0);
const CLOSED: usize = 1 << (usize::BITS - 1);

thread_local! {
    static IS_EXITING: Cell<bool> = const { Cell::new(false) };
}

/// Held while the plugin works for us.
pub(crate) struct Pass(());

impl Pass {
    /// Once the process is exiting, this blocks for good on every thread but the exiting one.
    #[inline]
    pub fn enter() -> Self {
        if GATE.fetch_add(1, Ordering::AcqRel) & CLOSED != 0 && !IS_EXITING.get() {
            loop {
                std::thread::park();
            }
        }
        Self(())
    }
}

impl Drop for Pass {
    #[inline]
    fn drop(&mut self) {
        GATE.fetch_sub(1, Ordering::AcqRel);
    }
}

/// Puts our exit handler ahead of the destructors that the plugin has registered so far. It registers some on first
/// use of a feature, so this is called after every load and compile, and acts ever more rarely.
pub(crate) fn guard_against_destructors() {
    static CALLS: AtomicUsize = AtomicUsize::new(1);
    if CALLS.fetch_add(1, Ordering::Relaxed).is_power_of_two() {
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        glibc::register_handler();
    }
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod glibc {
    use std::ffi::{c_int, c_void};
    use std::ptr::null_mut;

    use super::{CLOSED, GATE, IS_EXITING, Ordering};

    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
        fn fflush(stream: *mut c_void) -> c_int;
        safe fn _exit(status: c_int) -> !;
    }

    pub fn register_handler() {
        // SAFETY: the handler lives as long as the process, and ignores its argument.
        unsafe { on_exit(close_gate, null_mut()) };
    }

    extern "C" fn close_gate(status: c_int, _: *mut c_void) {
        IS_EXITING.set(true);
        let before = GATE.fetch_or(CLOSED, Ordering::AcqRel);
        if before & CLOSED == 0 && before > 0 {
            // SAFETY: a null stream means all of C's open streams. Rust flushed its own before calling `exit`.
            unsafe { fflush(null_mut()) };
            _exit(status);
        }
    }
}
