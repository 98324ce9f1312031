//! What a reference passed to a traced function can point at.

use crate::tensor::group::{Part, Path, TensorGroup, Visit, VisitMut, visit_list};

/// What an argument can refer to: a group, a slice of groups, or `str`.
#[diagnostic::on_unimplemented(
    message = "a traced function cannot take a reference to `{Self}`",
    label = "not a `TensorGroup`, a slice of them, or `str`",
    note = "add `#[derive(Clone, TensorGroup)]` to a type of your own"
)]
pub trait Referent {
    type Copy: TensorGroup;

    fn copy(&self) -> Self::Copy;
    fn within(copy: &mut Self::Copy) -> &mut Self;
    fn visit<'a>(&'a self, path: &Path<'_>, visit: &mut Visit<'a, '_>);
}

/// A referent that can be written to.
#[diagnostic::on_unimplemented(message = "a traced function cannot write back to `{Self}`")]
pub trait Assignable: Referent {
    fn assign(&mut self, copy: Self::Copy);
    fn visit_mut<'a>(&'a mut self, visit: &mut VisitMut<'a, '_>);
}

impl<T: TensorGroup> Referent for T {
    type Copy = T;

    fn copy(&self) -> T {
        self.clone()
    }

    fn within(copy: &mut T) -> &mut T {
        copy
    }

    fn visit<'a>(&'a self, path: &Path<'_>, visit: &mut Visit<'a, '_>) {
        self.__visit(path, visit);
    }
}

impl<T: TensorGroup> Assignable for T {
    fn assign(&mut self, copy: T) {
        *self = copy;
    }

    fn visit_mut<'a>(&'a mut self, visit: &mut VisitMut<'a, '_>) {
        self.__visit_mut(visit);
    }
}

impl<T: TensorGroup> Referent for [T] {
    type Copy = Vec<T>;

    fn copy(&self) -> Vec<T> {
        self.to_vec()
    }

    fn within(copy: &mut Vec<T>) -> &mut [T] {
        copy
    }

    fn visit<'a>(&'a self, path: &Path<'_>, visit: &mut Visit<'a, '_>) {
        visit_list(self, path, visit);
    }
}

impl<T: TensorGroup> Assignable for [T] {
    fn assign(&mut self, mut copy: Vec<T>) {
        self.swap_with_slice(&mut copy);
    }

    fn visit_mut<'a>(&'a mut self, visit: &mut VisitMut<'a, '_>) {
        self.iter_mut().for_each(|item| item.__visit_mut(visit));
    }
}

impl Referent for str {
    type Copy = String;

    fn copy(&self) -> String {
        self.to_owned()
    }

    fn within(copy: &mut String) -> &mut str {
        copy
    }

    fn visit<'a>(&'a self, path: &Path<'_>, visit: &mut Visit<'a, '_>) {
        visit(path, Part::Text(self));
    }
}
