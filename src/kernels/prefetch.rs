//! Memory that is needed soon, which a product's innermost loop asks for bit by bit while it is busy with arithmetic.

use std::cell::{Cell, RefCell};

use smallvec::SmallVec;

use super::vector::CACHE_LINE;

/// What one request fetches.
const PAIR: usize = 2 * CACHE_LINE;

/// Asks at once for so many bytes from `start`, which need not be valid.
#[inline(always)]
pub(crate) fn request<T>(start: *const T, bytes: usize) {
    for line in 0..bytes.div_ceil(CACHE_LINE) {
        let _address = start.cast::<i8>().wrapping_add(line * CACHE_LINE);
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch reads nothing and never faults.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address);
        }
    }
}

/// Evenly spaced requests, of which the last repeats. Addresses are only hints, so they need not be valid.
#[derive(Clone, Copy)]
pub(super) struct Requests {
    next: usize,
    step: usize,
    last: usize,
}

impl Requests {
    /// Requests that cost nothing, for memory that is in use already.
    #[inline(always)]
    pub fn idle<T>(at: *const T) -> Self {
        Self { next: at.addr(), step: 0, last: at.addr() }
    }

    #[inline(always)]
    pub fn issue(&mut self) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch reads nothing and never faults.
        unsafe {
            use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
            let address = std::ptr::without_provenance::<i8>(self.next);
            _mm_prefetch::<_MM_HINT_T1>(address);
            _mm_prefetch::<_MM_HINT_T1>(address.wrapping_add(CACHE_LINE));
        }
        self.next = self.next.wrapping_add(self.step).min(self.last);
    }
}

/// Runs of requests, which are `stride` bytes apart.
struct Region {
    first: Requests,
    runs: usize,
    stride: usize,
}

/// Regions to fetch, the latest first.
pub(crate) struct Upcoming {
    run: Cell<Requests>,
    regions: RefCell<SmallVec<[Region; 8]>>,
}

impl Upcoming {
    /// Until there is more to fetch, requests are for `in_use`.
    pub fn new<T>(in_use: *const T) -> Self {
        Self { run: Cell::new(Requests::idle(in_use)), regions: RefCell::default() }
    }

    /// Adds `rows` rows of `width` bytes, which are `stride` bytes apart.
    pub fn add<T>(&self, start: *const T, rows: usize, width: usize, stride: usize) {
        let (rows, width) = if stride <= width { (1, (rows - 1) * stride + width) } else { (rows, width) };
        let (along, down) = (((start.addr() % CACHE_LINE + width).div_ceil(PAIR), PAIR), (rows, stride));
        let ((len, step), (runs, stride)) = if along.0 >= down.0 { (along, down) } else { (down, along) };
        let first = Requests { next: start.addr(), step, last: start.addr().wrapping_add(step.wrapping_mul(len - 1)) };
        self.regions.borrow_mut().push(Region { first, runs, stride });
    }

    pub fn clear(&self) {
        self.regions.borrow_mut().clear();
    }

    /// The run of requests to go on with. `pause` takes back what is left of it.
    #[inline(always)]
    pub(super) fn resume(&self) -> Requests {
        let run = self.run.get();
        if run.next != run.last {
            return run;
        }
        let mut regions = self.regions.borrow_mut();
        let Some(Region { first, runs, stride }) = regions.last_mut() else { return run };
        let run = *first;
        (first.next, first.last, *runs) = (run.next.wrapping_add(*stride), run.last.wrapping_add(*stride), *runs - 1);
        if *runs == 0 {
            regions.pop();
        }
        run
    }

    #[inline(always)]
    pub(super) fn pause(&self, run: Requests) {
        self.run.set(run);
    }
}
