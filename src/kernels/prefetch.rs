//! Memory that is needed soon, which a product's innermost loop asks for bit by bit while it is busy with arithmetic.

use std::cell::RefCell;

use smallvec::SmallVec;

use super::vector::CACHE_LINE;

/// What one request fetches.
const PAIR: usize = 2 * CACHE_LINE;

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

/// `runs` runs of `len` requests. The first `done` of the run at `start` are made.
struct Region {
    start: usize,
    len: usize,
    step: usize,
    runs: usize,
    run_step: usize,
    done: usize,
}

/// Regions to fetch, the latest first.
#[derive(Default)]
pub(super) struct Upcoming(RefCell<SmallVec<[Region; 8]>>);

impl Upcoming {
    /// Adds `rows` rows of `width` bytes, which are `stride` bytes apart.
    pub fn add<T>(&self, start: *const T, rows: usize, width: usize, stride: usize) {
        let (rows, width) = if stride <= width { (1, (rows - 1) * stride + width) } else { (rows, width) };
        let (along, down) = (((start.addr() % CACHE_LINE + width).div_ceil(PAIR), PAIR), (rows, stride));
        let ((len, step), (runs, run_step)) = if along.0 >= down.0 { (along, down) } else { (down, along) };
        self.0.borrow_mut().push(Region { start: start.addr(), len, step, runs, run_step, done: 0 });
    }

    pub fn clear(&self) {
        self.0.borrow_mut().clear();
    }

    /// Up to `most` of the next requests.
    #[inline]
    pub fn take(&self, most: usize) -> Option<Requests> {
        let mut regions = self.0.borrow_mut();
        let region = regions.last_mut().filter(|_| most > 0)?;
        let at = |request: usize| region.start.wrapping_add(request.wrapping_mul(region.step));
        let end = region.len.min(region.done + most);
        let requests = Requests { next: at(region.done), step: region.step, last: at(end - 1) };
        region.done = end;
        if end == region.len {
            (region.start, region.runs, region.done) = (region.start.wrapping_add(region.run_step), region.runs - 1, 0);
            if region.runs == 0 {
                regions.pop();
            }
        }
        Some(requests)
    }
}
