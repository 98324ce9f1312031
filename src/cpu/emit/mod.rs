//! Machine code for nests, on x86-64 with AVX2 or AVX-512.
//!
//! `vectorize` turns a scheduled nest into a `Listing` of vector ops on unlimited registers, through `access`,
//! `arithmetic` and `masks`. `assemble` then gives those real registers, and `encode` writes the bytes.

mod access;
mod arithmetic;
mod assemble;
mod encode;
mod isa;
mod listing;
mod masks;
mod pages;
mod pointers;
mod registers;
#[cfg(all(test, target_arch = "x86_64", unix))]
mod tests;
mod vectorize;

use rustc_hash::FxHashMap;

use super::schedule::Schedule;
use crate::base::Result;
use crate::loops::Nest;
use encode::Assembler;
use isa::Width;
use listing::Request;
use pages::Pages;

/// Takes the address of each of a nest's buffers, and the run of its ranged axis.
type Function = unsafe extern "C" fn(*const *mut u8, usize, usize);

/// Whether this CPU and this system can run emitted code.
pub(crate) fn is_available() -> bool {
    static IS_AVAILABLE: std::sync::LazyLock<bool> =
        std::sync::LazyLock::new(|| widest().is_some() && Pages::are_allowed());
    *IS_AVAILABLE
}

/// The most lanes in one step of a loop.
pub(super) fn most_lanes() -> usize {
    vectorize::MOST_VECTORS * widest().unwrap_or_default().lanes(false)
}

fn widest() -> Option<Width> {
    #[cfg(all(target_arch = "x86_64", unix))]
    {
        use is_x86_feature_detected as has;
        let is_wide = has!("avx512f") && has!("avx512bw") && has!("avx512dq") && has!("avx512vl");
        (has!("avx2") && has!("fma") && has!("f16c")).then_some(if is_wide { Width::Avx512 } else { Width::Avx2 })
    }
    #[cfg(not(all(target_arch = "x86_64", unix)))]
    None
}

/// Collects the code of several nests. Those that differ only in their buffers share it.
pub(super) struct Emitter {
    widest: Width,
    assembler: Assembler,
    requests: Vec<Box<[Request]>>,
    entries: FxHashMap<(Nest, Option<usize>, Option<usize>), Entry>,
}

/// Where a nest's code starts.
#[derive(Clone, Copy)]
pub(super) struct Entry(usize);

impl Default for Emitter {
    fn default() -> Self {
        let widest = widest().unwrap_or_default();
        Self { widest, assembler: Assembler::default(), requests: Vec::new(), entries: FxHashMap::default() }
    }
}

impl Emitter {
    /// The nest's code, and the buffers whose addresses it takes. A `ranged` axis runs over the positions that the caller
    /// gives; if it is reduced, the folds combine with what their buffers hold.
    pub fn add(&mut self, nest: &Nest, schedule: &Schedule, ranged: Option<usize>) -> (Entry, Vec<usize>) {
        let (nest, buffers) = nest.with_own_buffers();
        let entry = self.entries.entry((nest, schedule.vector, ranged)).or_insert_with_key(|(nest, ..)| {
            let mut listing = vectorize::vectorize(nest, schedule.vector, ranged, self.widest);
            self.requests.push(std::mem::take(&mut listing.requests).into());
            Entry(assemble::assemble(&mut self.assembler, &listing, &self.requests[self.requests.len() - 1]))
        });
        (*entry, buffers)
    }

    pub fn finish(self) -> Result<Code> {
        Ok(Code { pages: Pages::new(self.assembler.bytes())?, _requests: self.requests })
    }
}

/// Executable code, which is freed with this.
pub(super) struct Code {
    pages: Pages,
    /// The code holds their addresses.
    _requests: Vec<Box<[Request]>>,
}

impl Code {
    /// # Safety
    /// `entry` and the order of `buffers` must come from the emitter that made this. Each buffer must hold all that the
    /// nest reads or writes there within `range`, and no other thread may be writing any of that, or reading what is written.
    #[inline]
    pub unsafe fn run(&self, entry: Entry, buffers: &[*mut u8], range: std::ops::Range<usize>) {
        // SAFETY: a function of this signature starts there, and the caller vouches for its memory.
        unsafe {
            std::mem::transmute::<*const u8, Function>(self.pages.at(entry.0))(buffers.as_ptr(), range.start, range.end)
        }
    }
}
