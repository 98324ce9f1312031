//! Stages that run plain Rust on each element.

use std::sync::Arc;

use crate::base::Result;
use crate::data::Dataset;
use crate::data::outline::Outline;
use crate::data::pass::Pass;
use crate::data::piece::Piece;
use crate::data::stream::{Cursor, Pulled, Stream};

impl<T: Send + 'static> Dataset<T> {
    /// Applies plain Rust to each element. `f` should give the same result whenever it is given the same element.
    #[track_caller]
    pub fn map_host<U: Send + 'static>(&self, f: impl Fn(T) -> U + Send + Sync + 'static) -> Dataset<U> {
        self.map_each(self.outline.then("map_host"), move |_, element| Ok(f(element)))
    }

    /// [`map_host`](Self::map_host) with a closure that can fail. Its error takes the element's place.
    #[track_caller]
    pub fn try_map_host<U: Send + 'static>(&self, f: impl Fn(T) -> Result<U> + Send + Sync + 'static) -> Dataset<U> {
        self.map_each(self.outline.then("try_map_host"), move |_, element| f(element))
    }

    /// Pairs each element with its index.
    ///
    /// A `usize` is a static part of a group. For an index that `map` or `batch` can use, zip with
    /// [`range`](Dataset::range).
    #[track_caller]
    pub fn enumerate(&self) -> Dataset<(usize, T)> {
        self.map_each(self.outline.then("enumerate"), |index, element| Ok((index, element)))
    }

    /// Keeps the elements for which plain Rust says `true`, and the failed ones.
    #[track_caller]
    pub fn filter_host(&self, keep: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        let keep = Arc::new(keep);
        self.stage(self.outline.then_streaming("filter_host", None), move |input, pass| {
            let (mut input, keep) = (input.open(pass), keep.clone());
            move |_| loop {
                match input.one()? {
                    Some(Ok(element)) if !keep(&element) => {}
                    element => return Ok(element.map(Piece::from)),
                }
            }
        })
    }

    /// Drops failed elements. A failure of the whole source, such as a missing, truncated or ambiguous file, still comes out.
    #[track_caller]
    pub fn skip_errors(&self) -> Self {
        self.stage(self.outline.then_streaming("skip_errors", None), |input, pass| {
            let mut input = input.open(pass);
            move |wanted| loop {
                match input.next(wanted)? {
                    Some(Piece::Failed(error)) if error.is_of_whole_source() => return Err(error),
                    Some(Piece::Failed(_)) => {}
                    piece => return Ok(piece),
                }
            }
        })
    }

    /// Applies `f` to each element and its index.
    pub(super) fn map_each<U: Send + 'static>(
        &self,
        outline: Outline,
        f: impl Fn(usize, T) -> Result<U> + Send + Sync + 'static,
    ) -> Dataset<U> {
        let f = Arc::new(f);
        self.stage(outline, move |input, pass| MapEach { input: input.open(pass.clone()), pass, done: 0, f: f.clone() })
    }
}

struct MapEach<T, F> {
    input: Stream<T>,
    pass: Pass,
    done: usize,
    f: Arc<F>,
}

impl<T: Send, U, F: Fn(usize, T) -> Result<U> + Send + Sync> Cursor<U> for MapEach<T, F> {
    fn next(&mut self, _wanted: usize) -> Pulled<U> {
        let Some(element) = self.input.one()? else { return Ok(None) };
        let index = self.pass.index(self.done);
        self.done += 1;
        Ok(Some(element.and_then(|element| (self.f)(index, element)).into()))
    }

    fn skip(&mut self, count: usize, clean: bool) -> Result<Option<usize>> {
        let skipped = self.input.skip(count, clean)?;
        self.done += skipped;
        Ok(Some(skipped))
    }
}
