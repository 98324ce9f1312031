//! Running the earlier stages on a thread of their own.

use std::sync::mpsc::{self, Receiver};
use std::thread::{self, JoinHandle};

use crate::api::devices::place;
use crate::base::{Error, ErrorKind, Result, catch};
use crate::data::Dataset;
use crate::data::outline::require_positive;
use crate::data::pass::{Pass, Stop};
use crate::data::stream::{Cursor, Pulled, Stream};
use crate::{Destination, TensorGroup};

/// A channel reserves all its room at once, and more than this hides no further delay.
const MAX_AHEAD: usize = 1 << 16;

/// Workers run the user's closures and trace them, so they get what a main thread has.
const STACK_BYTES: usize = 8 << 20;

impl<T: Send + 'static> Dataset<T> {
    /// Runs the stages so far on another thread, which stays up to `n` elements (or stacks of them) ahead. A panic
    /// there reaches the consumer at that element. Dropping the iterator ends the thread.
    ///
    /// # Panics
    /// If `n` is 0.
    #[track_caller]
    pub fn prefetch(&self, n: usize) -> Self {
        require_positive("prefetch", "number of elements", n);
        self.stage(self.outline.noting(&format!("prefetch({n})")), move |input, pass| {
            let (stop, batch) = (pass.stop.child(), pass.batch);
            let input = Some(input.open(Pass { stop: stop.clone(), ..pass }));
            Prefetch { input, ahead: n.min(MAX_AHEAD), batch, stop, pieces: None, worker: None }
        })
    }
}

impl<T: TensorGroup> Dataset<T> {
    /// [`prefetch`](Self::prefetch) that also copies each element to a device, a mesh or a sharding. Make it the last
    /// stage: those that stack elements work on the host.
    #[track_caller]
    pub fn prefetch_to(&self, destination: impl Destination, n: usize) -> Self {
        let placement = destination.target().0;
        let outline = self.outline.noting(&format!("copy to {placement}"));
        self.map_each(outline, move |_, element| catch(|| place(&element, placement.clone()))).prefetch(n)
    }
}

pub(super) fn spawn(work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    crate::runtime::outlast_plugin_loads();
    let worker = thread::Builder::new().name("tracewright-data".into()).stack_size(STACK_BYTES).spawn(work);
    worker.map_err(|error| Error::new(ErrorKind::Execution, format!("cannot start a dataset's worker: {error}")))
}

struct Prefetch<T> {
    /// Moves to the worker when the first element is asked for. Until then it can skip.
    input: Option<Stream<T>>,
    ahead: usize,
    batch: usize,
    stop: Stop,
    pieces: Option<Receiver<Pulled<T>>>,
    worker: Option<JoinHandle<()>>,
}

impl<T: Send + 'static> Cursor<T> for Prefetch<T> {
    fn next(&mut self, _wanted: usize) -> Pulled<T> {
        if let Some(mut input) = self.input.take() {
            let ((sender, pieces), batch) = (mpsc::sync_channel(self.ahead), self.batch);
            self.pieces = Some(pieces);
            self.worker = Some(spawn(move || {
                while let Some(pulled) = input.next(batch).transpose()
                    && sender.send(pulled.map(Some)).is_ok()
                {}
            })?);
        }
        if let Some(Ok(pulled)) = self.pieces.as_ref().map(Receiver::recv) {
            return pulled;
        }
        if let Some(Err(panic)) = self.worker.take().map(JoinHandle::join) {
            std::panic::resume_unwind(panic);
        }
        Ok(None)
    }

    fn skip(&mut self, count: usize, clean: bool) -> Result<Option<usize>> {
        self.input.as_mut().map(|input| input.skip(count, clean)).transpose()
    }
}

impl<T> Drop for Prefetch<T> {
    fn drop(&mut self) {
        self.stop.signal();
        self.pieces = None;
        // A panic at an element that nobody asked for is nobody's concern.
        _ = self.worker.take().map(JoinHandle::join);
    }
}
