//! Pointing one library's calls of a C function at another function. The rest of the process is not affected.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr::{null, with_exposed_provenance, with_exposed_provenance_mut};
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Mutex, PoisonError};

use libc::{Elf64_Rela, Elf64_Sym};

/// Makes the library that `address` lies in call `function` for its import `name`, if it has that import.
///
/// # Safety
/// `function` must be able to stand for the one it replaces, for as long as the process lives.
pub(crate) unsafe fn redirect(address: *const (), name: &CStr, function: *const ()) {
    if let Some(slot) = find_import(address, name) {
        // SAFETY: the slot is the library's pointer to that function, and the caller vouches for the new one.
        unsafe { overwrite(slot, function) };
    }
}

/// Writes a pointer in a library's data, and leaves its page protected as it was. If the system refuses, it stays as is.
///
/// # Safety
/// `slot` must be an aligned pointer in a segment that the library declares writable, and may be given `value`.
unsafe fn overwrite(slot: *mut *const (), value: *const ()) {
    /// Keeps one thread from protecting a page that another is about to write.
    static WRITING: Mutex<()> = Mutex::new(());
    let _writing = WRITING.lock().unwrap_or_else(PoisonError::into_inner);
    // SAFETY: the page holds only data, and stays readable throughout. The store is atomic, since a library that was
    // loaded before may be calling through the slot.
    unsafe {
        let page_size = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let page = slot.map_addr(|at| at - at % page_size).cast::<c_void>();
        let is_read_only = is_sealed(page.addr(), page_size);
        if is_read_only && libc::mprotect(page, page_size, libc::PROT_READ | libc::PROT_WRITE) != 0 {
            return;
        }
        AtomicPtr::<()>::from_ptr(slot.cast()).store(value.cast_mut(), Ordering::Release);
        if is_read_only {
            libc::mprotect(page, page_size, libc::PROT_READ);
        }
    }
}

/// Whether the loader made this page read-only after relocating it. Others must stay writable, for lazy binding.
fn is_sealed(page: usize, page_size: usize) -> bool {
    unsafe extern "C" fn seals(library: *mut libc::dl_phdr_info, _: usize, query: *mut c_void) -> c_int {
        // SAFETY: the loader passes its record of a library, with that many headers, and the query given below.
        let (base, headers, [page, page_size]) = unsafe {
            let library = &*library;
            let headers = std::slice::from_raw_parts(library.dlpi_phdr, library.dlpi_phnum.into());
            (library.dlpi_addr, headers, *query.cast::<[usize; 2]>())
        };
        // The loader rounds both ends of the segment down to a page.
        let page_of = |offset: u64| base.wrapping_add(offset) as usize / page_size * page_size;
        let covers = |header: &libc::Elf64_Phdr| {
            header.p_type == libc::PT_GNU_RELRO
                && (page_of(header.p_vaddr)..page_of(header.p_vaddr + header.p_memsz)).contains(&page)
        };
        headers.iter().any(covers).into()
    }
    let mut query = [page, page_size];
    // SAFETY: the query outlives the call, which gives the first answer that is not 0.
    unsafe { libc::dl_iterate_phdr(Some(seals), (&raw mut query).cast()) != 0 }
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

/// The loader's record of the library that `address` lies in.
fn link_map(address: *const ()) -> Option<&'static LinkMap> {
    let mut info = MaybeUninit::uninit();
    let mut map = null::<LinkMap>();
    // SAFETY: both results have room, and the record lasts as long as the library, which is never unloaded.
    unsafe {
        libc::dladdr1(address.cast(), info.as_mut_ptr(), (&raw mut map).cast(), RTLD_DL_LINKMAP);
        map.as_ref()
    }
}

/// The slot through which the library at `address` calls the function `name`.
fn find_import(address: *const (), name: &CStr) -> Option<*mut *const ()> {
    let map = link_map(address)?;
    // SAFETY: these are the loader's own records of a loaded 64-bit ELF library, read as that format lays them out.
    unsafe {
        let entries = || (0..).map(|at| *map.dynamic.add(at)).take_while(|entry| entry[0] != 0);
        let value = |tag| entries().find(|entry| entry[0] == tag).map(|entry| entry[1]);
        // The loader has made these absolute, unless the section is read-only.
        let table = |tag| {
            value(tag).map(|at| with_exposed_provenance::<c_char>(if at < map.base { map.base + at } else { at }))
        };
        let names = table(DT_STRTAB)?;
        let symbols = table(DT_SYMTAB)?.cast::<Elf64_Sym>();
        let count = value(DT_PLTRELSZ)? / size_of::<Elf64_Rela>();
        let imports = std::slice::from_raw_parts(table(DT_JMPREL)?.cast::<Elf64_Rela>(), count);
        let name_of = |import: &Elf64_Rela| names.add((*symbols.add((import.r_info >> 32) as usize)).st_name as usize);
        let import = imports.iter().find(|import| CStr::from_ptr(name_of(import)) == name)?;
        Some(with_exposed_provenance_mut(map.base + import.r_offset as usize))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What the kernel allows at `address`, such as `rw-p`.
    fn protection(address: usize) -> String {
        let at_address = |line: &str| {
            let (start, rest) = line.split_once('-')?;
            let (end, rest) = rest.split_once(' ')?;
            let [start, end] = [start, end].map(|number| usize::from_str_radix(number, 16).unwrap());
            (start..end).contains(&address).then(|| rest[..4].to_owned())
        };
        std::fs::read_to_string("/proc/self/maps").unwrap().lines().find_map(at_address).unwrap()
    }

    #[test]
    fn a_page_is_left_as_it_was_protected() {
        static WRITABLE: AtomicPtr<()> = AtomicPtr::new(std::ptr::null_mut());
        let here = protection as *const ();
        // SAFETY: nothing reads this pointer but the assertion.
        unsafe { overwrite(WRITABLE.as_ptr().cast(), here) };
        assert_eq!(WRITABLE.load(Ordering::Acquire).cast_const(), here);
        assert_eq!(protection(WRITABLE.as_ptr().addr()), "rw-p");

        // The loader seals this program's dynamic section, as it does the imports of a library that binds at once.
        let sealed = link_map(here).unwrap().dynamic.cast_mut().cast::<*const ()>();
        assert_eq!(protection(sealed.addr()), "r--p");
        // SAFETY: the word gets the value that it has.
        unsafe { overwrite(sealed, sealed.read()) };
        assert_eq!(protection(sealed.addr()), "r--p");
    }
}
