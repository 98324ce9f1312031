//! Keeps `exit` from running the plugin's C++ destructors under a thread that is still inside the plugin.
//!
//! When the process exits with nothing inside, the gate closes and the exit goes on as usual. With work inside, the
//! process ends at once with the same status, since that work may take minutes or be the very caller of `exit`.

#[cfg(all(target_os = "linux", target_env = "gnu", target_pointer_width = "64"))]
mod glibc;
#[cfg(all(target_os = "linux", target_env = "gnu", target_pointer_width = "64"))]
pub(crate) use glibc::guard_library;

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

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

/// Held while a library's initialisers run. The destructors that they register come before the gate's handler.
static LOADING: Mutex<()> = Mutex::new(());

/// Arms the gate for the time that a library takes to load. Keep the result until it has.
pub(crate) fn guard_loading() -> MutexGuard<'static, ()> {
    arm_gate();
    LOADING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Makes this thread, when it ends or exits the process, first wait for any plugin that is being loaded. Call it before
/// starting a thread that may be the first to use a plugin: exiting in the middle of a load can crash.
pub fn outlast_plugin_loads() {
    struct Wait;
    impl Drop for Wait {
        fn drop(&mut self) {
            drop(LOADING.lock());
        }
    }
    thread_local! {
        /// `exit` destroys its thread's locals before it runs any handler.
        static WAIT: Wait = const { Wait };
    }
    static ARMED: Once = Once::new();
    ARMED.call_once(arm_gate);
    // A thread that is already ending has no later moment at which to wait.
    let _ = WAIT.try_with(|_| ());
}

fn arm_gate() {
    #[cfg(all(target_os = "linux", target_env = "gnu", target_pointer_width = "64"))]
    glibc::register_handler();
}
