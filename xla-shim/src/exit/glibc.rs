//! Gets the gate's handler to run before any of the plugin's destructors.
//!
//! Exit handlers run last-registered first, so ours precedes those that the plugin registers while loading. But LLVM
//! registers more in the middle of its first compile, and those would run before ours, under that compile. So the
//! plugin's import of `__cxa_atexit` is pointed at a function that does nothing: the process is ending anyway.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr::{null, null_mut, with_exposed_provenance, with_exposed_provenance_mut};
use std::sync::atomic::Ordering;

use libc::{Elf64_Rela, Elf64_Sym};

use super::{CLOSED, GATE, IS_EXITING};

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

pub fn register_handler() {
    // SAFETY: the handler lives as long as the process, and ignores its argument.
    unsafe { on_exit(close_gate, null_mut()) };
}

pub fn guard_library(address: *const ()) {
    register_handler();
    // SAFETY: the slot is the library's pointer to a function of the same signature as `skip_destructor`, and no code
    // of the library is running.
    unsafe {
        if let Some(slot) = find_import(address, c"__cxa_atexit") {
            let page_size = libc::sysconf(libc::_SC_PAGESIZE) as usize;
            let page = slot.map_addr(|at| at - at % page_size);
            if libc::mprotect(page.cast(), page_size, libc::PROT_READ | libc::PROT_WRITE) == 0 {
                slot.write(skip_destructor as *const ());
            }
        }
    }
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

/// The start of the loader's `link_map`.
#[repr(C)]
struct LinkMap {
    base: usize,
    name: *const c_char,
    /// Tags and values, up to a tag of 0.
    dynamic: *const [usize; 2],
}

const RTLD_DL_LINKMAP: c_int = 2;
const DT_PLTRELSZ: usize = 2;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_JMPREL: usize = 23;

/// The slot through which the library at `address` calls the function `name`.
fn find_import(address: *const (), name: &CStr) -> Option<*mut *const ()> {
    let (mut info, mut map) = (MaybeUninit::uninit(), null::<LinkMap>());
    // SAFETY: these are the loader's own records of a loaded 64-bit ELF library, read as that format lays them out.
    unsafe {
        libc::dladdr1(address.cast(), info.as_mut_ptr(), (&raw mut map).cast(), RTLD_DL_LINKMAP);
        let map = map.as_ref()?;
        let entries = || (0..).map(|at| *map.dynamic.add(at)).take_while(|entry| entry[0] != 0);
        let value = |tag| entries().find(|entry| entry[0] == tag).map(|entry| entry[1]);
        // The loader has made these absolute, unless the section is read-only.
        let table = |tag| {
            value(tag).map(|at| with_exposed_provenance::<c_char>(if at < map.base { map.base + at } else { at }))
        };
        let (names, symbols) = (table(DT_STRTAB)?, table(DT_SYMTAB)?.cast::<Elf64_Sym>());
        let count = value(DT_PLTRELSZ)? / size_of::<Elf64_Rela>();
        let imports = std::slice::from_raw_parts(table(DT_JMPREL)?.cast::<Elf64_Rela>(), count);
        let name_of = |import: &Elf64_Rela| names.add((*symbols.add((import.r_info >> 32) as usize)).st_name as usize);
        let import = imports.iter().find(|import| CStr::from_ptr(name_of(import)) == name)?;
        Some(with_exposed_provenance_mut(map.base + import.r_offset as usize))
    }
}
