//! The operands of attention as a list of *entries*, each a run of queries with one matrix of keys and one of values.

use std::marker::PhantomData;

use super::Attending;
use super::sight::Sight;
use crate::base::{Array, shape};
use crate::kernels::elementwise::convert;
use crate::kernels::layout::Layout;
use crate::kernels::movement::{contiguous, distinct};
use crate::kernels::number::Float;
use crate::kernels::product::Factor;
use crate::kernels::product::tile::Strided;
use crate::kernels::scratch::temporary;

/// `f32` or `f64`.
pub(super) trait Score: Float + Factor {}

impl<T: Float + Factor> Score for T {}

pub(super) struct Problem<'a, T> {
    pub queries: Lines<T>,
    pub keys: Matrices<T>,
    pub values: Matrices<T>,
    pub sight: Sight<'a, T>,
    pub scale: T,
    pub entries: usize,
    /// Of one entry. Queries are numbered through all entries.
    pub query_count: usize,
    pub key_count: usize,
}

impl<'a, T: Score> Problem<'a, T> {
    /// With an entry for each index of the leading axes. `None` if every result is zero for want of elements.
    pub fn new(of: &Attending<'a>) -> Option<Self> {
        Self::with_entry_axes(of, of.queries.rank() - 2)
    }

    /// The queries of neighbouring heads that share keys and values make one entry, which reads those once.
    pub fn with_shared_keys(of: &Attending<'a>) -> Option<Self> {
        let varies = |axis: usize| [of.keys, of.values].iter().any(|x| x.shape()[axis] > 1 && x.strides()[axis] != 0);
        Self::with_entry_axes(of, (0..of.queries.rank() - 2).rposition(varies).map_or(0, |axis| axis + 1))
    }

    fn with_entry_axes(of: &Attending<'a>, axes: usize) -> Option<Self> {
        let time = of.queries.rank() - 2;
        if of.queries.shape()[..=time].contains(&0) || of.values.len() == 0 {
            return None;
        }
        let sight = Sight::new(of);
        let key_count = of.keys.shape()[time];
        // Whatever is done to keys and values then costs no more in a cache that has room to spare.
        let reach = sight.reach(key_count);
        let [keys, values] = [of.keys, of.values].map(|x| Matrices::new(&x.narrow(time, 0, reach), axes));
        Some(Self {
            queries: Lines::new(of.queries),
            keys,
            values,
            sight,
            scale: T::of(of.scale),
            entries: of.queries.shape()[..axes].iter().product(),
            query_count: of.queries.shape()[axes..=time].iter().product(),
            key_count,
        })
    }

    /// Roughly the vector multiply-adds for one query.
    pub fn work_of_a_query(&self) -> usize {
        self.keys.height * (T::kernels().vectors(self.keys.width + self.values.width) + 2)
    }
}

/// `x` as `T`, with the elements of its last axis side by side. What repeats along other axes is not copied.
fn with_dense_rows<T: Score>(x: &Array) -> Array {
    let x = convert(x, T::DTYPE);
    let last = x.rank() - 1;
    if x.strides()[last] == 1 || x.shape()[last] <= 1 || x.len() == 0 {
        return x.into_owned();
    }
    let once = distinct(&x);
    let all_axes = shape::others(x.rank(), &[]);
    let whole_rows = once.broadcast(&shape::resized(once.shape(), last, x.shape()[last]), &all_axes);
    contiguous(&whole_rows).broadcast(x.shape(), &all_axes)
}

/// A row for each query.
pub(super) struct Lines<T> {
    array: Array,
    rows: Layout<1>,
    pub width: usize,
    element: PhantomData<T>,
}

impl<T: Score> Lines<T> {
    pub fn new(x: &Array) -> Self {
        let array = with_dense_rows::<T>(x);
        let last = x.rank() - 1;
        let rows = Layout::new(&x.shape()[..last], [array.strides()]);
        Self { array, rows, width: x.shape()[last], element: PhantomData }
    }

    pub fn of(&self, query: usize) -> &[T] {
        if self.width == 0 { &[] } else { &self.array.data()[self.rows.offsets(query)[0]..][..self.width] }
    }
}

/// A matrix for each entry, with a row for each key that any query reaches.
pub(super) struct Matrices<T> {
    array: Array,
    entry_axes: usize,
    entries: Layout<1>,
    pub height: usize,
    pub width: usize,
    element: PhantomData<T>,
}

impl<T: Score> Matrices<T> {
    fn new(x: &Array, entry_axes: usize) -> Self {
        let array = with_dense_rows::<T>(x);
        let &[.., height, width] = x.shape() else { unreachable!("keys and values are matrices") };
        let entries = Layout::new(&x.shape()[..entry_axes], [array.strides()]);
        Self { array, entry_axes, entries, height, width, element: PhantomData }
    }

    /// Of another array, of the shape that this one had before it was cut.
    pub fn like(&self, other: &Array) -> Self {
        Self::new(&other.narrow(other.rank() - 2, 0, self.height), self.entry_axes)
    }

    pub fn of(&self, entry: usize) -> Strided<T> {
        let start = self.array.data::<T>().as_ptr().wrapping_add(self.entries.offsets(entry)[0]);
        Strided::by_rows(start, self.array.strides()[self.array.rank() - 2])
    }

    pub fn is_finite(&self) -> bool {
        let lines = Lines::<T>::new(&distinct(&self.array));
        (0..lines.rows.len()).all(|row| are_finite(lines.of(row)))
    }

    /// With zeros in place of NaN and infinities, if it has any. A weight of zero then leaves a hidden key out of a sum.
    pub fn made_finite(&self) -> Option<Self> {
        let copy = || {
            temporary(T::DTYPE, self.array.shape(), |out| {
                crate::kernels::copy(&self.array, out);
                out.data_mut::<T>().iter_mut().filter(|x| !are_finite(&[**x])).for_each(|x| *x = T::ZERO);
            })
        };
        (!self.is_finite()).then(|| self.like(&copy()))
    }
}

#[inline]
pub(super) fn are_finite<T: Float>(values: &[T]) -> bool {
    // With no early exit, this is vectorised.
    values.iter().fold(true, |all, &value| all & (value.abs() < T::HIGHEST))
}
