//! How one stage pulls elements from the one before it.

use super::pass::Stop;
use super::piece::Piece;
use crate::base::Result;

/// The next piece, or `None` at the end. An `Err` means that the pass cannot go on, as when a file is cut short.
pub(super) type Pulled<T> = Result<Option<Piece<T>>>;

/// One stage's state during one pass. It is not called again after its end or an `Err`.
pub(super) trait Cursor<T>: Send {
    /// `wanted` is a hint: the piece may be of any length.
    fn next(&mut self, wanted: usize) -> Pulled<T>;

    /// Passes over `count` elements without making them, and says how many there were, or `None` if it has no way to.
    /// `clean` promises that no batch among them met a failed element.
    fn skip(&mut self, _count: usize, _clean: bool) -> Result<Option<usize>> {
        Ok(None)
    }
}

/// A closure is a cursor with no quick way to skip.
impl<T, F: FnMut(usize) -> Pulled<T> + Send> Cursor<T> for F {
    fn next(&mut self, wanted: usize) -> Pulled<T> {
        self(wanted)
    }
}

/// A running stage, as the next stage sees it.
pub(super) struct Stream<T> {
    /// Dropped as soon as it ends, with its files and threads.
    cursor: Option<Box<dyn Cursor<T>>>,
    unread: Option<Piece<T>>,
    stop: Stop,
}

impl<T> Stream<T> {
    pub fn new(cursor: Box<dyn Cursor<T>>, stop: Stop) -> Self {
        Self { cursor: Some(cursor), unread: None, stop }
    }

    /// A piece of any length.
    pub fn next(&mut self, wanted: usize) -> Pulled<T> {
        if let Some(piece) = self.unread.take() {
            return Ok(Some(piece));
        }
        let Some(cursor) = &mut self.cursor else { return Ok(None) };
        let pulled = self.stop.check().and_then(|()| cursor.next(wanted));
        if !matches!(pulled, Ok(Some(_))) {
            self.cursor = None;
        }
        pulled
    }

    /// A piece of at most `most` elements.
    pub fn at_most(&mut self, most: usize) -> Pulled<T> {
        let mut piece = self.next(most)?;
        self.unread = piece.as_mut().and_then(|piece| piece.split_off(most));
        Ok(piece)
    }

    /// Returns the unused end of the piece that `next` just gave.
    pub fn put_back(&mut self, rest: Option<Piece<T>>) {
        self.unread = rest;
    }

    pub fn one(&mut self) -> Result<Option<Result<T>>> {
        Ok(self.at_most(1)?.map(Piece::into_first))
    }

    /// Passes over `count` elements, failed ones included, and says how many there were.
    pub fn skip(&mut self, count: usize, clean: bool) -> Result<usize> {
        let mut done = 0;
        while done < count {
            if let (None, Some(cursor)) = (&self.unread, &mut self.cursor)
                && let Some(skipped) = cursor.skip(count - done, clean)?
            {
                if done + skipped < count {
                    self.cursor = None;
                }
                return Ok(done + skipped);
            }
            let Some(piece) = self.at_most(count - done)? else { break };
            done += piece.len();
        }
        Ok(done)
    }
}

impl<T: Send> Cursor<T> for Stream<T> {
    fn next(&mut self, wanted: usize) -> Pulled<T> {
        Stream::next(self, wanted)
    }

    fn skip(&mut self, count: usize, clean: bool) -> Result<Option<usize>> {
        Stream::skip(self, count, clean).map(Some)
    }
}

/// A cursor that `start` makes on first use, so that opening a pass does no work and cannot fail.
pub(super) fn deferred<T, C: Cursor<T>>(start: impl FnOnce() -> Result<C> + Send) -> impl Cursor<T> {
    Deferred { start: Some(start), started: None }
}

struct Deferred<F, C> {
    start: Option<F>,
    started: Option<C>,
}

impl<F: FnOnce() -> Result<C>, C> Deferred<F, C> {
    fn started(&mut self) -> Result<Option<&mut C>> {
        if let Some(start) = self.start.take() {
            self.started = Some(start()?);
        }
        Ok(self.started.as_mut())
    }
}

impl<T, C: Cursor<T>, F: FnOnce() -> Result<C> + Send> Cursor<T> for Deferred<F, C> {
    fn next(&mut self, wanted: usize) -> Pulled<T> {
        self.started()?.map_or(Ok(None), |cursor| cursor.next(wanted))
    }

    fn skip(&mut self, count: usize, clean: bool) -> Result<Option<usize>> {
        self.started()?.map_or(Ok(None), |cursor| cursor.skip(count, clean))
    }
}
