//! Recursion on a value. Such a call has the signature of one that is being traced, so its body joins that trace.

use std::cell::RefCell;

use super::argument::Parts;
use super::signature::Signature;
use crate::compile::Counters;
use crate::tensor::group::Kept;
use crate::tensor::splitting::splits_so_far;

struct OpenTrace {
    /// The address of the function's counters, which name it.
    function: usize,
    signature: Box<[u8]>,
    opaque_values: Vec<Kept>,
    splits_before: u64,
}

thread_local! {
    static OPEN: RefCell<Vec<OpenTrace>> = const { RefCell::new(Vec::new()) };
}

/// Runs `trace`, which traces the function that has these counters.
pub(super) fn while_tracing<R>(function: &Counters, arguments: &dyn Parts, trace: impl FnOnce() -> R) -> R {
    struct Close;
    impl Drop for Close {
        fn drop(&mut self) {
            drop(OPEN.with_borrow_mut(Vec::pop));
        }
    }
    let open = {
        let signature = Signature::of(arguments);
        OpenTrace {
            function: address(function),
            signature: signature.bytes().into(),
            opaque_values: signature.keep_opaque_values(),
            splits_before: splits_so_far(),
        }
    };
    OPEN.with_borrow_mut(|traces| traces.push(open));
    let _close = Close;
    trace()
}

/// Whether this thread is tracing the function for the same signature, and has read a value since it began to.
pub(super) fn follows_a_read(function: &Counters, arguments: &dyn Parts) -> bool {
    let is_same_call = |open: &OpenTrace| {
        let signature = Signature::of(arguments);
        *open.signature == *signature.bytes() && signature.has_opaque_values(&open.opaque_values)
    };
    let has_read = |open: &&OpenTrace| open.function == address(function) && open.splits_before < splits_so_far();
    OPEN.with_borrow(|traces| traces.iter().filter(has_read).any(is_same_call))
}

fn address(function: &Counters) -> usize {
    std::ptr::from_ref(function).addr()
}
