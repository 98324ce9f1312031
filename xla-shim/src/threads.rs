//! Bounding XLA's thread pools.
//!
//! Their only switch is the environment variable `PJRT_NPROC`, and setting it would race with any thread that reads the
//! environment from C. So the plugin alone is given a `getenv` that answers for that name.

use std::ffi::{CStr, CString, c_char};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};

use crate::imports::redirect;

/// The answer, as text that is never freed, since the plugin may still be reading an earlier one.
static THREADS: AtomicPtr<c_char> = AtomicPtr::new(null_mut());

/// Has the library that `address` lies in start pools of so many threads from now on.
pub(crate) fn limit_library(address: *const (), threads: usize) {
    let text = CString::new(threads.to_string()).expect("digits are not NUL");
    THREADS.store(text.into_raw(), Ordering::Release);
    // SAFETY: this has the signature of `getenv`, and what it returns lives as long.
    unsafe { redirect(address, c"getenv", variable as *const ()) };
}

unsafe extern "C" fn variable(name: *const c_char) -> *mut c_char {
    // SAFETY: whoever calls `getenv` gives it a C string.
    unsafe { if CStr::from_ptr(name) == c"PJRT_NPROC" { THREADS.load(Ordering::Acquire) } else { libc::getenv(name) } }
}
