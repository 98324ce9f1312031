//! What this thread does with ops.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::frames::Frame;
use crate::base::{OnDrop, config};

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Mode {
    /// How many frames are open.
    pub depth: u16,
    /// Whether one of them records a graph, so that ops do not run.
    pub recording: bool,
    pub lazy: bool,
    pub check_nans: bool,
}

thread_local! {
    static MODE: Cell<Mode> = const { Cell::new(Mode { depth: 0, recording: false, lazy: false, check_nans: false }) };
    static FRAMES: RefCell<Vec<Rc<Frame>>> = const { RefCell::new(Vec::new()) };
}

impl Mode {
    #[inline]
    pub fn current() -> Self {
        let mut mode = MODE.get();
        mode.check_nans |= config().is_ok_and(|config| config.check_nans);
        mode
    }

    /// Runs `body` in this mode.
    pub fn scope<R>(self, body: impl FnOnce() -> R) -> R {
        let outer = MODE.replace(self);
        let _restore = OnDrop(|| MODE.set(outer));
        body()
    }
}

/// Runs `body` with `frame` innermost.
pub(super) fn within<R>(frame: Rc<Frame>, records: bool, body: impl FnOnce() -> R) -> R {
    FRAMES.with_borrow_mut(|frames| frames.push(frame));
    let _pop = OnDrop(|| drop(FRAMES.with_borrow_mut(Vec::pop)));
    let mode = MODE.get();
    Mode { depth: mode.depth + 1, recording: mode.recording || records, ..mode }.scope(body)
}

/// The frame that has `depth` frames around it.
pub(super) fn frame(depth: usize) -> Option<Rc<Frame>> {
    FRAMES.with_borrow(|frames| frames.get(depth).cloned())
}

/// Runs `body` in a mode that this thread was in, with the frames that it has opened since set aside.
pub(super) fn back_in<R>(outer: Mode, body: impl FnOnce() -> R) -> R {
    let mut inner = FRAMES.with_borrow_mut(|frames| frames.split_off(outer.depth.into()));
    let _restore = OnDrop(|| FRAMES.with_borrow_mut(|frames| frames.append(&mut inner)));
    outer.scope(body)
}

/// Runs `body` with this thread's traces and lazy scope set aside, for work that is not part of them.
pub(crate) fn isolated<R>(body: impl FnOnce() -> R) -> R {
    let mut frames = FRAMES.take();
    let _restore = OnDrop(|| FRAMES.set(std::mem::take(&mut frames)));
    Mode { check_nans: MODE.get().check_nans, ..Mode::default() }.scope(body)
}
