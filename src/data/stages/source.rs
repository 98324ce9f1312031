//! Datasets made from values in memory.

use std::sync::Arc;

use crate::base::{Array, OrRaise, Result};
use crate::data::Dataset;
use crate::data::outline::Outline;
use crate::data::pass::Picks;
use crate::data::piece::{Piece, Stack, stack_len};
use crate::data::stream::{Cursor, Pulled};
use crate::data::table::{Table, describe};
use crate::tensor::{Tensor, TensorGroup};

impl<T: TensorGroup> Dataset<T> {
    /// The slices of a group along axis 0: element `i` holds row `i` of every tensor, and the same static parts.
    ///
    /// # Panics
    /// If the tensors do not all have a first axis of one size.
    #[track_caller]
    pub fn from_slices(group: T) -> Self {
        let table = Arc::new(Table::checked(group).map_err(|error| error.context("from_slices")).or_raise().dense());
        let (name, len) = (format!("from_slices({})", describe(table.columns())), table.len());
        let row_bytes = table.columns().iter().map(|column| column.ty().bytes() / len.max(1)).sum();
        Self::indexed_source(name, len, move |picks, from, wanted| match *picks {
            Picks::Run { start, step: 1, len } => Ok(Stack::new(table.clone(), start + from..start + len)),
            _ if wanted == 1 => Ok(Stack::new(table.clone(), picks.get(from)..picks.get(from) + 1)),
            _ => Ok(table.gather(next_picks(picks, from, wanted, row_bytes))?.into_stack()),
        })
    }

    /// A source whose `rows(picks, from, wanted)` gives some of the picked elements, starting with number `from`.
    fn indexed_source(
        name: String,
        len: usize,
        rows: impl Fn(&Picks, usize, usize) -> Result<Stack<T>> + Clone + Send + Sync + 'static,
    ) -> Self {
        let outline = Outline::source(name, Some(len)).with_index(true);
        Self::new(outline, move |pass| Picked { picks: pass.picks(len), done: 0, rows: rows.clone() })
    }
}

impl Dataset<Tensor> {
    /// The numbers `0..n`, as rank-0 `I64` tensors.
    pub fn range(n: usize) -> Self {
        Self::indexed_source(format!("range({n})"), n, |picks, from, wanted| {
            let values: Vec<i64> = next_picks(picks, from, wanted, 8).map(|index| index as i64).collect();
            let column = Tensor::from_array(Array::from_slice(&values, &[values.len()]));
            Ok(Table::new(column, values.len())?.into_stack())
        })
    }
}

impl<T: Send + 'static> Dataset<T> {
    /// The items of a collection or an iterator, which is cloned for each pass. It may be endless.
    #[allow(clippy::should_implement_trait)]
    pub fn from_iter<I>(items: I) -> Self
    where
        I: IntoIterator<Item = T, IntoIter: Send> + Clone + Send + Sync + 'static,
    {
        let len = match items.clone().into_iter().size_hint() {
            (least, most) if least == most.unwrap_or(usize::MAX) => Some(least),
            _ => None,
        };
        let name = format!("from_iter({})", len.map(|len| len.to_string()).unwrap_or_default());
        Self::new(Outline::source(name, len), move |_| {
            let mut items = items.clone().into_iter();
            move |_| Ok(items.next().map(Piece::One))
        })
    }
}

fn next_picks(picks: &Picks, from: usize, wanted: usize, row_bytes: usize) -> impl Iterator<Item = usize> {
    (from..picks.len()).take(stack_len(wanted, row_bytes)).map(|n| picks.get(n))
}

struct Picked<F> {
    picks: Picks,
    done: usize,
    rows: F,
}

impl<T, F: Fn(&Picks, usize, usize) -> Result<Stack<T>> + Send> Cursor<T> for Picked<F> {
    fn next(&mut self, wanted: usize) -> Pulled<T> {
        if self.done == self.picks.len() {
            return Ok(None);
        }
        let stack = (self.rows)(&self.picks, self.done, wanted)?;
        self.done += stack.len();
        Ok(Some(Piece::Stack(stack)))
    }

    fn skip(&mut self, count: usize, _clean: bool) -> Result<Option<usize>> {
        let skipped = count.min(self.picks.len() - self.done);
        self.done += skipped;
        Ok(Some(skipped))
    }
}
