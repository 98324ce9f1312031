//! What can be written between NumPy's square brackets.

use std::ops::{Bound, Range, RangeBounds, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

use smallvec::{SmallVec, smallvec};

use crate::tensor::Tensor;
use crate::tensor::methods::arguments::sealed::Integer;
use crate::tensor::methods::arguments::{for_integers, for_tuples};

/// What indexes one axis: an integer, a range, a [`Step`], a list of integers, an integer tensor, [`NewAxis`],
/// [`Ellipsis`], or a `Bool` mask, which covers as many axes as it has. Negative integers count from the end.
pub trait Subscript: sealed::Subscript {}
impl<T: sealed::Subscript> Subscript for T {}

/// One [`Subscript`], a tuple of up to eight, or a slice or `Vec` with a tensor for each leading axis.
pub trait Subscripts: sealed::Subscripts {}
impl<T: sealed::Subscripts> Subscripts for T {}

/// In an index, inserts an axis of size 1.
#[derive(Clone, Copy, Debug)]
pub struct NewAxis;

/// In an index, stands for all the axes that are not named: NumPy's `...`.
#[derive(Clone, Copy, Debug)]
pub struct Ellipsis;

/// In an index, a range with a step: `Step(1..7, 2)` is NumPy's `1:7:2`, and `Step(.., -1)` is `::-1`. With a negative
/// step, the range runs from its start down to its end.
#[derive(Clone, Copy, Debug)]
pub struct Step<R>(pub R, pub isize);

/// One subscript, before it meets a shape.
#[derive(Clone)]
pub enum Item {
    At(i128),
    Span(Span),
    List(Vec<i128>),
    Tensor(Tensor),
    NewAxis,
    Ellipsis,
}

pub(super) type Items = SmallVec<[Item; 4]>;

impl Item {
    pub(super) const ALL: Self = Self::Span(Span::ALL);
}

/// A range and a step, as written.
#[derive(Clone, Copy)]
pub struct Span {
    pub(super) start: Option<i128>,
    pub(super) end: Bound<i128>,
    pub(super) step: isize,
}

impl Span {
    const ALL: Self = Self { start: None, end: Bound::Unbounded, step: 1 };
}

impl std::fmt::Display for Span {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let start = self.start.map_or(String::new(), |start| start.to_string());
        let range = match self.end {
            Bound::Included(end) => format!("{start}..={end}"),
            Bound::Excluded(end) => format!("{start}..{end}"),
            Bound::Unbounded => format!("{start}.."),
        };
        if self.step == 1 { f.write_str(&range) } else { write!(f, "Step({range}, {})", self.step) }
    }
}

/// A place between entries, counted from the front, if it is in `-size..=size`.
pub(super) fn boundary(position: i128, size: usize) -> Option<usize> {
    usize::try_from(if position < 0 { position + size as i128 } else { position }).ok().filter(|&place| place <= size)
}

pub(super) mod sealed {
    pub trait Subscript {
        fn item(&self) -> super::Item;
    }

    pub trait Subscripts {
        fn items(&self) -> super::Items;
    }

    pub trait Range {
        fn span(&self) -> super::Span;
    }
}

macro_rules! subscripts {
    ($([$($generics:tt)*] $T:ty, |$x:pat_param| $item:expr;)*) => {$(
        impl<$($generics)*> sealed::Subscript for $T {
            fn item(&self) -> Item {
                let $x = self;
                $item
            }
        }
    )*};
}

subscripts! {
    [] NewAxis, |_| Item::NewAxis;
    [] Ellipsis, |_| Item::Ellipsis;
    [] RangeFull, |_| Item::ALL;
    [] Tensor, |x| Item::Tensor(x.clone());
    [R: sealed::Range] Step<R>, |Step(range, step)| Item::Span(Span { step: *step, ..range.span() });
    [I: Integer] [I], |list| Item::List(list.iter().map(|index| index.get()).collect());
    [I: Integer] Vec<I>, |list| list[..].item();
    [I: Integer, const N: usize] [I; N], |list| list[..].item();
    [T: sealed::Subscript + ?Sized] &T, |x| (**x).item();
}

macro_rules! integers {
    ($($T:ident)*) => {
        subscripts! { $([] $T, |index| Item::At(index.get());)* }
    };
}
for_integers!(integers);

macro_rules! ranges {
    ($($Range:ident)*) => {$(
        impl<I: Integer> sealed::Range for $Range<I> {
            fn span(&self) -> Span {
                let start = if let Bound::Included(start) = self.start_bound() { Some(start.get()) } else { None };
                Span { start, end: self.end_bound().map(|end| end.get()), step: 1 }
            }
        }

        subscripts! { [I: Integer] $Range<I>, |range| Item::Span(sealed::Range::span(range)); }
    )*};
}
ranges!(Range RangeFrom RangeTo RangeInclusive RangeToInclusive);

impl sealed::Range for RangeFull {
    fn span(&self) -> Span {
        Span::ALL
    }
}

impl<T: sealed::Subscript> sealed::Subscripts for T {
    fn items(&self) -> Items {
        smallvec![self.item()]
    }
}

macro_rules! tuple {
    ($($T:ident $field:tt)*) => {
        impl<$($T: sealed::Subscript),*> sealed::Subscripts for ($($T,)*) {
            fn items(&self) -> Items {
                smallvec![$(self.$field.item()),*]
            }
        }
    };
}
for_tuples!(tuple);

macro_rules! coordinate_lists {
    ($($List:ty),*) => {$(
        impl sealed::Subscripts for $List {
            fn items(&self) -> Items {
                self.iter().cloned().map(Item::Tensor).collect()
            }
        }
    )*};
}
coordinate_lists!(&[Tensor], Vec<Tensor>, &Vec<Tensor>);
