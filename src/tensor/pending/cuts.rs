//! Where to cut a lazy loop that has no barriers.

use rustc_hash::FxHashSet;

/// From this many waiting ops on, the work is cut at a place that repeats.
const CUT_FROM: usize = 2_000;
/// At this many it is cut wherever it is.
const CUT_BY: usize = 20_000;
const ANCHORS: usize = 16;

/// A place is a hash of the last few ops, which names a point in the user's program.
#[derive(Default)]
pub(super) struct Cuts {
    /// The places of earlier cuts. Cutting a loop at the same place each time gives it the same program.
    anchors: Vec<u64>,
    /// The places passed since there have been enough ops to cut.
    passed: FxHashSet<u64>,
}

impl Cuts {
    /// Whether to compute the ops that are `waiting` before another joins them.
    #[inline]
    pub fn is_due(&mut self, waiting: usize, place: impl FnOnce() -> u64) -> bool {
        if waiting < CUT_FROM {
            return false;
        }
        let place = place();
        if self.anchors.contains(&place) {
            return true;
        }
        // A place that comes up twice is in a loop.
        let is_due = !self.passed.insert(place) || waiting >= CUT_BY;
        if is_due {
            self.anchors.truncate(ANCHORS - 1);
            self.anchors.insert(0, place);
        }
        is_due
    }

    /// Notes that what was waiting has been computed.
    pub fn restart(&mut self) {
        self.passed.clear();
    }
}
