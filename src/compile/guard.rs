//! The guard with which a test asserts that nothing compiles.

use std::cell::RefCell;

use crate::base::OnDrop;

/// What happened on this thread under the innermost guard.
#[derive(Default)]
struct Watch {
    compiled: Vec<String>,
    traced: Vec<String>,
}

thread_local! {
    static WATCH: RefCell<Option<Watch>> = const { RefCell::new(None) };
}

/// Runs `f`, and panics if it made this thread compile a program, saying which function did and what had changed.
///
/// Loading from the disk cache counts as compiling, so a test gives the same verdict on its second run. So does
/// starting a compile in the background. What other threads do is ignored, so tests can run in parallel.
#[track_caller]
pub fn assert_no_compiles<R>(f: impl FnOnce() -> R) -> R {
    let mut outer = WATCH.replace(Some(Watch::default()));
    let _restore = OnDrop(|| WATCH.set(outer.take()));
    let result = f();
    let Watch { compiled, traced } = WATCH.take().unwrap_or_default();
    let reasons: String = traced.iter().map(|reason| format!("\n  {reason}")).collect();
    assert!(compiled.is_empty(), "assert_no_compiles: compiled `{}`{reasons}", compiled.join("`, `"));
    result
}

/// Tells this thread's guard, if it has one, that `function` compiles.
#[cold]
pub(crate) fn note_compile(function: &str) {
    watch(|watch| watch.compiled.push(function.to_owned()));
}

/// Tells this thread's guard, if it has one, why a function was traced.
pub(crate) fn note_trace(reason: String) {
    watch(|watch| watch.traced.push(reason));
}

fn watch(note: impl FnOnce(&mut Watch)) {
    // A thread that is being torn down has no guard left to tell.
    let _ = WATCH.try_with(|watch| watch.borrow_mut().as_mut().map(note));
}
