//! Memory for machine code. It is never writable and executable at once.

use crate::base::Result;

pub(super) struct Pages {
    start: *mut u8,
    len: usize,
}

// SAFETY: the bytes never change once `new` has returned.
unsafe impl Send for Pages {}
// SAFETY: as above.
unsafe impl Sync for Pages {}

impl Pages {
    /// Some systems forbid a process to make executable pages.
    pub fn are_allowed() -> bool {
        Self::new(&[0]).is_ok()
    }

    pub fn new(code: &[u8]) -> Result<Self> {
        let mut pages = Self { start: std::ptr::null_mut(), len: 0 };
        if !code.is_empty() {
            pages.fill(code).map_err(|error| {
                crate::base::Error::new(
                    crate::base::ErrorKind::OutOfMemory,
                    format!("cannot map a program's code: {error}"),
                )
            })?;
        }
        Ok(pages)
    }

    pub fn at(&self, offset: usize) -> *const u8 {
        self.start.wrapping_add(offset)
    }

    #[cfg(unix)]
    fn fill(&mut self, code: &[u8]) -> std::io::Result<()> {
        use rustix::mm::{MapFlags, MprotectFlags, ProtFlags, mmap_anonymous, mprotect};
        // SAFETY: the mapping is new, and is as long as the code.
        unsafe {
            let writable = ProtFlags::READ | ProtFlags::WRITE;
            self.start = mmap_anonymous(std::ptr::null_mut(), code.len(), writable, MapFlags::PRIVATE)?.cast();
            self.len = code.len();
            self.start.copy_from_nonoverlapping(code.as_ptr(), code.len());
            Ok(mprotect(self.start.cast(), self.len, MprotectFlags::READ | MprotectFlags::EXEC)?)
        }
    }

    #[cfg(not(unix))]
    fn fill(&mut self, _: &[u8]) -> std::io::Result<()> {
        Err(std::io::ErrorKind::Unsupported.into())
    }
}

#[cfg(unix)]
impl Drop for Pages {
    fn drop(&mut self) {
        if self.len > 0 {
            // SAFETY: this is the whole mapping, and code runs only while its pages are borrowed.
            let _ = unsafe { rustix::mm::munmap(self.start.cast(), self.len) };
        }
    }
}
