//! Checks that wait, in a traced function that runs lazily. Its call must fail on one even if nothing uses the result.

use std::cell::RefCell;

use crate::base::OnDrop;
use crate::tensor::Tensor;

thread_local! {
    /// A result of each op with checks, for the innermost such call.
    static HELD: RefCell<Option<Vec<Tensor>>> = const { RefCell::new(None) };
}

/// Runs `call`, and gives tensors whose computing makes the checks that it put off.
pub(crate) fn holding_checks<R>(call: impl FnOnce() -> R) -> (R, Vec<Tensor>) {
    let mut outer = HELD.replace(Some(Vec::new()));
    let _restore = OnDrop(|| HELD.set(outer.take()));
    let result = call();
    (result, HELD.take().unwrap_or_default())
}

/// Notes a `result` of an op with checks that has been put off.
pub(in crate::tensor) fn hold_check(result: &Tensor) {
    HELD.with_borrow_mut(|held| {
        let Some(held) = held else { return };
        if held.first().is_some_and(|first| !first.is_pending()) {
            held.retain(Tensor::is_pending);
        }
        held.push(result.clone());
    });
}
