//! Silencing XLA's log.
//!
//! Its only switch is an environment variable that it reads as it loads, and setting one would race with any thread that
//! reads the environment from C. So the plugin alone is given an `fwrite` that leaves out the log's entries.

use std::ffi::c_void;

use libc::FILE;

use crate::imports::redirect;

unsafe extern "C" {
    static mut stderr: *mut FILE;
}

/// Silences the library that `address` lies in, unless the user has chosen a level for its log.
pub(crate) fn silence_library(address: *const ()) {
    if std::env::var_os("TF_CPP_MIN_LOG_LEVEL").is_none() {
        // SAFETY: this has the signature of `fwrite`, and reports what that would have.
        unsafe { redirect(address, c"fwrite", write_unless_logged as *const ()) };
    }
}

unsafe extern "C" fn write_unless_logged(data: *const c_void, size: usize, count: usize, file: *mut FILE) -> usize {
    // SAFETY: whoever calls `fwrite` gives it an open file and `count` items of `size` bytes, which on standard error
    // are text.
    unsafe {
        let len = size.saturating_mul(count);
        let is_dropped = file == stderr && len > 0 && is_chatter(std::slice::from_raw_parts(data.cast(), len));
        if is_dropped { count } else { libc::fwrite(data, size, count, file) }
    }
}

/// Whether `text` is the log's opening notice, or an entry that is not fatal. An entry is written whole, and opens with
/// its severity and a date of four digits.
fn is_chatter(text: &[u8]) -> bool {
    match text {
        [b'I' | b'W' | b'E', rest @ ..] if let Some((date, [b' ', ..])) = rest.split_at_checked(4) => {
            date.iter().all(u8::is_ascii_digit)
        }
        _ => text.starts_with(b"WARNING: All log messages before absl::InitializeLog()"),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn what_explains_a_crash_is_still_written() {
        assert!(super::is_chatter(b"E0000 00:00:1.5 7 dump.cc:5] cannot dump"));
        for text in ["F0000 00:00:1.5 7 shape.cc:9] Check failed", "Illegal instruction", "Error in a pass", "I", ""] {
            assert!(!super::is_chatter(text.as_bytes()), "{text}");
        }
    }
}
