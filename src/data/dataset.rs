//! The recipe type. Its stages are methods in `stages` and `traced`.

use std::fmt;
use std::sync::Arc;

use super::outline::{ENDLESS, Outline};
use super::pass::Pass;
use super::stream::{Cursor, Stream};
use super::traced::Fused;

/// An immutable, cheaply cloned recipe for a sequence of `T`. Nothing runs until [`iter`](Self::iter), and every
/// iterator gives the same elements.
///
/// Stages mean what they would if elements went through them one at a time. Vectorising, fusing and threads change only
/// the speed.
///
/// An element that fails, such as a bad row of a file, comes out as an `Err` in its place, and iteration goes on. After
/// a failure of the whole source, such as a missing or truncated file, the `Err` is the last item.
///
/// ```
/// use tracewright::prelude::*;
///
/// let (x, y) = (Tensor::ones([100, 8], DType::F32), Tensor::arange(100, DType::I32));
/// let data = Dataset::from_slices((x, y)).shuffle(0).map(|(x, y)| (x / 16.0, y)).batch(32);
/// assert_eq!(data.len(), Some(4));
/// for batch in data.repeat(2).iter() {
///     let (x, y) = batch?;
///     assert_eq!(x.dim(0), y.dim(0));
/// }
/// # tracewright::Result::<()>::Ok(())
/// ```
#[must_use = "a dataset does nothing until it is iterated"]
pub struct Dataset<T> {
    open: Arc<dyn Fn(Pass) -> Box<dyn Cursor<T>> + Send + Sync>,
    pub(super) outline: Arc<Outline>,
    /// The traced stages that this dataset ends with, which the next traced stage joins.
    pub(super) fused: Option<Arc<Fused>>,
}

impl<T: Send + 'static> Dataset<T> {
    /// The number of elements, if it is known without reading them and supposing that none fails.
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> Option<usize> {
        self.outline.len.filter(|&len| len != ENDLESS)
    }

    /// The plan, one line a stage from the source on. Traced stages that run as one program share a line.
    pub fn explain(&self) -> String {
        self.outline.lines.join("\n")
    }

    pub(super) fn new<C: Cursor<T> + 'static>(
        outline: Outline,
        open: impl Fn(Pass) -> C + Send + Sync + 'static,
    ) -> Self {
        Self { open: Arc::new(move |pass| Box::new(open(pass))), outline: Arc::new(outline), fused: None }
    }

    /// A dataset that reads this one.
    pub(super) fn stage<U: Send + 'static, C: Cursor<U> + 'static>(
        &self,
        outline: Outline,
        open: impl Fn(&Self, Pass) -> C + Send + Sync + 'static,
    ) -> Dataset<U> {
        let input = self.clone();
        Dataset::new(outline, move |pass| open(&input, pass))
    }

    pub(super) fn open(&self, pass: Pass) -> Stream<T> {
        let stop = pass.stop.clone();
        Stream::new((self.open)(pass), stop)
    }
}

impl<T> Clone for Dataset<T> {
    fn clone(&self) -> Self {
        Self { open: self.open.clone(), outline: self.outline.clone(), fused: self.fused.clone() }
    }
}

impl<T> fmt::Debug for Dataset<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Dataset({})", self.outline.identity)
    }
}
