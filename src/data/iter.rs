//! Iterating over a dataset, from its start or from a saved position.

use std::fmt;
use std::iter::FusedIterator;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use super::outline::Outline;
use super::pass::{Pass, Stop};
use super::position::{PassLengths, VERSION};
use super::stream::Stream;
use super::{Dataset, Position};
use crate::base::{Error, ErrorKind, Result, lock};
use crate::tensor::isolated;

/// One run through a [`Dataset`]. Dropping it ends its threads and closes its files.
pub struct Iter<T> {
    stream: Stream<T>,
    outline: Arc<Outline>,
    /// The format version whose random numbers this run draws.
    version: u32,
    delivered: usize,
    overtaken: Arc<AtomicBool>,
    lengths: Arc<Mutex<PassLengths>>,
}

impl<T: Send + 'static> Dataset<T> {
    /// Runs the recipe from its start.
    pub fn iter(&self) -> Iter<T> {
        self.start(VERSION, false, PassLengths::default())
    }

    /// Runs the recipe from where [`Iter::position`] was called, in this process or another, and gives exactly the
    /// elements that remained.
    ///
    /// Stages that need their earlier elements, such as `filter` and `shuffle_buffer`, read those again, but not the
    /// finished passes of a `repeat` that follows them.
    ///
    /// # Errors
    /// If the position comes from a pipeline with other stages, seeds, sizes or source shapes, or from a file of another
    /// size. Closures and the data itself cannot be compared. `prefetch` and worker counts may differ.
    pub fn resume(&self, position: &Position) -> Result<Iter<T>> {
        let refuse = |why: String| Err(Error::new(ErrorKind::Data, format!("resume: {why}")));
        let saved = &position.pipeline;
        let current = &self.outline.identity;
        if saved != current {
            return refuse(format!("the position is from another pipeline\n  saved: {saved}\n  this one: {current}"));
        }
        let mut iter = self.start(position.version, position.overtaken, position.lengths.clone());
        iter.delivered = isolated(|| iter.stream.skip(position.delivered, !position.overtaken))?;
        if iter.delivered < position.delivered {
            return refuse(format!(
                "{} elements had been read, but now there are {}",
                position.delivered, iter.delivered
            ));
        }
        Ok(iter)
    }

    fn start(&self, version: u32, overtaken: bool, lengths: PassLengths) -> Iter<T> {
        let overtaken = Arc::new(AtomicBool::new(overtaken));
        let lengths = Arc::new(Mutex::new(lengths));
        let pass = Pass {
            order_epoch: 0,
            order_branch: 0,
            key_epoch: 0,
            key_branch: 0,
            branches: version > 1,
            picks: None,
            batch: 1,
            stop: Stop::default(),
            overtaken: overtaken.clone(),
            lengths: Some(lengths.clone()),
        };
        Iter { stream: self.open(pass), outline: self.outline.clone(), version, delivered: 0, overtaken, lengths }
    }
}

impl<T> Iter<T> {
    /// Where this iterator stands, for [`Dataset::resume`]. Elements that were prepared but not yet taken still remain.
    pub fn position(&self) -> Position {
        Position {
            version: self.version,
            pipeline: self.outline.identity.clone(),
            delivered: self.delivered,
            overtaken: self.overtaken.load(Relaxed),
            lengths: lock(&self.lengths).clone(),
        }
    }
}

impl<T> Iterator for Iter<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        // The caller may be inside a trace or a lazy scope, which the pipeline's own ops must not join.
        match isolated(|| self.stream.one()) {
            Ok(element) => element.inspect(|_| self.delivered += 1),
            Err(error) => Some(Err(error)),
        }
    }
}

impl<T> FusedIterator for Iter<T> {}

impl<T> fmt::Debug for Iter<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Iter({} elements into {})", self.delivered, self.outline.identity)
    }
}

impl<T: Send + 'static> IntoIterator for &Dataset<T> {
    type Item = Result<T>;
    type IntoIter = Iter<T>;

    fn into_iter(self) -> Iter<T> {
        self.iter()
    }
}

impl<T: Send + 'static> IntoIterator for Dataset<T> {
    type Item = Result<T>;
    type IntoIter = Iter<T>;

    fn into_iter(self) -> Iter<T> {
        self.iter()
    }
}
