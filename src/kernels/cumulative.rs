//! Running totals along one axis: within each run of rows, and then from one run to the next. Runs do not wait for each
//! other, so they go side by side in registers and on threads.

use std::array;
use std::ops::Range;

use super::elementwise::{in_f32, widened};
use super::fold::{Fold, Reduction, with_fold};
use super::lanes::{self, RUN};
use super::layout::around;
use super::movement::contiguous;
use super::number::{Number, with_number};
use super::parallel::{self, Disjoint, GRAIN};
use super::simd;
use super::transfer::copy_run;
use super::vector::unrolled;
use crate::base::{Array, Output};

/// Enough independent totals to hide the latency of an addition.
const CHAINS: usize = 4;

/// Narrower rows fill no vector, so each of their columns is a chain.
const NARROW: usize = 8;

/// The fewest columns that are worth a task of their own.
const LEAST_STRIP: usize = 64;

/// Combines each element with all before it along `axis`, or with all after it if `reverse`.
pub(crate) fn cumulative(kind: Reduction, x: &Array, axis: usize, reverse: bool, out: &mut Output) {
    in_f32(out, |out| {
        let (planes, len, width) = around(x.shape(), axis);
        // Subtotals keep a long sum accurate. In a product they could overflow where the running total does not.
        let run = if kind == Reduction::Sum { len.min(8 * RUN) } else { len };
        let x = widened(x);
        let x = contiguous(&x);
        with_number!(out.dtype(), T => {
            let loops = with_fold!(kind, out.dtype(), F => Loops {
                chains: scan_chains::<F, T>,
                columns: scan_columns::<F, T>,
                carry: carry::<F, T>,
            });
            Scan { loops, len, width, run, reverse }.all_planes(planes, x.data(), out.data_mut());
        });
    });
}

/// The inner loops of one reduction on one type.
struct Loops<T> {
    chains: unsafe fn(&[T], [usize; CHAINS], Steps, &Disjoint<T>),
    columns: unsafe fn(&[T], Range<usize>, Steps, &Disjoint<T>),
    carry: unsafe fn(Range<usize>, Steps, &Disjoint<T>),
}

/// So many rows, each a stride on from the last. A stride wraps to go backwards.
#[derive(Clone, Copy)]
struct Steps {
    count: usize,
    stride: usize,
}

impl Steps {
    #[inline(always)]
    fn after(self, start: usize, steps: usize) -> usize {
        start.wrapping_add(self.stride.wrapping_mul(steps))
    }
}

/// Running totals down planes of `len` rows of `width`.
struct Scan<T> {
    loops: Loops<T>,
    len: usize,
    width: usize,
    run: usize,
    reverse: bool,
}

impl<T: Number> Scan<T> {
    /// Threads share the planes if there are enough, and otherwise the work within them.
    fn all_planes(&self, planes: usize, x: &[T], out: &mut [T]) {
        let plane = self.len * self.width;
        if planes < CHAINS * parallel::threads() {
            return self.some_planes(x, out);
        }
        // So few at a time that they are still in the cache when totals are carried between their runs.
        let group = (GRAIN / plane).max(1).next_multiple_of(if self.width < NARROW { CHAINS } else { 1 }) * plane;
        let out = Disjoint::new(out);
        parallel::for_each_range(x.len().div_ceil(group), group, &|groups| {
            for start in groups.map(|index| index * group) {
                let len = group.min(x.len() - start);
                // SAFETY: the groups do not overlap.
                self.some_planes(&x[start..][..len], unsafe { out.slice(start, len) });
            }
        });
    }

    fn some_planes(&self, x: &[T], out: &mut [T]) {
        assert_eq!(x.len(), out.len());
        let planes = x.len() / (self.len * self.width);
        let out = Disjoint::new(out);
        let whole_runs = self.len / self.run;
        self.scan_runs(x, planes, 0..whole_runs, self.run, &out);
        if !self.len.is_multiple_of(self.run) {
            self.scan_runs(x, planes, whole_runs..whole_runs + 1, self.len % self.run, &out);
        }
        if self.len > self.run {
            self.join_runs(planes, &out);
        }
    }

    fn steps(&self, count: usize) -> Steps {
        Steps { count, stride: if self.reverse { self.width.wrapping_neg() } else { self.width } }
    }

    /// Where a plane's row starts, counted in the direction of the scan.
    fn row(&self, plane: usize, step: usize) -> usize {
        (plane * self.len + if self.reverse { self.len - 1 - step } else { step }) * self.width
    }

    /// The totals within the same `runs` of each plane, which have so many `rows`.
    fn scan_runs(&self, x: &[T], planes: usize, runs: Range<usize>, rows: usize, out: &Disjoint<T>) {
        let count = planes * runs.len();
        let steps = self.steps(rows);
        let start = |index: usize| match runs.len() {
            1 => self.row(index, runs.start * self.run),
            each => self.row(index / each, (runs.start + index % each) * self.run),
        };
        if self.width >= NARROW {
            return self.for_each_strip(count, rows, &|index, columns| {
                let first = start(index) + columns.start;
                // SAFETY: each strip of each run is one task's.
                unsafe { (self.loops.columns)(x, first..first + columns.len(), steps, out) };
            });
        }
        let chains = count * self.width;
        let chain_start = |chain: usize| match self.width {
            1 => start(chain),
            width => start(chain / width) + chain % width,
        };
        parallel::for_each_range(chains.div_ceil(CHAINS), CHAINS * rows, &|groups| {
            for group in groups {
                // The last chain is repeated to fill its group.
                let starts = array::from_fn(|lane| chain_start((group * CHAINS + lane).min(chains - 1)));
                // SAFETY: each chain is in one group, and shares no element with another.
                unsafe { (self.loops.chains)(x, starts, steps, out) };
            }
        });
    }

    /// Combines the last row of each run into the next run: first into its last row, in order, and then into the others.
    fn join_runs(&self, planes: usize, out: &Disjoint<T>) {
        let later_runs = (self.len - 1) / self.run;
        // The row before one of those runs, and how many rows the run has.
        let locate = |index: usize| {
            let step = (index % later_runs + 1) * self.run;
            (self.row(index / later_runs, step - 1), self.run.min(self.len - step))
        };
        for (before, rows) in (0..planes * later_runs).map(locate) {
            let to_last_row = Steps { count: 1, stride: self.steps(1).after(0, rows) };
            // SAFETY: no task is running.
            unsafe { (self.loops.carry)(before..before + self.width, to_last_row, out) };
        }
        self.for_each_strip(planes * later_runs, self.run, &|index, columns| {
            let (before, rows) = locate(index);
            // SAFETY: tasks only read the runs' last rows, and each writes the other rows of its own strip.
            unsafe { (self.loops.carry)(before + columns.start..before + columns.end, self.steps(rows - 1), out) };
        });
    }

    /// Cuts each of so many runs into strips of columns, as far as the threads need that.
    fn for_each_strip(&self, runs: usize, rows: usize, task: &(dyn Fn(usize, Range<usize>) + Sync)) {
        let strip = self.width.div_ceil(parallel::threads().div_ceil(runs)).next_multiple_of(LEAST_STRIP);
        let strips = self.width.div_ceil(strip);
        parallel::for_each_range(runs * strips, rows * strip.min(self.width), &|tasks| {
            for index in tasks {
                let column = index % strips * strip;
                task(index / strips, column..self.width.min(column + strip));
            }
        });
    }
}

/// # Safety
/// Nothing else may use the chains' elements of `out`.
unsafe fn scan_chains<F: Fold, T: Number>(x: &[T], starts: [usize; CHAINS], steps: Steps, out: &Disjoint<T>) {
    let len = x.len().min(out.len());
    assert!(starts.iter().all(|&start| start < len && steps.after(start, steps.count - 1) < len));
    let from = starts.map(|start| x.as_ptr().wrapping_add(start));
    let to = starts.map(|start| out.start().wrapping_add(start));
    let mut totals = [F::identity::<T>(); CHAINS];
    for step in 0..steps.count {
        let at = steps.after(0, step) as isize;
        // SAFETY: the elements lie between the two ends that were checked, and the caller has them to itself.
        unsafe {
            unrolled!(chain < CHAINS => totals[chain] = F::combine(totals[chain], *from[chain].offset(at)));
            unrolled!(chain < CHAINS => *to[chain].offset(at) = totals[chain]);
        }
    }
}

/// # Safety
/// Nothing else may use these columns of these rows of `out`.
unsafe fn scan_columns<F: Fold, T: Number>(x: &[T], first_row: Range<usize>, steps: Steps, out: &Disjoint<T>) {
    // SAFETY: the caller's promise, and only two different rows are held at once.
    let row = |at: usize| unsafe { out.slice(at, first_row.len()) };
    copy_run(&x[first_row.start..], row(first_row.start));
    simd::wide_for::<T, _>(
        #[inline(always)]
        || {
            for step in 1..steps.count {
                let at = steps.after(first_row.start, step);
                let before = row(steps.after(first_row.start, step - 1));
                lanes::update(row(at), &x[at..], before, |_, value, total| F::combine(value, total));
            }
        },
    );
}

/// Combines the elements in `source` into the rows that follow it.
///
/// # Safety
/// Nothing may write `source`, and nothing else may use those rows.
unsafe fn carry<F: Fold, T: Number>(source: Range<usize>, steps: Steps, out: &Disjoint<T>) {
    assert!(source.end <= out.len());
    // SAFETY: in bounds by the assertion, and unchanged by the caller's promise.
    let totals = unsafe { std::slice::from_raw_parts(out.start().add(source.start), source.len()) };
    let first = steps.after(source.start, 1);
    simd::wide_for::<T, _>(
        #[inline(always)]
        || {
            if let (&[total], 1, 1..) = (totals, (steps.stride as isize).unsigned_abs(), steps.count) {
                // SAFETY: the caller's promise, for rows of one element that lie side by side.
                let run = unsafe { out.slice(first.min(steps.after(source.start, steps.count)), steps.count) };
                return run.iter_mut().for_each(|value| *value = F::combine(total, *value));
            }
            for step in 0..steps.count {
                // SAFETY: the caller's promise.
                lanes::accumulate::<F, T>(unsafe { out.slice(steps.after(first, step), totals.len()) }, totals);
            }
        },
    );
}
