//! Finding out whether something would kill the process, by doing it in a forked copy first.
//!
//! XLA's reader crashes on some damaged bytecode, on recursion, on sizes that overflow and on a constant integer division
//! by zero. No check short of that reader finds them all.

use std::io::{ErrorKind, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

/// Whether `work` kills a copy of this process, in which it must need no other thread.
///
/// The answer is no if there can be no copy, or if it outlasts `patience`: a lock that another thread held at the fork is
/// never released in it.
pub(crate) fn is_fatal(patience: Duration, work: impl FnOnce()) -> bool {
    let Ok((mut listener, mut reporter)) = UnixStream::pair() else { return false };
    if listener.set_read_timeout(Some(patience)).is_err() {
        return false;
    }
    // SAFETY: the copy shares no memory with this process, and never returns to the caller's code.
    let child = unsafe { libc::fork() };
    if child == 0 {
        // SAFETY: this is the copy, which uses no file but `reporter`.
        unsafe { detach(reporter.as_raw_fd()) };
        let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        let _ = reporter.write_all(&[1]);
        // SAFETY: unlike `exit`, this runs none of the process's handlers and flushes none of its buffers.
        unsafe { libc::_exit(0) };
    }
    if child < 0 {
        return false;
    }
    drop(reporter);
    // The socket tells the outcome, since the program may ignore or reap its children itself.
    let outcome = listener.read_exact(&mut [0]).map_err(|error| error.kind());
    // SAFETY: the child is ours, and one that still holds its end of the socket has not been reaped.
    unsafe {
        if outcome.is_err_and(|kind| kind != ErrorKind::UnexpectedEof) {
            libc::kill(child, libc::SIGKILL);
        }
        while libc::waitpid(child, std::ptr::null_mut(), 0) < 0
            && std::io::Error::last_os_error().kind() == ErrorKind::Interrupted
        {}
    }
    outcome == Err(ErrorKind::UnexpectedEof)
}

/// Makes a crash silent, with no message, handler or core file, and lets go of the files and locks of the process.
///
/// # Safety
/// Nothing may use a file descriptor but `kept` afterwards.
unsafe fn detach(kept: i32) {
    // SAFETY: the caller's promise. The rest only changes settings of this process.
    unsafe {
        for signal in [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGABRT, libc::SIGTRAP] {
            libc::signal(signal, libc::SIG_DFL);
        }
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
        // Kernels before 5.9 lack `close_range`, and there the other files stay open until the copy ends.
        if kept != libc::STDERR_FILENO {
            libc::close(libc::STDERR_FILENO);
        }
        if kept > 0 {
            libc::syscall(libc::SYS_close_range, 0, kept - 1, 0);
        }
        libc::syscall(libc::SYS_close_range, kept + 1, u32::MAX, 0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crash_is_fatal_but_neither_an_end_nor_a_wait_is() {
        let long = Duration::from_secs(60);
        assert!(is_fatal(long, || std::process::abort()));
        assert!(!is_fatal(long, || ()));
        assert!(!is_fatal(Duration::from_millis(20), || std::thread::sleep(long)));
    }
}
