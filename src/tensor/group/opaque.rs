//! Static values of the user's own types, which can be compared and cloned but not looked into.

use std::any::{Any, type_name};
use std::fmt;

/// A borrowed static value of any `Clone + PartialEq` type.
#[derive(Clone, Copy)]
pub struct Opaque<'a> {
    value: &'a dyn Value,
    same: Same,
    show: Option<Show>,
}

type Same = fn(&dyn Any, &dyn Any) -> bool;
type Show = fn(&dyn Any) -> String;

trait Value: Any + Send + Sync {
    fn boxed(&self) -> Box<dyn Value>;
    fn type_name(&self) -> &'static str;
}

impl<T: Clone + Send + Sync + 'static> Value for T {
    fn boxed(&self) -> Box<dyn Value> {
        Box::new(self.clone())
    }

    fn type_name(&self) -> &'static str {
        type_name::<T>()
    }
}

impl<'a> Opaque<'a> {
    /// `value`, with the best ways to compare and print it that [`probe`] found.
    #[inline]
    pub fn new<T: Clone + PartialEq + Send + Sync + 'static>(value: &'a T, same: Same, show: Option<Show>) -> Self {
        Self { value, same, show }
    }

    /// The key of a map entry.
    pub(super) fn key<T: Clone + PartialEq + fmt::Debug + Send + Sync + 'static>(key: &'a T) -> Self {
        Self::new(key, equal::<T>, Some(show::<T>))
    }

    pub(crate) fn same(self, other: Opaque<'_>) -> bool {
        let same = |a: Opaque<'_>, b: Opaque<'_>| (self.same)(a.value, b.value);
        // A value that holds a NaN differs from itself; its text then decides.
        same(self, other) || (!same(self, self) && self.show.is_some_and(|show| show(self.value) == other.to_string()))
    }

    pub(crate) fn keep(self) -> Kept {
        Kept { value: self.value.boxed(), same: self.same, show: self.show }
    }

    pub(super) fn as_str(self) -> Option<&'a str> {
        let value: &dyn Any = self.value;
        value.downcast_ref::<String>().map(String::as_str).or_else(|| value.downcast_ref::<&str>().copied())
    }
}

impl fmt::Display for Opaque<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.show {
            Some(show) => f.write_str(&show(self.value)),
            None => write!(f, "a value of `{}`", self.value.type_name()),
        }
    }
}

/// An owned copy of an [`Opaque`].
pub(crate) struct Kept {
    value: Box<dyn Value>,
    same: Same,
    show: Option<Show>,
}

impl Kept {
    pub fn get(&self) -> Opaque<'_> {
        Opaque { value: &*self.value, same: self.same, show: self.show }
    }
}

fn equal<T: PartialEq + 'static>(a: &dyn Any, b: &dyn Any) -> bool {
    a.downcast_ref::<T>() == b.downcast_ref::<T>()
}

fn show<T: fmt::Debug + 'static>(value: &dyn Any) -> String {
    value.downcast_ref::<T>().map(|value| format!("{value:?}")).unwrap_or_default()
}

/// Finds out which optional traits a field's type has. A method call on `&Probe` prefers the impl for `Probe`, and
/// falls back to the one for `&Probe`.
pub mod probe {
    #![allow(missing_docs)]

    use super::{Any, Same, Show, equal, fmt, show};
    use crate::tensor::group::{TensorGroup, for_each_tensor, same_statics};

    pub struct Probe<'a, T>(pub &'a T);

    pub trait HasDebug {
        fn shower(&self) -> Option<Show>;
    }

    impl<T: fmt::Debug + 'static> HasDebug for Probe<'_, T> {
        fn shower(&self) -> Option<Show> {
            Some(show::<T>)
        }
    }

    pub trait LacksDebug {
        fn shower(&self) -> Option<Show> {
            None
        }
    }

    impl<T> LacksDebug for &Probe<'_, T> {}

    pub trait IsGroup {
        fn comparer(&self) -> Same;
    }

    /// A group is compared part by part, so that the floats in it compare by their bits.
    impl<T: TensorGroup + PartialEq> IsGroup for Probe<'_, T> {
        fn comparer(&self) -> Same {
            |a: &dyn Any, b: &dyn Any| {
                let (Some(a), Some(b)) = (a.downcast_ref::<T>(), b.downcast_ref::<T>()) else { return false };
                let mut has_tensors = false;
                for_each_tensor(a, |_| has_tensors = true);
                if has_tensors { a == b } else { same_statics(a, b) }
            }
        }
    }

    pub trait IsNotGroup {
        fn comparer(&self) -> Same;
    }

    impl<T: PartialEq + 'static> IsNotGroup for &Probe<'_, T> {
        fn comparer(&self) -> Same {
            equal::<T>
        }
    }
}
