//! The ways to pass an argument to a traced function.

use super::referent::{Assignable, Referent};
use crate::tensor::Tensor;
use crate::tensor::group::{Part, Path, TensorGroup, Visit};

/// Something whose parts can be visited, whatever its type.
pub trait Parts {
    fn visit<'a>(&'a self, path: &Path<'_>, visit: &mut Visit<'a, '_>);
}

/// A tensor among the arguments, by what the call may do with it.
pub enum Access<'a> {
    Shared(&'a Tensor),
    Owned(&'a mut Tensor),
    WrittenBack(&'a mut Tensor),
}

/// One argument, or a list of them.
pub trait Argument: Parts {
    /// A copy that the body can work on, with the same tensors in the same order.
    type Copy: TensorGroup;
    /// What the body receives.
    type Lent<'a>;
    /// The part of the copy that goes back to the caller.
    type Written: TensorGroup;

    fn copy(&self) -> Self::Copy;
    fn lend(copy: &mut Self::Copy) -> Self::Lent<'_>;
    fn written(copy: Self::Copy) -> Self::Written;
    fn write_back(&mut self, written: Self::Written);
    fn access<'a>(&'a mut self, each: &mut impl FnMut(Access<'a>));
}

/// An argument passed by value.
pub struct Owned<T: TensorGroup>(pub T);

impl<T: TensorGroup> Parts for Owned<T> {
    fn visit<'a>(&'a self, path: &Path<'_>, visit: &mut Visit<'a, '_>) {
        self.0.__visit(path, visit);
    }
}

impl<T: TensorGroup> Argument for Owned<T> {
    type Copy = T;
    type Lent<'a> = T;
    type Written = ();

    fn copy(&self) -> T {
        self.0.clone()
    }

    fn lend(copy: &mut T) -> T {
        copy.clone()
    }

    fn written(_: T) {}

    fn write_back(&mut self, (): ()) {}

    fn access<'a>(&'a mut self, each: &mut impl FnMut(Access<'a>)) {
        self.0.__visit_mut(&mut |tensor| each(Access::Owned(tensor)));
    }
}

/// An argument passed by `&`.
pub struct Shared<'r, T: Referent + ?Sized>(pub &'r T);

impl<T: Referent + ?Sized> Parts for Shared<'_, T> {
    fn visit<'a>(&'a self, path: &Path<'_>, visit: &mut Visit<'a, '_>) {
        T::visit(self.0, path, visit);
    }
}

impl<T: Referent + ?Sized + 'static> Argument for Shared<'_, T> {
    type Copy = T::Copy;
    type Lent<'a> = &'a T;
    type Written = ();

    fn copy(&self) -> T::Copy {
        T::copy(self.0)
    }

    fn lend(copy: &mut T::Copy) -> &T {
        T::within(copy)
    }

    fn written(_: T::Copy) {}

    fn write_back(&mut self, (): ()) {}

    fn access<'a>(&'a mut self, each: &mut impl FnMut(Access<'a>)) {
        T::visit(self.0, &Path::ROOT, &mut |_, part| {
            if let Part::Tensor(tensor) = part {
                each(Access::Shared(tensor));
            }
        });
    }
}

/// An argument passed by `&mut`.
pub struct Exclusive<'r, T: Assignable + ?Sized>(pub &'r mut T);

impl<T: Assignable + ?Sized> Parts for Exclusive<'_, T> {
    fn visit<'a>(&'a self, path: &Path<'_>, visit: &mut Visit<'a, '_>) {
        T::visit(self.0, path, visit);
    }
}

impl<T: Assignable + ?Sized + 'static> Argument for Exclusive<'_, T> {
    type Copy = T::Copy;
    type Lent<'a> = &'a mut T;
    type Written = T::Copy;

    fn copy(&self) -> T::Copy {
        T::copy(self.0)
    }

    fn lend(copy: &mut T::Copy) -> &mut T {
        T::within(copy)
    }

    fn written(copy: T::Copy) -> T::Copy {
        copy
    }

    fn write_back(&mut self, written: T::Copy) {
        self.0.assign(written);
    }

    fn access<'a>(&'a mut self, each: &mut impl FnMut(Access<'a>)) {
        self.0.visit_mut(&mut |tensor| each(Access::WrittenBack(tensor)));
    }
}
