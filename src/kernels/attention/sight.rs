//! Which keys each query may look at.

use std::ops::Range;

use super::{Attending, Hidden};
use crate::base::{Array, DType, Dims, shape};
use crate::kernels::layout::Layout;
use crate::kernels::movement::distinct;
use crate::kernels::number::Float;
use crate::kernels::parallel;

/// The keys from a query's first visible one to its last.
#[derive(Clone, Copy, Default)]
pub(super) struct Span {
    pub start: usize,
    pub end: usize,
    /// Whether the mask neither hides nor changes a score in between.
    pub is_clear: bool,
    /// Of the query's row of the mask.
    offset: usize,
}

impl Span {
    pub fn keys(self) -> Range<usize> {
        self.start..self.end
    }
}

enum Mask<'a, T> {
    None,
    Flags(&'a [u8]),
    Added(&'a [T]),
}

pub(super) struct Sight<'a, T> {
    mask: Mask<'a, T>,
    key_stride: usize,
    /// One for each distinct row of the mask, so that heads which share a mask do not each read it.
    spans: Vec<Span>,
    ends: Option<&'a [i32]>,
    /// Over the queries, with the strides of `spans` and `ends`.
    queries: Layout<2>,
    /// The score of a hidden key.
    pub fill: T,
    pub ignores_hidden: bool,
}

impl<'a, T: Float> Sight<'a, T> {
    pub fn new(of: &Attending<'a>) -> Self {
        let last = of.queries.rank() - 1;
        let queries = &of.queries.shape()[..last];
        let nowhere = Dims::from_elem(0, last);
        let mask = of.mask.map(distinct);
        let span_strides = mask.as_ref().map_or(nowhere.clone(), |mask| {
            let dense = shape::row_major(&mask.shape()[..last]);
            (0..last).map(|axis| if mask.shape()[axis] == 1 { 0 } else { dense[axis] }).collect()
        });
        let key_count = of.keys.shape()[last - 1];
        let mut sight = Self {
            mask: match of.mask {
                None => Mask::None,
                Some(mask) if mask.dtype() == DType::Bool => Mask::Flags(mask.data()),
                Some(mask) => Mask::Added(mask.data()),
            },
            key_stride: of.mask.map_or(0, |mask| mask.strides()[last]),
            spans: vec![Span { start: 0, end: key_count, is_clear: true, offset: 0 }],
            ends: of.ends.map(Array::data),
            queries: Layout::new(queries, [&span_strides, of.ends.map_or(&nowhere, |ends| ends.strides())]),
            fill: if let Hidden::Scored(bits) = of.hidden { T::of(f64::from_bits(bits)) } else { T::LOWEST },
            ignores_hidden: of.hidden == Hidden::Ignored,
        };
        if let Some(mask) = mask {
            let rows = Layout::new(&mask.shape()[..last], [mask.strides()]);
            let mut spans = vec![Span::default(); rows.len()];
            parallel::for_each_rows(&mut spans, 1, key_count, |first, spans| {
                spans.iter_mut().zip(rows.walk(first)).for_each(|(span, [row])| *span = sight.scan(row, key_count));
            });
            sight.spans = spans;
        }
        sight
    }

    fn scan(&self, offset: usize, key_count: usize) -> Span {
        let at = |key: usize| offset + key * self.key_stride;
        let (keys, is_clear) = match self.mask {
            Mask::None => (0..key_count, true),
            Mask::Flags(flags) => extent(key_count, |key| flags[at(key)] != 0, |key| flags[at(key)] != 0),
            Mask::Added(terms) => extent(key_count, |key| !self.hides(terms[at(key)]), |key| terms[at(key)] == T::ZERO),
        };
        Span { start: keys.start, end: keys.end, is_clear, offset }
    }

    fn hides(&self, term: T) -> bool {
        self.ignores_hidden && term == T::LOWEST
    }

    /// Of a query, by its row-major number. It is empty only if the query sees nothing.
    pub fn span(&self, query: usize) -> Span {
        let [span, end] = self.queries.offsets(query);
        let span = self.spans[span];
        let end = self.ends.map_or(span.end, |ends| span.end.min(ends[end].max(0) as usize));
        if span.start < end { Span { end, ..span } } else { Span { start: 0, end: 0, ..span } }
    }

    /// No key from this position on has a part in any result.
    pub fn reach(&self, key_count: usize) -> usize {
        match self.ends {
            Some(ends) if self.ignores_hidden => {
                let all = self.queries.walk(0).take(self.queries.len());
                key_count.min(all.map(|[_, end]| ends[end]).fold(0, i32::max) as usize)
            }
            _ => key_count,
        }
    }

    /// For a key within the span.
    #[inline(always)]
    pub fn ignores(&self, span: Span, key: usize) -> bool {
        let at = span.offset + key * self.key_stride;
        self.ignores_hidden
            && match self.mask {
                Mask::None => false,
                Mask::Flags(flags) => flags[at] == 0,
                Mask::Added(terms) => self.hides(terms[at]),
            }
    }

    /// Applies the mask to one query's scores for `keys`, which lie `stride` apart.
    pub fn apply(&self, span: Span, keys: &Range<usize>, scores: &mut [T], stride: usize) {
        let start = span.start.clamp(keys.start, keys.end);
        let end = span.end.clamp(keys.start, keys.end);
        let place = |key: usize| (key - keys.start) * stride;
        let at = |key: usize| span.offset + key * self.key_stride;
        (keys.start..start).for_each(|key| scores[place(key)] = self.fill);
        (end..keys.end).for_each(|key| scores[place(key)] = self.fill);
        match self.mask {
            Mask::Flags(flags) if !span.is_clear => (start..end).for_each(|key| {
                let score = &mut scores[place(key)];
                *score = std::hint::select_unpredictable(flags[at(key)] == 0, self.fill, *score);
            }),
            Mask::Added(terms) if !span.is_clear => (start..end).for_each(|key| {
                let score = &mut scores[place(key)];
                *score = if self.hides(terms[at(key)]) { self.fill } else { *score + terms[at(key)] };
            }),
            _ => {}
        }
    }
}

/// The keys from the first that `is_visible` to the last, and whether each of them `is_plain`.
fn extent(count: usize, is_visible: impl Fn(usize) -> bool, is_plain: impl Fn(usize) -> bool) -> (Range<usize>, bool) {
    let start = (0..count).find(|&key| is_visible(key)).unwrap_or(count);
    let end = (start..count).rfind(|&key| is_visible(key)).map_or(start, |last| last + 1);
    (start..end, (start..end).all(is_plain))
}
