//! Epochs.

use crate::base::{Result, lock};
use crate::data::Dataset;
use crate::data::pass::Pass;
use crate::data::stream::{Cursor, Pulled, Stream};

/// One empty pass proves nothing, since a random filter may have emptied it. This many in a row end the repetition.
const MAX_EMPTY_PASSES: usize = 1000;

impl<T: Send + 'static> Dataset<T> {
    /// `n` passes over the dataset, each with its own shuffles and random keys: `epoch(0)`, then `epoch(1)`, and so on.
    /// `usize::MAX` never ends, unless the dataset is empty.
    #[track_caller]
    pub fn repeat(&self, n: usize) -> Self {
        let outline =
            self.outline.then_streaming(&format!("repeat({n})"), self.outline.len.map(|len| len.saturating_mul(n)));
        self.stage(outline, move |input, pass| Repeat {
            input: input.clone(),
            pass,
            passes: n,
            finished: 0,
            empty_in_a_row: 0,
            current: None,
            read: 0,
        })
    }

    /// The dataset with the shuffles and random keys of epoch `n`. Epoch 0 is what `iter` gives.
    #[track_caller]
    pub fn epoch(&self, n: usize) -> Self {
        self.stage(self.outline.then(&format!("epoch({n})")), move |input, pass| input.open(pass.epoch(n as u64)))
    }
}

struct Repeat<T> {
    input: Dataset<T>,
    pass: Pass,
    passes: usize,
    finished: usize,
    empty_in_a_row: usize,
    current: Option<Stream<T>>,
    /// Elements of the current pass so far.
    read: usize,
}

impl<T: Send + 'static> Repeat<T> {
    fn current(&mut self) -> Option<&mut Stream<T>> {
        (self.finished < self.passes && self.empty_in_a_row < MAX_EMPTY_PASSES)
            .then(|| self.current.get_or_insert_with(|| self.input.open(self.pass.aside().epoch(self.finished as u64))))
    }

    fn finish_pass(&mut self) {
        if let Some(lengths) = &self.pass.lengths {
            lock(lengths).push(self.read);
        }
        self.empty_in_a_row = if self.read == 0 { self.empty_in_a_row + 1 } else { 0 };
        (self.finished, self.current, self.read) = (self.finished + 1, None, 0);
    }

    /// Before the first pass, jumps over those that a saved position knows to end within `count` elements, and returns
    /// their total length.
    fn jump(&mut self, count: usize) -> usize {
        let Some(lengths) = self.pass.lengths.as_ref().filter(|_| self.finished == 0 && self.current.is_none()) else {
            return 0;
        };
        let (passes, elements) = lock(lengths).keep_within(count);
        self.finished = passes;
        elements
    }
}

impl<T: Send + 'static> Cursor<T> for Repeat<T> {
    fn next(&mut self, wanted: usize) -> Pulled<T> {
        // Forgets passes that the saved iterator had read ahead, since they are about to be noted again.
        self.jump(0);
        while let Some(current) = self.current() {
            if let Some(piece) = current.next(wanted)? {
                self.read += piece.len();
                return Ok(Some(piece));
            }
            self.finish_pass();
        }
        Ok(None)
    }

    fn skip(&mut self, count: usize, clean: bool) -> Result<Option<usize>> {
        let mut done = self.jump(count);
        while done < count
            && let Some(current) = self.current()
        {
            let skipped = current.skip(count - done, clean)?;
            (done, self.read) = (done + skipped, self.read + skipped);
            if done < count {
                self.finish_pass();
            }
        }
        Ok(Some(done))
    }
}
