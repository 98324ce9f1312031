//! Finding the entries along an axis of a matrix, which may span several axes of an array.

use std::ops::Range;

use crate::kernels::layout::Layout;
use crate::kernels::scratch::Scratch;
use crate::kernels::vector::unrolled;

/// Where the entries along one axis of a matrix lie, in elements. Offsets wrap.
#[derive(Clone, Copy)]
pub(super) enum Offsets<'a> {
    Even(usize),
    Listed(&'a [usize]),
}

impl Offsets<'_> {
    #[inline(always)]
    pub fn at(self, index: usize) -> usize {
        match self {
            Self::Even(stride) => index.wrapping_mul(stride),
            Self::Listed(list) => list[index],
        }
    }

    /// The addresses of `N` entries from `first` on.
    #[inline(always)]
    pub fn addresses<T, const N: usize>(self, start: *const T, first: usize) -> [*const T; N] {
        let mut addresses = [start; N];
        match self {
            Self::Even(_) => unrolled!(i < N => addresses[i] = start.wrapping_add(self.at(first + i))),
            Self::Listed(list) => {
                let list = &list[first..first + N];
                unrolled!(i < N => addresses[i] = start.wrapping_add(list[i]));
            }
        }
        addresses
    }

    #[inline(always)]
    pub fn stride(self) -> Option<usize> {
        if let Self::Even(stride) = self { Some(stride) } else { None }
    }
}

/// The stride of a layout that has one.
pub(super) fn even_stride(layout: &Layout<1>) -> Option<usize> {
    match layout.axes[..] {
        [] => Some(1),
        [axis] => Some(axis.strides[0]),
        _ => None,
    }
}

/// The offsets of a range of one layout's positions, listed only if they are not evenly spaced.
#[derive(Default)]
pub(super) struct Listing {
    list: Option<Scratch<usize>>,
    held: Range<usize>,
}

impl Listing {
    /// The offsets of `positions`, and what to add to each. A list is made for all of `around`, and kept.
    #[inline]
    pub fn offsets(
        &mut self,
        layout: &Layout<1>,
        around: &Range<usize>,
        positions: &Range<usize>,
    ) -> (Offsets<'_>, usize) {
        match even_stride(layout) {
            Some(stride) => (Offsets::Even(stride), positions.start.wrapping_mul(stride)),
            None => (Offsets::Listed(&self.list(layout, around.clone())[positions.start - around.start..]), 0),
        }
    }

    fn list(&mut self, layout: &Layout<1>, positions: Range<usize>) -> &[usize] {
        self.list.take_if(|list| list.len() < positions.len());
        let list = &mut self.list.get_or_insert_with(|| Scratch::new(positions.len()))[..positions.len()];
        if self.held != positions {
            list.iter_mut().zip(layout.walk(positions.start)).for_each(|(slot, [offset])| *slot = offset);
            self.held = positions;
        }
        list
    }
}
