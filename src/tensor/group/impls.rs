//! `TensorGroup` for tensors, static values and the standard containers.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::marker::PhantomData;

use half::{bf16, f16};

use super::{Opaque, Part, Path, Segment, TensorGroup, Visit, VisitMut};
use crate::base::DType;
use crate::tensor::Tensor;

impl TensorGroup for Tensor {
    #[inline]
    fn __visit<'a>(&'a self, path: &Path<'_>, visit: &mut Visit<'a, '_>) {
        visit(path, Part::Tensor(self));
    }

    #[inline]
    fn __visit_mut<'a>(&'a mut self, visit: &mut VisitMut<'a, '_>) {
        visit(self);
    }
}

macro_rules! static_values {
    ($($($ty:ty),+ => |$value:ident| $part:expr;)+) => {$($(
        impl TensorGroup for $ty {
            #[inline]
            fn __visit<'a>(&'a self, path: &Path<'_>, visit: &mut Visit<'a, '_>) {
                let $value = self;
                visit(path, $part);
            }

            #[inline]
            fn __visit_mut<'a>(&'a mut self, _: &mut VisitMut<'a, '_>) {}
        }
    )+)+};
}

static_values! {
    bool => |value| Part::Bool(*value);
    i8, i16, i32, i64, i128, isize => |value| Part::Signed(*value as _);
    u8, u16, u32, u64, u128, usize => |value| Part::Unsigned(*value as _);
    f16, bf16 => |value| Part::Single(value.to_f32());
    f32 => |value| Part::Single(*value);
    f64 => |value| Part::Double(*value);
    char => |value| Part::Char(*value);
    String, &'static str => |value| Part::Text(value);
    DType => |value| Part::DType(*value);
}

macro_rules! tuples {
    ($(($($index:tt $name:ident),*))+) => {$(
        #[allow(unused_variables)]
        impl<$($name: TensorGroup),*> TensorGroup for ($($name,)*) {
            fn __visit<'a>(&'a self, path: &Path<'_>, visit: &mut Visit<'a, '_>) {
                $(self.$index.__visit(&path.join(Segment::Index($index)), visit);)*
            }

            fn __visit_mut<'a>(&'a mut self, visit: &mut VisitMut<'a, '_>) {
                $(self.$index.__visit_mut(visit);)*
            }
        }
    )+};
}

tuples! {
    ()
    (0 A)
    (0 A, 1 B)
    (0 A, 1 B, 2 C)
    (0 A, 1 B, 2 C, 3 D)
    (0 A, 1 B, 2 C, 3 D, 4 E)
    (0 A, 1 B, 2 C, 3 D, 4 E, 5 F)
    (0 A, 1 B, 2 C, 3 D, 4 E, 5 F, 6 G)
    (0 A, 1 B, 2 C, 3 D, 4 E, 5 F, 6 G, 7 H)
    (0 A, 1 B, 2 C, 3 D, 4 E, 5 F, 6 G, 7 H, 8 I)
    (0 A, 1 B, 2 C, 3 D, 4 E, 5 F, 6 G, 7 H, 8 I, 9 J)
    (0 A, 1 B, 2 C, 3 D, 4 E, 5 F, 6 G, 7 H, 8 I, 9 J, 10 K)
    (0 A, 1 B, 2 C, 3 D, 4 E, 5 F, 6 G, 7 H, 8 I, 9 J, 10 K, 11 L)
}

/// Visits a list: its length, then its items.
pub(crate) fn visit_list<'a>(items: &'a [impl TensorGroup], path: &Path<'_>, visit: &mut Visit<'a, '_>) {
    visit(path, Part::Length(items.len()));
    for (index, item) in items.iter().enumerate() {
        item.__visit(&path.join(Segment::Index(index)), visit);
    }
}

macro_rules! lists {
    ($([$($generics:tt)*] $ty:ty;)+) => {$(
        impl<T: TensorGroup, $($generics)*> TensorGroup for $ty {
            fn __visit<'a>(&'a self, path: &Path<'_>, visit: &mut Visit<'a, '_>) {
                visit_list(&self[..], path, visit);
            }

            fn __visit_mut<'a>(&'a mut self, visit: &mut VisitMut<'a, '_>) {
                self.iter_mut().for_each(|item| item.__visit_mut(visit));
            }
        }
    )+};
}

lists! {
    [const N: usize] [T; N];
    [] Vec<T>;
    [] Box<[T]>;
}

impl<T: TensorGroup> TensorGroup for Option<T> {
    fn __visit<'a>(&'a self, path: &Path<'_>, visit: &mut Visit<'a, '_>) {
        visit(path, Part::option(self));
        self.iter().for_each(|value| value.__visit(path, visit));
    }

    fn __visit_mut<'a>(&'a mut self, visit: &mut VisitMut<'a, '_>) {
        self.iter_mut().for_each(|value| value.__visit_mut(visit));
    }
}

impl<T: TensorGroup> TensorGroup for Box<T> {
    fn __visit<'a>(&'a self, path: &Path<'_>, visit: &mut Visit<'a, '_>) {
        T::__visit(self, path, visit);
    }

    fn __visit_mut<'a>(&'a mut self, visit: &mut VisitMut<'a, '_>) {
        T::__visit_mut(self, visit);
    }
}

/// The keys are static, and name the entries in paths.
impl<K: Clone + Ord + Debug + Send + Sync + 'static, V: TensorGroup> TensorGroup for BTreeMap<K, V> {
    fn __visit<'a>(&'a self, path: &Path<'_>, visit: &mut Visit<'a, '_>) {
        visit(path, Part::Length(self.len()));
        for (key, value) in self {
            let key = Opaque::key(key);
            visit(path, Part::Key(key));
            value.__visit(&path.join(Segment::Key(key)), visit);
        }
    }

    fn __visit_mut<'a>(&'a mut self, visit: &mut VisitMut<'a, '_>) {
        self.values_mut().for_each(|value| value.__visit_mut(visit));
    }
}

impl<T: ?Sized + Send + Sync + 'static> TensorGroup for PhantomData<T> {
    fn __visit<'a>(&'a self, _: &Path<'_>, _: &mut Visit<'a, '_>) {}

    fn __visit_mut<'a>(&'a mut self, _: &mut VisitMut<'a, '_>) {}
}
