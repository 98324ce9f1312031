//! The sealed traits that let shapes, axes and lists of tensors be written as they are in NumPy.

use std::ops::RangeFull;

use smallvec::SmallVec;

use crate::tensor::Tensor;

/// The sizes of a new tensor: an array, slice or `Vec` of `usize`. `[]` is rank 0.
pub trait Shape: sealed::Shape {}
impl<T: sealed::Shape> Shape for T {}

/// Sizes of which one may be -1, to be inferred: integer arrays, slices, `Vec`s and mixed tuples, as in `[2, -1]` and
/// `(n, -1)`. `()` is rank 0.
pub trait NewShape: sealed::NewShape {}
impl<T: sealed::NewShape> NewShape for T {}

/// One axis, as any Rust integer. Negative axes count from the end.
pub trait Axis: Axes + sealed::Integer {}

/// One axis, a list such as `[0, -1]`, `..` for all of them, or one of these inside [`keep`].
pub trait Axes: sealed::Axes + Clone {}
impl<T: sealed::Axes + Clone> Axes for T {}

/// An array, slice or `Vec` of tensors, or of references to them.
pub trait TensorList: sealed::TensorList {}
impl<T: sealed::TensorList> TensorList for T {}

/// Asks a reduction to keep `axes` with size 1, as NumPy's `keepdims` does.
///
/// ```
/// use tracewright::prelude::*;
///
/// let x = Tensor::ones([2, 3], DType::F32);
/// assert_eq!(x.sum(keep(-1)).shape(), [2, 1]);
/// ```
pub fn keep<A: Axes>(axes: A) -> Keep<A> {
    Keep(axes)
}

/// Axes that a reduction keeps with size 1. Made by [`keep`].
#[derive(Clone, Copy, Debug)]
pub struct Keep<A>(A);

/// Sizes, axes or indices as the user wrote them.
pub(super) type Integers = SmallVec<[i128; 4]>;

pub(super) mod sealed {
    use super::{Integers, SmallVec, Tensor};

    pub trait Integer: Copy {
        fn get(self) -> i128;
    }

    pub trait Shape {
        fn sizes(&self) -> &[usize];
    }

    pub trait NewShape {
        fn wanted(&self) -> Integers;
    }

    pub trait Axes {
        /// `None` stands for every axis.
        fn listed(&self) -> Option<Integers>;

        fn kept(&self) -> bool {
            false
        }
    }

    pub trait TensorList {
        fn members(&self) -> SmallVec<[&Tensor; 4]>;
    }
}

/// Calls `$each!` with Rust's integer types.
macro_rules! for_integers {
    ($each:ident) => {
        $each!(i8 i16 i32 i64 isize u8 u16 u32 u64 usize);
    };
}
pub(super) use for_integers;

/// Calls `$each!` with the type names and field numbers of each tuple of up to eight members.
macro_rules! for_tuples {
    ($each:ident) => {
        $each!();
        $each!(A 0);
        $each!(A 0 B 1);
        $each!(A 0 B 1 C 2);
        $each!(A 0 B 1 C 2 D 3);
        $each!(A 0 B 1 C 2 D 3 E 4);
        $each!(A 0 B 1 C 2 D 3 E 4 F 5);
        $each!(A 0 B 1 C 2 D 3 E 4 F 5 G 6);
        $each!(A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7);
    };
}
pub(super) use for_tuples;

macro_rules! integers {
    ($($T:ident)*) => {$(
        impl sealed::Integer for $T {
            fn get(self) -> i128 {
                self as i128
            }
        }

        impl sealed::Axes for $T {
            fn listed(&self) -> Option<Integers> {
                Some(Integers::from_slice(&[*self as i128]))
            }
        }

        impl Axis for $T {}
    )*};
}
for_integers!(integers);

macro_rules! tuple_shape {
    ($($T:ident $field:tt)*) => {
        impl<$($T: sealed::Integer),*> sealed::NewShape for ($($T,)*) {
            fn wanted(&self) -> Integers {
                Integers::from_slice(&[$(self.$field.get()),*])
            }
        }
    };
}
for_tuples!(tuple_shape);

macro_rules! lists {
    ($([$($N:ident)?] $Sizes:ty, $Integers:ty, $Tensors:ty;)*) => {$(
        impl<$(const $N: usize)?> sealed::Shape for $Sizes {
            fn sizes(&self) -> &[usize] {
                self
            }
        }

        impl<I: sealed::Integer, $(const $N: usize)?> sealed::NewShape for $Integers {
            fn wanted(&self) -> Integers {
                self.iter().map(|integer| integer.get()).collect()
            }
        }

        impl<I: sealed::Integer, $(const $N: usize)?> sealed::Axes for $Integers {
            fn listed(&self) -> Option<Integers> {
                Some(sealed::NewShape::wanted(self))
            }
        }

        impl<$(const $N: usize)?> sealed::TensorList for $Tensors {
            fn members(&self) -> SmallVec<[&Tensor; 4]> {
                self.iter().collect()
            }
        }
    )*};
}

lists! {
    [] [usize], [I], [Tensor];
    [] Vec<usize>, Vec<I>, Vec<Tensor>;
    [N] [usize; N], [I; N], [Tensor; N];
}

macro_rules! reference_lists {
    ($($List:ty),*; $($length:literal)*) => {
        $(impl sealed::TensorList for $List {
            fn members(&self) -> SmallVec<[&Tensor; 4]> {
                SmallVec::from_slice(self)
            }
        })*
        $(reference_lists!([&Tensor; $length];);)*
    };
}

// Length 0 is left out, so that `&[]` has one meaning and needs no annotation.
reference_lists!([&Tensor], Vec<&Tensor>; 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16);

impl sealed::Axes for RangeFull {
    fn listed(&self) -> Option<Integers> {
        None
    }
}

impl<A: sealed::Axes> sealed::Axes for Keep<A> {
    fn listed(&self) -> Option<Integers> {
        self.0.listed()
    }

    fn kept(&self) -> bool {
        true
    }
}

macro_rules! through_references {
    ($($Trait:ident { $($method:ident -> $R:ty),* })*) => {$(
        impl<T: sealed::$Trait + ?Sized> sealed::$Trait for &T {
            $(fn $method(&self) -> $R {
                (**self).$method()
            })*
        }
    )*};
}

through_references! {
    Shape { sizes -> &[usize] }
    NewShape { wanted -> Integers }
    Axes { listed -> Option<Integers>, kept -> bool }
    TensorList { members -> SmallVec<[&Tensor; 4]> }
}
