//! The functions that this thread is tracing. One that calls itself after a read recurses on a value.

use std::cell::RefCell;

use crate::base::OnDrop;
use crate::compile::Counters;
use crate::tensor::splitting::splits_so_far;

struct OpenTrace {
    /// The address of the function's counters, which name it.
    function: usize,
    splits_before: u64,
}

thread_local! {
    static OPEN: RefCell<Vec<OpenTrace>> = const { RefCell::new(Vec::new()) };
}

/// Runs `trace`, which traces the function that has these counters.
pub(super) fn while_tracing<R>(function: &Counters, trace: impl FnOnce() -> R) -> R {
    OPEN.with_borrow_mut(|traces| {
        traces.push(OpenTrace { function: address(function), splits_before: splits_so_far() })
    });
    let _close = OnDrop(|| _ = OPEN.with_borrow_mut(Vec::pop));
    trace()
}

pub(super) fn is_tracing() -> bool {
    OPEN.with_borrow(|traces| !traces.is_empty())
}

/// Whether this thread is tracing the function, and has read a value since it began to.
pub(super) fn follows_a_read(function: &Counters) -> bool {
    let has_read = |open: &OpenTrace| open.function == address(function) && open.splits_before < splits_so_far();
    OPEN.with_borrow(|traces| traces.iter().any(has_read))
}

fn address(function: &Counters) -> usize {
    std::ptr::from_ref(function).addr()
}
