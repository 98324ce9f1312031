//! Stages that gather consecutive elements into one, and the reverse.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::base::Result;
use crate::data::Dataset;
use crate::data::outline::require_positive;
use crate::data::pass::Pass;
use crate::data::piece::{Piece, Rows};
use crate::data::stream::{Cursor, Pulled, Stream};
use crate::data::table::{Table, join};
use crate::tensor::TensorGroup;

impl<T: TensorGroup> Dataset<T> {
    /// Stacks `n` elements at a time along a new first axis. The last batch may be smaller.
    ///
    /// A failed element comes out ahead of the batch that it would have joined, and takes no room in it. Elements of
    /// differing shapes make their batch fail.
    ///
    /// # Panics
    /// If `n` is 0.
    #[track_caller]
    pub fn batch(&self, n: usize) -> Self {
        self.runs("batch", Runs::disjoint(n), |run| join(&*run))
    }

    /// [`batch`](Self::batch) without a smaller last batch, so that a traced step sees one shape.
    #[track_caller]
    pub fn batch_exact(&self, n: usize) -> Self {
        self.runs("batch_exact", Runs { keep_short: false, ..Runs::disjoint(n) }, |run| join(&*run))
    }

    /// Stacks every run of `size` consecutive elements that starts at a multiple of `step`.
    ///
    /// # Panics
    /// If `size` or `step` is 0.
    #[track_caller]
    pub fn window(&self, size: usize, step: usize) -> Self {
        self.runs("window", Runs { size, step, keep_short: false }, |run| join(&*run))
    }

    /// The slices of each element along axis 0.
    #[track_caller]
    pub fn unbatch(&self) -> Self {
        self.stage(self.outline.then_streaming("unbatch", None).with_batches(false), |input, pass| {
            let mut input = input.open(Pass { batch: 1, ..pass });
            move |_| loop {
                let Some(batch) = input.one()? else { return Ok(None) };
                match batch.and_then(|batch| Table::checked(batch).map_err(|error| error.context("unbatch"))) {
                    Ok(table) if table.len() == 0 => {}
                    Ok(table) => return Ok(Some(Piece::Stack(table.into_stack()))),
                    Err(error) => return Ok(Some(Piece::Failed(error))),
                }
            }
        })
    }
}

impl<T: Send + 'static> Dataset<T> {
    /// Collects `n` elements at a time into a `Vec`. The last may be shorter. Failed elements come out as in
    /// [`batch`](Self::batch).
    ///
    /// # Panics
    /// If `n` is 0.
    #[track_caller]
    pub fn chunks(&self, n: usize) -> Dataset<Vec<T>> {
        self.runs("chunks", Runs::disjoint(n), elements)
    }

    /// Makes one element of each run with `merge`, which may empty the run if runs are disjoint.
    #[track_caller]
    pub(super) fn runs<U: Send + 'static>(&self, name: &'static str, runs: Runs, merge: Merge<T, U>) -> Dataset<U> {
        let Runs { size, step, .. } = runs;
        require_positive(name, "size", size);
        require_positive(name, "step", step);
        let call = if size == step { format!("{name}({size})") } else { format!("{name}({size}, {step})") };
        let outline = self.outline.then_streaming(&call, self.outline.map_len(|len| runs.count(len)));
        // Windows are usually examples that are yet to be batched.
        self.stage(outline.with_batches(name != "window"), move |input, pass| Gather {
            overtaken: pass.overtaken.clone(),
            input: input.open(Pass { batch: size, ..pass }),
            name,
            runs,
            merge,
            run: VecDeque::new(),
            len: 0,
            gap: 0,
        })
    }
}

/// Empties a run into its elements.
pub(super) fn elements<T>(run: &mut VecDeque<Piece<T>>) -> Result<Vec<T>> {
    let mut elements = Vec::with_capacity(run.len());
    for piece in run.drain(..) {
        match piece {
            Piece::Stack(stack) => elements.extend((0..stack.len()).map(|index| stack.row(index))),
            single => elements.push(single.into_first()?),
        }
    }
    Ok(elements)
}

type Merge<T, U> = fn(&mut VecDeque<Piece<T>>) -> Result<U>;

/// Runs of `size` elements, which start `step` apart.
#[derive(Clone, Copy)]
pub(super) struct Runs {
    size: usize,
    step: usize,
    keep_short: bool,
}

impl Runs {
    pub fn disjoint(size: usize) -> Self {
        Self { size, step: size, keep_short: true }
    }

    fn count(self, len: usize) -> usize {
        if self.keep_short {
            len.div_ceil(self.step)
        } else {
            len.checked_sub(self.size).map_or(0, |n| n / self.step + 1)
        }
    }
}

struct Gather<T, U> {
    input: Stream<T>,
    name: &'static str,
    runs: Runs,
    merge: Merge<T, U>,
    run: VecDeque<Piece<T>>,
    /// The number of elements in `run`.
    len: usize,
    /// Elements to drop before the next run starts.
    gap: usize,
    overtaken: Arc<AtomicBool>,
}

impl<T, U> Gather<T, U> {
    /// Moves on to the start of the next run.
    fn advance(&mut self) {
        let mut dropping = self.runs.step;
        (self.gap, self.len) = (dropping.saturating_sub(self.len), self.len.saturating_sub(dropping));
        while dropping > 0
            && let Some(mut piece) = self.run.pop_front()
        {
            if let Some(rest) = piece.split_off(dropping) {
                self.run.push_front(rest);
            }
            dropping -= piece.len();
        }
    }
}

impl<T: Send, U> Cursor<U> for Gather<T, U> {
    fn next(&mut self, _wanted: usize) -> Pulled<U> {
        while self.len < self.runs.size {
            match self.input.at_most(if self.gap > 0 { self.gap } else { self.runs.size - self.len })? {
                Some(Piece::Failed(error)) => {
                    self.overtaken.store(true, Relaxed);
                    return Ok(Some(Piece::Failed(error)));
                }
                Some(piece) if self.gap > 0 => self.gap -= piece.len(),
                Some(piece) => {
                    self.len += piece.len();
                    self.run.push_back(piece);
                }
                None if self.len > 0 && self.runs.keep_short => break,
                None => return Ok(None),
            }
        }
        let merged = (self.merge)(&mut self.run).map_err(|error| error.context(self.name));
        self.advance();
        Ok(Some(merged.into()))
    }

    fn skip(&mut self, count: usize, clean: bool) -> Result<Option<usize>> {
        if !clean || self.len > 0 || self.runs.size != self.runs.step {
            return Ok(None);
        }
        Ok(Some(self.runs.count(self.input.skip(count.saturating_mul(self.runs.size), clean)?)))
    }
}
