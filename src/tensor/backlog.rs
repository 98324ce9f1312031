//! A thread's pending tensors, and where to cut a lazy loop that has no barriers.

use std::cell::RefCell;
use std::sync::Weak;

use rustc_hash::FxHashSet;

use super::Tensor;
use super::handle::Inner;

/// From this many waiting ops on, the work is cut at a place that repeats.
const CUT_FROM: usize = 2_000;
/// At this many it is cut wherever it is.
const CUT_BY: usize = 20_000;
const ANCHORS: usize = 16;

#[derive(Default)]
struct Backlog {
    /// Each with the number of ops that it stands for.
    tensors: Vec<(Weak<Inner>, usize)>,
    ops: usize,
    /// A hash of the last 16 ops, which names a place in the user's program.
    place: u64,
    /// The places of earlier cuts. Cutting a loop at the same place each time gives it the same program.
    anchors: Vec<u64>,
    /// The places passed since there have been enough ops to cut.
    passed: FxHashSet<u64>,
}

thread_local! {
    static BACKLOG: RefCell<Backlog> = RefCell::default();
}

/// Notes the results of one step.
pub(super) fn add(results: &[Weak<Inner>], ops: usize) {
    BACKLOG.with_borrow_mut(|backlog| {
        backlog.ops += ops;
        backlog.tensors.extend(results.iter().cloned().zip([ops].into_iter().chain(std::iter::repeat(0))));
    });
}

/// Whether to compute what is waiting before a step of this many ops.
pub(super) fn should_cut(signature: u64, ops: usize) -> bool {
    BACKLOG.with_borrow_mut(|Backlog { ops: waiting, place, anchors, passed, .. }| {
        *place = (*place << 4) ^ signature;
        if *waiting < CUT_FROM || anchors.contains(place) {
            return *waiting >= CUT_FROM;
        }
        // A place that comes up twice is in a loop.
        let cut = !passed.insert(*place) || *waiting + ops >= CUT_BY;
        if cut {
            anchors.truncate(ANCHORS - 1);
            anchors.insert(0, *place);
        }
        cut
    })
}

pub(super) fn tensors() -> Vec<Tensor> {
    BACKLOG
        .with_borrow(|backlog| backlog.tensors.iter().filter_map(|(tensor, _)| tensor.upgrade().map(Tensor)).collect())
}

pub(super) fn forget_computed() {
    // A thread that is being torn down has no backlog left.
    let _ = BACKLOG.try_with(|backlog| {
        let backlog = &mut *backlog.borrow_mut();
        backlog.tensors.retain(|(tensor, _)| tensor.upgrade().is_some_and(|tensor| Tensor(tensor).is_pending()));
        backlog.ops = backlog.tensors.iter().map(|(_, ops)| ops).sum();
        backlog.passed.clear();
    });
}
