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

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::schedule::Schedule;
use crate::base::{ALIGNMENT, Result};
use crate::kernels::parallel;
use crate::loops::Nest;
use encode::Assembler;
use isa::Width;
use listing::Request;
use pages::Pages;

/// Emitting one instruction of a body takes about as long as a kernel does for this many elements.
const ELEMENTS_PER_INSTRUCTION: usize = 500;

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
    /// Each with its vector axis and its ranged one.
    nests: IndexSet<(Nest, Option<usize>, Option<usize>), FxBuildHasher>,
}

/// Which of the functions is a nest's.
#[derive(Clone, Copy)]
pub(super) struct Entry(usize);

/// One nest's code, which can be placed at any aligned address.
struct Emitted {
    assembler: Assembler,
    entry: usize,
    requests: Box<[Request]>,
}

impl Default for Emitter {
    fn default() -> Self {
        Self { widest: widest().unwrap_or_default(), nests: IndexSet::default() }
    }
}

impl Emitter {
    /// The nest's code, and the buffers whose addresses it takes. A `ranged` axis runs over the positions that the caller
    /// gives; if it is reduced, the folds combine with what their buffers hold.
    pub fn add(&mut self, nest: &Nest, schedule: &Schedule, ranged: Option<usize>) -> (Entry, Vec<usize>) {
        let (nest, buffers) = nest.with_own_buffers();
        (Entry(self.nests.insert_full((nest, schedule.vector, ranged)).0), buffers)
    }

    pub fn finish(self) -> Result<Code> {
        let mut functions = Vec::from_iter(self.nests.iter().map(|_| None));
        let instructions: usize = self.nests.iter().map(|(nest, ..)| nest.body.len()).sum();
        let cost = ELEMENTS_PER_INSTRUCTION * instructions / self.nests.len().max(1);
        parallel::for_each_rows(&mut functions, 1, cost, |first, run| {
            run.iter_mut().zip(first..).for_each(|(function, position)| *function = Some(self.emit(position)));
        });
        let mut all = Assembler::default();
        let mut entries = Vec::new();
        let mut requests = Vec::new();
        for function in functions.into_iter().flatten() {
            all.align(ALIGNMENT);
            entries.push(all.here() + function.entry);
            all.data(function.assembler.bytes());
            requests.push(function.requests);
        }
        Ok(Code { pages: Pages::new(all.bytes())?, entries, _requests: requests })
    }

    fn emit(&self, position: usize) -> Emitted {
        let (nest, vector, ranged) = &self.nests[position];
        let mut listing = vectorize::vectorize(nest, *vector, *ranged, self.widest);
        let requests: Box<[Request]> = std::mem::take(&mut listing.requests).into();
        let mut assembler = Assembler::default();
        let entry = assemble::assemble(&mut assembler, &listing, &requests);
        Emitted { assembler, entry, requests }
    }
}

/// Executable code, which is freed with this.
pub(super) struct Code {
    pages: Pages,
    /// The offset of each function.
    entries: Vec<usize>,
    /// The code holds their addresses.
    _requests: Vec<Box<[Request]>>,
}

impl Code {
    /// # Safety
    /// `entry` and the order of `buffers` must come from the emitter that made this. Each buffer must hold all that the
    /// nest reads or writes there within `range`, and no other thread may be writing any of that, or reading what is written.
    #[inline]
    pub unsafe fn run(&self, entry: Entry, buffers: &[*mut u8], range: std::ops::Range<usize>) {
        let start = self.pages.at(self.entries[entry.0]);
        // SAFETY: a function of this signature starts there, and the caller vouches for its memory.
        unsafe { std::mem::transmute::<*const u8, Function>(start)(buffers.as_ptr(), range.start, range.end) }
    }
}
