//! Gets the gate's handler to run before any of the plugin's destructors.
//!
//! Exit handlers run last-registered first, so ours precedes those that the plugin registers while loading. But LLVM
//! registers more in the middle of its first compile, and those would run before ours, under that compile. So the
//! plugin's import of `__cxa_atexit` is pointed at a function that does nothing: the process is ending anyway.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::Ordering;

use super::{CLOSED, GATE, IS_EXITING};
use crate::imports::redirect;

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

pub fn register_handler() {
    // SAFETY: the handler lives as long as the process, and ignores its argument.
    unsafe { on_exit(close_gate, null_mut()) };
}

/// Arms the gate for the library that `address` lies in, which has just been loaded.
pub fn guard_library(address: *const ()) {
    register_handler();
    // SAFETY: `skip_destructor` has the signature of `__cxa_atexit`, and a destructor need not run.
    unsafe { redirect(address, c"__cxa_atexit", skip_destructor as *const ()) };
}

extern "C" fn close_gate(status: c_int, _: *mut c_void) {
    IS_EXITING.set(true);
    let before = GATE.fetch_or(CLOSED, Ordering::AcqRel);
    if before & CLOSED == 0 && before > 0 {
        // SAFETY: a null stream means all of C's open streams. Rust flushed its own before calling `exit`.
        unsafe {
            libc::fflush(null_mut());
            libc::_exit(status);
        }
    }
}

extern "C" fn skip_destructor(_destructor: *mut c_void, _object: *mut c_void, _library: *mut c_void) -> c_int {
    0
}
