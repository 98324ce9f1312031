//! Stages with several inputs.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use crate::base::Result;
use crate::data::Dataset;
use crate::data::outline::require_positive;
use crate::data::piece::{Piece, Rows, Stack};
use crate::data::random::branch;
use crate::data::stream::{Cursor, Pulled, Stream};

impl<T: Send + 'static> Dataset<T> {
    /// Pairs of elements, until either dataset ends. A pair fails if either half does.
    #[track_caller]
    pub fn zip<U: Send + 'static>(&self, other: &Dataset<U>) -> Dataset<(T, U)> {
        let len = self.outline.len.zip(other.outline.len).map(|(a, b)| a.min(b));
        let outline =
            self.outline.joining("zip", &other.outline, len).with_index(self.outline.indexed && other.outline.indexed);
        let other = other.clone();
        self.stage(outline, move |input, pass| Zip { second: other.open(pass.aside()), first: input.open(pass) })
    }

    /// These elements, then those of `other`.
    #[track_caller]
    pub fn chain(&self, other: &Self) -> Self {
        let len = self.outline.len.zip(other.outline.len).map(|(a, b)| a.saturating_add(b));
        let other = other.clone();
        self.stage(self.outline.joining("chain", &other.outline, len), move |input, pass| Chain {
            second: other.open(pass.aside()),
            first: input.open(pass),
        })
    }

    /// Makes a dataset of each element, and gives their elements one dataset after another. Each has its own
    /// shuffles and random keys, even with the same seeds.
    #[track_caller]
    pub fn flat_map<U: Send + 'static>(&self, f: impl Fn(T) -> Dataset<U> + Send + Sync + 'static) -> Dataset<U> {
        self.take_turns("flat_map", 1, f)
    }

    /// Makes a dataset of each element, keeps `width` of them open, and takes one element from each in turn. When one
    /// ends, the next takes its turn. Each has its own shuffles and random keys, even with the same seeds.
    ///
    /// # Panics
    /// If `width` is 0.
    #[track_caller]
    pub fn interleave<U: Send + 'static>(
        &self,
        width: usize,
        f: impl Fn(T) -> Dataset<U> + Send + Sync + 'static,
    ) -> Dataset<U> {
        require_positive("interleave", "width", width);
        self.take_turns(&format!("interleave({width})"), width, f)
    }

    #[track_caller]
    fn take_turns<U: Send + 'static>(
        &self,
        name: &str,
        width: usize,
        f: impl Fn(T) -> Dataset<U> + Send + Sync + 'static,
    ) -> Dataset<U> {
        let f = Arc::new(f);
        self.stage(self.outline.then_streaming(name, None).with_batches(false), move |input, pass| {
            let part = input.outline.part;
            let mut made = 0;
            let inner_pass = pass.aside();
            let mut input = input.open(pass);
            let f = f.clone();
            let mut turns: VecDeque<Stream<U>> = VecDeque::new();
            move |wanted| loop {
                // A dataset that is opened now takes the turn of the one that ended, or of one that has yet to start.
                let opened = if turns.len() < width { input.one()? } else { None };
                made += u64::from(opened.is_some());
                let mut stream = match opened {
                    Some(Ok(element)) => f(element).open(inner_pass.inner(branch(part, made))),
                    Some(Err(error)) => return Ok(Some(Piece::Failed(error))),
                    None => match turns.pop_front() {
                        Some(stream) => stream,
                        None => return Ok(None),
                    },
                };
                if let Some(piece) = if width == 1 { stream.next(wanted)? } else { stream.at_most(1)? } {
                    turns.push_back(stream);
                    return Ok(Some(piece));
                }
            }
        })
    }
}

struct Zip<A, B> {
    first: Stream<A>,
    second: Stream<B>,
}

impl<A: Send + 'static, B: Send + 'static> Cursor<(A, B)> for Zip<A, B> {
    fn next(&mut self, wanted: usize) -> Pulled<(A, B)> {
        let Some(mut a) = self.first.next(wanted)? else { return Ok(None) };
        let Some(b) = self.second.at_most(a.len().min(wanted))? else { return Ok(None) };
        self.first.put_back(a.split_off(b.len()));
        Ok(Some(match (a, b) {
            (Piece::Stack(a), Piece::Stack(b)) => {
                let len = a.len();
                Piece::Stack(Stack::new(Arc::new((a, b)), 0..len))
            }
            (a, b) => a.into_first().and_then(|a| Ok((a, b.into_first()?))).into(),
        }))
    }

    fn skip(&mut self, count: usize, clean: bool) -> Result<Option<usize>> {
        let count = self.first.skip(count, clean)?;
        self.second.skip(count, clean).map(Some)
    }
}

impl<A, B> Rows<(A, B)> for (Stack<A>, Stack<B>) {
    fn row(&self, index: usize) -> (A, B) {
        (self.0.row(index), self.1.row(index))
    }

    fn rows(&self, range: Range<usize>) -> (A, B) {
        (self.0.rows(range.clone()), self.1.rows(range))
    }
}

struct Chain<T> {
    first: Stream<T>,
    second: Stream<T>,
}

impl<T: Send> Cursor<T> for Chain<T> {
    fn next(&mut self, wanted: usize) -> Pulled<T> {
        match self.first.next(wanted)? {
            None => self.second.next(wanted),
            piece => Ok(piece),
        }
    }

    fn skip(&mut self, count: usize, clean: bool) -> Result<Option<usize>> {
        let skipped = self.first.skip(count, clean)?;
        Ok(Some(skipped + self.second.skip(count - skipped, clean)?))
    }
}
